/* Gathers the warnings of the results: those that the finalizer stored, and damage that has come
 * about since. What several results say alike is said once. Nothing is printed here. */
#pragma once

#include "report/query/source.h"

struct notice_origin {
    char *first; /* the result that said it first */
    size_t others;
};

struct notices {
    warning_list warnings;
    ARRAY(struct notice_origin) origins; /* one for each warning */
    struct interner messages;            /* numbered like the warnings */
};

MUST_USE struct error *notices_add_source(struct notices *notices, const struct source *source);
/* For a merge: puts the results' names before each message, and ranks the warnings anew. Nothing
 * can be added afterwards. */
MUST_USE struct error *notices_attribute(struct notices *notices);
void notices_cleanup(struct notices *notices);
