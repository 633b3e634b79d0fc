/* The executable memory of one process as it is now. It keeps no history: a sample is resolved
 * against it when its turn comes, in order of time. */
#pragma once

#include "format/recording/kernel_record.h"
#include "format/support/array.h"
#include "format/trace/records.h"

/* A module while it is being recorded. Whoever made it owns it, and keeps it while it is mapped. */
struct live_module {
    struct trace_module record;
    size_t mappings;    /* that refer to it, in all address spaces */
    uint64_t stated_in; /* 1 + the number of the last chunk that stated it; 0 if none has */
};

struct mapping {
    uint64_t start; /* [start, end) */
    uint64_t end;
    uint64_t offset; /* into the module, of start */
    struct live_module *module;
};

/* What a process's mapping is of: a file, the vDSO or anonymous memory. */
enum module_kind mapping_kind(const struct raw_mapping *raw);
/* The path for its module's record. */
MUST_USE struct error *mapping_module_path(enum module_kind kind, const char *mapped, char **path);
/* With the offset that the module's kind calls for. */
struct mapping mapping_onto(const struct raw_mapping *raw, struct live_module *module);

/* A zeroed one is empty. New mappings come mostly near one end, so there is room at both. */
typedef struct {
    struct mapping *items; /* sorted and disjoint; they lie within `room` */
    size_t count;
    struct mapping *room;
    size_t capacity; /* of `room` */
    uint64_t edits;  /* grows with every change, cleaning up included */
} address_space;

/* Whatever was there is cut away. */
MUST_USE struct error *address_space_map(address_space *space, struct mapping mapping);
/* `space` is empty. */
MUST_USE struct error *address_space_copy(address_space *space, const address_space *original);
void address_space_cleanup(address_space *space);

/* The position of the first mapping that ends after `address`. */
static inline size_t address_space_search(const address_space *space, uint64_t address) {
    return array_rank(space, end, address);
}

static inline const struct mapping *address_space_find(const address_space *space,
                                                       uint64_t address) {
    size_t at = address_space_search(space, address);
    return at < space->count && space->items[at].start <= address ? &space->items[at] : NULL;
}
