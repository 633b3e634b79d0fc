#include "collect/bundle/bundle.h"

#include "collect/bundle/jit_maps.h"
#include "collect/bundle/kernel_symbols.h"
#include "collect/bundle/return_addresses.h"
#include "collect/bundle/skeleton.h"
#include "collect/modules/modules.h"
#include "collect/system/priority.h"
#include "format/result/result.h"
#include "format/support/interner.h"
#include "format/support/staged.h"
#include "format/support/values.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_STEM_LENGTH = 40,
    BLOCK_SIZE = 1 << 16,
    COPY_TIMEOUT_SECONDS = 60
};

/* A file under raw/files/ of the result. */
struct bundled_file {
    char name[96]; /* its path within the result */
    uint64_t size;
    uint32_t crc;
};

/* A file or vDSO that samples refer to. */
struct used_module {
    struct pool_task task; /* copies the file, and holds a reference to the module meanwhile */
    struct bundler *bundler;
    struct tracked_module *module;
    enum {
        COPY_NOT_STARTED,
        COPY_PENDING,
        COPY_FINISHED
    } copy;

    /* What the task found. */
    struct bundled_file file;
    bool is_new_file; /* no earlier module had the same identity */
    struct error *problem;
};

struct bundler {
    struct recorder *recorder;
    char *directory;
    enum bundle mode;
    struct map used; /* module id -> struct used_module */
    uint64_t bytes;
    char *failure;
    struct kernel_symbols *kernel;
    struct jit_maps *jit;
    struct return_addresses *returns;
    struct thread_pool *copier;

    /* Only the copier's thread touches these. The result has one file for each identity. */
    struct interner identities;
    ARRAY(struct bundled_file) files; /* by the identity's number */
};

/* ---- In the copier's thread */

/* Chooses a name that any file system and any tar can take. */
static void name_file(const struct trace_module *module, struct bundled_file *file) {
    char stem[MAX_STEM_LENGTH + 1];
    size_t length = 0;
    for (const char *at = text_base_name(module->path); *at && length < MAX_STEM_LENGTH; at++)
        if (isalnum((unsigned char)*at) || (length && strchr("._+-", *at)))
            stem[length++] = *at;
    stem[length] = 0;
    (void)snprintf(file->name, sizeof file->name, MEMBER_FILES_PREFIX "%s%s%016" PRIx64, stem,
                   length ? "-" : "",
                   identity_hash(IDENTITY_HASH_START, bytes_of_text(module->identity)));
}

static struct error *checksum(const struct copy_output *out, uint32_t *crc) {
    SCOPED(memory) uint8_t *block = NULL;
    TRY_ALLOCATE(block, BLOCK_SIZE);
    *crc = 0;
    for (uint64_t at = 0; at < out->size;) {
        ssize_t count = TEMP_FAILURE_RETRY(pread(out->descriptor, block, BLOCK_SIZE, (off_t)at));
        if (count <= 0)
            return error_system(count ? errno : EIO, "cannot read %s back", out->name);
        *crc = bytes_crc(*crc, (struct bytes){block, (size_t)count});
        at += (size_t)count;
    }
    return NULL;
}

/* The file may have been written over in place since it was identified. */
static struct error *check_unchanged(const struct tracked_module *module) {
    SCOPED(elf_reader) struct elf_reader reader = {0};
    SCOPED(memory) char *identity = NULL;
    TRY(module_open_image(module, &reader));
    TRY(identity_of(&reader, &identity));
    return strcmp(identity, module->record.identity) ? error_new("it was written over") : NULL;
}

static struct error *copy_file(const struct bundler *bundler, const struct tracked_module *module,
                               struct bundled_file *file) {
    SCOPED(memory) char *path = NULL;
    TRY(text_format(&path, "%s/%s", bundler->directory, file->name));
    TRY(folder_make_parents(path, PRIVATE_FOLDER));
    SCOPED(staged) struct staged staged = {0};
    TRY(staged_create_file(&staged, path));
    SCOPED(elf_reader) struct elf_reader reader = {0};
    TRY(module_open_image(module, &reader));
    struct copy_output out = {.descriptor = staged.descriptor, .name = file->name};
    bool whole = bundler->mode == BUNDLE_BINARIES || module->record.kind == MODULE_VDSO;
    TRY(whole ? whole_file_write(&reader, &out) : skeleton_write(&reader, &out));
    TRY(check_unchanged(module));
    file->size = out.size;
    TRY(checksum(&out, &file->crc));
    return staged_commit(&staged, STAGED_WITHOUT_SYNC);
}

static struct error *find_or_copy_file(struct used_module *used) {
    struct bundler *bundler = used->bundler;
    struct bytes identity = bytes_of_text(used->module->record.identity);
    uint32_t number = 0;
    if (interner_find(&bundler->identities, identity, &number)) {
        used->file = bundler->files.items[number];
        return NULL;
    }
    name_file(&used->module->record, &used->file);
    TRY(array_reserve(&bundler->files, 1));
    TRY(copy_file(bundler, used->module, &used->file));
    TRY(interner_add(&bundler->identities, identity, &number));
    bundler->files.items[bundler->files.count++] = used->file;
    used->is_new_file = true;
    return NULL;
}

static void run_copy(struct pool_task *task) {
    struct used_module *used = (struct used_module *)task;
    used->problem = error_context(find_or_copy_file(used), "the collector could not bundle it");
}

/* ---- The modules that samples refer to */

static struct error *finish_copy(struct pool_task *task) {
    struct used_module *used = (struct used_module *)task;
    struct bundler *bundler = used->bundler;
    used->copy = COPY_FINISHED;
    used->module->references--;
    bundler->bytes += used->is_new_file ? used->file.size : 0;
    recorder_update_module(bundler->recorder, used->module);
    if (!used->problem || !used->problem->number || bundler->failure)
        return NULL;
    return text_format(&bundler->failure, "%s: %s", used->module->record.path,
                       used->problem->message);
}

/* The vDSO is copied in every mode, since no other machine has it. */
static void start_copy_if_ready(struct used_module *used) {
    const struct trace_module *record = &used->module->record;
    if (used->copy != COPY_NOT_STARTED || !record->identity ||
        (used->bundler->mode == BUNDLE_NONE && record->kind != MODULE_VDSO))
        return;
    used->copy = COPY_PENDING;
    used->module->references++;
    thread_pool_submit(used->bundler->copier, &used->task);
}

static struct error *use_file(struct bundler *bundler, struct tracked_module *module) {
    if (map_get(&bundler->used, module->record.id, 0))
        return NULL;
    SCOPED(memory) struct used_module *used = NULL;
    TRY_ALLOCATE(used, 1);
    *used = (struct used_module){{.run = run_copy, .finish = finish_copy}, bundler, module};
    TRY(map_put_pointer(&bundler->used, module->record.id, 0, used));
    start_copy_if_ready(TAKE(used));
    return NULL;
}

static void destroy_used_module(struct used_module *used) {
    if (used)
        error_destroy(used->problem);
    free(used);
}

void bundler_note_identified(struct bundler *bundler, const struct tracked_module *module) {
    struct used_module *used = map_get_pointer(&bundler->used, module->record.id, 0);
    if (!used)
        return;
    recorder_update_module(bundler->recorder, module);
    start_copy_if_ready(used);
}

void bundler_note_removed(struct bundler *bundler, const struct tracked_module *module) {
    destroy_used_module(map_get_pointer(&bundler->used, module->record.id, 0));
    map_remove(&bundler->used, module->record.id, 0);
    return_addresses_forget(bundler->returns, module);
}

struct error *bundler_note_jit_fork(struct bundler *bundler, const struct tracked_process *child,
                                    uint64_t parent_module, uint64_t child_module) {
    const struct tracked_process *parent =
        tracker_process(bundler->recorder->tracker, (uint32_t)child->record.parent_pid);
    return parent ? jit_maps_fork(bundler->jit, parent, parent_module, child, child_module) : NULL;
}

/* ---- The recorder's hooks */

static struct error *use_jit_address(struct bundler *bundler, const struct tracked_module *module,
                                     uint64_t address, bool is_frame) {
    if (!module_is_jit_code(module, address))
        return NULL;
    return jit_maps_use(bundler->jit, module->record.id, module_jit_pid(module), address, is_frame);
}

static struct error *on_jit_frame(void *bundler, struct tracked_module *module, uint64_t address) {
    return use_jit_address(bundler, module, address, true);
}

static struct error *on_address(void *context, struct tracked_module *module, uint64_t offset) {
    struct bundler *bundler = context;
    if (module_kind_is_kernel(module->record.kind))
        return kernel_symbols_use(bundler->kernel, module, offset);
    /* Only unwinding can tell whether a word of a stack is a return address, so each is treated as
     * one. */
    if (module_is_jit_code(module, offset) ||
        (module->record.kind == MODULE_FILE && bundler->mode == BUNDLE_TABLES))
        TRY(return_addresses_use(bundler->returns, module, offset));
    if (module->record.kind == MODULE_JIT)
        return use_jit_address(bundler, module, offset - 1, false);
    return use_file(bundler, module);
}

static void complete_module(void *context, struct trace_module *record) {
    const struct bundler *bundler = context;
    const struct used_module *used = map_get_pointer(&bundler->used, record->id, 0);
    if (!used || used->copy != COPY_FINISHED)
        return;
    if (used->problem) {
        record->problem = used->problem->message;
        return;
    }
    record->bundled = used->file.name;
    record->bundled_size = used->file.size;
    record->bundled_crc = used->file.crc;
}

/* ---- The bundler */

struct error *bundler_create(struct recorder *recorder, const char *directory, enum bundle mode,
                             struct symbol_output symbols, struct bundler **out) {
    struct bundler *bundler = NULL;
    TRY_ALLOCATE(bundler, 1);
    *bundler = (struct bundler){.recorder = recorder, .mode = mode};
    *out = bundler;
    recorder->hooks = (struct recorder_hooks){on_address, on_jit_frame, complete_module, bundler};
    TRY(text_copy(&bundler->directory, directory));
    TRY(kernel_symbols_create(symbols, &bundler->kernel));
    TRY(jit_maps_create(symbols, recorder->tracker, &bundler->jit));
    const struct architecture *architecture = recorder->tracker->architectures[false];
    TRY(return_addresses_create(symbols, architecture ? architecture->elf_machine : 0,
                                &bundler->returns));
    return file_thread_pool_create(1, &bundler->copier);
}

void bundler_destroy(struct bundler *bundler) {
    if (!bundler)
        return;
    kernel_symbols_destroy(bundler->kernel);
    jit_maps_destroy(bundler->jit);
    return_addresses_destroy(bundler->returns);
    if (bundler_is_copying(bundler))
        return;
    thread_pool_destroy(bundler->copier);
    size_t position = 0;
    for (struct used_module *used; (used = map_next_pointer(&bundler->used, &position));)
        destroy_used_module(used);
    map_cleanup(&bundler->used);
    interner_cleanup(&bundler->identities);
    array_cleanup(&bundler->files);
    free(bundler->directory);
    free(bundler->failure);
    free(bundler);
}

void bundler_begin(struct bundler *bundler, uint64_t wall_zero) {
    jit_maps_set_clock(bundler->jit, (struct jit_clock){bundler->recorder->zero, wall_zero});
}

struct error *bundler_flush(struct bundler *bundler) {
    kernel_symbols_flush(bundler->kernel);
    return_addresses_flush(bundler->returns);
    return jit_maps_flush(bundler->jit, bundler->recorder->earliest_time);
}

struct error *bundler_poll(struct bundler *bundler) {
    TRY(thread_pool_poll(bundler->copier));
    TRY(kernel_symbols_poll(bundler->kernel, false));
    TRY(return_addresses_poll(bundler->returns, false));
    return jit_maps_poll(bundler->jit, false);
}

struct error *bundler_wait(struct bundler *bundler) {
    struct error *error =
        thread_pool_wait(bundler->copier, COPY_TIMEOUT_SECONDS * NANOSECONDS_PER_SECOND);
    error = error_first(error, kernel_symbols_poll(bundler->kernel, true));
    error = error_first(error, return_addresses_poll(bundler->returns, true));
    return error_first(error, jit_maps_poll(bundler->jit, true));
}

struct error *bundler_reread_jit_maps(struct bundler *bundler, bool *has_read) {
    TRY(jit_maps_flush(bundler->jit, 0));
    *has_read = jit_maps_are_busy(bundler->jit);
    return jit_maps_poll(bundler->jit, true);
}

void bundler_set_names_urgent(struct bundler *bundler, bool urgent) {
    jit_maps_set_urgent(bundler->jit, urgent);
}

bool bundler_is_copying(const struct bundler *bundler) {
    return thread_pool_pending(bundler->copier);
}

bool bundler_is_finding_names(const struct bundler *bundler) {
    return jit_maps_are_busy(bundler->jit) || kernel_symbols_are_busy(bundler->kernel) ||
           return_addresses_are_busy(bundler->returns);
}

uint32_t bundler_next_awaited_jvm(const struct bundler *bundler, size_t *position) {
    return jit_maps_next_awaited_jvm(bundler->jit, position);
}

const char *bundler_failure(const struct bundler *bundler) {
    return bundler->failure;
}

uint64_t bundler_bytes(const struct bundler *bundler) {
    return bundler->bytes;
}
