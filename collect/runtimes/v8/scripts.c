#include "collect/runtimes/v8/scripts.h"

#include "format/support/text.h"

#include <ctype.h>
#include <strings.h>
#include <sys/param.h>

enum {
    /* For one process. Past either limit, counting starts anew. */
    MAX_SCRIPTS = 1 << 13,
    MAX_LINES = 1 << 21,
    /* Lines further into a script stay unknown, since one sample may not read more. */
    MAX_OFFSET = 12 << 20,
    PIECE_UNITS = 16384,

    LINE_SEPARATOR = 0x2028,
    PARAGRAPH_SEPARATOR = 0x2029,
};

struct line_start {
    uint32_t at;
};

struct script_lines {
    ARRAY(struct line_start) starts; /* of all lines but the first, as far as counted */
    uint32_t counted;                /* in code units */
    uint32_t after_return; /* where the last line starts, if a carriage return precedes it; or 0 */
};

void v8_scripts_cleanup(struct v8_scripts *scripts) {
    size_t position = 0;
    for (struct script_lines *lines; (lines = map_next_pointer(&scripts->by_id, &position));) {
        array_cleanup(&lines->starts);
        free(lines);
    }
    map_cleanup(&scripts->by_id);
    *scripts = (struct v8_scripts){0};
}

/* ---- Lines */

static struct error *find_lines(struct v8_scripts *scripts, uint64_t isolate, uint64_t id,
                                struct script_lines **found) {
    if (scripts->by_id.count >= MAX_SCRIPTS || scripts->line_count >= MAX_LINES)
        v8_scripts_cleanup(scripts);
    if ((*found = map_get_pointer(&scripts->by_id, isolate, id)))
        return NULL;
    SCOPED(memory) struct script_lines *lines = NULL;
    TRY_ALLOCATE(lines, 1);
    TRY(map_put_pointer(&scripts->by_id, isolate, id, lines));
    *found = TAKE(lines);
    return NULL;
}

/* The index of the first unit from `at` on that ends a line, or that is in no whole group. */
static uint32_t skip_text(const uint16_t *units, uint32_t at, uint32_t count) {
    for (; at + V8_GROUP_UNITS <= count; at += V8_GROUP_UNITS) {
        v8_unit_group group;
        memcpy(&group, units + at, sizeof group);
        group = (v8_unit_group)((group == '\n') | (group == '\r') |
                                ((group | 1) == (uint16_t)PARAGRAPH_SEPARATOR));
        uint64_t halves[2];
        memcpy(halves, &group, sizeof halves);
        if (halves[0] | halves[1])
            return at + (uint32_t)(halves[0] ? __builtin_ctzll(halves[0])
                                             : 64 + __builtin_ctzll(halves[1])) /
                            16;
    }
    return at;
}

static struct error *count_piece(struct script_lines *lines, const uint16_t *units,
                                 uint32_t count) {
    struct error *error = NULL;
    uint32_t i = 0;
    for (; !error && (i = skip_text(units, i, count)) < count; i++) {
        uint16_t unit = units[i];
        if (unit != '\n' && unit != '\r' && unit != LINE_SEPARATOR && unit != PARAGRAPH_SEPARATOR)
            continue;
        uint32_t at = lines->counted + i;
        if (unit == '\n' && at && at == lines->after_return)
            lines->starts.count--;
        error = array_push(&lines->starts, (struct line_start){at + 1});
        lines->after_return = unit == '\r' && !error ? at + 1 : 0;
    }
    lines->counted += i - (error != NULL);
    return error;
}

bool v8_script_place(const struct v8_heap *heap, struct v8_scripts *scripts,
                     const struct v8_isolate *isolate, uint64_t script, int32_t offset,
                     struct v8_place *place) {
    *place = (struct v8_place){0};
    if (offset < 0 || offset > MAX_OFFSET)
        return true;
    struct script_lines *lines = NULL;
    SCOPED(error)
    struct error *error =
        find_lines(scripts, isolate->number, v8_field(heap, script, V8_SCRIPT_ID), &lines);
    while (!error && lines->counted <= (uint32_t)offset) {
        uint16_t units[PIECE_UNITS];
        uint64_t source = v8_field(heap, script, V8_SCRIPT_SOURCE);
        uint32_t length = v8_string_length(heap, source);
        if (length <= lines->counted || lines->starts.count >= MAX_LINES)
            break;
        uint32_t count = MIN(length - lines->counted, (uint32_t)PIECE_UNITS);
        if (!v8_string_units(heap, source, lines->counted, count, units))
            return false;
        size_t before = lines->starts.count;
        error = count_piece(lines, units, count);
        scripts->line_count += lines->starts.count - before;
    }
    if (error || (uint32_t)offset > lines->counted || !lines->counted)
        return !error;
    size_t index = array_count_up_to(&lines->starts, at, (uint32_t)offset);
    int64_t line = (int64_t)index + 1 + v8_integer(v8_field(heap, script, V8_SCRIPT_LINE_OFFSET));
    uint32_t start = index ? lines->starts.items[index - 1].at : 0;
    if (line > 0)
        *place = (struct v8_place){(uint32_t)line, (uint32_t)offset - start + 1};
    return true;
}

/* ---- Paths */

static void remove_start(char *text, const char *kept) {
    memmove(text, kept, strlen(kept) + 1);
}

static int hex_value(char digit) {
    return digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10;
}

static void decode_percents(char *text) {
    for (char *at = text; (at = strchr(at, '%')); at++) {
        if (!isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
            continue;
        *at = (char)(hex_value(at[1]) << 4 | hex_value(at[2]));
        remove_start(at + 1, at + 3);
    }
}

static void reduce_url(char *url) {
    size_t scheme = 0;
    while (isalnum((unsigned char)url[scheme]) || (url[scheme] && strchr("+-.", url[scheme])))
        scheme++;
    if (!scheme || url[scheme] != ':')
        return;
    char *rest = url + scheme + 1;
    if (!strncasecmp(url, "data:", scheme + 1) || !strncasecmp(url, "javascript:", scheme + 1))
        *rest = 0;
    rest[strcspn(rest, "?#")] = 0;
    if (text_starts_with(url, "file:///")) {
        remove_start(url, rest + 2);
        decode_percents(url);
    } else if (text_starts_with(rest, "//")) {
        const char *credentials_end = memrchr(rest + 2, '@', strcspn(rest + 2, "/"));
        if (credentials_end)
            remove_start(rest + 2, credentials_end + 1);
    }
}

bool v8_script_path(const struct v8_heap *heap, uint64_t script, char path[V8_PATH_SIZE]) {
    if (!v8_string_text(heap, v8_field(heap, script, V8_SCRIPT_NAME), path, V8_PATH_SIZE))
        return false;
    reduce_url(path);
    if (!*path)
        memcpy(path, "[eval]", sizeof "[eval]");
    return true;
}
