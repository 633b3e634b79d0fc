/* The values that options take: one of several words, a count, a duration. A wrong value is a
 * misuse whose message lists or describes the right ones; the option parser adds the option. */
#pragma once

#include "format/support/buffer.h"

#define NANOSECONDS_PER_SECOND UINT64_C(1000000000)
#define NANOSECONDS_PER_MILLISECOND UINT64_C(1000000)

/* A table of choices ends with a NULL name. The first name of a value is its proper one. */
struct choice {
    const char *name;
    int value;
};

MUST_USE struct error *choice_parse(const struct choice *choices, const char *text, int *value);
/* "unknown" for a value that has no name. */
const char *choice_name(const struct choice *choices, int value);

/* A decimal number from `least` to `most`. */
MUST_USE struct error *count_parse(const char *text, uint64_t least, uint64_t most,
                                   uint64_t *count);
/* A number that is not negative and may have a fraction. */
MUST_USE struct error *decimal_parse(const char *text, double *number);
/* Seconds, or a number with ms, s, m or h. */
MUST_USE struct error *duration_parse(const char *text, uint64_t *nanoseconds);

/* Short forms for messages, to be used within the expression that asks for them. */
struct phrase {
    char text[32];
};
struct phrase duration_phrase(uint64_t nanoseconds); /* "2.1 ms", "3.40 s" */
struct phrase size_phrase(uint64_t bytes);           /* "812 B", "1.4 MB" */

/* The ending of a regular plural. */
static inline const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

/* How many insertions, removals and replacements turn one word into the other, for suggestions. */
size_t spelling_distance(const char *left, const char *right);
