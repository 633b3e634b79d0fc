/* The two steps of the locations stage that concern the frames of language runtimes. */
#pragma once

#include "finalize/locations/locations.h"

/* Adds the row of a runtime's module, and its functions and locations from the trace's records. The
 * addresses of `module` are the ids of locations. What the trace lacks is named [unknown]. */
MUST_USE struct error *runtime_locations_add(const struct trace *trace, enum runtime_id runtime,
                                             struct profile *profile,
                                             struct module_locations *module);

/* Takes the native frames that a runtime's frames replace out of the profile's stacks, gives the
 * stacks that lack such frames their endings, and fills full_stacks with what it has changed. */
MUST_USE struct error *runtime_locations_replace_frames(const struct locations_input *input,
                                                        struct profile *profile);
