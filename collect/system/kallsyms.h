/* The running kernel's functions, from /proc/kallsyms. The kernel takes a twentieth of a second to
 * print them all, so the file is read only as far as an address needs. */
#pragma once

#include "format/support/array.h"
#include "format/support/buffer.h"

#include <stdio.h>

struct kernel_function {
    uint64_t start;
    uint32_t name; /* an offset into kallsyms.names */
    uint8_t rank;  /* among the names of one address, the lowest is the best */
};

/* A zeroed table has read nothing yet. */
struct kallsyms {
    ARRAY(struct kernel_function) functions; /* sorted, one for each address */
    struct buffer names;
    FILE *stream;  /* the open file, at the first line not yet read; or NULL */
    bool complete; /* the whole file has been read */
};

/* Finds _text, or else _stext, near the file's start. `*address` is 0 if the kernel hides it. */
void kallsyms_find_base(const char **name, uint64_t *address);
/* Reads on until kallsyms_find() can look `address` up. The table stays empty if the file cannot be
 * read. */
MUST_USE struct error *kallsyms_read_past(struct kallsyms *table, uint64_t address);
/* The name of the function at an address, or NULL if it lies in none. `*end` is where the next
 * symbol begins. */
const char *kallsyms_find(const struct kallsyms *table, uint64_t address, uint64_t *start,
                          uint64_t *end);
void kallsyms_cleanup(struct kallsyms *table);

/* Allows for a suffix that the compiler has added, such as .constprop.0. */
bool kallsyms_is_named(const char *symbol, const char *name);
/* Gives the addresses [*start, *end) of one function. Both are 0 if it is missing or hidden. */
MUST_USE struct error *kallsyms_find_by_name(const char *name, uint64_t *start, uint64_t *end);
