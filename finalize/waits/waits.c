#include "finalize/waits/waits.h"

#include "finalize/waits/kinds.h"
#include "format/trace/sample.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    LARGEST_LOCK = 56, /* a variable of at most this size is the object itself */
};

static int compare_levels(const void *left, const void *right) {
    return COMPARE(((const struct profile_concurrency *)left)->threads,
                   ((const struct profile_concurrency *)right)->threads);
}

struct error *waits_copy_times(struct finalization *work) {
    const struct trace *trace = &work->trace;
    for (size_t i = 0; i < trace->thread_times.count; i++) {
        const struct trace_thread_times *times = &trace->thread_times.items[i];
        size_t position = 0;
        if (!trace_position(trace, RECORD_THREAD, times->thread, &position))
            continue;
        struct profile_thread *row = &work->profile.threads.items[position + 1];
        *row =
            (struct profile_thread){row->process, row->tid,       row->name,    times->running,
                                    times->ready, times->blocked, times->waits, times->preemptions};
    }
    for (size_t i = 0; i < trace->concurrency.count; i++)
        TRY(array_push(&work->profile.concurrency,
                       (struct profile_concurrency){
                           (uint32_t)MIN(trace->concurrency.items[i].threads, UINT32_MAX),
                           trace->concurrency.items[i].time}));
    array_sort(&work->profile.concurrency, compare_levels);
    return NULL;
}

struct error *waits_ask_names(struct finalization *work) {
    for (uint32_t wait = 1; wait <= interner_count(&work->wait_sites); wait++) {
        struct wait_site site = wait_site_get(&work->wait_sites, wait);
        if (site.module)
            TRY(array_push(&work->modules.items[site.module].binary->queries,
                           (struct name_query){site.variable, .is_variable = true}));
    }
    return NULL;
}

static bool put_variable(const struct finalization *work, const struct wait_site *site,
                         struct wait_class class, struct buffer *out) {
    const struct binary *binary = work->modules.items[site->module].binary;
    const struct module_names *names = &binary->names;
    size_t rank = site->module ? array_rank(&binary->queries, address, site->variable) : 0;
    if (!rank || rank >= names->first_frames.count)
        return false;
    const struct named_function *variable =
        &names->functions.items[names->frames.items[names->first_frames.items[rank - 1]].function];
    if (variable->flags & FUNCTION_UNNAMED)
        return false;
    uint64_t offset = site->variable - variable->start_address;
    offset -= MIN(offset, class.distance);
    buffer_put_text(out, module_names_text(names, variable->name));
    if (offset && (class.kind != WAIT_CONDITION || variable->line > LARGEST_LOCK))
        buffer_printf(out, "+0x%" PRIx64, offset);
    return true;
}

/* The same stacks come out in the same order, so an earlier name is found by position. */
static const char *earlier_object(const struct finalization *work, uint32_t stack,
                                  uint64_t address) {
    const struct profile *earlier = &work->earlier.profile;
    if (earlier->stacks.count != work->profile.stacks.count)
        return NULL;
    const struct profile_wait *wait = &earlier->waits.items[earlier->stacks.items[stack].wait];
    return wait->object && wait->address == address ? profile_text(earlier, wait->object) : NULL;
}

static struct error *describe(struct finalization *work, uint32_t stack, struct profile_wait *row) {
    struct wait_site site =
        wait_site_get(&work->wait_sites, work->profile.stacks.items[stack].wait);
    struct wait_class class = wait_classify(&work->profile, stack, &site);
    SCOPED(buffer) struct buffer object = {0};
    *row = (struct profile_wait){class.kind, .estimated = !!(site.flags & WAIT_ESTIMATED)};
    if (class.object == OBJECT_ADDRESS) {
        row->address = site.argument - class.distance;
        const char *earlier = earlier_object(work, stack, row->address);
        if (!put_variable(work, &site, class, &object))
            earlier ? buffer_put_text(&object, earlier)
                    : buffer_printf(&object, "0x%" PRIx64, row->address);
    } else if (class.object == OBJECT_DESCRIPTOR && *site.open_on) {
        buffer_put_text(&object, site.open_on);
    } else if (class.object == OBJECT_DESCRIPTOR && site.argument <= INT32_MAX) {
        buffer_printf(&object, "fd %" PRIu64, site.argument);
    }
    TRY(profile_add_text(&work->profile, buffer_text(&object), &row->object));
    return buffer_check(&object);
}

/* Every wait ends in the scheduler, so its innermost frame becomes the one that called that. */
static void skip_scheduler(struct profile *profile, struct profile_stack *node) {
    static const char *const prefixes[] = {
        "__schedule", "schedule",       "io_schedule",        "perf_",
        "__perf_",    "context_switch", "prepare_task_switch"};
    for (bool skips = true; skips && node->caller && is_kernel_location(profile, node->location);) {
        uint32_t holder = profile_holder(profile, node->location);
        skips = false;
        for (size_t i = 0; i < COUNT_OF(prefixes); i++)
            skips |= text_starts_with(location_name(profile, holder), prefixes[i]);
        if (skips) {
            node->location = profile->stacks.items[node->caller].location;
            node->caller = profile->stacks.items[node->caller].caller;
        }
    }
}

static struct error *name_unseen(struct finalization *work) {
    struct profile *profile = &work->profile;
    for (size_t i = 0; i < work->frames.count; i++) {
        const struct frame *frame = &work->frames.items[i];
        if (frame->module || frame->address != UNSEEN_ADDRESS)
            continue;
        struct profile_function function = {.module = work->modules.items[0].row,
                                            .flags = FUNCTION_UNNAMED};
        TRY(profile_add_text(profile, "[unseen]", &function.name));
        profile->locations.items[frame->location] =
            (struct profile_location){.function = (uint32_t)profile->functions.count};
        TRY(array_push(&profile->functions, function));
    }
    return NULL;
}

struct error *waits_describe(struct finalization *work) {
    struct profile *profile = &work->profile;
    SCOPED(map) struct map rows = {0}; /* (object, kind and estimated; address) -> row */
    TRY(name_unseen(work));
    for (uint32_t stack = 1; stack < profile->stacks.count; stack++) {
        struct profile_stack *node = &profile->stacks.items[stack];
        struct profile_wait wait;
        if (!node->wait)
            continue;
        TRY(describe(work, stack, &wait));
        uint64_t key = (uint64_t)wait.object << 32 | wait.kind << 1 | wait.estimated;
        if (!map_get(&rows, key, wait.address)) {
            TRY(map_put(&rows, key, wait.address, profile->waits.count));
            TRY(array_push(&profile->waits, wait));
        }
        node->wait = (uint32_t)map_get(&rows, key, wait.address);
        skip_scheduler(profile, node);
    }
    return NULL;
}
