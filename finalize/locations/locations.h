/* The stage that gives the frames their names in the profile. It asks the modules' binaries to
 * symbolize every distinct address. Once the symbolizer has answered, it turns the answers into the
 * profile's modules, functions and locations, and the tree of unwound stacks into its stacks. */
#pragma once

#include "finalize/previous/previous.h"
#include "finalize/unwind/unwind.h"

/* Where one module and its frames are in the profile. */
struct module_locations {
    uint32_t row;         /* in the profile's modules; 0 if no frame lies in the module */
    query_list addresses; /* of its frames, sorted, each once */
    uint32_t *locations;  /* for each address, its innermost row in the profile's locations */
    bool reuses_names;    /* some of its names come from the previous profile */
};

/* By the index of the module. */
typedef ARRAY(struct module_locations) location_index;

void location_index_cleanup(location_index *index);

/* Queues the addresses of the frames, and of the variables among the attributes, in the modules'
 * binaries. Results share binaries, so calls must not overlap. */
MUST_USE struct error *locations_request(const struct module_list *modules,
                                         const struct unwound_stacks *stacks);

struct locations_input {
    const struct module_list *modules; /* their binaries have been symbolized */
    const struct unwound_stacks *stacks;
    const struct previous_profile *previous;
    const struct event_handler *handlers; /* by enum event_id */
    const struct trace *trace;
    bool is_import;
};

/* Fills the profile's modules, functions, locations, stacks and attributes, and an empty `index`.
 * Node N of the unwound stacks becomes row N of the profile's stacks. */
MUST_USE struct error *locations_build(const struct locations_input *input, struct profile *profile,
                                       location_index *index);

/* Copies string `number` of the names into the profile. */
MUST_USE struct error *locations_copy_text(struct profile *profile,
                                           const struct module_names *names, uint32_t number,
                                           uint32_t *string);
/* Makes the row for one of the names' functions. It adds the row's strings to the profile, but not
 * the row. */
MUST_USE struct error *locations_make_function(struct profile *profile, uint32_t module_row,
                                               const struct module_names *names, uint32_t position,
                                               struct profile_function *made);
