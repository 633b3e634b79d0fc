/* The general path's steps out of a frame that has no row, or whose row cannot be followed. A step
 * that succeeds adds the caller's frame, and perhaps further ones, and gives STEP_DONE. */
#pragma once

#include "finalize/unwind/unwind_state.h"

/* Tries what is left for code without a row whose instructions are not at hand: treating it as a
 * leaf, the link register, and fp. */
MUST_USE struct error *step_without_row(struct unwind_state *state, enum step_outcome *outcome);
/* For code whose instructions gave no row, or one that led to no return address. */
MUST_USE struct error *step_after_reading_code(struct unwind_state *state,
                                               enum step_outcome *outcome);
/* Assembly code that realigns the stack saves its first sp in its frame. The row may load that from
 * where no sample has it: from below sp, or by an index in a register, which is data and so was
 * dropped. But the saved sp is a stack address, and was kept. It is the one word that points up to
 * a return address; if two of them differ, one is stale, and neither is taken. */
MUST_USE struct error *step_by_saved_sp(struct unwind_state *state, enum step_outcome *outcome);
/* For a row that needs more registers than the sp and pc that a polled sample has. */
MUST_USE struct error *step_without_registers(struct unwind_state *state,
                                              enum step_outcome *outcome);
