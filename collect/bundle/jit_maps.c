#include "collect/bundle/jit_maps.h"

#include "collect/bundle/jit_dumps.h"
#include "collect/modules/modules.h"
#include "collect/system/clock.h"
#include "collect/system/priority.h"
#include "collect/system/procfs.h"
#include "format/support/values.h"

enum {
    TIMEOUT_SECONDS = 30,
    /* Searching a whole map, reading jitdump files, and comparing a JVM's code each take at most
     * 1/20 of the time. */
    COST_FACTOR = 20,
};

/* A process with JIT code that was sampled, or that forked or was forked with it. */
struct jit_process {
    struct pool_task task;
    struct jit_maps *maps;
    uint32_t pid;
    uint64_t id; /* of the process, in the tracker */
    struct jit_file *file;
    struct jit_dumps dumps;
    bool is_jvm;
    uint64_t start_ticks; /* of a JVM, to tell it from a later process with its pid */
    ARRAY(struct address_range) inherited; /* its JIT mappings when it was forked, sorted */
    struct map chunk_hits;                 /* address -> 1 + is_frame, in the current chunk */
    jit_hit_list flushed_hits;             /* of earlier chunks, for the next task */
    bool is_sampled;
    bool writes_map_at_exit;
    bool is_gone;    /* it had exited or called exec by the last flush */
    bool is_flushed; /* a chunk has ended since the last task began */
    bool has_task;   /* `task` is pending */
    bool needs_task; /* another task is to follow the pending one */

    /* While `has_task` is set, only the task touches these. */
    jit_hit_list hits;
    bool only_polls; /* the task notes how long the maps are, and reads no line */
    bool urgent;
    bool options_are_read;
    bool has_dump_option;
    struct jit_selection selection;
    struct jit_cursor cursor;
    struct jit_code code;
    uint64_t next_search;     /* on clock_now(): no search of the whole map before this */
    uint64_t next_comparison; /* likewise for jit_code_compare() */
    uint64_t next_dump_read;  /* and for jitdump_names_update() */
    struct error *error;
};

struct jit_maps {
    struct symbol_output output;
    const struct tracker *tracker;
    struct jit_clock clock;
    struct thread_pool *pool;
    struct map by_module; /* id -> struct jit_process */
    bool urgent;
};

struct error *jit_maps_create(struct symbol_output output, const struct tracker *tracker,
                              struct jit_maps **maps) {
    TRY_ALLOCATE(*maps, 1);
    (*maps)->output = output;
    (*maps)->tracker = tracker;
    return file_thread_pool_create(1, &(*maps)->pool);
}

static void destroy_process(struct jit_process *process) {
    jit_file_release(process->file);
    jit_dumps_cleanup(&process->dumps);
    array_cleanup(&process->inherited);
    map_cleanup(&process->chunk_hits);
    array_cleanup(&process->flushed_hits);
    array_cleanup(&process->hits);
    jit_selection_cleanup(&process->selection);
    jit_code_cleanup(&process->code);
    free(process);
}

void jit_maps_destroy(struct jit_maps *maps) {
    if (!maps || thread_pool_pending(maps->pool))
        return;
    thread_pool_destroy(maps->pool);
    size_t position = 0;
    for (struct jit_process *process; (process = map_next_pointer(&maps->by_module, &position));)
        destroy_process(process);
    map_cleanup(&maps->by_module);
    free(maps);
}

void jit_maps_set_clock(struct jit_maps *maps, struct jit_clock clock) {
    maps->clock = clock;
}

/* A JVM also takes options from variables such as JAVA_TOOL_OPTIONS. */
static struct error *read_jvm_options(struct jit_process *process) {
    static const char *const files[] = {"cmdline", "environ"};
    static const char option[] = "-XX:+DumpPerfMapAtExit";
    process->options_are_read = true;
    SCOPED(buffer) struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        TRY(proc_read_text(proc_path(process->pid, files[i]).text, &text));
        process->has_dump_option |= memmem(text.data, text.size, option, strlen(option)) != NULL;
    }
    return NULL;
}

/* The time on clock_now() from which a step that has just ended may be repeated. It began at
 * `cpu_before` on clock_thread_cpu(). */
static uint64_t earliest_repeat(uint64_t cpu_before) {
    return clock_now() + (clock_thread_cpu() - cpu_before) * COST_FACTOR;
}

static struct error *select_names(struct jit_process *process) {
    struct jit_selection *selection = &process->selection;
    struct jit_clock clock = process->maps->clock;
    TRY(jit_file_poll(process->file, clock));
    if (process->is_jvm && !process->options_are_read)
        TRY(read_jvm_options(process));
    if (process->only_polls)
        return NULL;
    TRY(jit_selection_add_hits(selection, &process->hits));
    uint64_t cpu = clock_thread_cpu();
    if (process->is_jvm && (process->urgent || clock_now() >= process->next_comparison)) {
        TRY(jit_code_compare(&process->code, process->pid, clock, selection));
        process->next_comparison = earliest_repeat(cpu);
    }
    cpu = clock_thread_cpu();
    selection->reads_from_start =
        selection->has_unread && (process->urgent || clock_now() >= process->next_search);
    TRY(jit_file_read(process->file, &process->cursor, selection->reads_from_start,
                      jit_selection_add_line, selection));
    if (selection->reads_from_start)
        process->next_search = earliest_repeat(cpu);
    return jit_selection_flush(selection);
}

static struct error *select_from_dumps(struct jit_process *process) {
    TRY(jit_dumps_add_hits(&process->dumps, &process->hits));
    if (!process->dumps.names || process->only_polls ||
        (!process->urgent && clock_now() < process->next_dump_read))
        return NULL;
    uint64_t cpu = clock_thread_cpu();
    TRY(jitdump_names_update(process->dumps.names, clock_now() - process->maps->clock.zero,
                             &process->selection.records));
    process->next_dump_read = earliest_repeat(cpu);
    return NULL;
}

static void run_task(struct pool_task *task) {
    struct jit_process *process = (struct jit_process *)task;
    process->error = error_first(process->error, select_names(process));
    process->error = error_first(process->error, select_from_dumps(process));
    array_cleanup(&process->hits);
}

static struct error *finish_task(struct pool_task *task);

/* NULL if the process has exited or called exec. */
static const struct tracked_process *find_tracked(const struct jit_process *process) {
    const struct tracked_process *tracked = tracker_process(process->maps->tracker, process->pid);
    return tracked && tracked->record.id == process->id ? tracked : NULL;
}

static void request_task(struct jit_process *process) {
    process->needs_task = process->has_task;
    if (process->has_task)
        return;
    process->has_task = true;
    process->only_polls = !process->is_flushed;
    process->is_flushed = false;
    process->urgent = process->maps->urgent || process->is_gone;
    process->hits = process->flushed_hits;
    process->flushed_hits = (jit_hit_list){0};
    process->error = jit_dumps_prepare(&process->dumps, process->selection.module,
                                       find_tracked(process), process->maps->clock);
    process->task = (struct pool_task){.run = run_task, .finish = finish_task};
    thread_pool_submit(process->maps->pool, &process->task);
}

static struct error *finish_task(struct pool_task *task) {
    struct jit_process *process = (struct jit_process *)task;
    process->has_task = false;
    process->writes_map_at_exit = process->has_dump_option;
    TRY(TAKE(process->error));
    struct symbol_output output = process->maps->output;
    TRY(output.put(output.context, &process->selection.records));
    if (process->needs_task)
        request_task(process);
    return NULL;
}

static bool maps_libjvm(const struct tracked_process *tracked) {
    for (size_t i = 0; i < tracked->space.count; i++)
        if (text_ends_with(tracked->space.items[i].module->record.path, "/libjvm.so"))
            return true;
    return false;
}

/* In the trace's time; 0 if it was before. */
static uint64_t start_of(const struct jit_maps *maps, const struct tracked_process *tracked) {
    return tracked->start_time > maps->clock.zero ? tracked->start_time - maps->clock.zero : 0;
}

static struct error *add_process(struct jit_maps *maps, uint64_t module,
                                 const struct tracked_process *tracked, struct jit_file *parent,
                                 struct jit_process **out) {
    SCOPED(memory) struct jit_process *process = NULL;
    TRY_ALLOCATE(process, 1);
    struct proc_stat status = {0};
    bool is_jvm = maps_libjvm(tracked) && proc_read_stat((uint32_t)tracked->record.pid, &status);
    /* Until a task has read its options, any JVM may write a map. */
    *process = (struct jit_process){.maps = maps,
                                    .pid = (uint32_t)tracked->record.pid,
                                    .id = tracked->record.id,
                                    .is_jvm = is_jvm,
                                    .start_ticks = status.start_ticks,
                                    .writes_map_at_exit = is_jvm,
                                    .selection.module = module};
    TRY(map_put_pointer(&maps->by_module, module, 0, process));
    *out = TAKE(process);
    return jit_file_create((*out)->pid, start_of(maps, tracked), parent, &(*out)->file);
}

struct error *jit_maps_use(struct jit_maps *maps, uint64_t module, uint32_t pid, uint64_t address,
                           bool is_frame) {
    struct jit_process *process = map_get_pointer(&maps->by_module, module, 0);
    if (!process)
        TRY(add_process(maps, module, tracker_process(maps->tracker, pid), NULL, &process));
    /* The first task finds the process's /tmp, while the process is still there. */
    if (!process->is_sampled)
        request_task(process);
    process->is_sampled = true;
    if (map_get(&process->chunk_hits, address, 0) > is_frame)
        return NULL;
    return map_put(&process->chunk_hits, address, 0, 1U + is_frame);
}

struct error *jit_maps_fork(struct jit_maps *maps, const struct tracked_process *parent,
                            uint64_t parent_module, const struct tracked_process *child,
                            uint64_t child_module) {
    struct jit_process *parent_process = map_get_pointer(&maps->by_module, parent_module, 0);
    if (!parent_process)
        TRY(add_process(maps, parent_module, parent, NULL, &parent_process));
    struct jit_process *process = NULL;
    TRY(add_process(maps, child_module, child, parent_process->file, &process));
    /* A poll now tells the lines from before the fork from those after it. */
    request_task(parent_process);
    TRY(jit_dumps_find(&parent_process->dumps, parent));
    TRY(jit_dumps_inherit(&process->dumps, &parent_process->dumps, start_of(maps, child)));
    for (size_t i = 0; i < child->space.count; i++) {
        const struct mapping *mapping = &child->space.items[i];
        if (mapping->module->record.id == child_module)
            TRY(array_push(&process->inherited,
                           (struct address_range){mapping->start, mapping->end}));
    }
    return NULL;
}

static struct error *flush_hits(struct jit_process *process, uint64_t from, uint64_t to) {
    size_t position = 0;
    for (const struct map_slot *slot; (slot = map_next(&process->chunk_hits, &position));) {
        size_t rank = array_count_up_to(&process->inherited, start, slot->key);
        bool is_inherited = rank && slot->key < process->inherited.items[rank - 1].end;
        TRY(array_push(&process->flushed_hits,
                       (struct jit_hit){slot->key, slot->value > 1, is_inherited, from, to}));
    }
    map_clear(&process->chunk_hits);
    return NULL;
}

struct error *jit_maps_flush(struct jit_maps *maps, uint64_t earliest) {
    uint64_t now = clock_now() - maps->clock.zero;
    SCOPED(array) ARRAY(struct jit_process *) finished = {0};
    size_t position = 0;
    for (struct jit_process *process; (process = map_next_pointer(&maps->by_module, &position));) {
        bool was_gone = process->is_gone;
        process->is_gone = !find_tracked(process);
        TRY(flush_hits(process, earliest, now));
        process->is_flushed = process->is_sampled;
        if (process->is_sampled && !was_gone)
            request_task(process);
        else if (process->is_gone && !process->has_task)
            TRY(array_push(&finished, process));
    }
    for (size_t i = 0; i < finished.count; i++) {
        map_remove(&maps->by_module, finished.items[i]->selection.module, 0);
        destroy_process(finished.items[i]);
    }
    return NULL;
}

void jit_maps_set_urgent(struct jit_maps *maps, bool urgent) {
    maps->urgent = urgent;
}

struct error *jit_maps_poll(struct jit_maps *maps, bool wait) {
    return wait ? thread_pool_wait(maps->pool, TIMEOUT_SECONDS * NANOSECONDS_PER_SECOND)
                : thread_pool_poll(maps->pool);
}

bool jit_maps_are_busy(const struct jit_maps *maps) {
    return thread_pool_pending(maps->pool);
}

uint32_t jit_maps_next_awaited_jvm(const struct jit_maps *maps, size_t *position) {
    struct proc_stat status;
    for (const struct jit_process *process;
         (process = map_next_pointer(&maps->by_module, position));)
        if (process->is_sampled && process->writes_map_at_exit && !process->is_gone &&
            proc_read_stat(process->pid, &status) && !status.exiting &&
            status.start_ticks == process->start_ticks)
            return process->pid;
    return 0;
}
