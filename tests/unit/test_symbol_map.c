/* The symbol map: parsing JIT names, choosing by time among the symbols of a reused address, and
 * the encoding of the resulting names. */
#include "finalize/symbolize/symbol_map.h"
#include "finalize/symbolize/symbols/names.h"
#include "tests/unit/testing.h"

#define SECONDS(count) ((uint64_t)((count)*1e9))

static void assert_text(struct bytes bytes, const char *text) {
    if (!bytes_equal(bytes, bytes_of_text(text)))
        FAIL("wanted \"%s\", got \"%.*s\"", text, (int)bytes.size, (const char *)bytes.data);
}

TEST(jit_names_are_parsed) {
    static const struct {
        const char *text;
        const char *name;
        const char *source_file;
        uint32_t line;
    } cases[] = {
        {"JS:*parse /app/main.js:3:15", "parse", "/app/main.js", 3},
        {"LazyCompile:~get size /my app/a.js:10:2", "get size", "/my app/a.js", 10},
        {"JS:^ node:internal/timers:7:1", "(anonymous)", "node:internal/timers", 7},
        {"LazyCompile:*old /a.js:2", "old", "/a.js", 2},
        {"JS:o*other /a.js:2:1", "other", "/a.js", 2},
        {"JS:~broken", "JS:~broken", "", 0},
        {"long app.Parser.parse(int, java.lang.String)", "app.Parser.parse", "", 0},
        {"StubRoutines (2)", "StubRoutines (2)", "", 0},
        {"py::Parser.parse:/a:b.py", "Parser.parse", "/a:b.py", 0},
        {"uint64 [App] App.Hot::Mix(uint64)[OptimizedTier1]", "App.Hot::Mix", "", 0},
        {"instance class [Lib]Lib.Text[] [App] App.List`1[System.Int32]::Get(int32[])[PreJIT]",
         "App.List`1[System.Int32]::Get", "", 0},
        {"stub Allocate<FixupPrecode>", "stub Allocate<FixupPrecode>", "", 0},
        {"julia_dot_product!_1234", "dot_product!", "", 0},
        {"julia_main", "julia_main", "", 0},
        {"wasm[0]::function[3]::fib", "wasm[0]::function[3]::fib", "", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct jit_name read = jit_name_read(cases[i].text);
        assert_text(read.name, cases[i].name);
        assert_text(read.source_file, cases[i].source_file);
        assert_int_equal(read.line, cases[i].line);
    }
    assert_true(jit_names_agree("JS:~f /a.js:1:1", "JS:*f /a.js:1:1"));
    assert_true(jit_names_agree("void [A] B::C()[QuickJitted]", "void [A] B::C()[Optimized]"));
    assert_false(jit_names_agree("JS:~f /a.js:1:1", "JS:~f /a.js:2:1"));
}

static const struct trace_symbol history[] = {
    {1, 0x1000, 0x100, SECONDS(1), "first"},
    {1, 0x1080, 0x100, SECONDS(5), "second"},
    {1, 0x2000, 0x10, SECONDS(5), "JS:~f /a.js:1:1"},
    {1, 0x2000, 0x10, SECONDS(6), "JS:*f /a.js:1:1"},
    {1, 0x3000, 0x10, SECONDS(9), "dropped"},
    {1, 0x3000, 0x10, SECONDS(9), "replaced"},
};

static void resolve(uint64_t address, uint64_t time, struct module_names *names) {
    SCOPED(symbol_map) struct symbol_map symbols = {.is_jit = true};
    for (size_t i = 0; i < COUNT_OF(history); i++)
        assert_succeeds(symbol_map_add(&symbols, &history[i]));
    symbol_map_finish(&symbols);
    struct name_query query = {.address = address};
    if (symbol_map_is_ambiguous(&symbols, address))
        query.address = symbol_map_tag(&symbols, address, time);
    assert_int_equal(symbol_map_untag(&symbols, query.address), address);
    assert_succeeds(symbol_map_resolve(&symbols, &query, 1, names));
}

static struct bytes only_name(const struct module_names *names) {
    return interner_get(&names->strings,
                        names->functions.items[names->frames.items[0].function].name);
}

TEST(a_reused_address_is_named_by_the_samples_time) {
    static const struct {
        uint64_t address;
        double seconds;
        const char *name;
    } cases[] = {
        {0x1000, 0.5, "first"},     {0x10ff, 0.5, "first"},   {0x10ff, 3, "first"},
        {0x10ff, 4.5, "[unknown]"}, {0x10ff, 5, "second"},    {0x1180, 6, "[unknown]"},
        {0x2000, 5.5, "f"},         {0x3000, 2, "[unknown]"}, {0x3000, 10, "replaced"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(module_names) struct module_names names = {0};
        resolve(cases[i].address, SECONDS(cases[i].seconds), &names);
        assert_text(only_name(&names), cases[i].name);
    }
}

TEST(truncated_names_are_not_decoded) {
    SCOPED(module_names) struct module_names names = {0};
    SCOPED(buffer) struct buffer encoded = {0};
    resolve(0x2000, SECONDS(7), &names);
    module_names_encode(&names, &encoded);
    for (size_t size = 0; size <= encoded.size; size++) {
        SCOPED(module_names) struct module_names back = {0};
        SCOPED(error)
        struct error *error = module_names_decode((struct bytes){encoded.data, size}, 1, &back);
        assert_int_equal(error == NULL, size == encoded.size);
        if (!error)
            assert_text(only_name(&back), "f");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jit_names_are_parsed),
        cmocka_unit_test(a_reused_address_is_named_by_the_samples_time),
        cmocka_unit_test(truncated_names_are_not_decoded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
