#include "collect/recording/moved_code.h"

#include "collect/system/clock.h"
#include "collect/system/priority.h"
#include "collect/system/procfs.h"
#include "format/jitdump/jitdump.h"
#include "format/support/values.h"

#include <errno.h>
#include <sys/param.h>

/* Times are in nanoseconds. */
enum {
    MAX_SUSPECTS = 4096, /* in one process */
    /* Memory can be executable before it is filled. It is compared again, at doubling intervals. */
    FIRST_RETRY_DELAY = 5000000,
    MAX_RETRIES = 12,
    /* Each comparison reads the process's maps, which can stall it, and a JIT compiler can give
     * cause for one at every mapping. So after a burst they are spaced out. */
    SEARCH_BURST = 32,
    SEARCH_INTERVAL = 500000000,
    /* After a process has made executable memory, its maps are read this many times, to see whether
     * mremap has moved that. */
    REMAP_CHECKS = 4,
    MIN_REMAP_INTERVAL = 20000000,
    REMAP_COST_FACTOR = 1000 /* those reads take at most 1/1000 of the time */
};

/* A mapping that may be moved code. */
struct suspect {
    struct suspected_range range;
    char *replaced_path; /* owns range.replaced.path */
    uint64_t module;     /* the id of the module that it was mapped as */
    uint64_t since;      /* recorder_address_count() at that time */
    uint64_t due;        /* on clock_now() */
    unsigned retries;
    bool is_outdated; /* it was mapped again after its comparison began */
};

/* The suspects of one process. */
struct check {
    struct pool_task task;
    struct moved_code *moved;
    uint64_t process; /* its id in the tracker */
    ARRAY(struct suspect) suspects;
    /* While it has ranges, which are those of the first suspects, only the task touches it. */
    struct copy_search search;
    struct error *error;
};

struct moved_code {
    struct tracker *tracker;
    struct module_table *modules;
    struct recorder *recorder;
    warning_list *warnings;
    struct thread_pool *pool;
    ARRAY(struct check *) checks;
    struct map by_process; /* process id -> struct check */
    bool is_finished;
};

struct error *moved_code_create(struct tracker *tracker, struct module_table *modules,
                                struct recorder *recorder, warning_list *warnings,
                                struct moved_code **moved) {
    TRY_ALLOCATE(*moved, 1);
    **moved = (struct moved_code){tracker, modules, recorder, warnings};
    return file_thread_pool_create(1, &(*moved)->pool);
}

static void destroy_check(struct check *check) {
    for (size_t i = 0; i < check->suspects.count; i++)
        free(check->suspects.items[i].replaced_path);
    array_cleanup(&check->suspects);
    copy_search_cleanup(&check->search);
    free(check);
}

void moved_code_destroy(struct moved_code *moved) {
    if (!moved || moved_code_is_busy(moved))
        return;
    thread_pool_destroy(moved->pool);
    for (size_t i = 0; i < moved->checks.count; i++)
        destroy_check(moved->checks.items[i]);
    array_cleanup(&moved->checks);
    map_cleanup(&moved->by_process);
    free(moved);
}

/* ---- Comparing */

/* NULL if the process is gone, or has called exec. */
static struct tracked_process *process_of(const struct check *check) {
    struct tracked_process *process = tracker_process(check->moved->tracker, check->search.pid);
    return process && process->record.id == check->process ? process : NULL;
}

static void run_check(struct pool_task *task) {
    struct check *check = (struct check *)task;
    check->error = copy_search_run(&check->search);
}

static struct error *start_if_due(struct check *check, struct tracked_process *process) {
    struct copy_search *search = &check->search;
    uint64_t now = clock_now();
    if (now < process->copy_searches.allowed_at)
        return NULL;
    bool is_due = false;
    for (size_t i = 0; !search->ranges.count && !is_due && i < check->suspects.count; i++)
        is_due = check->suspects.items[i].due <= now;
    if (!is_due || check->moved->is_finished)
        return NULL;
    rate_limit_count(&process->copy_searches, now, SEARCH_INTERVAL, SEARCH_BURST);
    const struct tracked_thread *thread = LIST_FIRST(&process->threads);
    while (thread->exit_time && LIST_NEXT(thread, siblings))
        thread = LIST_NEXT(thread, siblings);
    search->tid = (uint32_t)thread->record.tid;
    TRY(array_reserve(&search->ranges, check->suspects.count));
    for (size_t i = 0; i < check->suspects.count; i++) {
        check->suspects.items[i].is_outdated = false;
        search->ranges.items[search->ranges.count++] = check->suspects.items[i].range;
    }
    thread_pool_submit(check->moved->pool, &check->task);
    return NULL;
}

/* Maps the file over the parts of a copy that are still mapped as the suspect was. */
static struct error *apply_copy(struct check *check, struct tracked_process *process,
                                const struct code_copy *copy) {
    const struct suspect *suspect = &check->suspects.items[copy->range];
    const address_space *space = &process->space;
    uint64_t end = copy->mapping.start + copy->mapping.size;
    for (uint64_t at = copy->mapping.start; !suspect->is_outdated && at < end;) {
        const struct mapping *found = address_space_find(space, at);
        if (!found)
            break;
        struct code_address old = {found->module->record.id, found->offset + at - found->start};
        struct raw_mapping part = copy->mapping;
        part.offset += at - part.start;
        part.start = at;
        part.size = MIN(end, found->end) - at;
        at += part.size;
        if (old.module != suspect->module)
            continue;
        TRY(module_table_map_copy(check->moved->modules, process, &part, copy->descriptor));
        TRY(recorder_reassign(check->moved->recorder, suspect->since, old,
                              address_space_find(space, part.start)));
    }
    return NULL;
}

static struct error *warn_of_unread(const struct copy_search *search, warning_list *warnings) {
    if (!search->unread_path || warning_is_listed(warnings, "moved-code-unread"))
        return NULL;
    bool is_denied = search->unread_errno == EACCES || search->unread_errno == EPERM;
    return warning_add(warnings, "moved-code-unread", 0,
                       "pid %u has other memory in place of code of %s. It may be a copy, but gets "
                       "no names from the file, because %s",
                       search->pid, search->unread_path,
                       is_denied
                           ? "the collector may not read it; collect as root"
                           : "it was gone before it could be compared; run the target longer");
}

static struct error *apply_search(struct check *check, struct tracked_process *process) {
    TRY(TAKE(check->error));
    for (size_t i = 0; process && i < check->search.copies.count; i++)
        TRY(apply_copy(check, process, &check->search.copies.items[i]));
    return warn_of_unread(&check->search, check->moved->warnings);
}

/* Drops the suspects that the search has decided. */
static struct error *finish_check(struct pool_task *task) {
    struct check *check = (struct check *)task;
    struct tracked_process *process = process_of(check);
    struct error *error = apply_search(check, process);
    size_t kept = 0;
    for (size_t i = 0; i < check->suspects.count; i++) {
        struct suspect *suspect = &check->suspects.items[i];
        if (i < check->search.ranges.count && !suspect->is_outdated) {
            const struct suspected_range *range = &check->search.ranges.items[i];
            if (!range->has_unwritten_code || range->has_other_code ||
                suspect->retries == MAX_RETRIES) {
                free(suspect->replaced_path);
                continue;
            }
            suspect->due = clock_now() + ((uint64_t)FIRST_RETRY_DELAY << suspect->retries++);
        }
        check->suspects.items[kept++] = *suspect;
    }
    check->suspects.count = kept;
    copy_search_cleanup(&check->search);
    return error || !process ? error : start_if_due(check, process);
}

struct error *moved_code_poll(struct moved_code *moved) {
    TRY(thread_pool_poll(moved->pool));
    for (size_t i = moved->checks.count; i--;) {
        struct check *check = moved->checks.items[i];
        struct tracked_process *process = process_of(check);
        TRY(process ? start_if_due(check, process) : NULL);
        if (check->search.ranges.count || (process && check->suspects.count))
            continue;
        map_remove(&moved->by_process, check->process, 0);
        moved->checks.items[i] = moved->checks.items[--moved->checks.count];
        destroy_check(check);
    }
    return NULL;
}

struct error *moved_code_finish(struct moved_code *moved) {
    struct error *error = moved_code_poll(moved);
    error = error_first(error, thread_pool_wait(moved->pool, NANOSECONDS_PER_SECOND));
    moved->is_finished = true;
    return error;
}

bool moved_code_is_busy(const struct moved_code *moved) {
    return thread_pool_pending(moved->pool);
}

/* ---- Suspects */

/* The comparison starts at the next poll. */
static struct error *add_suspect(struct moved_code *moved, const struct tracked_process *process,
                                 struct suspected_range range, uint64_t since) {
    struct check *check = map_get_pointer(&moved->by_process, process->record.id, 0);
    if (!check) {
        TRY(array_reserve(&moved->checks, 1));
        TRY_ALLOCATE(check, 1);
        *check = (struct check){{.run = run_check, .finish = finish_check},
                                moved,
                                process->record.id,
                                .search.pid = (uint32_t)process->record.pid};
        moved->checks.items[moved->checks.count++] = check;
        TRY(map_put_pointer(&moved->by_process, process->record.id, 0, check));
    }
    const struct mapping *mapping = address_space_find(&process->space, range.start);
    if (!mapping || check->suspects.count == MAX_SUSPECTS)
        return NULL;
    struct suspect suspect = {range, .module = mapping->module->record.id, .since = since};
    TRY(array_reserve(&check->suspects, 1));
    if (range.replaced.path)
        TRY(text_copy(&suspect.replaced_path, range.replaced.path));
    suspect.range.replaced.path = suspect.replaced_path;
    check->suspects.items[check->suspects.count++] = suspect;
    return NULL;
}

/* The first mapping of a file that overlaps `raw` and is of another file, or NULL. */
static const struct mapping *find_replaced(const address_space *space,
                                           const struct raw_mapping *raw) {
    for (size_t i = address_space_search(space, raw->start);
         i < space->count && space->items[i].start < raw->start + raw->size; i++) {
        const struct mapping *mapping = &space->items[i];
        if (mapping->module->record.kind == MODULE_FILE &&
            !module_may_hold_copies(mapping->module) &&
            module_raw_mapping(mapping).inode != raw->inode)
            return mapping;
    }
    return NULL;
}

/* True for anonymous memory, and for a file that may be in memory only, such as a memfd. */
static bool has_no_name(const struct raw_mapping *mapping) {
    return mapping_kind(mapping) == MODULE_JIT || text_ends_with(mapping->path, " (deleted)");
}

/* .NET lists the precompiled code of its assemblies, which are no ELF files, in its jitdump file.
 */
static bool counts_as_jit_code(const struct tracked_process *process,
                               const struct tracked_module *module) {
    bool is_assembly =
        text_ends_with(module->record.path, ".dll") && module_may_hold_copies(module);
    for (size_t i = 0; is_assembly && i < process->space.count; i++)
        if (jitdump_has_name(process->space.items[i].module->record.path))
            return true;
    return module_is_generated(module) && !jitdump_has_name(module->record.path);
}

/* Maps anonymous memory in place of a file that holds generated code, so that JIT maps name it. */
static struct error *map_as_anonymous(struct moved_code *moved, struct tracked_process *process,
                                      struct mapping file, uint64_t since) {
    struct raw_mapping raw = {.start = file.start, .size = file.end - file.start, .path = NAME_JIT};
    TRY(module_table_map(moved->modules, process, (uint32_t)process->record.pid, &raw, 0));
    return recorder_reassign(moved->recorder, since,
                             (struct code_address){file.module->record.id, file.offset},
                             address_space_find(&process->space, file.start));
}

/* /proc does not tell what was there before, so any of its anonymous mappings is a suspect. */
struct error *moved_code_map(struct moved_code *moved, struct tracked_process *process,
                             uint32_t tid, const struct raw_mapping *mapping, uint64_t wall_time) {
    struct suspected_range range = {mapping->start, mapping->start + mapping->size};
    const struct mapping *replaced = find_replaced(&process->space, mapping);
    if (replaced)
        range.replaced = module_raw_mapping(replaced);
    TRY(module_table_map(moved->modules, process, tid, mapping, wall_time));
    const struct mapping *made = address_space_find(&process->space, range.start);
    if (made && counts_as_jit_code(process, made->module))
        TRY(map_as_anonymous(moved, process, *made, recorder_address_count(moved->recorder)));
    if (!mapping->is_from_proc && has_no_name(mapping))
        process->remap_checks = REMAP_CHECKS;

    struct check *check = map_get_pointer(&moved->by_process, process->record.id, 0);
    for (size_t i = 0; check && i < check->suspects.count; i++) {
        struct suspect *suspect = &check->suspects.items[i];
        if (suspect->range.start < range.end && range.start < suspect->range.end) {
            suspect->is_outdated = true;
            suspect->due = 0;
        }
    }
    made = address_space_find(&process->space, range.start);
    if (!made || !(replaced || mapping->is_from_proc) || range.start >> 63 ||
        !module_may_hold_copies(made->module))
        return NULL;
    return add_suspect(moved, process, range, recorder_address_count(moved->recorder));
}

struct error *moved_code_note_opened(struct moved_code *moved,
                                     const struct tracked_module *module) {
    size_t position = 0;
    for (struct tracked_process *process;
         module_may_hold_copies(module) &&
         (process = map_next_pointer(&moved->tracker->processes, &position));) {
        for (size_t i = 0; i < process->space.count; i++) {
            struct mapping mapping = process->space.items[i];
            if (mapping.module != module)
                continue;
            TRY(counts_as_jit_code(process, module) ? map_as_anonymous(moved, process, mapping, 0)
                                                    : NULL);
            TRY(add_suspect(moved, process, (struct suspected_range){mapping.start, mapping.end},
                            0));
        }
    }
    return NULL;
}

struct error *moved_code_note_fork(struct moved_code *moved, struct tracked_process *child) {
    const struct tracked_process *parent =
        tracker_process(moved->tracker, (uint32_t)child->record.parent_pid);
    if (!parent || parent == child)
        return NULL;
    child->remap_checks = parent->remap_checks;
    const struct check *check = map_get_pointer(&moved->by_process, parent->record.id, 0);
    for (size_t i = 0; check && i < check->suspects.count; i++)
        TRY(add_suspect(moved, child, check->suspects.items[i].range, 0));
    return NULL;
}

/* The size of the largest anonymous mapping that records told of, and that is no longer as then. */
static uint64_t largest_vanished(const address_space *space, const struct proc_maps *maps) {
    uint64_t largest = 0;
    for (size_t i = 0; i < space->count; i++) {
        const struct mapping *known = &space->items[i];
        size_t above = array_count_up_to(&maps->mappings, start, known->start);
        const struct raw_mapping *listed = above ? &maps->mappings.items[above - 1] : NULL;
        if (!known->module->record.identity &&
            (!listed || listed->start + listed->size < known->end))
            largest = MAX(largest, known->end - known->start);
    }
    return largest;
}

/* /proc is ahead of the records, so it may show memory whose record is yet to come. That is told
 * from remapped memory by the latter having vanished elsewhere. */
struct error *moved_code_find_remapped(struct moved_code *moved, struct tracked_process *process,
                                       uint32_t tid) {
    if (clock_now() < process->next_remap_check)
        return NULL;
    process->remap_checks--;
    uint64_t before = clock_thread_cpu();
    SCOPED(proc_maps) struct proc_maps maps = {0};
    TRY(proc_read_maps(tid, &maps));
    uint64_t largest = largest_vanished(&process->space, &maps);
    for (size_t i = 0; i < maps.mappings.count; i++) {
        const struct raw_mapping *mapping = &maps.mappings.items[i];
        const struct mapping *replaced = has_no_name(mapping) && mapping->size <= largest
                                             ? find_replaced(&process->space, mapping)
                                             : NULL;
        if (replaced && !module_is_of_copies(replaced->module))
            TRY(moved_code_map(moved, process, tid, mapping, 0));
    }
    uint64_t interval = (clock_thread_cpu() - before) * REMAP_COST_FACTOR;
    /* The very first check can come just before the mremap, so a cheap one is repeated. */
    bool repeats = !process->next_remap_check && interval < NANOSECONDS_PER_SECOND;
    process->next_remap_check =
        clock_now() + (repeats ? 0 : MAX(interval, (uint64_t)MIN_REMAP_INTERVAL));
    return NULL;
}
