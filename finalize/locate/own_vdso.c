#include "finalize/locate/own_vdso.h"

#include "format/support/map.h"

#include <link.h>
#include <sys/auxv.h>

struct error *own_vdso_open(struct elf_file **file) {
    const ElfW(Ehdr) *header = map_pointer(getauxval(AT_SYSINFO_EHDR));
    if (!header)
        return error_new("this process has no vDSO");
    /* The kernel maps the whole image, and its section headers come last. */
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    return elf_file_copy("this machine's vDSO", (struct bytes){(const uint8_t *)header, size},
                         file);
}
