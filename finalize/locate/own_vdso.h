/* The vDSO of this very process, which is the target's if it has the same identity. */
#pragma once

#include "finalize/elf/elf_file.h"

MUST_USE struct error *own_vdso_open(struct elf_file **file);
