/* The functions that a report of one function is about: all that --function names, by name or by
 * full name, or else the hottest. */
#pragma once

#include "report/views/views.h"

struct subject {
    uint32_t function; /* a tuple */
    struct amount self;
};

typedef ARRAY(struct subject) subject_list;

/* The hottest comes first. There are none only if there are no rows. */
MUST_USE struct error *subjects_choose(const struct view_input *input, subject_list *subjects);
