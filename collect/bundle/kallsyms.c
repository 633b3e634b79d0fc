#include "collect/bundle/kallsyms.h"

#include "format/support/text.h"

enum {
    LONGEST_LINE = 1024,
    BASE_WITHIN_LINES = 8192,
    WORST_RANK = UINT8_MAX
};

struct symbol_line {
    char text[LONGEST_LINE];
    uint64_t address;
    char type;
    const char *name;
    size_t name_length;
    const char *module; /* with its brackets, or "" */
};

static void stream_cleanup(FILE **stream) {
    if (*stream)
        (void)fclose(TAKE(*stream));
}

/* Several times as fast as strtoull(), for digits that the kernel wrote. */
static char *read_address(char *at, uint64_t *address) {
    uint64_t value = 0;
    for (; *at >= '0'; at++)
        value = value << 4 | (uint64_t)((*at & 15) + (*at >> 6) * 9);
    *address = value;
    return at;
}

/* ADDRESS TYPE NAME, and for a module a tab and [MODULE]. */
static bool next_line(FILE *stream, struct symbol_line *line) {
    while (stream && fgets_unlocked(line->text, sizeof line->text, stream)) {
        char *rest = read_address(line->text, &line->address);
        char *end = strchrnul(rest, '\n');
        if (end - rest < 4)
            continue;
        *end = 0;
        line->type = rest[1];
        line->name = rest + 3;
        char *tab = strchrnul(line->name, '\t');
        line->name_length = (size_t)(tab - line->name);
        line->module = tab + (tab < end);
        *tab = 0;
        return true;
    }
    return false;
}

void kallsyms_find_base(const char **name, uint64_t *address) {
    SCOPED(stream) FILE *stream = fopen("/proc/kallsyms", "re");
    *name = "";
    *address = 0;
    struct symbol_line line;
    for (int i = 0; i < BASE_WITHIN_LINES && next_line(stream, &line); i++) {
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

/* With a literal, these compile to a few comparisons. */
static inline bool name_starts_with(const struct symbol_line *line, const char *start) {
    return line->name_length >= strlen(start) && !memcmp(line->name, start, strlen(start));
}

static inline bool name_ends_with(const struct symbol_line *line, const char *end) {
    size_t length = strlen(end);
    return line->name_length >= length &&
           !memcmp(line->name + line->name_length - length, end, length);
}

static bool is_code(const struct symbol_line *line) {
    return line->type == 't' || line->type == 'T' || line->type == 'w' || line->type == 'W';
}

/* Labels only bound their neighbours. So does code that comes and goes, such as BPF programs: the
 * file gives no sizes, and a newer program would get an older one's name. */
static bool is_function(const struct symbol_line *line) {
    if (!is_code(line) || line->name[0] == '$' || name_starts_with(line, "__pfx_") ||
        name_ends_with(line, "_text_end"))
        return false;
    if (name_starts_with(line, "_e") &&
        (!strcmp(line->name, "_etext") || !strcmp(line->name, "_einittext")))
        return false;
    return !line->module[0] ||
           (strcmp(line->module, "[bpf]") != 0 && !text_starts_with(line->module, "[__builtin__"));
}

static uint8_t rank_of(const struct symbol_line *line) {
    if (!is_function(line))
        return WORST_RANK;
    if (name_ends_with(line, "_text_start") || name_ends_with(line, "text"))
        return WORST_RANK - 1;
    /* One body serves several entry points of a system call, and a 32-bit one is the least apt. */
    return (uint8_t)((name_starts_with(line, "__ia32_") ? 8 : 0) + (line->name[0] == '_' ? 2 : 0) +
                     (line->type == 'T' ? 0 : 1));
}

static int compare_functions(const void *left_item, const void *right_item) {
    const struct kernel_function *left = left_item;
    const struct kernel_function *right = right_item;
    int order = COMPARE(left->start, right->start);
    order = order ? order : COMPARE(left->rank, right->rank);
    return order ? order : COMPARE(left->name, right->name);
}

static void put_in_order(struct kallsyms *table) {
    array_sort(&table->functions, compare_functions);
    size_t kept = 0;
    for (size_t i = 0; i < table->functions.count; i++)
        if (!kept || table->functions.items[kept - 1].start != table->functions.items[i].start)
            table->functions.items[kept++] = table->functions.items[i];
    table->functions.count = kept;
}

/* Clears `*in_order` if the line lies below the one before. */
static struct error *add_line(struct kallsyms *table, const struct symbol_line *line,
                              bool *in_order) {
    struct kernel_function function = {line->address, (uint32_t)table->names.size, rank_of(line)};
    if (function.rank != WORST_RANK)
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
    struct symbol_line line;
    while (!in_order || in_modules || !reaches_past(table, address)) {
        table->complete = table->names.size >= UINT32_MAX || !next_line(table->stream, &line);
        if (table->complete)
            break;
        in_modules |= line.module[0] != 0;
        /* The kernel's own data lies beyond _etext, and can be most of the file. */
        if (line.address && (line.module[0] || is_code(&line)))
            TRY(add_line(table, &line, &in_order));
    }
    if (!in_order)
        put_in_order(table);
    return buffer_check(&table->names);
}

const char *kallsyms_find(const struct kallsyms *table, uint64_t address, uint64_t *start,
                          uint64_t *end) {
    const struct kernel_function *functions = table->functions.items;
    size_t after = array_rank(&table->functions, start, address);
    if (!after || functions[after - 1].rank == WORST_RANK)
        return NULL;
    *start = functions[after - 1].start;
    *end = after < table->functions.count ? functions[after].start : UINT64_MAX;
    return (const char *)table->names.data + functions[after - 1].name;
}

void kallsyms_cleanup(struct kallsyms *table) {
    stream_cleanup(&table->stream);
    array_cleanup(&table->functions);
    buffer_cleanup(&table->names);
}
