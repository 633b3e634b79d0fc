/* Measures and shortens text in terminal columns, whatever the user's locale is. It expects what
 * text_put_printable() gives, and knows nothing of tables. */
#pragma once

#include "format/support/text.h"
#include "report/table.h"

size_t fit_width(struct bytes text);
/* The first line of `text` in `width` columns, 2 or more: up to a space if there is one. */
struct bytes fit_line(const char *text, size_t width);
/* Appends `text` in at most `width` columns, 1 or more. A name loses its middle, a C++ name first
 * its template arguments, a line its end and a path its beginning; an ellipsis marks each gap. */
void fit_put(struct buffer *out, const char *text, enum cell_type type, size_t width);
