#include "finalize/symbols/variables.h"

#include "finalize/elf/elf_symbols.h"

#include <sys/param.h>

struct wanted {
    uint64_t address;
    struct variable found;
};

typedef ARRAY(struct wanted) wanted_list;

/* Of aliases, that with the fewest leading underscores is the one that people know. */
static void search(const struct elf_file *file, const char *section_name, wanted_list *wanted) {
    for (struct elf_symbols all = elf_symbols_of(file, section_name);
         elf_symbols_next_variable(&all);) {
        const GElf_Sym entry = all.entry;
        if (!entry.st_value)
            continue;
        for (size_t at = array_rank(wanted, address, entry.st_value - 1);
             at < wanted->count && wanted->items[at].address - entry.st_value < entry.st_size;
             at++) {
            struct variable *found = &wanted->items[at].found;
            const char *name = elf_symbols_name(&all);
            if (*name && (!found->name || strspn(name, "_") < strspn(found->name, "_")))
                *found = (struct variable){found->query, name, entry.st_value,
                                           (uint32_t)MIN(entry.st_size, UINT32_MAX)};
        }
    }
}

struct error *variables_find(const struct module_files *files, const struct name_query *queries,
                             size_t count, variable_list *variables) {
    SCOPED(array) wanted_list wanted = {0};
    for (size_t i = 0; i < count; i++)
        if (queries[i].is_variable)
            TRY(array_push(&wanted, (struct wanted){queries[i].address, {i}}));
    if (!wanted.count)
        return NULL;
    search(files->symbols, ".symtab", &wanted);
    search(files->loaded, ".dynsym", &wanted);
    for (size_t i = 0; i < wanted.count; i++)
        if (wanted.items[i].found.name)
            TRY(array_push(variables, wanted.items[i].found));
    return NULL;
}
