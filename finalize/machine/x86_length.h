/* The length of an x86 instruction from the families that keep growing: VEX, EVEX and the escaped
 * opcodes. Their layout is regular, so this holds for instructions that capstone has never heard
 * of. It does not tell whether an instruction exists. */
#pragma once

#include "format/support/bytes.h"

/* 0 if the code begins with no such instruction. */
size_t x86_64_length(struct bytes code);
size_t x86_32_length(struct bytes code);
