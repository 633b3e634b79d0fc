#include "collect/bundle/kernel.h"

#include "collect/bundle/kallsyms.h"
#include "collect/target/procfs.h"
#include "collect/worker.h"
#include "format/elf/identity.h"
#include "format/support/file.h"

#include <sys/param.h>

enum {
    PATIENCE_SECONDS = 60
};

struct kernel_module {
    struct live_module live; /* first, so that a pointer to it is one to the module */
    uint64_t start;
    uint64_t end; /* of what its symbols can cover */
    char *path;
    char *identity;
};

struct hit {
    const struct kernel_module *module;
    uint64_t address;
};

struct naming {
    struct job job;
    struct kernel_image *image;
    ARRAY(struct hit) hits;
    struct buffer records;
    struct error *error;
};

struct kernel_image {
    struct store *store;
    ARRAY(struct kernel_module *) modules; /* the kernel itself first */
    struct map asked;                      /* the addresses that have been hit */
    struct naming *next;                   /* or NULL */
    struct worker *worker;

    /* The worker's. */
    struct kallsyms kallsyms;
    struct map stored; /* the starts of the symbols that are in the result */
};

static struct error *add_module(struct kernel_image *image, uint64_t id, enum module_kind kind,
                                const char *path, const char *notes_path,
                                struct kernel_module **out) {
    TRY(array_reserve(&image->modules, 1));
    struct kernel_module *module = NULL;
    TRY_ALLOCATE(module, 1);
    image->modules.items[image->modules.count++] = module;
    SCOPED(buffer) struct buffer notes = {0};
    TRY(proc_read_text(notes_path, &notes));
    TRY(identity_of_notes(buffer_bytes(&notes), &module->identity));
    TRY(text_copy(&module->path, path));
    module->live.record = (struct trace_module){
        .id = id, .kind = kind, .path = module->path, .identity = module->identity};
    *out = module;
    return NULL;
}

/* NAME SIZE USERS DEPENDENTS STATE ADDRESS */
static struct error *add_loadable(struct kernel_image *image, struct recorder *recorder,
                                  struct module_table *modules, char *line) {
    const char *name = strsep(&line, " ");
    const char *address = line ? strstr(line, " 0x") : NULL;
    uint64_t start = address ? strtoull(address, NULL, 16) : 0;
    if (!start)
        return NULL;
    SCOPED(memory) char *path = NULL;
    SCOPED(memory) char *notes = NULL;
    TRY(text_format(&path, "[%s]", name));
    TRY(text_format(&notes, "/sys/module/%s/notes/.note.gnu.build-id", name));
    struct kernel_module *module = NULL;
    TRY(add_module(image, module_table_new_id(modules), MODULE_KERNEL_MODULE, path, notes,
                   &module));
    module->start = start;
    module->end = start + strtoull(line, NULL, 10);
    /* The size counts data that newer kernels put elsewhere, so the next module ends this one. */
    address_space *space = &recorder->kernel_modules;
    size_t next = address_space_search(space, start);
    next += next < space->count && space->items[next].start <= start;
    if (next < space->count)
        module->end = MIN(module->end, space->items[next].start);
    TRY(address_space_map(space, (struct mapping){start, module->end, 0, &module->live}));
    /* Stubs that have no symbols follow the last function, which must not stretch over them. */
    char stubs[32];
    TRY(text_format(&path, "/sys/module/%s/sections/.plt", name));
    if (file_read_line(path, stubs, sizeof stubs) && strtoull(stubs, NULL, 16) > start)
        module->end = MIN(module->end, strtoull(stubs, NULL, 16));
    return NULL;
}

struct error *kernel_image_create(struct recorder *recorder, struct module_table *modules,
                                  struct store *store, struct kernel_image **out) {
    struct kernel_image *image = NULL;
    TRY_ALLOCATE(image, 1);
    *out = image;
    image->store = store;
    TRY(worker_create(1, &image->worker));

    const char *base = NULL;
    kallsyms_find_base(&base, &recorder->kernel_base);
    SCOPED(memory) char *path = NULL;
    TRY(text_format(&path, KERNEL_PATH "%s", recorder->kernel_base ? base : ""));
    struct kernel_module *core = NULL;
    TRY(add_module(image, module_table_new_id(modules), MODULE_KERNEL, path, "/sys/kernel/notes",
                   &core));
    core->start = recorder->kernel_base;
    core->end = UINT64_MAX;
    recorder->kernel = &core->live;
    recorder->kernel_hidden = !core->start;
    if (!core->start)
        core->live.record.problem = "/proc/kallsyms hid its addresses from the collector "
                                    "(kernel.kptr_restrict, or no CAP_SYSLOG)";

    SCOPED(buffer) struct buffer text = {0};
    TRY(proc_read_text("/proc/modules", &text));
    char *rest = (char *)text.data;
    for (char *line; (line = proc_next_line(&rest));)
        TRY(add_loadable(image, recorder, modules, line));
    return NULL;
}

static void destroy_naming(struct naming *naming) {
    if (!naming)
        return;
    array_cleanup(&naming->hits);
    buffer_cleanup(&naming->records);
    error_destroy(naming->error);
    free(naming);
}

void kernel_image_destroy(struct kernel_image *image) {
    if (!image || worker_backlog(image->worker))
        return;
    worker_destroy(image->worker);
    destroy_naming(image->next);
    for (size_t i = 0; i < image->modules.count; i++) {
        free(image->modules.items[i]->path);
        free(image->modules.items[i]->identity);
        free(image->modules.items[i]);
    }
    array_cleanup(&image->modules);
    map_cleanup(&image->asked);
    map_cleanup(&image->stored);
    kallsyms_cleanup(&image->kallsyms);
    free(image);
}

static struct error *name_address(struct naming *naming, const struct kernel_module *module,
                                  uint64_t address) {
    struct kernel_image *image = naming->image;
    uint64_t start = 0;
    uint64_t end = 0;
    bool is_core = module->live.record.kind == MODULE_KERNEL;
    TRY(kallsyms_read_past(&image->kallsyms, is_core ? address : UINT64_MAX));
    const char *name = kallsyms_find(&image->kallsyms, address, &start, &end);
    if (!name || start < module->start || start >= module->end || map_get(&image->stored, start, 0))
        return NULL;
    /* Past the kernel's own code, only a module's bounds tell where a function ends. */
    if (is_core && end - start > UINT32_C(1) << 20)
        return NULL;
    struct trace_symbol symbol = {.module = module->live.record.id,
                                  .start = start - module->start,
                                  .size = MIN(end, module->end) - start,
                                  .name = name};
    record_put(&naming->records, RECORD_SYMBOL, &symbol);
    return map_put(&image->stored, start, 0, 1);
}

static struct error *name_hits(struct naming *naming) {
    /* A return address is looked up less one, which can be in the function before. */
    for (size_t i = 0; i < naming->hits.count; i++) {
        TRY(name_address(naming, naming->hits.items[i].module, naming->hits.items[i].address));
        TRY(name_address(naming, naming->hits.items[i].module, naming->hits.items[i].address - 1));
    }
    return buffer_check(&naming->records);
}

static void run_naming(struct job *job) {
    struct naming *naming = (struct naming *)job;
    naming->error = name_hits(naming);
}

static struct error *finish_naming(struct job *job) {
    struct naming *naming = (struct naming *)job;
    struct error *error = TAKE(naming->error);
    if (!error)
        error = store_put_symbols(naming->image->store, &naming->records);
    destroy_naming(naming);
    return error;
}

struct error *kernel_image_use(struct kernel_image *image, struct live_module *live,
                               uint64_t offset) {
    const struct kernel_module *module = (const struct kernel_module *)live;
    uint64_t address = module->start + offset;
    if (!module->start || map_get(&image->asked, address, 0))
        return NULL;
    TRY(map_put(&image->asked, address, 0, 1));
    if (!image->next) {
        TRY_ALLOCATE(image->next, 1);
        image->next->job = (struct job){.run = run_naming, .finish = finish_naming};
        image->next->image = image;
    }
    TRY(array_push(&image->next->hits, (struct hit){module, address}));
    /* The first address sets the reading off, so that much is done by the time it is needed. */
    if (image->asked.count == 1)
        kernel_image_flush(image);
    return NULL;
}

void kernel_image_flush(struct kernel_image *image) {
    if (image->next)
        worker_submit(image->worker, &TAKE(image->next)->job);
}

struct error *kernel_image_collect(struct kernel_image *image, bool wait) {
    return wait ? worker_wait(image->worker, PATIENCE_SECONDS * NANOSECONDS_PER_SECOND)
                : worker_collect(image->worker);
}

bool kernel_image_is_busy(const struct kernel_image *image) {
    return worker_backlog(image->worker);
}
