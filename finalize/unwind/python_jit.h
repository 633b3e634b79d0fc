/* Unwinds the code of CPython's JIT compiler on x86-64, which before 3.15 has neither tables nor
 * frame records. The interpreter calls it through a shim, which is JIT code too and has a frame of
 * a fixed size. The step leads past the shim, to the interpreter's frame. */
#pragma once

#include "finalize/unwind/registers.h"
#include "finalize/unwind/unwinder.h"

/* For a frame in any JIT code. It changes the walk only if it sets `*has_stepped`. */
MUST_USE struct error *python_jit_step(const struct unwinder *unwinder, struct walk *walk,
                                       bool *has_stepped);
