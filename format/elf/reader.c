#include "format/elf/reader.h"

#include <errno.h>
#include <gelf.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    MAX_HEADERS_SIZE = 16 << 20
};

static void start_libelf(void) {
    (void)elf_version(EV_CURRENT);
}

static struct error *begin(struct elf_reader *reader) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    uint8_t *memory = reader->start ? reader->headers.data : reader->memory;
    reader->elf = memory ? elf_memory((char *)memory, (size_t)reader->size)
                         : elf_begin(reader->descriptor, ELF_C_READ, NULL);
    GElf_Ehdr header;
    if (!reader->elf || elf_kind(reader->elf) != ELF_K_ELF || !gelf_getehdr(reader->elf, &header))
        return error_new(PROBLEM_NOT_ELF);
    if (header.e_ident[EI_DATA] != ELFDATA2LSB)
        return error_new("it is a big-endian ELF file");
    return NULL;
}

/* ---- Embedded files
 *
 * libelf can read a descriptor only from its start. So it gets untouched memory of the file's size,
 * in which the parts that it needs are filled in. */

static struct error *fill_in(struct elf_reader *reader, uint64_t offset, uint64_t size) {
    if (size > MAX_HEADERS_SIZE || offset > reader->size)
        return error_new("its headers are damaged");
    return elf_reader_read(reader, offset, reader->headers.data + offset, (size_t)size);
}

static struct error *fill_in_header_tables(struct elf_reader *reader, uint64_t *end) {
    TRY(fill_in(reader, 0, sizeof(Elf64_Ehdr)));
    const Elf64_Ehdr *wide = (const void *)reader->headers.data;
    const Elf32_Ehdr *narrow = (const void *)reader->headers.data;
    bool is_wide = wide->e_ident[EI_CLASS] == ELFCLASS64;
    const struct {
        uint64_t offset;
        uint64_t size;
    } tables[] = {
        {is_wide ? wide->e_phoff : narrow->e_phoff,
         is_wide ? wide->e_phnum * sizeof(Elf64_Phdr) : narrow->e_phnum * sizeof(Elf32_Phdr)},
        {is_wide ? wide->e_shoff : narrow->e_shoff,
         is_wide ? wide->e_shnum * sizeof(Elf64_Shdr) : narrow->e_shnum * sizeof(Elf32_Shdr)}};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        TRY(fill_in(reader, tables[i].offset, tables[i].size));
        *end = MAX(*end, tables[i].offset + tables[i].size);
    }
    return NULL;
}

static struct error *begin_embedded(struct elf_reader *reader) {
    void *data = mmap(NULL, (size_t)reader->size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED)
        return error_system(errno, "cannot read it");
    reader->headers = (struct mapped_file){data, (size_t)reader->size};
    uint64_t end = 0;
    TRY(fill_in_header_tables(reader, &end));
    TRY(begin(reader));
    GElf_Phdr segment;
    for (int i = 0; i < PN_XNUM && gelf_getphdr(reader->elf, i, &segment); i++)
        end = MAX(end, segment.p_offset + segment.p_filesz);
    size_t names = 0;
    (void)elf_getshdrstrndx(reader->elf, &names);
    bool has_dynamic = false;
    GElf_Shdr section;
    for (size_t i = 1; gelf_getshdr(elf_getscn(reader->elf, i), &section); i++) {
        if (section.sh_type != SHT_NOBITS)
            end = MAX(end, section.sh_offset + section.sh_size);
        if (i == names || (section.sh_type == SHT_DYNAMIC && !has_dynamic))
            TRY(fill_in(reader, section.sh_offset, section.sh_size));
        has_dynamic |= section.sh_type == SHT_DYNAMIC;
    }
    reader->size = MIN(reader->size, end);
    return NULL;
}

/* ---- Any file */

struct error *elf_reader_open(struct elf_reader *reader, int descriptor) {
    return elf_reader_open_at(reader, descriptor, 0);
}

struct error *elf_reader_open_at(struct elf_reader *reader, int descriptor, uint64_t start) {
    struct stat status;
    if (fstat(descriptor, &status))
        return error_system(errno, "cannot read it");
    uint64_t size = (uint64_t)status.st_size;
    *reader = (struct elf_reader){
        .descriptor = descriptor, .size = size - MIN(start, size), .start = start};
    return start ? begin_embedded(reader) : begin(reader);
}

struct error *elf_reader_open_memory(struct elf_reader *reader, uint8_t *memory, size_t size) {
    *reader = (struct elf_reader){.descriptor = -1, .size = size};
    reader->memory = memory;
    return size ? begin(reader) : error_new("it is empty");
}

struct error *elf_reader_read(const struct elf_reader *reader, uint64_t offset, uint8_t *out,
                              size_t size) {
    if (offset > reader->size || size > reader->size - offset)
        return error_new("it is cut short");
    if (reader->memory) {
        memcpy(out, reader->memory + offset, size);
        return NULL;
    }
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(reader->descriptor, out + done, size - done,
                              (off_t)(reader->start + offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (!count)
            return error_new("it is cut short");
        else if (errno != EINTR)
            return error_system(errno, "cannot read it");
    }
    return NULL;
}

bool elf_reader_u32(const struct elf_reader *reader, uint64_t offset, uint32_t *number) {
    uint8_t bytes[4];
    SCOPED(error) struct error *error = elf_reader_read(reader, offset, bytes, sizeof bytes);
    *number = error ? 0 : (uint32_t)bytes_load(bytes, sizeof bytes);
    return !error;
}

void elf_reader_cleanup(struct elf_reader *reader) {
    (void)elf_end(reader->elf);
    reader->elf = NULL;
    mapped_file_cleanup(&reader->headers);
}

size_t elf_segment_count(Elf *elf) {
    size_t count = 0;
    return elf_getphdrnum(elf, &count) ? 0 : MIN(count, (size_t)UINT16_MAX);
}
