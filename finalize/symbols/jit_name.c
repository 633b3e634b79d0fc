#include "finalize/symbols/jit_name.h"

#include "format/support/text.h"

#include <ctype.h>

static struct bytes span(const char *start, const char *end) {
    return (struct bytes){(const uint8_t *)start, (size_t)(end - start)};
}

/* Where ":NUMBER" begins if it ends at `end`, or NULL. */
static const char *number_before(const char *start, const char *end) {
    const char *at = end;
    while (at > start && isdigit((unsigned char)at[-1]))
        at--;
    return at < end && at > start && at[-1] == ':' ? at - 1 : NULL;
}

/* V8: KIND:TIER NAME FILE:LINE:COLUMN, as in "JS:*parse /app/main.js:3:15". Node.js 18 has no
 * column. */
static bool read_javascript(const char *text, struct jit_name *read) {
    static const char *const kinds[] = {
        "JS:", "LazyCompile:", "Function:", "Script:", "Eval:", "InterpretedFunction:"};
    const char *name = NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_starts_with(text, kinds[i]))
            name = text + strlen(kinds[i]);
    if (!name)
        return false;
    name += strspn(name, "~^+*'");
    const char *end = name + strlen(name);
    const char *last = number_before(name, end);
    const char *line = last && number_before(name, last) ? number_before(name, last) : last;
    /* Both the name ("get size") and the file may have spaces, but a file mostly begins alike. */
    const char *gap = strstr(name, " /");
    gap = gap ? gap : strstr(name, " file:");
    gap = gap || !line ? gap : memrchr(name, ' ', (size_t)(line - name));
    if (!line || !gap || gap > line)
        return false;
    *read = (struct jit_name){gap == name ? bytes_of_text("(anonymous)") : span(name, gap),
                              span(name + (gap == name), end), span(gap + 1, line),
                              (uint32_t)strtoul(line + 1, NULL, 10)};
    return true;
}

/* HotSpot: TYPE CLASS.METHOD(PARAMETERS). */
static bool read_java(const char *text, struct jit_name *read) {
    const char *name = strchr(text, ' ');
    const char *parameters = strchr(text, '(');
    if (!name || !parameters || parameters < name || !text_ends_with(text, ")"))
        return false;
    name++;
    size_t length = (size_t)(parameters - name);
    if (memchr(name, ' ', length) || !memchr(name, '.', length))
        return false;
    *read = (struct jit_name){.name = span(name, parameters), .full_name = bytes_of_text(name)};
    return true;
}

struct jit_name jit_name_read(const char *text) {
    struct jit_name read = {.name = bytes_of_text(text), .full_name = bytes_of_text(text)};
    if (!read_javascript(text, &read))
        read_java(text, &read);
    return read;
}

bool jit_names_agree(const char *left, const char *right) {
    return bytes_equal(jit_name_read(left).full_name, jit_name_read(right).full_name);
}
