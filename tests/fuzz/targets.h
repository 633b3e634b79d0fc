/* One function for each parser of untrusted bytes. Each takes any input, and aborts only if the
 * product violates an invariant. libFuzzer runs them through entry.c, and replay.c runs them on
 * what it has found. Targets that need files work in the current directory. */
#pragma once

#include "format/support/cursor.h"

typedef void fuzz_target(struct bytes input);

fuzz_target fuzz_cfi, fuzz_code, fuzz_elf, fuzz_filters, fuzz_go, fuzz_jit, fuzz_jitdump,
    fuzz_lines, fuzz_manifest, fuzz_perf, fuzz_profile, fuzz_trace;

fuzz_target fuzz_hotspot, fuzz_python, fuzz_v8;

/* NULL if no target has that name. */
fuzz_target *fuzz_find(const char *name);

/* Aborts on an error. It is for calls that must succeed whatever the input is. */
void must(struct error *error);
/* The next part of an input: a 32-bit size, and that many bytes or all that are left. */
struct bytes take_part(struct cursor *input);
/* Runs the report that `choice` picks from a table of command lines. */
MUST_USE struct error *run_numbered_report(const char *result, uint8_t choice);
