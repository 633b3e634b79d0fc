/* The stacks of any number of results as one tree of names: processes at the top, then
 * "[incomplete]" over the stacks that did not reach their root, then functions. Frames of one name
 * under one caller are one node, whatever their addresses and modules. */
#pragma once

#include "report/query/source.h"

struct path {
    uint32_t caller; /* an earlier node */
    uint32_t name;
    struct amount self;
};

struct paths {
    ARRAY(struct path) nodes; /* the first is the nameless root */
    struct interner names;
    struct map callees; /* (caller, name) -> node */
};

MUST_USE struct error *paths_add_source(struct paths *paths, struct source *source);
void paths_cleanup(struct paths *paths);

static inline const char *paths_name(const struct paths *paths, uint32_t node) {
    return (const char *)interner_get(&paths->names, paths->nodes.items[node].name).data;
}
