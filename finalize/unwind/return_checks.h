/* The steps out of code that no unwind table covers. Each counts only if the word that it leads to
 * is a return address, and changes the walk only then. */
#pragma once

#include "finalize/unwind/registers.h"
#include "finalize/unwind/unwinder.h"

/* Sets `*is_valid` if a call precedes the address that `caller` has reached. Where neither the code
 * nor a collector's list tells, the address must not begin a function, and the frame's row, if it
 * has one, must not contradict the stack. */
MUST_USE struct error *check_return_address(const struct unwinder *unwinder,
                                            const struct walk *caller, bool *is_valid);

/* For a row that was worked out from machine code. */
MUST_USE struct error *checked_step_by_rule(const struct unwinder *unwinder, struct walk *walk,
                                            const struct unwind_rule *rule,
                                            enum step_outcome *outcome);
/* In a function without a frame record, fp is still its caller's, and a step by it would skip that
 * caller. So this is stuck if the function's return address could be anywhere but in the record. */
MUST_USE struct error *checked_step_by_fp(const struct unwinder *unwinder, struct walk *walk,
                                          enum step_outcome *outcome);
