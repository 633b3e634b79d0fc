#include "finalize/modules/modules.h"

#include "finalize/locate/locate.h"
#include "format/support/console.h"
#include "format/support/thread_pool.h"

static const struct trace_module unknown_module = {
    .kind = MODULE_UNKNOWN, .path = "", .identity = "", .problem = "", .bundled = ""};

static const char *display_name(const struct trace_module *module) {
    switch (module->kind) {
    case MODULE_FILE:
    case MODULE_KERNEL_MODULE:
        return text_base_name(module->path);
    case MODULE_VDSO:
        return NAME_VDSO;
    case MODULE_JIT:
        return NAME_JIT;
    case MODULE_GUEST:
        return NAME_GUEST;
    case MODULE_KERNEL:
        return "[kernel]";
    case MODULE_RUNTIME:
        return module->path;
    default:
        return NAME_UNKNOWN;
    }
}

/* A kernel module gets the name that the kernel knows it by: [snd_pcm] for snd-pcm.ko.xz. */
static struct error *add_module(struct module_list *modules, const struct trace_module *recorded) {
    TRY(array_push(modules, (struct module){.recorded = recorded}));
    struct module *module = &modules->items[modules->count - 1];
    module->symbols.is_jit = recorded->kind == MODULE_JIT;
    const char *name = display_name(recorded);
    const char *suffix = recorded->kind == MODULE_KERNEL_MODULE ? strstr(name, ".ko") : NULL;
    if (!suffix)
        return text_copy(&module->name, name);
    TRY(text_format(&module->name, "[%.*s]", (int)(suffix - name), name));
    for (char *dash = module->name; (dash = strchr(dash, '-'));)
        *dash = '_';
    return NULL;
}

/* Records with equal keys become one module. A file gets a new id when it is mapped again after a
 * pause, or in another container. */
static void put_key(struct buffer *key, const struct trace_module *module) {
    key->size = 0;
    buffer_put_varint(key, module_kind_is_image(module->kind) ? 0 : module->id);
    buffer_put_varint(key, module->image_start);
    buffer_put_sized(key, bytes_of_text(module->identity));
    buffer_put_text(key, *module->identity ? display_name(module) : module->path);
}

static struct error *list_modules(const struct trace *trace, struct module_list *modules) {
    SCOPED(interner) struct interner keys = {0};
    SCOPED(buffer) struct buffer key = {0};
    TRY(add_module(modules, &unknown_module));
    for (size_t i = 0; i < trace->modules.count; i++) {
        const struct trace_module *recorded = &trace->modules.items[i];
        put_key(&key, recorded);
        TRY(buffer_check(&key));
        uint32_t number = 0;
        TRY(interner_add(&keys, buffer_bytes(&key), &number));
        size_t index = (size_t)number + 1;
        if (index == modules->count)
            TRY(add_module(modules, recorded));
        else if (*recorded->bundled && !*modules->items[index].recorded->bundled)
            modules->items[index].recorded = recorded;
        if (recorded->id)
            TRY(map_put(&modules->indexes, recorded->id, 0, index));
    }
    return NULL;
}

static struct error *add_runtime_modules(struct module_list *modules) {
    for (unsigned runtime = RUNTIME_NONE + 1; runtime < RUNTIME_COUNT; runtime++) {
        struct trace_module *record = &modules->runtime_records[runtime];
        *record = unknown_module;
        record->kind = MODULE_RUNTIME;
        record->path = runtime_rules_of(runtime)->module;
        modules->runtimes[runtime] = (uint32_t)modules->count;
        TRY(add_module(modules, record));
    }
    return NULL;
}

static struct error *find_interpreter(const struct module_list *modules, struct module *module) {
    return modules->has_runtime_names && module->recorded->kind == MODULE_FILE
               ? interpreter_code_find(&module->binary->files, &module->interpreter)
               : NULL;
}

static struct error *add_recorded_symbols(const struct trace *trace, struct module_list *modules) {
    for (size_t i = 0; i < trace->symbols.count; i++) {
        const struct trace_symbol *symbol = &trace->symbols.items[i];
        uint32_t index = module_list_find(modules, symbol->module);
        if (index)
            TRY(symbol_map_add(&modules->items[index].symbols, symbol));
    }
    for (size_t i = 0; i < modules->count; i++)
        symbol_map_finish(&modules->items[i].symbols);
    return NULL;
}

static struct error *add_return_addresses(const struct trace *trace, struct module_list *modules) {
    for (size_t i = 0; i < trace->return_addresses.count; i++) {
        uint32_t index = module_list_find(modules, trace->return_addresses.items[i].module);
        struct cursor steps = cursor_over(trace->return_addresses.items[i].steps);
        for (uint64_t offset = 0; index && cursor_left(&steps);) {
            offset += cursor_varint(&steps);
            TRY(steps.problem ? NULL : map_put(&modules->return_addresses, index, offset, 1));
        }
    }
    return NULL;
}

struct load_queue {
    const struct result *result;
    struct locator *locator;
    ARRAY(const struct module *) modules; /* one for each binary that is not loaded yet */
};

static void load_queue_cleanup(struct load_queue *queue) {
    array_cleanup(&queue->modules);
}

static struct error *load_binary(void *context, size_t task, unsigned thread) {
    (void)thread;
    const struct load_queue *queue = context;
    const struct module *module = queue->modules.items[task];
    console_progress("finding", module->name, task, queue->modules.count);
    return binary_load(module->binary, queue->locator, queue->result, module->recorded);
}

struct error *modules_locate(const struct result *result, const struct trace *trace,
                             struct locator *locator, struct binary_cache *binaries,
                             unsigned threads, struct module_list *modules) {
    TRY(list_modules(trace, modules));
    TRY(add_runtime_modules(modules));
    modules->has_runtime_names = trace->runtime_locations.count || trace->damaged_symbols;
    TRY(add_recorded_symbols(trace, modules));
    TRY(add_return_addresses(trace, modules));
    SCOPED(load_queue) struct load_queue queue = {result, locator};
    SCOPED(map) struct map queued = {0};
    for (size_t i = 0; i < modules->count; i++) {
        struct module *module = &modules->items[i];
        TRY(binary_cache_find(binaries, result, module->recorded, module->name, &module->binary));
        if (module->binary->loaded || map_get(&queued, (uintptr_t)module->binary, 0))
            continue;
        TRY(map_put(&queued, (uintptr_t)module->binary, 0, 1));
        TRY(array_push(&queue.modules, module));
    }
    TRY(parallel_for(threads, queue.modules.count, load_binary, &queue));
    for (size_t i = 0; i < modules->count; i++)
        TRY(find_interpreter(modules, &modules->items[i]));
    return NULL;
}

void module_list_cleanup(struct module_list *modules) {
    for (size_t i = 0; i < modules->count; i++) {
        symbol_map_cleanup(&modules->items[i].symbols);
        array_cleanup(&modules->items[i].interpreter);
        free(modules->items[i].name);
    }
    free(modules->items);
    map_cleanup(&modules->indexes);
    map_cleanup(&modules->return_addresses);
}

static bool could_download(const struct module *module) {
    return !module->binary->may_download &&
           locator_could_download(module->recorded, &module->binary->files);
}

bool modules_could_download(const struct module_list *modules) {
    if (!debuginfod_is_configured())
        return false;
    for (size_t i = 0; i < modules->count; i++)
        if (could_download(&modules->items[i]))
            return true;
    return false;
}

static unsigned count_files_with_tables(const struct binary *binary) {
    return (binary->files.loaded ? 1U : 0U) + (binary->files.debug_frame ? 1U : 0U);
}

struct error *modules_download(const struct result *result, const struct module_list *modules,
                               const bool *needed, struct locator *locator, bool *has_new_tables) {
    *has_new_tables = false;
    for (size_t i = 0; i < modules->count; i++) {
        struct module *module = &modules->items[i];
        if (!needed[i] || !could_download(module))
            continue;
        console_progress("downloading", module->name, i, modules->count);
        unsigned before = count_files_with_tables(module->binary);
        module->binary->may_download = true;
        TRY(binary_load(module->binary, locator, result, module->recorded));
        TRY(find_interpreter(modules, module));
        *has_new_tables |= count_files_with_tables(module->binary) > before;
    }
    return NULL;
}
