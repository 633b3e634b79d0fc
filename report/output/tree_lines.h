/* The lines that join the rows of a tree in text. Each level is indented. Where that would leave no
 * room for names, an only child stands right under its parent, and only branchings indent. */
#pragma once

#include "report/table.h"

/* Zeroed at first, and for a table that is no tree. */
struct tree_lines {
    struct twig *twigs; /* by position among the shown rows */
};

/* `page_width` is 0 if there is none. */
MUST_USE struct error *tree_lines_make(struct tree_lines *tree, const struct table *table,
                                       size_t page_width);
size_t tree_lines_width(const struct tree_lines *tree, size_t line);
/* Appends what stands before a name, less its outer levels if it is wider than `room`, and gives
 * its width. */
size_t tree_lines_put(const struct tree_lines *tree, size_t line, size_t room, struct buffer *out);
void tree_lines_cleanup(struct tree_lines *tree);
