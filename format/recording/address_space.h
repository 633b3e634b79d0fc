/* The executable memory of one process as it is now. It keeps no history: records are applied in
 * order of time, so each sample is resolved against the mappings of its own time. */
#pragma once

#include "format/recording/kernel_record.h"
#include "format/support/array.h"
#include "format/trace/records.h"

/* A module that is or was mapped. Its creator owns it, and must keep it while it has references. */
struct tracked_module {
    struct trace_module record; /* without a bundled file, which belongs to one result */
    size_t references;          /* the mappings in all address spaces, and any other users */
};

struct mapping {
    uint64_t start; /* [start, end) */
    uint64_t end;
    uint64_t offset; /* of `start` within the module */
    struct tracked_module *module;
};

/* Tells without opening it whether a mapping is of a file, the vDSO or anonymous memory. */
enum module_kind mapping_kind(const struct raw_mapping *raw);
/* Makes the path for a module's record from the path that a mapping shows. */
MUST_USE struct error *mapping_module_path(enum module_kind kind, const char *mapped, char **path);
/* Makes a mapping of `module`. What its offset means depends on the kind: see enum module_kind. */
struct mapping mapping_onto(const struct raw_mapping *raw, struct tracked_module *module);

/* A zeroed address space is empty. Most new mappings come near one end, so there is spare storage
 * at both. */
typedef struct {
    struct mapping *items; /* sorted and disjoint; they lie within `storage` */
    size_t count;
    struct mapping *storage;
    size_t capacity; /* of `storage` */
    uint64_t edits;  /* counts the changes; it survives address_space_cleanup() */
} address_space;

/* Adds a mapping, and cuts away whatever it overlaps. */
MUST_USE struct error *address_space_map(address_space *space, struct mapping mapping);
/* `space` must be empty. */
MUST_USE struct error *address_space_copy(address_space *space, const address_space *original);
void address_space_cleanup(address_space *space);

/* The index of the first mapping that ends after `address`. */
static inline size_t address_space_search(const address_space *space, uint64_t address) {
    return array_count_up_to(space, end, address);
}

static inline const struct mapping *address_space_find(const address_space *space,
                                                       uint64_t address) {
    size_t at = address_space_search(space, address);
    return at < space->count && space->items[at].start <= address ? &space->items[at] : NULL;
}
