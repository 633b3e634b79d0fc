/* Turns the lines of a JIT map into symbol records. A line is START SIZE NAME, with the numbers in
 * hexadecimal, and any other is dropped. It reads no file. */
#pragma once

#include "format/trace/records.h"

/* Takes the whole lines of `text`, which it writes to, and tells how many bytes they had. `common`
 * gives the module and the time. */
size_t jit_lines_take(char *text, size_t size, struct trace_symbol common, struct buffer *records);
