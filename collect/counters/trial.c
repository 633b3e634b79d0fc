#include "collect/counters/trial.h"

#include "collect/counters/perf_event.h"

#include <errno.h>

struct trial {
    struct plan *plan;
    const struct perf_event_attr *model;
    const struct counter *leader; /* the last that was kept, or NULL */
};

static const char privilege_cure[] =
    "collect as root, with CAP_PERFMON, or with kernel.perf_event_paranoid at";

struct error *trial_refuse_machine(const char *subject) {
    return error_new("%s needs hardware counters, and this machine has none, as is usual in a "
                     "virtual one; --collect hotspots, --collect threading and software events "
                     "such as -e page-faults work without",
                     subject);
}

/* Gives 0 or an errno. */
static int try_open(const struct trial *trial, const struct counter *counter,
                    const struct encoding *encoding) {
    int cpu = pmu_first_cpu(encoding->pmu);
    const struct encoding *leading = counter->role == COUNTER_MEMBER && trial->leader
                                         ? counter_encoding(trial->leader, cpu)
                                         : NULL;
    struct perf_event_attr attributes;
    SCOPED(descriptor) int group = -1;
    if (leading) {
        attributes = plan_attributes(trial->plan, trial->leader, leading, trial->model);
        group = perf_event_open(&attributes, 0, cpu, -1, 0);
    }
    attributes = plan_attributes(trial->plan, counter, encoding, trial->model);
    SCOPED(descriptor) int descriptor = perf_event_open(&attributes, 0, cpu, group, 0);
    return descriptor < 0 ? errno : 0;
}

/* AMD's IBS, which serves cycles:p there, refuses every bit that leaves something out. */
static int try_with_guests(const struct trial *trial, const struct counter *counter,
                           struct encoding *encoding) {
    int failure = try_open(trial, counter, encoding);
    struct encoding unfiltered = *encoding;
    unfiltered.counts_guests = true;
    if ((failure != EINVAL && failure != EOPNOTSUPP) || try_open(trial, counter, &unfiltered))
        return failure;
    *encoding = unfiltered;
    return 0;
}

/* Before Linux 6.6, arm64 takes no PMU in a generic event's config, and picks one by the CPU. */
static int try_encoding(const struct trial *trial, const struct counter *counter,
                        struct encoding *encoding) {
    int failure = try_with_guests(trial, counter, encoding);
    if (!failure || !encoding_is_generic(encoding) || !encoding->pmu ||
        text_starts_with(encoding->pmu->name, "cpu"))
        return failure;
    encoding->config[0] &= UINT32_MAX;
    return try_open(trial, counter, encoding);
}

/* Keeps the encodings that work. If none does, it keeps all, and gives an errno. */
static int try_counter(const struct trial *trial, struct counter *counter) {
    size_t kept = 0;
    int failure = 0;
    for (size_t i = 0; i < counter->encodings.count; i++)
        if (!(failure = try_encoding(trial, counter, &counter->encodings.items[i])))
            counter->encodings.items[kept++] = counter->encodings.items[i];
    if (kept)
        counter->encodings.count = kept;
    return kept ? 0 : failure;
}

/* Without kernel mode, the event would open and stay at zero. */
static bool needs_kernel(const struct counter *counter) {
    struct event_code code = counter_code(counter);
    return counter->kernel ||
           (code.type == PERF_TYPE_SOFTWARE && (code.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                                code.config == PERF_COUNT_SW_CPU_MIGRATIONS));
}

static struct error *explain(const struct trial *trial, const struct counter *counter,
                             int failure) {
    const struct encoding *encoding = counter->encodings.items;
    const char *name = counter->name;
    if (failure == EACCES || failure == EPERM)
        return error_new("the event %s takes privilege; %s 0", name, privilege_cure);
    if (failure == EMFILE)
        return error_new("no file can be opened for the event %s; raise ulimit -n", name);
    if (!encoding->pmu && encoding->type != PERF_TYPE_SOFTWARE && failure == ENOENT &&
        !pmu_list_count_cores(&trial->plan->pmus))
        return trial_refuse_machine(name);
    struct counter plainer = *counter;
    plainer.precision = 0;
    if (!try_open(trial, &plainer, encoding))
        return error_new("this machine cannot sample %s so precisely; give fewer p", name);
    plainer.period = plainer.frequency = 0;
    if (!try_open(trial, &plainer, encoding))
        return error_new("the kernel refuses the rate of %s; sample it less often", name);
    plainer.role = COUNTER_LEADER;
    if (!try_open(trial, &plainer, encoding) ||
        (encoding->type >= PERF_TYPE_MAX && encoding->pmu && !encoding->pmu->is_core))
        return error_new("%s can only be counted, and not sampled; count it with perf stat", name);
    return error_new("this machine cannot sample %s (%s); --collect uarch-exploration takes the "
                     "usual events that it has",
                     name, failure == ENOENT ? "it has no such event" : strerror(failure));
}

/* Unless its name says so, an event that only some kinds of core count would mislead. */
static bool is_partial(const struct plan *plan, const struct counter *counter) {
    const struct pmu *pmu = counter->encodings.items->pmu;
    return pmu && pmu->is_core && counter->role != COUNTER_LEADER &&
           counter->encodings.count < pmu_list_count_cores(&plan->pmus) &&
           !text_starts_with(counter->name, pmu->name);
}

static void put_name(struct buffer *list, const struct counter *counter) {
    buffer_printf(list, "%s%s", list->size ? ", " : "", counter->name);
}

static struct error *warn(struct buffer *missing, struct buffer *partial, warning_list *warnings) {
    TRY(error_first(buffer_check(missing), buffer_check(partial)));
    if (missing->size)
        TRY(warning_add(warnings, "missing-events", 0,
                        "this machine or user cannot sample %s, so the result has nothing of "
                        "them; -e NAME tells why",
                        buffer_text(missing)));
    if (!partial->size)
        return NULL;
    return warning_add(warnings, "missing-events", 0,
                       "only some kinds of core count %s; keep the target on those with taskset",
                       buffer_text(partial));
}

struct error *trial_run(struct plan *plan, const struct perf_event_attr *model,
                        warning_list *warnings) {
    struct trial trial = {plan, model};
    SCOPED(buffer) struct buffer missing = {0};
    SCOPED(buffer) struct buffer partial = {0};
    counter_list *counters = &plan->counters;
    for (struct counter *counter = counters->items; counter < counters->items + counters->count;) {
        if (model->exclude_kernel && needs_kernel(counter))
            return error_new("%s happens in the kernel, which this user may not sample; %s 1",
                             counter->name, privilege_cure);
        if (counter->user && !counter->kernel && needs_kernel(counter))
            return error_misuse("%s happens only in the kernel; leave out the u", counter->name);
        int failure = try_counter(&trial, counter);
        if (failure && !counter->optional)
            return explain(&trial, counter, failure);
        if (failure) {
            put_name(&missing, counter);
            counter_cleanup(counter);
            size_t after = (size_t)(counters->items + --counters->count - counter);
            memmove(counter, counter + 1, after * sizeof *counter);
            continue;
        }
        if (is_partial(plan, counter))
            put_name(&partial, counter);
        trial.leader = counter->role == COUNTER_LEADER ? counter : trial.leader;
        counter++;
    }
    return warn(&missing, &partial, warnings);
}
