#include "finalize/kernel/symbol_list.h"

#include "finalize/symbols/recorded.h"

enum {
    LARGEST_LIST = 1 << 28
};

struct symbol_list {
    struct buffer text;                 /* holds the names */
    ARRAY(struct trace_symbol) symbols; /* of code, at their addresses */
    uint64_t base;
    uint64_t end; /* of the code that stays after boot */
};

static void symbol_list_cleanup(struct symbol_list *list) {
    buffer_cleanup(&list->text);
    array_cleanup(&list->symbols);
}

/* Each line is ADDRESS TYPE NAME, and that of a module has a tab after it. */
static struct error *parse(struct symbol_list *list, const char *base) {
    buffer_put(&list->text, "", 1);
    TRY(buffer_check(&list->text));
    char *rest = (char *)list->text.data;
    for (char *line; (line = strsep(&rest, "\n")) && rest;) {
        uint64_t address = strtoull(strsep(&line, " "), NULL, 16);
        const char *type = strsep(&line, " ");
        if (!line || strchr(line, '\t'))
            continue;
        if (!strcmp(line, base))
            list->base = address;
        if (!strcmp(line, "_etext"))
            list->end = address;
        if (strpbrk(type, "tTwW") && *line != '$')
            TRY(array_push(&list->symbols, (struct trace_symbol){.start = address, .name = line}));
    }
    return NULL;
}

/* Among aliases, a function comes before a section's label, and a plain name before others. */
static size_t alias_faults(const char *name) {
    bool is_label = text_ends_with(name, "text") || strstr(name, "_text_");
    return (is_label ? 16U : 0U) + (text_starts_with(name, "__ia32_") ? 8U : 0U) +
           strspn(name, "_");
}

static int compare_symbols(const void *left_item, const void *right_item) {
    const struct trace_symbol *left = left_item;
    const struct trace_symbol *right = right_item;
    if (left->start != right->start)
        return COMPARE(left->start, right->start);
    int order = COMPARE(alias_faults(left->name), alias_faults(right->name));
    return order ? order : strcmp(left->name, right->name);
}

/* A symbol reaches to the next. */
static struct error *index_code(struct symbol_list *list, struct recorded_symbols *index) {
    array_sort(&list->symbols, compare_symbols);
    struct trace_symbol *open = NULL;
    for (size_t i = 0; i < list->symbols.count; i++) {
        struct trace_symbol *symbol = &list->symbols.items[i];
        if (symbol->start < list->base || symbol->start > list->end)
            continue;
        symbol->start -= list->base;
        if (open && open->start == symbol->start)
            continue;
        if (open) {
            open->size = symbol->start - open->start;
            TRY(recorded_symbols_add(index, open));
        }
        open = symbol;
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
