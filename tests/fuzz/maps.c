/* Fuzzes symbol lists in text form: a JIT map, from the collector's parser to the finalizer's
 * names, and a copy of /proc/kallsyms. A jitdump file goes the same way. */
#include "collect/bundle/jit_selection.h"
#include "finalize/symbolize/symbolize.h"
#include "finalize/unwind/jit_rules.h"
#include "format/jitdump/jitdump.h"
#include "format/support/file.h"
#include "tests/fuzz/targets.h"
#include "tests/unit/fixtures.h"

#include <sys/mman.h>

typedef ARRAY(struct trace_symbol) symbol_array;

static void read_symbols(struct bytes records, symbol_array *all) {
    struct cursor cursor = cursor_over(records);
    for (struct trace_record record; record_next(&cursor, &record);)
        must(array_push(all, record.symbol));
    must(cursor_check(&cursor));
}

/* Feeds each line to the selection, after a sample in the middle of its range. The line's time is
 * its number, and its origin is derived from its size. */
static void select_lines(char *text, struct jit_selection *selection) {
    selection->reads_from_start = true;
    struct jit_line line = {0};
    for (char *next; (next = strsep(&text, "\n"));) {
        if (!jit_line_parse(next, &line))
            continue;
        line.written_after = line.seen++ & ~UINT64_C(1);
        SCOPED(array) jit_hit_list hits = {0};
        must(array_push(&hits, (struct jit_hit){line.start + line.size / 2, true, true,
                                                line.written_after, line.seen}));
        must(jit_selection_add_hits(selection, &hits));
        must(jit_selection_add_line(selection, &line, (enum jit_origin)(line.size % 4), true));
        must(jit_selection_flush(selection));
    }
}

/* Names an address of each symbol, and makes its unwind rule. */
static void use_symbols(struct bytes records) {
    SCOPED(rule_cache) struct rule_cache rules = {0};
    SCOPED(array) symbol_array all = {0};
    read_symbols(records, &all);
    SCOPED(symbol_map) struct symbol_map symbols = {.is_jit = true};
    for (size_t i = 0; i < all.count; i++)
        must(symbol_map_add(&symbols, &all.items[i]));
    symbol_map_finish(&symbols);
    SCOPED(array) query_list queries = {0};
    for (size_t i = 0; i < all.count; i++) {
        uint64_t address = all.items[i].start + all.items[i].size / 2;
        struct jit_rule_query query = {&symbols, architecture_find("x86_64", false), {address}, i};
        must(jit_rule_find(&rules, query, &(const struct unwind_rule *){0}, &(bool){false}));
        if (symbol_map_is_ambiguous(&symbols, address))
            address = symbol_map_tag(&symbols, address, i);
        must(array_push(&queries, (struct name_query){address}));
    }
    query_list_sort_unique(&queries);
    SCOPED(module_names) struct module_names names = {0};
    must(symbol_map_resolve(&symbols, queries.items, queries.count, &names));
}

void fuzz_jit(struct bytes input) {
    if (!input.size)
        return;
    SCOPED(memory) char *text = strndup((const char *)input.data, input.size);
    SCOPED(jit_selection) struct jit_selection selection = {.module = 1};
    select_lines(text, &selection);
    use_symbols(buffer_bytes(&selection.records));

    put_file("kallsyms", input);
    SCOPED(module_names) struct module_names kernel = {0};
    must(kallsyms_resolve("kallsyms", "_text", &(struct name_query){0x20}, 1, &kernel));
}

static bool read_any_memory(__attribute__((unused)) void *context, uint64_t address, void *out,
                            size_t size) {
    memset(out, (uint8_t)(address >> 4), size);
    return address % 3;
}

/* The first byte picks the process, and the rest is parts that are added to its file. After each,
 * further addresses are sampled. An empty part begins the file anew. */
void fuzz_jitdump(struct bytes input) {
    struct cursor cursor = cursor_over(input);
    uint8_t choice = cursor_u8(&cursor);
    SCOPED(descriptor) int file = memfd_create("jitdump", MFD_CLOEXEC);
    SCOPED(jitdump_names) struct jitdump_names *names = NULL;
    must(jitdump_names_create(
        (struct jitdump_process){1, choice & 3, 16, choice & 4, read_any_memory}, &names));
    jitdump_names_add_file(names, file, choice & 8, choice >> 4);
    SCOPED(buffer) struct buffer records = {0};
    for (uint64_t round = 0; round < 6 && cursor_left(&cursor); round++) {
        struct bytes part = take_part(&cursor);
        if (!part.size && (ftruncate(file, 0) || lseek(file, 0, SEEK_SET)))
            abort();
        must(file_write_all(file, "the file", part));
        for (uint64_t i = 0; i < 24; i++)
            must(jitdump_names_add_hit(names, 0x1000 + i * i + round / 2, i % 4, 20 * round,
                                       20 * round + 20));
        must(jitdump_names_update(names, 20 * round + 21, &records));
    }
    use_symbols(buffer_bytes(&records));
}
