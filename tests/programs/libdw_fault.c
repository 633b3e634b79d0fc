/* Preloaded into prof-finalize, this raises SIGNAL when libdw is given a file that holds the text
 * of MARK, as a fault in libdw or the end of its time would. */
#include <dlfcn.h>
#include <elfutils/libdw.h>
#include <signal.h>
#include <string.h>

#ifndef SIGNAL
#define SIGNAL SIGABRT
#endif
#define MARK "toolchain.c"

Dwarf *dwarf_begin_elf(Elf *elf, Dwarf_Cmd cmd, Elf_Scn *scngrp) {
    size_t size = 0;
    const char *bytes = elf_rawfile(elf, &size);
    if (bytes && memmem(bytes, size, MARK, strlen(MARK)))
        (void)raise(SIGNAL);
    __typeof__(dwarf_begin_elf) *real = dlsym(RTLD_NEXT, "dwarf_begin_elf");
    return real(elf, cmd, scngrp);
}
