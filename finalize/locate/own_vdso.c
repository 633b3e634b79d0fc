#include "finalize/locate/own_vdso.h"

#include "format/support/map.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>

struct error *own_vdso_open(struct elf_file **file) {
    const ElfW(Ehdr) *header = map_pointer(getauxval(AT_SYSINFO_EHDR));
    if (!header)
        return error_new("this process has no vDSO");
    /* The kernel maps the whole image, and its section headers come last. */
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return error_no_memory();
    struct mapped_file bytes = {memcpy(copy, header, size), size};
    return elf_file_adopt("this machine's vDSO", &bytes, file);
}
