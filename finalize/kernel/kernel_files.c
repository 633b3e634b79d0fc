#include "finalize/kernel/kernel_files.h"

#include "finalize/elf/elf_symbols.h"
#include "finalize/kernel/placement.h"

const char *kernel_base_symbol(const struct trace_module *module) {
    const char *bracket = strchr(module->path, ']');
    return bracket ? bracket + 1 : "";
}

static bool find_symbol(const struct elf_file *file, const char *wanted, uint64_t *address) {
    for (struct elf_symbols all = elf_symbols_of(file, ".symtab");
         *wanted && elf_symbols_next(&all);) {
        if (all.entry.st_shndx != SHN_UNDEF && !strcmp(elf_symbols_name(&all), wanted)) {
            *address = all.entry.st_value;
            return true;
        }
    }
    return false;
}

static struct error *place_module(struct kernel_files *kernel, const struct module_files *found) {
    struct module_files *placed = &kernel->placed;
    bool has_dwarf = false;
    TRY(array_reserve(&placed->owned, 1));
    if (found->debug_info)
        TRY(placement_make(found->debug_info, &placed->symbols, &has_dwarf));
    if (!placed->symbols)
        TRY(placement_make(found->symbols, &placed->symbols, &has_dwarf));
    if (!placed->symbols)
        return NULL;
    placed->owned.items[placed->owned.count++] = placed->symbols;
    placed->debug_info = has_dwarf ? placed->symbols : NULL;
    kernel->usable = placed;
    kernel->base = PLACED_CODE_START;
    kernel->limit = PLACED_CODE_LIMIT - PLACED_CODE_START;
    return NULL;
}

struct error *kernel_files_load(struct kernel_files *kernel, const struct trace_module *module,
                                const struct module_files *found) {
    if (!found->symbols)
        return NULL;
    if (module->kind == MODULE_KERNEL_MODULE)
        return place_module(kernel, found);
    if (find_symbol(found->symbols, kernel_base_symbol(module), &kernel->base)) {
        kernel->usable = found;
        kernel->limit = UINT64_MAX - kernel->base;
    }
    return NULL;
}

void kernel_files_cleanup(struct kernel_files *kernel) {
    module_files_cleanup(&kernel->placed);
    free(kernel->queries);
    *kernel = (struct kernel_files){0};
}

/* What lies beyond the limit is asked for at the last address, which keeps the order. */
struct error *kernel_files_ask(struct kernel_files *kernel, struct naming_task *task) {
    TRY_ALLOCATE(kernel->queries, task->count);
    for (size_t i = 0; i < task->count; i++) {
        uint64_t offset = task->queries[i].address;
        kernel->queries[i].address = offset < kernel->limit ? kernel->base + offset : UINT64_MAX;
    }
    task->files = kernel->usable;
    task->queries = kernel->queries;
    return NULL;
}

void kernel_files_answer(const struct kernel_files *kernel, struct module_names *names) {
    for (size_t i = 0; kernel->usable && i < names->functions.count; i++) {
        uint64_t *start = &names->functions.items[i].start_address;
        *start = *start - kernel->base < kernel->limit ? *start - kernel->base : 0;
    }
}
