#include "collect/counters/planning.h"

#include "collect/counters/exploration.h"
#include "collect/counters/trial.h"
#include "format/support/file.h"

#include <sys/param.h>

/* Samples a second that the counted events share, unless the user gives a rate. */
enum {
    SHARED_FREQUENCY = 2991
};

/* The kernel refuses a frequency above its limit, which it lowers when interrupts take long. */
static void choose_frequency(struct plan *plan, const struct collect_settings *settings,
                             const struct perf_event_attr *model) {
    size_t sharers = 0;
    for (size_t i = 0; i < plan->counters.count; i++)
        sharers += counter_is_sampled_count(&plan->counters.items[i]);
    plan->frequency = (NANOSECONDS_PER_SECOND + model->sample_period / 2) / model->sample_period;
    if (!settings->period && sharers)
        plan->frequency = MIN(plan->frequency, SHARED_FREQUENCY / sharers);
    char limit[32];
    if (file_read_line("/proc/sys/kernel/perf_event_max_sample_rate", limit, sizeof limit))
        plan->frequency = MIN(plan->frequency, MAX(strtoull(limit, NULL, 10), 1U));
}

struct error *planning_run(struct plan *plan, const struct collect_settings *settings,
                           const struct perf_event_attr *model, warning_list *warnings) {
    const struct analysis *analysis = settings->analysis;
    bool is_plain = !settings->events.count && !analysis->explores_pipeline;
    TRY(is_plain ? NULL : pmu_list_load(PMU_ROOT, &plan->pmus));
    if (is_plain || analysis->follows_switches || analysis->explores_pipeline)
        TRY(counter_list_parse(&plan->pmus, CPU_TIME_EVENT, &plan->counters));
    if (is_plain)
        return NULL;
    bool has_shares = true;
    if (analysis->explores_pipeline)
        TRY(exploration_add(&plan->pmus, &plan->counters, &has_shares));
    for (size_t i = 0; i < settings->events.count; i++)
        TRY(counter_list_parse(&plan->pmus, settings->events.items[i], &plan->counters));
    choose_frequency(plan, settings, model);
    TRY(trial_run(plan, model, warnings));
    choose_frequency(plan, settings, model);
    if (analysis->explores_pipeline && !plan_uses_hardware(plan))
        return trial_refuse_machine("--collect uarch-exploration");
    TRY(exploration_explain(&plan->counters, warnings));
    if (has_shares)
        return NULL;
    return warning_add(warnings, "missing-events", 0,
                       "the kernel exports no events for the shares of this CPU's pipeline, so "
                       "retiring, bad speculation, front end and back end are left out; judge by "
                       "CPI and the miss rates");
}
