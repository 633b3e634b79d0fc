#include "finalize/recorded_names.h"

typedef ARRAY(struct trace_symbol) symbol_list;

static int compare_symbols(const void *left_item, const void *right_item) {
    const struct trace_symbol *left = left_item;
    const struct trace_symbol *right = right_item;
    int order = COMPARE(left->start, right->start);
    return order ? order : strcmp(left->name, right->name);
}

/* The kernel is written in C, where a dot in a name can only begin a clone's suffix. */
static struct error *find_function(struct module_names *names, struct map *functions,
                                   const struct trace_symbol *symbol, uint32_t *position) {
    const char *text = symbol ? symbol->name : "[unknown]";
    size_t length = *text ? 1 + strcspn(text + 1, ".") : 0;
    uint32_t name = 0;
    TRY(interner_add(&names->strings, (struct bytes){(const uint8_t *)text, length}, &name));
    uint64_t found = map_get(functions, name, 0);
    if (!found) {
        TRY(array_push(&names->functions, (struct named_function){
                                              .name = name,
                                              .full_name = name,
                                              .flags = symbol ? 0 : FUNCTION_UNNAMED,
                                              .start_address = symbol ? symbol->start : 0,
                                          }));
        found = names->functions.count;
        TRY(map_put(functions, name, 0, found));
    }
    *position = (uint32_t)found - 1;
    if (symbol && !text[length])
        names->functions.items[*position].start_address = symbol->start;
    return NULL;
}

struct error *recorded_names_resolve(const struct trace *trace, uint64_t module,
                                     const struct name_query *queries, size_t count,
                                     struct module_names *names) {
    SCOPED(array) symbol_list symbols = {0};
    for (size_t i = 0; i < trace->symbols.count; i++)
        if (trace->symbols.items[i].module == module)
            TRY(array_push(&symbols, trace->symbols.items[i]));
    array_sort(&symbols, compare_symbols);
    uint32_t empty = 0;
    TRY(interner_add(&names->strings, bytes_of_text(""), &empty));
    names->status = symbols.count ? MODULE_SYMBOLS : MODULE_UNNAMED;
    if (symbols.count)
        TRY(interner_add(&names->strings, bytes_of_text(MEMBER_SYMBOLS), &names->symbols_from));

    SCOPED(map) struct map functions = {0}; /* name -> position + 1 */
    for (size_t i = 0; i < count; i++) {
        size_t rank = array_rank(&symbols, start, queries[i].address);
        const struct trace_symbol *symbol = rank ? &symbols.items[rank - 1] : NULL;
        if (symbol && queries[i].address - symbol->start >= symbol->size)
            symbol = NULL;
        struct named_frame frame = {0};
        TRY(find_function(names, &functions, symbol, &frame.function));
        TRY(array_push(&names->first_frames, (uint32_t)names->frames.count));
        TRY(array_push(&names->frames, frame));
    }
    return array_push(&names->first_frames, (uint32_t)names->frames.count);
}
