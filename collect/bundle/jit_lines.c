#include "collect/bundle/jit_lines.h"

#include <ctype.h>

static bool read_number(char **text, uint64_t *number) {
    if (!isxdigit((unsigned char)**text))
        return false;
    *number = strtoull(*text, text, 16);
    size_t blanks = strspn(*text, " \t");
    *text += blanks;
    return blanks;
}

static void take_line(char *line, struct trace_symbol symbol, struct buffer *records) {
    if (!read_number(&line, &symbol.start) || !read_number(&line, &symbol.size) || !symbol.size)
        return;
    line[strcspn(line, "\r")] = 0;
    symbol.name = line;
    if (*line)
        record_put(records, RECORD_SYMBOL, &symbol);
}

size_t jit_lines_take(char *text, size_t size, struct trace_symbol common, struct buffer *records) {
    size_t used = 0;
    for (char *end; (end = memchr(text + used, '\n', size - used));) {
        *end = 0;
        take_line(text + used, common, records);
        used = (size_t)(end - text) + 1;
    }
    return used;
}
