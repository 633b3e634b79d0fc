/* The keys of --group-by and --filter. A key stands for one or more fields, and a grouping is the
 * fields of several keys, each with its place among the columns. No value is read here. */
#pragma once

#include "report/query/fields.h"

/* Where a field's column stands. */
enum field_place {
    PLACE_KEY,
    PLACE_AFTER_KEYS,
    PLACE_AFTER_MEASURES,
    PLACE_NOWHERE,
};

struct grouped_field {
    enum field_id id;
    enum field_place place;
    enum field_role role;
    struct column column;
    const char *argument;
};

struct grouping {
    ARRAY(struct grouped_field) fields; /* no two that have a place share a column's id */
    unsigned scopes;                    /* of all the fields */
};

/* `key` must outlive the grouping. A key that is there already changes nothing. */
MUST_USE struct error *grouping_add_key(struct grouping *grouping, const char *key);
/* The list ends with FIELD_NONE. */
MUST_USE struct error *grouping_add_fields(struct grouping *grouping, enum field_place place,
                                           const enum field_id *ids);
#define FIELD_LIST(...) ((const enum field_id[]){__VA_ARGS__, FIELD_NONE})
/* For a comparison: what differs between builds of one program no longer parts rows. */
MUST_USE struct error *grouping_match_by_name(struct grouping *grouping);
/* Whether it has the field, and if `position` is not NULL, where first. */
bool grouping_find(const struct grouping *grouping, enum field_id id, size_t *position);
void grouping_cleanup(struct grouping *grouping);
