#include "collect/modules/modules.h"

#include "collect/modules/open_mapping.h"
#include "collect/system/clock.h"
#include "collect/system/kallsyms.h"
#include "collect/system/priority.h"
#include "collect/system/procfs.h"
#include "format/elf/embedded.h"
#include "format/elf/identity.h"
#include "format/elf/segments.h"
#include "format/jitdump/jitdump.h"
#include "format/support/file.h"
#include "format/support/values.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum {
    OPENER_THREADS = 3,
    RESERVED_DESCRIPTORS = 16,
    OPEN_TIMEOUT_SECONDS = 5,
    /* Each module holds a descriptor, and a JIT compiler may map one file at any number of offsets.
     */
    MAX_MODULES_OF_FILE = 128,
    MAX_MISSES_IN_FILE = 4
};

/* Mappings with equal keys are of the same file, which has one module for each ELF image in it. A
 * file's key is its device, generation and inode: see key_of(). */
struct module_key {
    uint64_t key;
    uint64_t subkey;
};

/* The generation in the key of a file whose code was copied. Its own mappings get other modules. */
static const uint64_t generation_of_copies = UINT64_MAX;

/* A file's stamp changes when the file is written to. */
struct file_stamp {
    uint64_t size;
    uint64_t modified; /* nanoseconds since 1970 */
};

/* A mapping of a module, through whose process the module's file can be opened. */
struct open_request {
    struct mapper mapper;
    struct raw_mapping mapping;
};

struct module {
    struct tracked_module tracked; /* first, so that a pointer to it is one to the module */
    struct pool_task task;
    struct module_table *table;
    struct module_key key;
    struct module *older;              /* the next module with the same key, or NULL */
    uint64_t offset;                   /* of the mapping that it was made for */
    char *path;                        /* of the mapped file */
    struct address_range kernel_range; /* see module_kernel_range() */
    bool is_opening;                   /* the task is pending */
    bool was_deleted;                  /* its file had no name when it was mapped */
    bool is_idle; /* it had no references at the last sweep, and has not been mapped since */
    /* The last mapping that was made while the file was being opened, to be tried if opening fails.
     * Its pid is 0 if there is none. */
    struct open_request retry;

    /* While `is_opening` is set, only the task touches these. */
    struct open_request request;
    uint64_t mapped_at; /* nanoseconds since 1970, or 0 */
    int descriptor;     /* or -1 */
    struct file_stamp stamp;
    bool
        holds_no_elf; /* the file was opened, and is no ELF file and no archive of the mapped one */
    uint64_t image_start;
    char *embedded_path; /* or NULL */
    char *identity;
    struct buffer segments;
    struct runtime_file *runtime; /* or NULL */
    struct error *problem;
};

struct module_table {
    struct module_listener listener;
    struct map current; /* key -> the newest of the modules that a new mapping can get */
    ARRAY(struct module *) all;
    uint64_t last_id;
    struct thread_pool *opener;
    bool finds_runtimes;
};

struct error *module_table_create(struct module_listener listener, struct module_table **table) {
    TRY_ALLOCATE(*table, 1);
    (*table)->listener = listener;
    return file_thread_pool_create(OPENER_THREADS, &(*table)->opener);
}

static void destroy_module(struct module *module) {
    descriptor_cleanup(&module->descriptor);
    buffer_cleanup(&module->segments);
    runtime_file_destroy(module->runtime);
    error_destroy(module->problem);
    free(module->identity);
    free(module->embedded_path);
    free(module->path);
    free(module);
}

void module_table_destroy(struct module_table *table) {
    if (!table || module_table_is_busy(table))
        return;
    thread_pool_destroy(table->opener);
    for (size_t i = 0; i < table->all.count; i++)
        if (!table->all.items[i]->tracked.references)
            destroy_module(table->all.items[i]);
    array_cleanup(&table->all);
    map_cleanup(&table->current);
    free(table);
}

void module_table_find_runtimes(struct module_table *table) {
    table->finds_runtimes = true;
}

static struct error *add_module(struct module_table *table, enum module_kind kind, const char *path,
                                struct module **out) {
    TRY(array_reserve(&table->all, 1));
    struct module *module = NULL;
    TRY_ALLOCATE(module, 1);
    *module = (struct module){.table = table, .descriptor = -1};
    table->all.items[table->all.count++] = module;
    TRY(mapping_module_path(kind, path, &module->path));
    module->tracked.record =
        (struct trace_module){.id = ++table->last_id, .kind = kind, .path = module->path};
    *out = module;
    return NULL;
}

/* ---- Opening files */

static struct module *module_of_task(struct pool_task *task) {
    return (struct module *)((char *)task - offsetof(struct module, task));
}

/* A stamp uses ctime, because mtime can be set back, as by cp -p. But deleting a file changes its
 * ctime too, so a deleted file's stamp uses mtime. */
static struct file_stamp make_stamp(uint64_t size, bool is_deleted, struct timespec written,
                                    struct timespec changed) {
    struct timespec time = is_deleted ? written : changed;
    return (struct file_stamp){size, (uint64_t)time.tv_sec * NANOSECONDS_PER_SECOND +
                                         (uint64_t)time.tv_nsec};
}

/* statx asks no file server, so it cannot hold up the thread that drains the rings. But Linux
 * before 4.11 lacks it, and the seccomp profiles of older container runtimes deny it. */
static struct file_stamp stamp_of(int descriptor) {
    struct statx cached;
    if (!statx(descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
               STATX_SIZE | STATX_MTIME | STATX_CTIME | STATX_NLINK, &cached))
        return make_stamp(cached.stx_size, !cached.stx_nlink,
                          (struct timespec){cached.stx_mtime.tv_sec, cached.stx_mtime.tv_nsec},
                          (struct timespec){cached.stx_ctime.tv_sec, cached.stx_ctime.tv_nsec});
    struct stat status;
    if (fstat(descriptor, &status))
        return (struct file_stamp){0};
    return make_stamp((uint64_t)status.st_size, !status.st_nlink, status.st_mtim, status.st_ctim);
}

/* A file in memory may hold a copy of a binary's first pages. That has the binary's identity but
 * not its tables, and must not be bundled in its place. */
static bool is_partial_copy(const struct elf_reader *reader) {
    GElf_Ehdr header;
    struct stat status;
    struct statfs system;
    return gelf_getehdr(reader->elf, &header) && header.e_shstrndx &&
           header.e_shstrndx < SHN_LORESERVE && !elf_strptr(reader->elf, header.e_shstrndx, 0) &&
           !fstat(reader->descriptor, &status) && !fstatfs(reader->descriptor, &system) &&
           (!status.st_nlink || (uint32_t)system.f_type == HUGETLBFS_MAGIC);
}

static struct error *open_and_identify(struct module *module) {
    bool is_vdso = module->tracked.record.kind == MODULE_VDSO;
    SCOPED(descriptor) int descriptor = descriptor_take(&module->descriptor);
    if (descriptor < 0)
        TRY((is_vdso ? open_vdso : open_mapped_file)(module->request.mapper,
                                                     &module->request.mapping, &descriptor));
    /* Descriptors are handed out lowest first. The last few are for the result's own files. */
    if (descriptor >= sysconf(_SC_OPEN_MAX) - RESERVED_DESCRIPTORS)
        return error_new("the collector had too many files open (raise ulimit -n)");
    module->stamp = stamp_of(descriptor);
    bool may_change = is_vdso || jitdump_has_name(module->path);
    if (!may_change && module->mapped_at && module->stamp.modified > module->mapped_at &&
        module->stamp.modified <= clock_wall())
        return error_new("it was written over before the collector could open it");
    module->descriptor = descriptor_take(&descriptor);
    SCOPED(elf_reader) struct elf_reader reader = {0};
    const struct raw_mapping *mapping = &module->request.mapping;
    struct error *error = embedded_open_mapped(&reader, module->descriptor,
                                               is_vdso ? 0 : mapping->offset, mapping->size, PF_X);
    module->holds_no_elf = error && !error->number && !embedded_begins_at(module->descriptor, 0);
    TRY(error);
    if (is_partial_copy(&reader))
        return error_new("it holds only a part of an ELF file");
    module->image_start = reader.start;
    if (reader.start)
        TRY(embedded_path(&reader, module->path, &module->embedded_path));
    TRY(segments_encode_at(reader.elf, reader.start, &module->segments));
    TRY(identity_of(&reader, &module->identity));
    return module->table->finds_runtimes ? runtime_file_find(&reader, &module->runtime) : NULL;
}

static void run_opening(struct pool_task *task) {
    struct module *module = module_of_task(task);
    module->problem = open_and_identify(module);
}

static struct error *finish_opening(struct pool_task *task);

static void start_opening(struct module *module) {
    module->is_opening = true;
    module->task = (struct pool_task){.run = run_opening, .finish = finish_opening};
    thread_pool_submit(module->table->opener, &module->task);
}

static struct error *finish_opening(struct pool_task *task) {
    struct module *module = module_of_task(task);
    if (module->descriptor < 0 && module->retry.mapper.pid) {
        module->request = module->retry;
        module->retry = (struct open_request){0};
        error_destroy(TAKE(module->problem));
        start_opening(module);
        return NULL;
    }
    module->is_opening = false;
    struct trace_module *record = &module->tracked.record;
    record->path = module->embedded_path ? module->embedded_path : module->path;
    record->image_start = module->image_start;
    record->identity = module->identity;
    record->segments = buffer_bytes(&module->segments);
    record->problem = module->problem ? module->problem->message : NULL;
    const struct module_listener *listener = &module->table->listener;
    listener->on_identified(listener->context, &module->tracked);
    return NULL;
}

struct error *module_table_poll(struct module_table *table) {
    return thread_pool_poll(table->opener);
}

struct error *module_table_await_runtimes(struct module_table *table) {
    uint64_t deadline = clock_now() + NANOSECONDS_PER_SECOND;
    for (size_t i = 0; i < table->all.count; i++)
        while (module_expected_runtime(&table->all.items[i]->tracked) && clock_now() < deadline)
            TRY(thread_pool_wait(table->opener, NANOSECONDS_PER_MILLISECOND));
    return NULL;
}

struct error *module_table_wait(struct module_table *table) {
    return thread_pool_wait(table->opener, OPEN_TIMEOUT_SECONDS * NANOSECONDS_PER_SECOND);
}

bool module_table_is_busy(const struct module_table *table) {
    return thread_pool_pending(table->opener);
}

/* ---- Mappings of processes */

static struct module_key key_of(enum module_kind kind, const struct tracked_process *process,
                                const struct raw_mapping *mapping) {
    if (kind == MODULE_VDSO)
        return (struct module_key){UINT64_MAX, vdso_is_foreign(mapping)};
    if (kind == MODULE_JIT)
        return (struct module_key){UINT64_MAX - 1, process->record.id};
    uint64_t device = (uint64_t)mapping->major << 20 | mapping->minor;
    return (struct module_key){device | mapping->generation << 32, mapping->inode};
}

/* True if a new mapping with the module's key is of that module. A file that was written over is a
 * new module. So is a file that could not be opened, when another process maps it: opening is then
 * tried again through that process. */
static bool can_reuse(const struct module *module, const struct tracked_process *process) {
    if (module->tracked.record.kind == MODULE_JIT || module->is_opening)
        return true;
    if (module->descriptor < 0)
        return module->request.mapper.pid == process->record.pid;
    struct file_stamp stamp = stamp_of(module->descriptor);
    return stamp.size == module->stamp.size && stamp.modified == module->stamp.modified;
}

static bool has_code_of(const struct module *module, const struct raw_mapping *mapping) {
    return mapping->offset >= module->tracked.record.image_start &&
           segments_overlap(module->tracked.record.segments, mapping->offset, mapping->size, PF_X);
}

/* Picks, from a module and the older ones with its key, the one that a mapping is of. Returns NULL
 * if it may be of another image. Until a file is open, only equal offsets tell. */
static struct module *find_image(struct module *module, const struct raw_mapping *mapping) {
    if (module && module->tracked.record.kind != MODULE_FILE)
        return module;
    struct module *fallback = NULL;
    size_t misses = 0;
    for (size_t count = 1; module; module = module->older, count++) {
        if (module->offset == mapping->offset || has_code_of(module, mapping))
            return module;
        bool is_miss = !module->is_opening && !has_code_of(module, &module->request.mapping);
        if ((is_miss && ++misses == MAX_MISSES_IN_FILE) ||
            (!fallback && count == MAX_MODULES_OF_FILE))
            fallback = module;
    }
    return fallback;
}

/* New mappings no longer get the module. */
static struct error *retire(struct module *module) {
    struct map *current = &module->table->current;
    struct module_key key = module->key;
    struct module *newer = map_get_pointer(current, key.key, key.subkey);
    struct module *older = TAKE(module->older);
    if (newer == module && older)
        return map_put_pointer(current, key.key, key.subkey, older);
    if (newer == module)
        map_remove(current, key.key, key.subkey);
    for (; newer; newer = newer->older)
        if (newer->older == module)
            newer->older = older;
    return NULL;
}

/* `descriptor` is the mapping's file, or -1 if that has to be found. */
static struct error *add_mapping(struct module_table *table, struct tracked_process *process,
                                 uint32_t tid, const struct raw_mapping *mapping,
                                 uint64_t wall_time, int descriptor) {
    enum module_kind kind = mapping_kind(mapping);
    struct module_key key = key_of(kind, process, mapping);
    struct module *module = map_get_pointer(&table->current, key.key, key.subkey);
    if (module && module->is_opening)
        TRY(thread_pool_poll(table->opener));
    module = find_image(module, mapping);
    bool is_new = !module || !can_reuse(module, process);
    if (is_new) {
        TRY(module ? retire(module) : NULL);
        TRY(add_module(table, kind, mapping->path, &module));
        module->key = key;
        module->offset = mapping->offset;
        module->older = map_get_pointer(&table->current, key.key, key.subkey);
        TRY(map_put_pointer(&table->current, key.key, key.subkey, module));
    }
    struct open_request request = {
        {(uint32_t)process->record.pid, tid, (uint32_t)process->record.parent_pid}, *mapping};
    request.mapping.path = module->path;
    if (is_new) {
        module->request = request;
        module->was_deleted = text_ends_with(mapping->path, " (deleted)");
        module->mapped_at = wall_time;
        module->descriptor = descriptor < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
        if (kind != MODULE_JIT) {
            module->tracked.record.problem = "the collection ended before it could be opened";
            start_opening(module);
        }
    } else if (module->is_opening) {
        module->retry = request;
    }
    module->is_idle = false;
    return address_space_map(&process->space, mapping_onto(mapping, &module->tracked));
}

struct error *module_table_map(struct module_table *table, struct tracked_process *process,
                               uint32_t tid, const struct raw_mapping *mapping,
                               uint64_t wall_time) {
    return add_mapping(table, process, tid, mapping, wall_time, -1);
}

struct error *module_table_map_copy(struct module_table *table, struct tracked_process *process,
                                    const struct raw_mapping *mapping, int descriptor) {
    struct raw_mapping copy = *mapping;
    copy.generation = generation_of_copies;
    return add_mapping(table, process, (uint32_t)process->record.pid, &copy, 0, descriptor);
}

struct error *module_table_fork(struct module_table *table, struct tracked_process *child,
                                uint64_t *parent_module, uint64_t *child_module) {
    *parent_module = *child_module = 0;
    for (size_t i = 0; i < child->space.count; i++) {
        struct mapping inherited = child->space.items[i];
        if (!module_is_jit_code(inherited.module, inherited.start))
            continue;
        struct raw_mapping mapping = {
            .start = inherited.start, .size = inherited.end - inherited.start, .path = NAME_JIT};
        TRY(module_table_map(table, child, (uint32_t)child->record.pid, &mapping, 0));
        *parent_module = inherited.module->record.id;
        *child_module = child->space.items[i].module->record.id;
    }
    return NULL;
}

void module_table_sweep(struct module_table *table) {
    size_t kept = 0;
    for (size_t i = 0; i < table->all.count; i++) {
        struct module *module = table->all.items[i];
        bool was_idle = module->is_idle;
        module->is_idle = !module->tracked.references && !module->is_opening;
        if (!module->is_idle || !was_idle || module_kind_is_kernel(module->tracked.record.kind)) {
            table->all.items[kept++] = module;
            continue;
        }
        error_destroy(retire(module)); /* replacing an entry of a map cannot fail */
        table->listener.on_removed(table->listener.context, &module->tracked);
        destroy_module(module);
    }
    table->all.count = kept;
}

/* ---- The kernel */

/* `notes_path` names the file under /sys that has the module's build ID. */
static struct error *add_kernel_module(struct module_table *table, enum module_kind kind,
                                       const char *path, const char *notes_path,
                                       struct module **module) {
    TRY(add_module(table, kind, path, module));
    SCOPED(buffer) struct buffer notes = {0};
    TRY(proc_read_text(notes_path, &notes));
    TRY(identity_of_notes(buffer_bytes(&notes), &(*module)->identity));
    (*module)->tracked.record.identity = (*module)->identity;
    return NULL;
}

/* `line` is one of /proc/modules: NAME SIZE USERS DEPENDENTS STATE ADDRESS. */
static struct error *add_loadable(struct module_table *table, address_space *space, char *line) {
    const char *name = strsep(&line, " ");
    const char *address = line ? strstr(line, " 0x") : NULL;
    uint64_t start = address ? strtoull(address, NULL, 16) : 0;
    if (!start)
        return NULL;
    SCOPED(memory) char *path = NULL;
    SCOPED(memory) char *notes = NULL;
    TRY(text_format(&path, "[%s]", name));
    TRY(text_format(&notes, "/sys/module/%s/notes/.note.gnu.build-id", name));
    struct module *module = NULL;
    TRY(add_kernel_module(table, MODULE_KERNEL_MODULE, path, notes, &module));
    uint64_t end = start + strtoull(line, NULL, 10);
    /* The size includes data that newer kernels put elsewhere, so a module is cut where the next
     * begins. */
    size_t next = address_space_search(space, start);
    next += next < space->count && space->items[next].start <= start;
    if (next < space->count)
        end = MIN(end, space->items[next].start);
    TRY(address_space_map(space, (struct mapping){start, end, 0, &module->tracked}));
    /* Stubs that have no symbols follow the last function, which must not stretch over them. */
    char stubs[32];
    TRY(text_format(&path, "/sys/module/%s/sections/.plt", name));
    if (file_read_line(path, stubs, sizeof stubs) && strtoull(stubs, NULL, 16) > start)
        end = MIN(end, strtoull(stubs, NULL, 16));
    module->kernel_range = (struct address_range){start, end};
    return NULL;
}

struct error *module_table_add_kernel(struct module_table *table, struct kernel_space *kernel) {
    const char *base_symbol = NULL;
    kallsyms_find_base(&base_symbol, &kernel->base);
    kernel->is_hidden = !kernel->base;
    SCOPED(memory) char *path = NULL;
    TRY(text_format(&path, KERNEL_PATH "%s", kernel->is_hidden ? "" : base_symbol));
    struct module *core = NULL;
    TRY(add_kernel_module(table, MODULE_KERNEL, path, "/sys/kernel/notes", &core));
    core->kernel_range = (struct address_range){kernel->base, UINT64_MAX};
    kernel->core = &core->tracked;
    if (kernel->is_hidden)
        core->tracked.record.problem = "/proc/kallsyms hid its addresses from the collector "
                                       "(kernel.kptr_restrict, or no CAP_SYSLOG)";

    SCOPED(buffer) struct buffer text = {0};
    TRY(proc_read_text("/proc/modules", &text));
    char *rest = (char *)text.data;
    for (char *line; (line = proc_next_line(&rest));)
        TRY(add_loadable(table, &kernel->modules, line));
    return NULL;
}

/* ---- One module */

bool module_is_jit_code(const struct tracked_module *module, uint64_t address) {
    return module->record.kind == MODULE_JIT && !(address >> 63);
}

bool module_is_opening(const struct tracked_module *module) {
    return ((const struct module *)module)->is_opening;
}

bool module_may_hold_copies(const struct tracked_module *module) {
    return module->record.kind == MODULE_JIT ||
           (module->record.kind == MODULE_FILE && !module_is_opening(module) &&
            !module->record.identity && !module_is_of_copies(module) &&
            !jitdump_has_name(module->record.path));
}

bool module_is_generated(const struct tracked_module *tracked) {
    const struct module *module = (const struct module *)tracked;
    return tracked->record.kind == MODULE_FILE && !module->is_opening && module->was_deleted &&
           (module->descriptor < 0 ? module->request.mapping.is_shared : module->holds_no_elf);
}

bool module_is_of_copies(const struct tracked_module *module) {
    return ((const struct module *)module)->request.mapping.generation == generation_of_copies;
}

struct raw_mapping module_raw_mapping(const struct mapping *mapping) {
    struct raw_mapping raw = ((const struct module *)mapping->module)->request.mapping;
    raw.start = mapping->start;
    raw.size = mapping->end - mapping->start;
    raw.offset = mapping->offset;
    return raw;
}

struct runtime_file *module_runtime(const struct tracked_module *module) {
    const struct module *own = (const struct module *)module;
    return own->is_opening ? NULL : own->runtime;
}

enum runtime_id module_expected_runtime(const struct tracked_module *module) {
    const struct module *own = (const struct module *)module;
    return own->is_opening ? runtime_file_guess(own->path) : RUNTIME_NONE;
}

uint32_t module_jit_pid(const struct tracked_module *module) {
    return ((const struct module *)module)->request.mapper.pid;
}

bool module_get_descriptor(const struct tracked_module *tracked, int *descriptor) {
    const struct module *module = (const struct module *)tracked;
    *descriptor = module->is_opening ? -1 : module->descriptor;
    return !module->is_opening;
}

struct error *module_open_image(const struct tracked_module *module, struct elf_reader *reader) {
    return elf_reader_open_at(reader, ((const struct module *)module)->descriptor,
                              module->record.image_start);
}

bool module_read_code(const struct tracked_module *module, uint64_t offset, uint8_t *out,
                      size_t size) {
    if (module->record.kind == MODULE_JIT)
        return proc_read_memory(module_jit_pid(module), offset, out, size) == size;
    return pread(((const struct module *)module)->descriptor, out, size, (off_t)offset) ==
           (ssize_t)size;
}

struct address_range module_kernel_range(const struct tracked_module *module) {
    return ((const struct module *)module)->kernel_range;
}
