#include "finalize/catalog.h"

#include "finalize/disassembly/disassembly.h"
#include "finalize/locate/carried.h"
#include "format/elf/segments.h"

static int compare_queries(const void *left, const void *right) {
    return COMPARE(((const struct name_query *)left)->address,
                   ((const struct name_query *)right)->address);
}

void query_list_settle(query_list *queries) {
    array_sort(queries, compare_queries);
    size_t kept = 0;
    for (size_t i = 0; i < queries->count; i++)
        if (!kept || queries->items[kept - 1].address != queries->items[i].address)
            queries->items[kept++] = queries->items[i];
    queries->count = kept;
}

/* What the result really holds goes into the key, so that one damaged copy is neither hidden by
 * another result's nor passed on to it. */
static struct error *put_members(struct buffer *key, const struct result *result,
                                 const struct trace_module *module) {
    buffer_put_sized(key, bytes_of_text(module->bundled));
    buffer_put_varint(key, module->bundled_crc);
    const char *name = NULL;
    for (size_t i = 0; (name = result_member_name(result, i)); i++) {
        if (strcasecmp(name, module->bundled) != 0 && !carried_is_of(name, module->identity))
            continue;
        SCOPED(mapped_file) struct mapped_file file = {0};
        TRY(result_map_member(result, name, &file));
        buffer_put_sized(key, bytes_of_text(name));
        buffer_put_varint(key, bytes_crc(0, mapped_file_bytes(&file)));
    }
    return NULL;
}

struct error *catalog_find(struct catalog *catalog, const struct result *result,
                           const struct trace_module *module, const char *name,
                           struct binary **binary) {
    SCOPED(buffer) struct buffer key = {0};
    buffer_put_varint(&key, module->kind);
    buffer_put_sized(&key, bytes_of_text(module->identity));
    buffer_put_sized(&key, bytes_of_text(module->path));
    buffer_put_sized(&key, module->segments);
    TRY(put_members(&key, result, module));
    const char *release = result_manifest(result)->host.kernel;
    buffer_put_sized(&key,
                     bytes_of_text(module_kind_is_kernel(module->kind) && release ? release : ""));
    const text_list *hints = &result_manifest(result)->search_dirs;
    for (size_t i = 0; i < hints->count; i++)
        buffer_put_sized(&key, bytes_of_text(hints->items[i]));
    TRY(buffer_check(&key));

    SCOPED(memory) struct binary *fresh = NULL;
    TRY_ALLOCATE(fresh, 1);
    TRY(array_reserve(&catalog->binaries, 1));
    uint32_t number = 0;
    TRY(interner_add(&catalog->keys, buffer_bytes(&key), &number));
    if (number == catalog->binaries.count)
        catalog->binaries.items[catalog->binaries.count++] = TAKE(fresh);
    *binary = catalog->binaries.items[number];
    return text_copy(&(*binary)->name, name);
}

/* An import has no program headers. Those of a debug file cannot stand in for the binary's, and
 * without any, an offset cannot be turned into the address that a symbol has. */
static struct error *find_segments(struct binary *binary, struct bytes recorded) {
    struct module_files *files = &binary->files;
    buffer_put(&binary->segments, recorded.data, recorded.size);
    if (!recorded.size && files->loaded)
        error_destroy(segments_encode(files->loaded->source.elf, &binary->segments));
    binary->unusable = !binary->segments.size && files->owned.count && !files->loaded;
    if (!binary->segments.size)
        files->loaded = files->debug_frame = files->symbols = files->debug_info = NULL;
    return buffer_check(&binary->segments);
}

static void unload(struct binary *binary) {
    unwind_tables_cleanup(&binary->tables);
    kernel_files_cleanup(&binary->kernel);
    module_files_cleanup(&binary->files);
    buffer_cleanup(&binary->segments);
}

struct error *binary_load(struct binary *binary, struct locator *locator,
                          const struct result *result, const struct trace_module *module) {
    unload(binary);
    if (module_kind_is_image(module->kind)) {
        TRY(locator_find(locator, result, module, binary->may_download, &binary->files));
        TRY(find_segments(binary, module->segments));
        TRY(unwind_tables_load(&binary->tables, &binary->files));
    } else if (module_kind_is_kernel(module->kind)) {
        TRY(locator_find(locator, result, module, binary->may_download, &binary->files));
        TRY(kernel_files_load(&binary->kernel, module, &binary->files));
    }
    binary->loaded = true;
    return NULL;
}

struct error *catalog_name(struct catalog *catalog, unsigned jobs, bool annotates) {
    catalog->sandbox = (struct sandbox){jobs, annotates ? disassembly_answer : NULL};
    for (size_t i = 0; i < catalog->binaries.count; i++) {
        struct binary *binary = catalog->binaries.items[i];
        query_list_settle(&binary->queries);
        struct name_query *queries = binary->queries.items;
        for (size_t at = 0; at < binary->queries.count; at++)
            queries[at].table_start = unwind_tables_start(&binary->tables, queries[at].address);
        if (!binary->queries.count)
            continue;
        binary->task = (struct naming_task){binary->name, &binary->files, queries,
                                            binary->queries.count, &binary->names};
        if (binary->kernel.usable)
            TRY(kernel_files_ask(&binary->kernel, &binary->task));
        TRY(sandbox_add(&catalog->sandbox, &binary->task));
    }
    TRY(sandbox_resolve(&catalog->sandbox));
    for (size_t i = 0; i < catalog->binaries.count; i++) {
        struct binary *binary = catalog->binaries.items[i];
        kernel_files_answer(&binary->kernel, &binary->names);
        if (binary->unusable)
            binary->names.status = MODULE_MISSING;
    }
    return NULL;
}

struct error *binary_wish(struct binary *binary, uint64_t address, bool is_wanted,
                          bool is_sampled) {
    if (!binary->task.files || !binary->task.files->owned.count ||
        (binary->kernel.usable && address >= binary->kernel.limit))
        return NULL;
    const struct cfi *cfi = NULL;
    const struct cfi_entry *entry = unwind_tables_entry(&binary->tables, address, &cfi);
    return array_push(&binary->request.wishes,
                      (struct code_wish){address, entry ? entry->start : 0, entry ? entry->end : 0,
                                         is_wanted, is_sampled});
}

static struct error *accept_code(struct binary *binary) {
    struct module_code *code = &binary->code;
    SCOPED(error)
    struct error *error = module_code_decode(buffer_bytes(&binary->task.answer), code);
    buffer_cleanup(&binary->task.answer);
    kernel_files_answer(&binary->kernel, &code->names);
    if (!error || error_is_no_memory(error))
        return TAKE(error);
    module_code_cleanup(code);
    SCOPED(memory) char *text = NULL;
    TRY(text_format(&text, "disassembling it %s; if its files are sound, use objdump",
                    binary->task.failure ? binary->task.failure : "failed"));
    TRY(interner_add(&code->names.strings, bytes_of_text(""), &code->problem));
    return interner_add(&code->names.strings, bytes_of_text(text), &code->problem);
}

struct error *catalog_disassemble(struct catalog *catalog) {
    for (size_t i = 0; i < catalog->binaries.count; i++) {
        struct binary *binary = catalog->binaries.items[i];
        binary->request.base = binary->kernel.base;
        if (binary->request.wishes.count)
            code_request_encode(&binary->request, &binary->task.request);
        TRY(buffer_check(&binary->task.request));
    }
    TRY(sandbox_follow_up(&catalog->sandbox));
    for (size_t i = 0; i < catalog->binaries.count; i++)
        if (catalog->binaries.items[i]->request.wishes.count)
            TRY(accept_code(catalog->binaries.items[i]));
    return NULL;
}

void catalog_cleanup(struct catalog *catalog) {
    sandbox_cleanup(&catalog->sandbox);
    for (size_t i = 0; i < catalog->binaries.count; i++) {
        struct binary *binary = catalog->binaries.items[i];
        unload(binary);
        module_names_cleanup(&binary->names);
        buffer_cleanup(&binary->task.request);
        buffer_cleanup(&binary->task.answer);
        code_request_cleanup(&binary->request);
        module_code_cleanup(&binary->code);
        array_cleanup(&binary->queries);
        free(binary->name);
        free(binary);
    }
    array_cleanup(&catalog->binaries);
    interner_cleanup(&catalog->keys);
}
