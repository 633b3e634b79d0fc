#include "format/identity.h"

#include "format/support/cursor.h"
#include "format/support/text.h"

#include <errno.h>
#include <gelf.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    GO_BUILD_ID_NOTE = 4,
    LARGEST_NOTES = 1 << 20,
    READ_BLOCK = 1 << 16
};

static void start_libelf(void) {
    (void)elf_version(EV_CURRENT);
}

static struct error *begin(struct elf_source *source) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    source->elf = source->memory ? elf_memory((char *)source->memory, (size_t)source->size)
                                 : elf_begin(source->descriptor, ELF_C_READ, NULL);
    GElf_Ehdr header;
    if (!source->elf || elf_kind(source->elf) != ELF_K_ELF || !gelf_getehdr(source->elf, &header))
        return error_new("it is not an ELF file");
    if (header.e_ident[EI_DATA] != ELFDATA2LSB)
        return error_new("it is a big-endian ELF file");
    return NULL;
}

struct error *elf_source_open(struct elf_source *source, int descriptor) {
    struct stat status;
    if (fstat(descriptor, &status))
        return error_system(errno, "cannot read it");
    *source = (struct elf_source){.descriptor = descriptor, .size = (uint64_t)status.st_size};
    return begin(source);
}

struct error *elf_source_open_memory(struct elf_source *source, uint8_t *memory, size_t size) {
    *source = (struct elf_source){.descriptor = -1, .size = size};
    source->memory = memory;
    return size ? begin(source) : error_new("it is empty");
}

struct error *elf_source_read(const struct elf_source *source, uint64_t offset, uint8_t *out,
                              size_t size) {
    if (offset > source->size || size > source->size - offset)
        return error_new("it is cut short");
    if (source->memory) {
        memcpy(out, source->memory + offset, size);
        return NULL;
    }
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(source->descriptor, out + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (!count)
            return error_new("it is cut short");
        else if (errno != EINTR)
            return error_system(errno, "cannot read it");
    }
    return NULL;
}

void elf_source_cleanup(struct elf_source *source) {
    (void)elf_end(source->elf);
    source->elf = NULL;
}

struct build_ids {
    struct buffer gnu; /* in hexadecimal */
    struct buffer go;
};

static void build_ids_cleanup(struct build_ids *ids) {
    buffer_cleanup(&ids->gnu);
    buffer_cleanup(&ids->go);
}

static bool is_all_zero(struct bytes bytes) {
    return !bytes.size || (!bytes.data[0] && !memcmp(bytes.data, bytes.data + 1, bytes.size - 1));
}

static void scan_notes(struct bytes notes, size_t alignment, struct build_ids *ids) {
    struct cursor cursor = cursor_over(notes);
    while (cursor_left(&cursor)) {
        uint32_t name_size = cursor_u32(&cursor);
        uint32_t size = cursor_u32(&cursor);
        uint32_t type = cursor_u32(&cursor);
        struct bytes name = cursor_bytes(&cursor, name_size);
        cursor_seek(&cursor, roundup(cursor.at, alignment));
        struct bytes value = cursor_bytes(&cursor, size);
        if (cursor.problem)
            return;
        if (type == NT_GNU_BUILD_ID && name.size == 4 && !memcmp(name.data, "GNU", 4) &&
            !ids->gnu.size && !is_all_zero(value))
            text_put_hex(&ids->gnu, value);
        if (type == GO_BUILD_ID_NOTE && name.size >= 3 && !memcmp(name.data, "Go", 3) &&
            !ids->go.size)
            buffer_put(&ids->go, value.data, value.size);
        cursor_seek(&cursor, roundup(cursor.at, alignment));
    }
}

/* Notes that cannot be read count as absent. */
static struct error *read_notes(const struct elf_source *source, uint64_t offset, uint64_t size,
                                uint64_t alignment, struct build_ids *ids) {
    if (size > LARGEST_NOTES)
        return NULL;
    SCOPED(memory) uint8_t *notes = NULL;
    TRY_ALLOCATE(notes, (size_t)size);
    SCOPED(error) struct error *error = elf_source_read(source, offset, notes, (size_t)size);
    if (!error)
        scan_notes((struct bytes){notes, (size_t)size}, alignment == 8 ? 8 : 4, ids);
    return NULL;
}

static size_t segment_count(Elf *elf) {
    size_t count = 0;
    return elf_getphdrnum(elf, &count) ? 0 : MIN(count, (size_t)UINT16_MAX);
}

/* Sections come first, because the program headers of a separate debug file mislead. */
static struct error *find_build_ids(const struct elf_source *source, struct build_ids *ids) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(source->elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE)
            TRY(read_notes(source, header.sh_offset, header.sh_size, header.sh_addralign, ids));
    }
    size_t count = ids->gnu.size || ids->go.size ? 0 : segment_count(source->elf);
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr header;
        if (gelf_getphdr(source->elf, (int)i, &header) && header.p_type == PT_NOTE)
            TRY(read_notes(source, header.p_offset, header.p_filesz, header.p_align, ids));
    }
    return error_first(buffer_check(&ids->gnu), buffer_check(&ids->go));
}

uint64_t identity_hash(uint64_t hash, struct bytes bytes) {
    for (size_t i = 0; i < bytes.size; i++)
        hash = (hash ^ bytes.data[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* Leaves out the ELF header, which strip rewrites. */
static struct error *hash_loaded_bytes(const struct elf_source *source, char **identity) {
    SCOPED(memory) uint8_t *block = NULL;
    TRY_ALLOCATE(block, READ_BLOCK);
    uint64_t header_size = gelf_fsize(source->elf, ELF_T_EHDR, 1, EV_CURRENT);
    uint64_t hash = IDENTITY_HASH_START;
    uint64_t hashed = 0;
    for (size_t i = 0, count = segment_count(source->elf); i < count; i++) {
        GElf_Phdr header;
        if (!gelf_getphdr(source->elf, (int)i, &header) || header.p_type != PT_LOAD ||
            ((header.p_flags & PF_W) && !(header.p_flags & PF_X)))
            continue;
        uint64_t end = header.p_offset + header.p_filesz;
        for (uint64_t at = MAX(header.p_offset, header_size); at < end; at += READ_BLOCK) {
            size_t size = (size_t)MIN(end - at, (uint64_t)READ_BLOCK);
            TRY(elf_source_read(source, at, block, size));
            hash = identity_hash(hash, (struct bytes){block, size});
            hashed += size;
        }
        if (hashed / 2 > source->size)
            return error_new("its segments overlap");
    }
    if (!hashed)
        return error_new("it has no build ID and no loaded code");
    return text_format(identity, IDENTITY_HASH "%016" PRIx64, hash);
}

struct error *identity_of(const struct elf_source *source, char **identity) {
    SCOPED(build_ids) struct build_ids ids = {0};
    TRY(find_build_ids(source, &ids));
    /* A real Go build ID has several parts. Go derives the GNU one from it, placeholder or not. */
    bool placeholder = ids.go.size && !strchr(buffer_text(&ids.go), '/');
    if (ids.gnu.size && !placeholder)
        return buffer_take_text(&ids.gnu, identity);
    if (ids.go.size && !placeholder)
        return text_format(identity, IDENTITY_GO "%s", buffer_text(&ids.go));
    return hash_loaded_bytes(source, identity);
}

struct error *identity_of_notes(struct bytes notes, char **identity) {
    SCOPED(build_ids) struct build_ids ids = {0};
    scan_notes(notes, 4, &ids);
    return buffer_take_text(&ids.gnu, identity);
}

struct error *segments_encode(Elf *elf, struct buffer *out) {
    for (size_t i = 0, count = segment_count(elf); i < count; i++) {
        GElf_Phdr header;
        if (!gelf_getphdr(elf, (int)i, &header))
            return error_new("its program headers are damaged");
        if (header.p_type != PT_LOAD)
            continue;
        buffer_put_varint(out, header.p_offset);
        buffer_put_varint(out, header.p_filesz);
        buffer_put_varint(out, header.p_vaddr);
        buffer_put_varint(out, header.p_memsz);
        buffer_put_varint(out, header.p_flags);
    }
    return buffer_check(out);
}

/* An executable segment wins, and takes the offset just past its end too: a return address. */
static bool next_segment(struct cursor *cursor, GElf_Phdr *segment) {
    if (!cursor_left(cursor))
        return false;
    segment->p_offset = cursor_varint(cursor);
    segment->p_filesz = cursor_varint(cursor);
    segment->p_vaddr = cursor_varint(cursor);
    segment->p_memsz = cursor_varint(cursor);
    segment->p_flags = (uint32_t)cursor_varint(cursor);
    return !cursor->problem;
}

bool segments_translate(struct bytes segments, uint64_t offset, uint64_t *address) {
    bool found = false;
    GElf_Phdr segment;
    for (struct cursor cursor = cursor_over(segments); next_segment(&cursor, &segment);) {
        uint64_t distance = offset - segment.p_offset;
        bool executable = segment.p_flags & PF_X;
        if (distance > segment.p_filesz || (!executable && (found || distance == segment.p_filesz)))
            continue;
        *address = segment.p_vaddr + distance;
        found = true;
        if (executable && distance < segment.p_filesz)
            break;
    }
    return found;
}

bool segments_find_variable(struct bytes segments, uint64_t offset, uint64_t distance,
                            uint64_t *address) {
    struct cursor cursor = cursor_over(segments);
    GElf_Phdr segment;
    do {
        if (!next_segment(&cursor, &segment))
            return false;
    } while (!(segment.p_flags & PF_X) || segment.p_offset + segment.p_filesz <= offset);
    *address = segment.p_vaddr - segment.p_offset + offset + distance;
    while (next_segment(&cursor, &segment))
        if ((segment.p_flags & (PF_W | PF_X)) == PF_W &&
            *address - segment.p_vaddr < segment.p_memsz)
            return true;
    return false;
}
