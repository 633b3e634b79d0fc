#include "finalize/kernel/symbol_list.h"

#include "finalize/symbols/recorded.h"
#include "format/kallsyms_line.h"
#include "format/support/file.h"

enum {
    LARGEST_LIST = 1 << 28
};

struct listed_symbol {
    struct trace_symbol symbol;
    uint8_t rank;
};

struct symbol_list {
    struct buffer text;                  /* holds the names */
    ARRAY(struct listed_symbol) symbols; /* of code, at their addresses */
    uint64_t base;
    uint64_t end; /* of the code that stays after boot */
};

static void symbol_list_cleanup(struct symbol_list *list) {
    buffer_cleanup(&list->text);
    array_cleanup(&list->symbols);
}

static struct error *parse(struct symbol_list *list, const char *base) {
    buffer_put(&list->text, "", 1);
    TRY(buffer_check(&list->text));
    char *rest = (char *)list->text.data;
    for (char *text; (text = strsep(&rest, "\n")) && rest;) {
        struct kallsyms_line line;
        if (!kallsyms_line_parse(text, &line) || *line.module)
            continue;
        if (!strcmp(line.name, base))
            list->base = line.address;
        if (!strcmp(line.name, "_etext"))
            list->end = line.address;
        if (kallsyms_line_is_code(&line))
            TRY(array_push(&list->symbols,
                           (struct listed_symbol){{.start = line.address, .name = line.name},
                                                  kallsyms_line_rank(&line)}));
    }
    return NULL;
}

/* Of equals, the first in the text wins. */
static int compare_symbols(const void *left_item, const void *right_item) {
    const struct listed_symbol *left = left_item;
    const struct listed_symbol *right = right_item;
    int order = COMPARE(left->symbol.start, right->symbol.start);
    order = order ? order : COMPARE(left->rank, right->rank);
    return order ? order : COMPARE(left->symbol.name, right->symbol.name);
}

static struct error *index_code(struct symbol_list *list, struct recorded_symbols *index) {
    array_sort(&list->symbols, compare_symbols);
    struct listed_symbol *open = NULL;
    for (size_t i = 0; i < list->symbols.count; i++) {
        struct listed_symbol *next = &list->symbols.items[i];
        if (next->symbol.start < list->base || next->symbol.start > list->end)
            continue;
        next->symbol.start -= list->base;
        if (open && open->symbol.start == next->symbol.start)
            continue;
        if (open && open->rank != KALLSYMS_NO_FUNCTION) {
            open->symbol.size = next->symbol.start - open->symbol.start;
            TRY(recorded_symbols_add(index, &open->symbol));
        }
        open = next;
    }
    recorded_symbols_index(index);
    return NULL;
}

struct error *symbol_list_resolve(const char *path, const char *base,
                                  const struct name_query *queries, size_t count,
                                  struct module_names *names) {
    SCOPED(symbol_list) struct symbol_list list = {0};
    SCOPED(recorded_symbols) struct recorded_symbols index = {0};
    SCOPED(error) struct error *error = file_read(path, LARGEST_LIST, &list.text);
    if (error_is_no_memory(error))
        return TAKE(error);
    if (!error && *base)
        TRY(parse(&list, base));
    if (list.base)
        TRY(index_code(&list, &index));
    TRY(recorded_symbols_resolve(&index, queries, count, names));
    return index.all.count
               ? interner_add(&names->strings, bytes_of_text(path), &names->symbols_from)
               : NULL;
}
