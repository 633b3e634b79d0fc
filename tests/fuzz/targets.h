/* One function for each parser of untrusted bytes. Each takes any input, and aborts only where the
 * product breaks a promise. libFuzzer runs them through entry.c, and replay.c runs them on
 * what it has found. Those that need files work in the current directory. */
#pragma once

#include "format/support/cursor.h"

typedef void fuzz_target(struct bytes input);

fuzz_target fuzz_cfi, fuzz_elf, fuzz_filters, fuzz_go, fuzz_jit, fuzz_lines, fuzz_manifest,
    fuzz_perf, fuzz_profile, fuzz_trace;

/* NULL if there is none of that name. */
fuzz_target *fuzz_find(const char *name);

/* For what must work whatever the input is. */
void must(struct error *error);
/* The next part of an input: a size of four bytes, and as much of that as there is. */
struct bytes take_part(struct cursor *input);
/* Prints the report that `choice` picks from many. The last error is given back. */
MUST_USE struct error *report_somehow(const char *result, uint8_t choice);
