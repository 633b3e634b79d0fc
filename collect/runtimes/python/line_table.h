/* Decodes a code object's table of lines, in each of its three formats. */
#pragma once

#include "format/support/bytes.h"

/* The line of the instruction at `offset` bytes into the bytecode of Python 3.`minor`. It is 0 for
 * an instruction that the compiler gave no line, except in a function's prologue. */
uint32_t python_line_at(unsigned minor, struct bytes table, uint32_t first_line, uint64_t offset);
