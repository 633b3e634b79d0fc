/* The keys of --group-by. A key stands for one or more fields, and a field is a column together
 * with the way to read its value from a profile. Nothing is summed here. */
#pragma once

#include "report/query/source.h"
#include "report/table.h"

/* What a field's value depends on. */
enum field_scope {
    SCOPE_RESULT = 1 << 0,
    SCOPE_THREAD = 1 << 1,
    SCOPE_CPU = 1 << 2,
    SCOPE_FUNCTION = 1 << 3,
    SCOPE_MODULE = 1 << 4,
    SCOPE_LOCATION = 1 << 5,

    SCOPES_OF_CONTEXT = SCOPE_RESULT | SCOPE_THREAD | SCOPE_CPU, /* the same all along a stack */
    SCOPES_OF_FRAME = SCOPE_FUNCTION | SCOPE_MODULE | SCOPE_LOCATION,
};

/* Where fields are read. Only the members that their scopes call for are set. */
struct site {
    const struct source *source;
    uint32_t thread;
    uint32_t cpu;
    uint32_t function;
    uint32_t location;
};

/* A zeroed value is absent. */
struct value {
    bool present;
    struct bytes text;
    uint64_t number;
};

enum field_role {
    ROLE_IDENTIFIES, /* another value means another row */
    ROLE_DESCRIBES,  /* it is absent from a row whose members disagree on it */
    ROLE_SEPARATES,  /* it tells namesakes apart within one build of a module, and is no column */
};

struct field {
    struct column column;
    enum field_scope scope;
    /* `argument` is the KEY of label:KEY. */
    struct value (*read)(const struct site *site, const char *argument);
    enum field_role role;
};

/* Where a field's column stands. */
enum field_place {
    PLACE_KEY,
    PLACE_AFTER_KEYS,
    PLACE_AFTER_MEASURES,
    PLACE_NOWHERE,
};

struct grouped_field {
    const struct field *field;
    enum field_place place;
    struct column column;
    const char *argument;
};

struct grouping {
    ARRAY(struct grouped_field) fields; /* no two that have a place share an id */
    unsigned scopes;                    /* of all the fields */
};

/* `key` must outlive the grouping. A key that is there already changes nothing. */
MUST_USE struct error *grouping_add_key(struct grouping *grouping, const char *key);
/* The module, with the file that it is and what was found of that. */
MUST_USE struct error *grouping_add_module_file(struct grouping *grouping);
void grouping_cleanup(struct grouping *grouping);
