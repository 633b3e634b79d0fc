/* Learns through /proc what the switch records do not tell: which threads were blocked before the
 * collection began, and where a blocked thread waits. It stops no thread. */
#pragma once

#include "collect/threading/threading.h"

/* Takes on the threads that a running target has, once its switches are being recorded. */
MUST_USE struct error *looks_adopt(struct threading *threading);
/* Looks at waits that have no portrait: at all if `is_last`, and otherwise for a bounded time.
 * `*next` is when to look again. The records must be drained before and after. */
MUST_USE struct error *looks_take(struct threading *threading, bool samples_switches, bool is_last,
                                  uint64_t *next);
