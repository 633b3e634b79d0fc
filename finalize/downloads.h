/* Asks debuginfod for the modules that stacks pass through, and for no others: a trace also lists
 * those to which a stale word on a stack happened to point. Only unwinding tells them apart, and a
 * download can make stacks reach further modules, so it unwinds on trial until none does. */
#pragma once

#include "finalize/finalization.h"

/* The modules must have been loaded. Without DEBUGINFOD_URLS it does nothing. */
MUST_USE struct error *downloads_run(struct finalization *work, struct locator *locator);
