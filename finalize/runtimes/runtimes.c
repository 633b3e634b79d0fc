#include "finalize/runtimes/runtimes.h"

enum {
    MAX_INTERPRETER_PARTS = 16
};

const struct runtime_rules *runtime_rules_of(uint64_t runtime) {
    static const struct runtime_rules *const rules[RUNTIME_COUNT] = {
        [RUNTIME_PYTHON] = &python_rules, [RUNTIME_JAVA] = &java_rules, [RUNTIME_JS] = &js_rules};
    return runtime < RUNTIME_COUNT ? rules[runtime] : NULL;
}

bool name_matches_any(const char *name, const char *const *patterns) {
    for (; *patterns; patterns++) {
        size_t length = strlen(*patterns);
        bool is_prefix = length && (*patterns)[length - 1] == '*';
        if (is_prefix ? !strncmp(name, *patterns, length - 1) : !strcmp(name, *patterns))
            return true;
    }
    return false;
}

/* A compiler names a part of a function by a suffix, such as ".cold" or ".localalias". */
static bool is_interpreter_symbol(const char *name) {
    for (unsigned runtime = RUNTIME_NONE + 1; runtime < RUNTIME_COUNT; runtime++) {
        const char *wanted = runtime_rules_of(runtime)->interpreter_function;
        if (wanted && text_starts_with(name, wanted) && strchr(".", name[strlen(wanted)]))
            return true;
    }
    return false;
}

struct error *interpreter_code_find(const struct module_files *files, interpreter_code *code) {
    struct elf_symbols tables[] = {elf_symbols_of(files->symbols, ".symtab"),
                                   elf_symbols_of(files->loaded, ".dynsym")};
    code->count = 0;
    for (struct elf_symbols *all = tables; all < tables + COUNT_OF(tables); all++)
        while (code->count < MAX_INTERPRETER_PARTS && elf_symbols_next(all))
            if (all->entry.st_shndx != SHN_UNDEF && is_interpreter_symbol(elf_symbols_name(all)))
                TRY(array_push(code,
                               (struct interpreter_part){all->entry.st_value, all->entry.st_size}));
    return NULL;
}

bool interpreter_code_holds(const interpreter_code *code, uint64_t address) {
    for (size_t i = 0; i < code->count; i++)
        if (address - code->items[i].start < code->items[i].size)
            return true;
    return false;
}
