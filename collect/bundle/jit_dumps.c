#include "collect/bundle/jit_dumps.h"

#include "collect/modules/modules.h"
#include "collect/system/clock.h"
#include "collect/system/procfs.h"

static uint64_t inode_of(struct jit_dump file) {
    return module_raw_mapping(&(struct mapping){.module = file.module}).inode;
}

/* A file that has grown gets another module when it is mapped again. */
static struct error *add_file(struct jit_dumps *dumps, struct jit_dump file) {
    for (size_t i = 0; i < dumps->files.count; i++)
        if (inode_of(dumps->files.items[i]) == inode_of(file))
            return NULL;
    if (dumps->files.count == MAX_JITDUMP_FILES)
        return NULL;
    TRY(array_push(&dumps->files, file));
    file.module->references++;
    return NULL;
}

struct error *jit_dumps_find(struct jit_dumps *dumps, const struct tracked_process *process) {
    const address_space *space = &process->space;
    for (size_t i = 0; dumps->edits != space->edits && i < space->count; i++)
        if (jitdump_has_name(space->items[i].module->record.path))
            TRY(add_file(dumps, (struct jit_dump){space->items[i].module}));
    dumps->edits = space->edits;
    return NULL;
}

struct error *jit_dumps_inherit(struct jit_dumps *child, const struct jit_dumps *parent,
                                uint64_t forked) {
    /* The child may need a place for a file of its own. */
    size_t first = parent->files.count == MAX_JITDUMP_FILES;
    for (size_t i = first; i < parent->files.count; i++) {
        struct jit_dump file = parent->files.items[i];
        TRY(add_file(child,
                     file.is_inherited ? file : (struct jit_dump){file.module, true, forked}));
    }
    return NULL;
}

static bool read_memory(void *context, uint64_t address, void *out, size_t size) {
    const struct jit_dumps *dumps = context;
    return !dumps->is_gone && proc_read_memory(dumps->pid, address, out, size) == size;
}

struct error *jit_dumps_prepare(struct jit_dumps *dumps, uint64_t module,
                                const struct tracked_process *process, struct jit_clock clock) {
    dumps->is_gone = !process;
    if (process)
        TRY(jit_dumps_find(dumps, process));
    if (process && dumps->files.count && !dumps->names) {
        dumps->pid = (uint32_t)process->record.pid;
        TRY(jitdump_names_create(
            (struct jitdump_process){module, (uint32_t)process->record.namespace_pid,
                                     clock.zero + clock_offset_of_process(dumps->pid),
                                     .read_memory = read_memory, dumps},
            &dumps->names));
    }
    for (int descriptor = -1; dumps->names && dumps->added < dumps->files.count; dumps->added++) {
        const struct jit_dump *file = &dumps->files.items[dumps->added];
        if (!module_get_descriptor(file->module, &descriptor))
            break;
        if (descriptor >= 0)
            jitdump_names_add_file(dumps->names, descriptor, file->is_inherited, file->forked);
    }
    return NULL;
}

struct error *jit_dumps_add_hits(struct jit_dumps *dumps, const jit_hit_list *hits) {
    for (size_t i = 0; dumps->names && i < hits->count; i++) {
        const struct jit_hit *hit = &hits->items[i];
        TRY(jitdump_names_add_hit(dumps->names, hit->address, hit->is_frame, hit->from, hit->to));
    }
    return NULL;
}

void jit_dumps_cleanup(struct jit_dumps *dumps) {
    jitdump_names_destroy(dumps->names);
    for (size_t i = 0; i < dumps->files.count; i++)
        dumps->files.items[i].module->references--;
    array_cleanup(&dumps->files);
}
