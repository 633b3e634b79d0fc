/* One line of /proc/kallsyms or of a copy of it, and whether its name is one to show. The list
 * gives no sizes, so a symbol reaches to the next. Nothing is read or kept here. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kallsyms_line {
    uint64_t address;
    char type;
    const char *name;
    size_t name_length;
    const char *module; /* with its brackets, or "" */
};

enum {
    KALLSYMS_NO_FUNCTION = UINT8_MAX
};

/* Takes apart ADDRESS TYPE NAME, and for a module a tab and [MODULE]. `text` ends with a line break
 * or a zero, and gets zeros written into it. */
bool kallsyms_line_parse(char *text, struct kallsyms_line *line);
bool kallsyms_line_is_code(const struct kallsyms_line *line);
/* Among the names of one address, the lowest is the best. One of KALLSYMS_NO_FUNCTION only ends the
 * function before it. */
uint8_t kallsyms_line_rank(const struct kallsyms_line *line);
