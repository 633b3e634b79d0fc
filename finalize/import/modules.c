#include "finalize/import/modules.h"

#include "finalize/import/perf_stream.h"
#include "finalize/locate/locate.h"
#include "format/jitdump/jitdump.h"

#include <sys/sysmacros.h>
#include <time.h>

enum {
    MAX_PARTS = 128
};

struct imported_module {
    struct tracked_module tracked; /* first, so that a pointer to it is one to the module */
    struct raw_mapping first;      /* its first mapping, without the pointers */
    uint64_t first_time;           /* on perf's clock; 0 if it was mapped before perf began */
    char *path;
    char *identity; /* or NULL */
    struct buffer segments;
    struct sampled_jit_code jit;
    bool is_used;  /* a sample refers to it */
    bool replaced; /* another file had its path when perf ended */
    /* A file may be an archive of several images, which is known only at the end. So each further
     * offset at which it is mapped gets a module of its own, a part. */
    const struct imported_module *whole; /* for a part, the file's first module; otherwise NULL */
    size_t parts;
};

void imported_modules_init(struct imported_modules *modules, const struct perf_metadata *metadata) {
    *modules = (struct imported_modules){.metadata = metadata};
}

static bool reuses_inode(const struct raw_mapping *first, const struct raw_mapping *mapping) {
    return first->generation && mapping->generation && first->generation != mapping->generation;
}

/* Finds or adds the module of a mapping. `discriminator` tells apart modules of one kind and path:
 * it is a file's inode, for example, and the process of JIT code. */
static struct error *find_module(struct imported_modules *modules, enum module_kind kind,
                                 uint64_t discriminator, const struct raw_mapping *mapping,
                                 struct tracked_module **found) {
    SCOPED(buffer) struct buffer key = {0};
    buffer_put_varint(&key, kind);
    buffer_put_varint(&key, discriminator);
    buffer_put_sized(&key, mapping->build_id);
    buffer_put_sized(&key, bytes_of_text(kind == MODULE_JIT ? "" : mapping->path));
    uint32_t number = 0;
    if (kind == MODULE_FILE && interner_find(&modules->keys, buffer_bytes(&key), &number) &&
        reuses_inode(&modules->all.items[number]->first, mapping))
        buffer_put_varint(&key, mapping->generation);
    TRY(buffer_check(&key));
    TRY(array_reserve(&modules->all, 1));
    TRY(interner_add(&modules->keys, buffer_bytes(&key), &number));
    if (number == modules->all.count) {
        struct imported_module *module = NULL;
        TRY_ALLOCATE(module, 1);
        modules->all.items[modules->all.count++] = module;
        module->first = *mapping;
        module->first.path = NULL;
        module->first.build_id = (struct bytes){0};
        TRY(mapping_module_path(kind, mapping->path, &module->path));
        key.size = 0;
        text_put_hex(&key, mapping->build_id);
        if (mapping->build_id.size)
            TRY(buffer_take_text(&key, &module->identity));
        module->tracked.record =
            (struct trace_module){.id = modules->all.count, .kind = kind, .path = module->path};
    }
    /* A mapping that perf read from /proc has no generation, and one from the kernel has. */
    if (!modules->all.items[number]->first.generation)
        modules->all.items[number]->first.generation = mapping->generation;
    *found = &modules->all.items[number]->tracked;
    return NULL;
}

/* Marks the module that was last mapped from the same path as replaced. The same path on another
 * device is another container's, and replaces nothing. */
static struct error *note_latest(struct imported_modules *modules, uint64_t id) {
    struct imported_module *module = modules->all.items[id - 1];
    uint64_t device = makedev(module->first.major, module->first.minor);
    uint32_t path = 0;
    TRY(interner_add(&modules->paths, bytes_of_text(module->path), &path));
    uint64_t before = map_get(&modules->latest, path, device);
    if (before)
        modules->all.items[before - 1]->replaced = true;
    module->replaced = false;
    return map_put(&modules->latest, path, device, id);
}

/* Replaces a file's first module with the part that a mapping is of. */
static struct error *find_part(struct imported_modules *modules, const struct raw_mapping *mapping,
                               uint64_t time, struct tracked_module **module) {
    struct imported_module *whole = (struct imported_module *)*module;
    if (mapping->offset == whole->first.offset || whole->parts == MAX_PARTS)
        return NULL;
    size_t known = modules->all.count;
    TRY(find_module(modules, MODULE_FILE, map_hash(whole->tracked.record.id, mapping->offset),
                    mapping, module));
    if (modules->all.count > known) {
        modules->all.items[known]->whole = whole;
        modules->all.items[known]->first_time = time;
        whole->parts++;
    }
    return NULL;
}

struct error *imported_modules_map(struct imported_modules *modules,
                                   struct tracked_process *process,
                                   const struct raw_mapping *mapping, uint64_t time) {
    enum module_kind kind = mapping_kind(mapping);
    uint64_t discriminator = kind == MODULE_JIT ? process->record.id : mapping->inode;
    if (kind == MODULE_VDSO)
        discriminator = mapping->start > UINT32_MAX;
    struct tracked_module *module = NULL;
    size_t known = modules->all.count;
    TRY(find_module(modules, kind, discriminator, mapping, &module));
    struct imported_module *imported = modules->all.items[module->record.id - 1];
    if (modules->all.count > known) {
        imported->first_time = time;
        imported->jit =
            (struct sampled_jit_code){module->record.id, (uint32_t)process->record.pid, time};
        if (kind == MODULE_JIT)
            TRY(map_put(&modules->latest_jit, process->record.pid, 0, module->record.id));
    }
    if (jitdump_has_name(imported->path))
        TRY(map_put(&modules->jitdumps, process->record.pid, 0, module->record.id));
    if (text_ends_with(imported->path, "/libjvm.so"))
        TRY(map_put(&modules->jvms, process->record.pid, 0, 1));
    if (kind == MODULE_FILE && text_ends_with(mapping->path, " (deleted)"))
        imported->replaced = true;
    else if (kind == MODULE_FILE)
        TRY(note_latest(modules, module->record.id));
    if (kind == MODULE_FILE)
        TRY(find_part(modules, mapping, time, &module));
    return address_space_map(&process->space, mapping_onto(mapping, module));
}

struct error *imported_modules_fork(struct imported_modules *modules, struct tracked_process *child,
                                    uint64_t time) {
    for (size_t i = 0; i < child->space.count; i++) {
        struct mapping inherited = child->space.items[i];
        struct raw_mapping own = {
            .start = inherited.start, .size = inherited.end - inherited.start, .path = NAME_JIT};
        if (inherited.module->record.kind == MODULE_JIT)
            TRY(imported_modules_map(modules, child, &own, time));
    }
    return NULL;
}

static struct error *on_jit_frame(void *context, struct tracked_module *module, uint64_t address) {
    struct imported_modules *modules = context;
    uint64_t id = module->record.id;
    if (module->record.kind != MODULE_JIT || map_get(&modules->jit_addresses, id, address))
        return NULL;
    TRY(map_put(&modules->jit_addresses, id, address, 1));
    return array_push(&modules->all.items[id - 1]->jit.addresses, address);
}

/* Any code address may be a return address, which is named by the call before it. */
static struct error *on_address(void *context, struct tracked_module *module, uint64_t offset) {
    ((struct imported_module *)module)->is_used = true;
    return on_jit_frame(context, module, offset - 1);
}

struct recorder_hooks imported_modules_hooks(struct imported_modules *modules) {
    return (struct recorder_hooks){
        .on_address = on_address, .on_jit_frame = on_jit_frame, .context = modules};
}

struct error *imported_modules_map_kernel(struct imported_modules *modules,
                                          struct kernel_space *kernel,
                                          const struct raw_mapping *mapping) {
    /* The kernel's mapping has a path that ends with a symbol, and that symbol's address as its
     * offset. */
    if (text_starts_with(mapping->path, KERNEL_PATH)) {
        kernel->base = mapping->offset;
        return find_module(modules, MODULE_KERNEL, mapping->offset, mapping, &kernel->core);
    }
    if (mapping->path[0] != '/' && mapping->path[0] != '[')
        return NULL;
    struct tracked_module *module = NULL;
    TRY(find_module(modules, MODULE_KERNEL_MODULE, 0, mapping, &module));
    return address_space_map(&kernel->modules, mapping_onto(mapping, module));
}

static struct error *identify_file(const struct imported_modules *modules,
                                   const struct recording_times *times,
                                   struct imported_module *module) {
    const char *listed = perf_metadata_build_id(modules->metadata, module->path);
    struct raw_mapping mapping = module->first;
    mapping.path = module->path;
    module->replaced |= module->whole && module->whole->replaced;
    SCOPED(local_file) struct local_file local = {0};
    TRY(local_file_examine(&local, modules->metadata->manifest, times, &mapping,
                           module->first_time));
    /* A local file whose ID differs from perf's replaced nothing: the mapped file was in another
     * mount namespace. */
    if (local.kind == LOCAL_FILE_REPLACEMENT && (!*listed || !strcmp(listed, local.identity)))
        module->replaced = true;
    if (*listed && !module->replaced && !local.image_start)
        return text_copy(&module->identity, listed);
    if (local.kind != LOCAL_FILE_AS_MAPPED)
        return NULL;
    module->identity = TAKE(local.identity);
    if (local.image_start) {
        free(module->path);
        module->tracked.record.path = module->path = TAKE(local.embedded_path);
        module->tracked.record.image_start = local.image_start;
    }
    buffer_put(&module->segments, local.segments.data, local.segments.size);
    return buffer_check(&module->segments);
}

static struct error *identify_vdso(struct imported_module *module) {
    SCOPED(elf_file) struct elf_file *file = NULL;
    if (module->first.start <= UINT32_MAX)
        return NULL;
    TRY(running_vdso_open(&file));
    return identity_of(&file->reader, &module->identity);
}

/* The running kernel is the recorded one if it was booted before the recording, and lies at the
 * same address. */
static struct error *identify_kernel(const struct recording_times *times,
                                     struct imported_module *module) {
    struct timespec now;
    struct timespec uptime;
    if (clock_gettime(CLOCK_REALTIME, &now) || clock_gettime(CLOCK_BOOTTIME, &uptime) ||
        nanoseconds_of(now) - nanoseconds_of(uptime) > times->first_sample + times->wall_offset ||
        !module->first.offset ||
        running_kernel_address(module->path + strlen(KERNEL_PATH)) != module->first.offset)
        return NULL;
    return running_kernel_identity(&module->identity);
}

static struct error *identify(const struct imported_modules *modules,
                              const struct recording_times *times, struct imported_module *module) {
    uint64_t kind = module->tracked.record.kind;
    if (module->identity)
        return NULL;
    if (kind == MODULE_FILE)
        return identify_file(modules, times, module);
    const char *listed = perf_metadata_build_id(modules->metadata,
                                                kind == MODULE_KERNEL ? KERNEL_PATH : module->path);
    /* A 32-bit program has another vDSO, which perf lists under another name. */
    if (kind == MODULE_VDSO && module->first.start <= UINT32_MAX &&
        *perf_metadata_build_id(modules->metadata, "[vdso32]"))
        listed = perf_metadata_build_id(modules->metadata, "[vdso32]");
    if (*listed)
        return text_copy(&module->identity, listed);
    if (!was_recorded_here(modules->metadata->manifest))
        return NULL;
    if (kind == MODULE_KERNEL)
        return identify_kernel(times, module);
    return kind == MODULE_VDSO ? error_tolerate(identify_vdso(module)) : NULL;
}

struct error *imported_modules_identify(struct imported_modules *modules,
                                        const struct recording_times *times,
                                        struct recorder *recorder) {
    for (size_t i = 0; i < modules->all.count; i++) {
        struct imported_module *module = modules->all.items[i];
        struct trace_module *record = &module->tracked.record;
        if (!module->is_used || record->kind == MODULE_JIT)
            continue;
        TRY(identify(modules, times, module));
        record->identity = module->identity;
        record->segments = buffer_bytes(&module->segments);
        if (!module->identity)
            record->problem =
                module->replaced
                    ? "it was replaced while perf was recording (perf record --buildid-mmap tells "
                      "the builds apart)"
                    : "perf stored no build ID for it (perf record --buildid-all does), and "
                      "it is no longer in place on the machine that recorded it";
        recorder_update_module(recorder, &module->tracked);
    }
    return NULL;
}

/* The maps of JVMs are left out: a JVM's map lists only the code that it has at the end, and other
 * code may have been at those addresses before. */
struct error *imported_modules_name_jit_code(struct imported_modules *modules,
                                             const struct recording_times *times, uint64_t seen,
                                             struct recorder *recorder) {
    if (!was_recorded_here(modules->metadata->manifest))
        return NULL;
    for (size_t i = 0; i < modules->all.count; i++) {
        struct sampled_jit_code *code = &modules->all.items[i]->jit;
        if (!code->addresses.count || map_get(&modules->latest_jit, code->pid, 0) != code->module)
            continue;
        uint64_t jitdump = map_get(&modules->jitdumps, code->pid, 0);
        if (jitdump) {
            struct raw_mapping mapping = modules->all.items[jitdump - 1]->first;
            mapping.path = modules->all.items[jitdump - 1]->path;
            TRY(jitdump_import(code, &mapping, modules->metadata->events.all.items[0].is_monotonic,
                               times, recorder));
        }
        if (!map_get(&modules->jvms, code->pid, 0))
            TRY(jit_map_import(code, times, seen, recorder));
    }
    return NULL;
}

void imported_modules_cleanup(struct imported_modules *modules) {
    for (size_t i = 0; i < modules->all.count; i++) {
        struct imported_module *module = modules->all.items[i];
        buffer_cleanup(&module->segments);
        array_cleanup(&module->jit.addresses);
        free(module->path);
        free(module->identity);
        free(module);
    }
    array_cleanup(&modules->all);
    interner_cleanup(&modules->keys);
    interner_cleanup(&modules->paths);
    map_cleanup(&modules->latest);
    map_cleanup(&modules->latest_jit);
    map_cleanup(&modules->jit_addresses);
    map_cleanup(&modules->jitdumps);
    map_cleanup(&modules->jvms);
}
