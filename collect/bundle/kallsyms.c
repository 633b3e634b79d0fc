#include "collect/bundle/kallsyms.h"

#include "format/support/text.h"

#include <stdio.h>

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
    const char *module; /* with its brackets, or "" */
};

static void stream_cleanup(FILE **stream) {
    if (*stream)
        (void)fclose(*stream);
}

/* ADDRESS TYPE NAME, and for a module a tab and [MODULE]. */
static bool next_line(FILE *stream, struct symbol_line *line) {
    while (stream && fgets(line->text, sizeof line->text, stream)) {
        char *rest = NULL;
        line->address = strtoull(line->text, &rest, 16);
        if (strlen(rest) < 4)
            continue;
        line->type = rest[1];
        rest += 3;
        line->name = strsep(&rest, "\t\n");
        line->module = rest ? strsep(&rest, "\n") : "";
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

/* Labels only bound their neighbours. So does code that comes and goes, such as BPF programs: the
 * file gives no sizes, and a newer program would get an older one's name. */
static bool is_function(const struct symbol_line *line) {
    return strchr("tTwW", line->type) && line->name[0] != '$' &&
           !text_starts_with(line->name, "__pfx_") && !text_ends_with(line->name, "_text_end") &&
           strcmp(line->name, "_etext") != 0 && strcmp(line->name, "_einittext") != 0 &&
           strcmp(line->module, "[bpf]") != 0 && !text_starts_with(line->module, "[__builtin__");
}

static uint8_t rank_of(const struct symbol_line *line) {
    if (!is_function(line))
        return WORST_RANK;
    if (text_ends_with(line->name, "_text_start") || text_ends_with(line->name, "text"))
        return WORST_RANK - 1;
    /* One body serves several entry points of a system call, and a 32-bit one is the least apt. */
    return (uint8_t)((text_starts_with(line->name, "__ia32_") ? 8 : 0) +
                     (line->name[0] == '_' ? 2 : 0) + (line->type == 'T' ? 0 : 1));
}

static int compare_functions(const void *left_item, const void *right_item) {
    const struct kernel_function *left = left_item;
    const struct kernel_function *right = right_item;
    int order = COMPARE(left->start, right->start);
    order = order ? order : COMPARE(left->rank, right->rank);
    return order ? order : COMPARE(left->name, right->name);
}

struct error *kallsyms_read(struct kallsyms *table) {
    SCOPED(stream) FILE *stream = fopen("/proc/kallsyms", "re");
    struct symbol_line line;
    while (next_line(stream, &line) && table->names.size < UINT32_MAX) {
        /* The kernel's own data lies beyond _etext, and is most of the file. */
        if (!line.address || (!line.module[0] && !strchr("tTwW", line.type)))
            continue;
        struct kernel_function function = {line.address, (uint32_t)table->names.size,
                                           rank_of(&line)};
        TRY(array_push(&table->functions, function));
        if (function.rank != WORST_RANK)
            buffer_put(&table->names, line.name, strlen(line.name) + 1);
    }
    array_sort(&table->functions, compare_functions);
    size_t kept = 0;
    for (size_t i = 0; i < table->functions.count; i++)
        if (!kept || table->functions.items[kept - 1].start != table->functions.items[i].start)
            table->functions.items[kept++] = table->functions.items[i];
    table->functions.count = kept;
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
    array_cleanup(&table->functions);
    buffer_cleanup(&table->names);
}
