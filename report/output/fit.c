#include "report/output/fit.h"

#include <locale.h>
#include <wchar.h>

#define ELLIPSIS "…"

enum {
    DEEPEST_ARGUMENTS = 3 /* the most levels of template arguments that a shortened name keeps */
};

/* The C library's widths, from a locale of our own choosing. What it does not know counts as wide,
 * which can leave a gap but never makes a line too long. */
static size_t code_point_width(uint32_t code_point) {
    static locale_t unicode;
    static bool looked_for;
    if (code_point < 0x80)
        return 1;
    if (!looked_for)
        unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    looked_for = true;
    locale_t before = uselocale(unicode);
    int width = wcwidth((wchar_t)code_point);
    uselocale(before);
    return width < 0 ? 2 : (size_t)width;
}

/* Moves `*text` past one character, and gives its width. */
static size_t take_character(const char **text) {
    uint32_t code_point = 0;
    size_t length = text_decode(*text, &code_point);
    *text += length ? length : 1;
    return code_point_width(code_point);
}

size_t fit_width(struct bytes text) {
    size_t width = 0;
    const char *start = (const char *)text.data;
    for (const char *at = start; (size_t)(at - start) < text.size;)
        width += take_character(&at);
    return width;
}

/* The longest beginning that takes at most `width` columns. */
static struct bytes beginning(const char *text, size_t width) {
    const char *at = text;
    for (const char *next = at; *at; at = next) {
        size_t more = take_character(&next);
        if (more > width)
            break;
        width -= more;
    }
    return (struct bytes){(const uint8_t *)text, (size_t)(at - text)};
}

struct bytes fit_line(const char *text, size_t width) {
    struct bytes line = beginning(text, width);
    const char *space = text[line.size] ? memrchr(text + 1, ' ', line.size) : NULL;
    return space ? (struct bytes){line.data, (size_t)(space - text)} : line;
}

/* Keeps at most `head_width` columns of the beginning, and as much of the end as then fits. */
static void put_ends(struct buffer *out, const char *text, size_t head_width, size_t width) {
    size_t kept = fit_width(bytes_of_text(text));
    if (kept > width) {
        struct bytes head = beginning(text, head_width);
        buffer_put(out, head.data, head.size);
        buffer_put_text(out, ELLIPSIS);
        for (text += head.size; *text && kept >= width;)
            kept -= take_character(&text);
    }
    buffer_put_text(out, text);
}

/* The length of the piece at `text`, which is more than 1 where its angles are no brackets. */
static size_t piece_length(const char *text) {
    static const char *const pieces[] = {"operator<=>", "operator<<", "operator>>",
                                         "operator<",   "operator>",  "->"};
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        if (text_starts_with(text, pieces[i]))
            return strlen(pieces[i]);
    return 1;
}

/* Leaves out what is inside more than `levels` angle brackets; false if they do not pair up. */
static bool put_outer_levels(struct buffer *out, const char *name, size_t levels) {
    size_t depth = 0;
    for (size_t length = 0; *name; name += length) {
        length = piece_length(name);
        if (*name == '>' && !depth--)
            return false;
        if (depth <= levels)
            buffer_put(out, name, length);
        if (*name == '<' && depth++ == levels)
            buffer_put_text(out, ELLIPSIS);
    }
    return !depth;
}

void fit_put(struct buffer *out, const char *text, enum cell_type type, size_t width) {
    SCOPED(buffer) struct buffer outline = {0};
    const char *kept = text;
    /* In Rust's <Type as Trait>::method, the first level is the name. */
    size_t fewest = *text == '<';
    for (size_t levels = DEEPEST_ARGUMENTS + 1;
         type == CELL_CODE_NAME && levels-- > fewest && fit_width(bytes_of_text(kept)) > width;) {
        outline.size = 0;
        kept = put_outer_levels(&outline, text, levels) ? buffer_text(&outline) : text;
    }
    size_t head_width = type == CELL_LINE ? width - 1 : (width - 1) / 5 * 2;
    put_ends(out, kept, type == CELL_PATH ? 0 : head_width, width);
    out->failed |= outline.failed;
}
