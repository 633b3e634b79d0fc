#include "collect/sampler/perf/idle.h"

#include "collect/system/kallsyms.h"
#include "collect/system/procfs.h"

/* The kernel is slow to print its symbols, so they are read only until both functions are found.
 * Newer kernels run softirqs in handle_softirqs, which comes before the idle loop in the list, and
 * then replaces a __do_softirq that was found earlier. */
struct error *idle_filter_load(struct idle_filter *filter) {
    SCOPED(kallsyms) struct kallsyms table = {0};
    TRY(kallsyms_read_past(&table, 0));
    for (size_t i = 0; i < table.functions.count; i++) {
        uint64_t address = table.functions.items[i].start;
        TRY(kallsyms_read_past(&table, address));
        struct kernel_range range = {0};
        const char *name = kallsyms_find(&table, address, &range.start, &range.end);
        if (name &&
            (kallsyms_is_named(name, "handle_softirqs") || kallsyms_is_named(name, "__do_softirq")))
            filter->softirq_loop = range;
        if (name && kallsyms_is_named(name, "cpu_startup_entry"))
            filter->idle_loop = range;
        if (filter->softirq_loop.end && filter->idle_loop.end)
            break;
    }
    filter->pid_zero_is_idle = proc_pid_zero_is_idle();
    return NULL;
}

static bool passes_through(const struct raw_sample *sample, struct kernel_range function) {
    for (size_t at = 0; at < sample->call_chain.size; at += 8) {
        uint64_t address = bytes_load(sample->call_chain.data + at, 8);
        if (address >= function.start && address < function.end)
            return true;
    }
    return false;
}

bool idle_filter_drops(const struct idle_filter *filter, const struct kernel_record *record) {
    const struct raw_sample *sample = &record->sample;
    return idle_filter_is_usable(filter) && !record->pid && sample->in_kernel &&
           !passes_through(sample, filter->softirq_loop) &&
           (filter->pid_zero_is_idle || passes_through(sample, filter->idle_loop));
}
