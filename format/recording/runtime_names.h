/* Interns the functions and locations of runtimes' frames, so that a frame is one small id. Equal
 * contents get the same id in all processes. Ids are valid in any result, and a result gets only
 * the records that its samples refer to. Any thread may call these functions. */
#pragma once

#include "format/support/buffer.h"
#include "format/support/map.h"
#include "format/trace/runtime_frame.h"

struct runtime_names;

MUST_USE struct error *runtime_names_create(struct runtime_names **names);
void runtime_names_destroy(struct runtime_names *names);

/* Both ignore the argument's id, and return the id that it gets. That is 0 if the table is full or
 * memory has run out, and for a location of function 0. Strings are copied, and NULL counts as "".
 */
uint32_t runtime_names_add_function(struct runtime_names *names,
                                    struct trace_runtime_function function);
uint32_t runtime_names_add_location(struct runtime_names *names,
                                    struct trace_runtime_location location);

/* Appends the records of a location, of those that it is inlined into, and of their functions. It
 * leaves out those that are in `written`, and enters the others there. */
MUST_USE struct error *runtime_names_put(struct runtime_names *names, uint32_t location,
                                         struct map *written, struct buffer *records);
