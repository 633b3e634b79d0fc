/* Turns a sample into a stack. It takes the sample's registers and words, and a way to get the rule
 * for an address, and does no I/O and no naming. A frame is never guessed: where the evidence ends
 * the stack ends, and says why. */
#pragma once

#include "finalize/unwind/unwound.h"

MUST_USE struct error *unwinder_run(const struct unwinder *unwinder,
                                    const struct trace_sample *sample, struct unwound_stack *stack);
