/* Lists of symbols in text: a JIT map, from its lines to its names, and a copy of kallsyms. */
#include "collect/bundle/jit_lines.h"
#include "finalize/catalog.h"
#include "finalize/kernel/symbol_list.h"
#include "finalize/symbols/recorded.h"
#include "tests/fuzz/targets.h"
#include "tests/unit/fixtures.h"

typedef ARRAY(struct trace_symbol) symbol_array;

static void read_symbols(struct bytes records, symbol_array *all) {
    struct cursor cursor = cursor_over(records);
    for (struct trace_record record; record_next(&cursor, &record);) {
        record.symbol.seen = all->count / 2;
        must(array_push(all, record.symbol));
    }
    must(cursor_check(&cursor));
}

void fuzz_jit(struct bytes input) {
    if (!input.size)
        return;
    SCOPED(memory) char *text = (char *)exact_copy(input);
    SCOPED(buffer) struct buffer records = {0};
    (void)jit_lines_take(text, input.size, (struct trace_symbol){.module = 1}, &records);
    SCOPED(array) symbol_array all = {0};
    read_symbols(buffer_bytes(&records), &all);
    SCOPED(recorded_symbols) struct recorded_symbols symbols = {.is_jit = true};
    for (size_t i = 0; i < all.count; i++)
        must(recorded_symbols_add(&symbols, &all.items[i]));
    recorded_symbols_index(&symbols);
    SCOPED(array) query_list queries = {0};
    for (size_t i = 0; i < all.count; i++) {
        uint64_t address = all.items[i].start + all.items[i].size / 2;
        if (recorded_symbols_vary(&symbols, address))
            address = recorded_symbols_tag(&symbols, address, i);
        must(array_push(&queries, (struct name_query){address}));
    }
    query_list_settle(&queries);
    SCOPED(module_names) struct module_names names = {0};
    must(recorded_symbols_resolve(&symbols, queries.items, queries.count, &names));

    put_file("kallsyms", input);
    SCOPED(module_names) struct module_names kernel = {0};
    must(symbol_list_resolve("kallsyms", "_text", &(struct name_query){0x20}, 1, &kernel));
}
