/* Fuzzes the parsers of a target's files that are written here and not in a library: Go's tables,
 * line programs, machine code, and the parts of an ELF file that are read outside the sandbox. */
#include "collect/bundle/skeleton.h"
#include "collect/runtimes/runtimes.h"
#include "finalize/cfi/go_rules.h"
#include "finalize/cfi/tables.h"
#include "finalize/machine/instruction_set.h"
#include "finalize/symbolize/disassembly/disassembly.h"
#include "finalize/symbolize/dwarf/line_table.h"
#include "finalize/symbolize/resolver/resolver.h"
#include "finalize/symbolize/symbols/go_frames.h"
#include "tests/fuzz/targets.h"
#include "tests/unit/fixtures.h"

enum {
    MAX_QUERIES = 24
};

static void query_go_tables(const struct go_tables *tables, struct function_table *functions,
                            uint64_t address) {
    must(go_frames_add(tables, functions, address));
    for (int variant = 0; variant < 4; variant++) {
        SCOPED(memory) struct unwind_rule *rule = NULL;
        must(go_rule(tables, architecture_find(variant / 2 ? "aarch64" : "x86_64", false),
                     (struct frame_address){address, variant % 2}, &rule));
    }
}

/* The input holds the inline trees, and then the pclntab. */
void fuzz_go(struct bytes input) {
    struct cursor cursor = cursor_over(input);
    struct bytes trees = take_part(&cursor);
    SCOPED(memory) uint8_t *own_trees = exact_copy(trees);
    struct go_tables tables = {0};
    go_tables_open(&tables, cursor_bytes(&cursor, cursor_left(&cursor)),
                   (struct bytes){own_trees, trees.size}, 0x401000);
    SCOPED(module_names) struct module_names names = {0};
    SCOPED(function_table) struct function_table functions = {&names};
    for (uint32_t i = 0; i < tables.function_count && i < MAX_QUERIES; i++) {
        struct go_function function;
        if (!go_function_by_index(&tables, i, &function))
            continue;
        query_go_tables(&tables, &functions, function.start);
        struct go_run run = go_runs(&function, GO_INLINED_CALL);
        for (int runs = 0; runs < 4 && go_next_run(&function, &run); runs++)
            query_go_tables(&tables, &functions, run.end - 1);
    }
}

/* Reads the input in three ways: as a line program, as x86 instructions, and as the answer of a
 * sandbox's child. */
void fuzz_lines(struct bytes input) {
    SCOPED(range_index) struct range_index code = {0};
    must(range_index_add(&code, 1, UINT64_MAX, 0));
    range_index_finish(&code);
    SCOPED(line_table) struct line_table table = {0};
    error_destroy(line_table_read(&table, input, 0, &code));
    for (size_t i = 0; i < table.rows.count && i < MAX_QUERIES; i++) {
        (void)line_table_find(&table, table.rows.items[i].address);
        (void)line_table_next(&table, table.rows.items[i].address + 1);
    }
    SCOPED(memory) uint8_t *copy = exact_copy(input);
    SCOPED(line_cut) struct line_cut cut = line_program_cut((struct bytes){copy, input.size}, 0);
    must(x86_64_instructions.length(input) > input.size ||
                 x86_32_instructions.length(input) > input.size
             ? error_new("an instruction is longer than its bytes")
             : NULL);
    SCOPED(module_code) struct module_code answer = {0};
    error_destroy(module_code_decode(input, &answer));
}

static void query_unwind_tables(const struct unwind_tables *tables,
                                const struct module_files *files) {
    struct name_query queries[MAX_QUERIES];
    size_t count = 0;
    for (size_t i = 0; i < tables->eh_frame.entries.count && count < MAX_QUERIES; i++) {
        const struct cfi_entry *entry = &tables->eh_frame.entries.items[i];
        uint64_t address = entry->start + (entry->end - entry->start) / 2;
        const struct architecture *architecture = architecture_find(
            tables->machine == EM_AARCH64 ? "aarch64" : "x86_64", tables->machine == EM_386);
        SCOPED(memory) struct unwind_rule *rule = NULL;
        must(unwind_tables_rule(tables, architecture, (struct frame_address){address, i % 2},
                                &rule));
        must(unwind_tables_frame_size(tables, architecture, (struct frame_address){address, i % 2},
                                      &(int32_t){0}));
        if (!count || queries[count - 1].address < address)
            queries[count++] = (struct name_query){address, entry->start};
    }
    SCOPED(module_names) struct module_names names = {0};
    SCOPED(resolver) struct resolver resolver = {0};
    SCOPED(error) struct error *error = resolver_open(&resolver, files, &names);
    if (!error)
        error = resolver_name(&resolver, queries, count);
}

/* Reads no DWARF: that is libdw's job, inside the sandbox. */
void fuzz_elf(struct bytes input) {
    SCOPED(elf_file) struct elf_file *file = NULL;
    error_destroy(elf_file_copy("input", input, &file));
    if (!file)
        return;
    SCOPED(memory) char *identity = NULL;
    error_destroy(identity_of(&file->reader, &identity));
    struct runtime_file *runtime = NULL;
    error_destroy(runtime_file_find(&file->reader, &runtime));
    runtime_file_destroy(runtime);
    SCOPED(descriptor) int skeleton = -1;
    must(file_create_scratch(&skeleton));
    error_destroy(skeleton_write(&file->reader, &(struct copy_output){skeleton, "skeleton"}));
    struct module_files files = {.loaded = file, .symbols = file};
    SCOPED(unwind_tables) struct unwind_tables tables = {0};
    SCOPED(error) struct error *error = unwind_tables_load(&tables, &files);
    if (!error)
        query_unwind_tables(&tables, &files);
}
