#include "collect/system/kallsyms.h"

#include "format/symbol_lines.h"

enum {
    MAX_LINE_SIZE = 1024,
    MAX_BASE_SEARCH_LINES = 8192 /* in which _text must be found */
};

/* Reads and parses the next symbol. `line` then points into `text`. */
static bool next_line(FILE *stream, char text[MAX_LINE_SIZE], struct kallsyms_line *line) {
    while (stream && fgets_unlocked(text, MAX_LINE_SIZE, stream))
        if (kallsyms_line_parse(text, line))
            return true;
    return false;
}

void kallsyms_find_base(const char **name, uint64_t *address) {
    SCOPED(stream) FILE *stream = fopen("/proc/kallsyms", "re");
    *name = "";
    *address = 0;
    char text[MAX_LINE_SIZE];
    struct kallsyms_line line;
    for (int i = 0; i < MAX_BASE_SEARCH_LINES && next_line(stream, text, &line); i++) {
        bool is_text = !strcmp(line.name, "_text");
        if (*address && line.address != *address)
            return;
        if (is_text || !strcmp(line.name, "_stext")) {
            *name = is_text ? "_text" : "_stext";
            *address = line.address;
        }
        if (is_text)
            return;
    }
}

static int compare_functions(const void *left_item, const void *right_item) {
    const struct kernel_function *left = left_item;
    const struct kernel_function *right = right_item;
    int order = COMPARE(left->start, right->start);
    order = order ? order : COMPARE(left->rank, right->rank);
    return order ? order : COMPARE(left->name, right->name);
}

static void sort_and_deduplicate(struct kallsyms *table) {
    array_sort(&table->functions, compare_functions);
    size_t kept = 0;
    for (size_t i = 0; i < table->functions.count; i++)
        if (!kept || table->functions.items[kept - 1].start != table->functions.items[i].start)
            table->functions.items[kept++] = table->functions.items[i];
    table->functions.count = kept;
}

/* Adds a symbol, or replaces a worse name for its address. Clears `*in_order` if its address is
 * lower than the previous one. */
static struct error *add_line(struct kallsyms *table, const struct kallsyms_line *line,
                              bool *in_order) {
    struct kernel_function function = {line->address, (uint32_t)table->names.size,
                                       kallsyms_line_rank(line)};
    if (function.rank != KALLSYMS_NO_FUNCTION)
        buffer_put(&table->names, line->name, line->name_length + 1);
    size_t count = table->functions.count;
    struct kernel_function *last = count ? &table->functions.items[count - 1] : NULL;
    *in_order &= !last || last->start <= function.start;
    if (!last || last->start != function.start)
        return array_push(&table->functions, function);
    if (function.rank < last->rank)
        *last = function;
    return NULL;
}

static bool reaches_past(const struct kallsyms *table, uint64_t address) {
    size_t count = table->functions.count;
    return count && table->functions.items[count - 1].start > address;
}

/* The kernel's own symbols come first, by address. Those of modules follow in any order. */
struct error *kallsyms_read_past(struct kallsyms *table, uint64_t address) {
    if (table->complete)
        return NULL;
    if (!table->stream)
        table->stream = fopen("/proc/kallsyms", "re");
    bool in_order = true;
    bool in_modules = false;
    char text[MAX_LINE_SIZE];
    struct kallsyms_line line;
    while (!in_order || in_modules || !reaches_past(table, address)) {
        table->complete = table->names.size >= UINT32_MAX || !next_line(table->stream, text, &line);
        if (table->complete)
            break;
        in_modules |= line.module[0] != 0;
        /* The kernel's own data lies beyond _etext, and can be most of the file. */
        if (line.address && (line.module[0] || kallsyms_line_is_code(&line)))
            TRY(add_line(table, &line, &in_order));
    }
    if (!in_order)
        sort_and_deduplicate(table);
    return buffer_check(&table->names);
}

const char *kallsyms_find(const struct kallsyms *table, uint64_t address, uint64_t *start,
                          uint64_t *end) {
    const struct kernel_function *functions = table->functions.items;
    size_t after = array_count_up_to(&table->functions, start, address);
    if (!after || functions[after - 1].rank == KALLSYMS_NO_FUNCTION)
        return NULL;
    *start = functions[after - 1].start;
    *end = after < table->functions.count ? functions[after].start : UINT64_MAX;
    return (const char *)table->names.data + functions[after - 1].name;
}

bool kallsyms_is_named(const char *symbol, const char *name) {
    size_t length = strlen(name);
    return !strncmp(symbol, name, length) && (!symbol[length] || symbol[length] == '.');
}

struct error *kallsyms_find_by_name(const char *name, uint64_t *start, uint64_t *end) {
    SCOPED(kallsyms) struct kallsyms table = {0};
    TRY(kallsyms_read_past(&table, 0));
    for (size_t i = 0; i < table.functions.count; i++) {
        uint64_t address = table.functions.items[i].start;
        TRY(kallsyms_read_past(&table, address));
        const char *symbol = kallsyms_find(&table, address, start, end);
        if (symbol && kallsyms_is_named(symbol, name))
            return NULL;
    }
    *start = *end = 0;
    return NULL;
}

void kallsyms_cleanup(struct kallsyms *table) {
    stream_cleanup(&table->stream);
    array_cleanup(&table->functions);
    buffer_cleanup(&table->names);
}
