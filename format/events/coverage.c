#include "format/events/coverage.h"

#include "format/events/events.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    FEW_SAMPLES = 100,
    SHORT_RUN = 250000000,   /* nanoseconds */
    NOTABLE_TIME = 50000000, /* nanoseconds; less is within the accuracy of the clocks */
    NOTABLE_PERCENT = 5,
    STATUS_NOT_RUNNABLE = 126,
    STATUS_NOT_FOUND = 127,
};

static const char kernel_cure[] =
    "collect as root, with CAP_PERFMON, or with kernel.perf_event_paranoid at 1";

static uint64_t accounted_cpu_time(const struct coverage *coverage) {
    return coverage->usage.user + coverage->usage.system;
}

static double share_of(uint64_t part, uint64_t whole) {
    return whole ? (double)part / (double)whole : 0;
}

/* The CPU-time event, or NULL if only other events were sampled. */
static const struct manifest_event *cpu_time_event(const struct manifest *manifest) {
    return event_find_in_manifest(manifest, EVENT_CPU_TIME);
}

static bool has_waits(const struct manifest *manifest) {
    return event_find_in_manifest(manifest, EVENT_WAIT_TIME);
}

/* In a result without CPU time, the first event whose fixed period is above 1. Otherwise NULL. */
static const struct manifest_event *find_sparse_event(const struct manifest *manifest) {
    for (size_t i = 0; !cpu_time_event(manifest) && i < manifest->events.count; i++)
        if (manifest->events.items[i].period > 1)
            return &manifest->events.items[i];
    return NULL;
}

uint64_t coverage_unsampled(const struct coverage *coverage) {
    if (!cpu_time_event(coverage->manifest))
        return 0;
    return accounted_cpu_time(coverage) > coverage->cpu_time
               ? accounted_cpu_time(coverage) - coverage->cpu_time
               : 0;
}

static bool is_ptrace(const struct manifest *manifest) {
    return manifest->sampling.sampler && !strcmp(manifest->sampling.sampler, "ptrace");
}

/* If the target failed, appends how and returns true. */
static bool describe_failure(const struct manifest *manifest, uint64_t elapsed,
                             struct buffer *out) {
    uint64_t status = manifest->end.exit_status;
    if (!status || !manifest->end.reason || strcmp(manifest->end.reason, "exit") != 0)
        return false;
    if (manifest->end.signal)
        buffer_printf(out, "the target was killed by signal %" PRIu64, manifest->end.signal);
    else
        buffer_printf(out, "the target exited with status %" PRIu64, status);
    buffer_printf(out, " after %s", duration_phrase(elapsed).text);
    if (status == STATUS_NOT_FOUND)
        buffer_put_text(out, ", which means that a command or library was not found");
    if (status == STATUS_NOT_RUNNABLE)
        buffer_put_text(out, ", which means that a command could not be run");
    buffer_put_text(out, "; see that it works without the profiler");
    return true;
}

/* Appends the likeliest cause of the unsampled CPU time, and its cure. */
static void describe_unsampled_time(const struct coverage *coverage, struct buffer *out) {
    const struct manifest *manifest = coverage->manifest;
    const struct trace_usage *usage = &coverage->usage;
    uint64_t half = coverage_unsampled(coverage) / 2;
    uint64_t period = cpu_time_event(manifest)->period;
    if (usage->lost_samples * period > half)
        buffer_put_text(out, "samples were lost; lower the rate with -F");
    else if (warning_is_listed(&manifest->warnings, "sampling-ended"))
        buffer_put_text(out, "a privileged program could not be followed; collect as root");
    else if (is_ptrace(manifest))
        buffer_put_text(out, "the ptrace sampler misses threads that end between two looks, "
                             "or that crowd it off its CPU; permit perf_event_open, or for brief "
                             "threads raise the rate with -F");
    else if (usage->unsampled_threads * period > half &&
             (manifest->sampling.kernel || usage->system <= half))
        buffer_printf(out,
                      "%" PRIu64 " threads or processes ended before their first sample was due; "
                      "raise the rate with -F, or collect with -a",
                      usage->unsampled_threads);
    else if (!manifest->sampling.kernel && usage->system > half)
        buffer_printf(out, "%s were spent in the kernel, which this user may not sample; %s",
                      duration_phrase(usage->system).text, kernel_cure);
    else if (usage->throttles)
        buffer_put_text(out, "the kernel throttled sampling; lower the rate with -F");
    else if (warning_is_listed(&manifest->warnings, "thinned-stacks"))
        buffer_put_text(out,
                        "the last samples of a runtime or of deep stacks were dropped, and none "
                        "followed to take their weight; run the target longer");
    else
        buffer_put_text(out, "it passed where the sampling timer cannot fire, such as in "
                             "interrupts, hypervisor calls and the last moments of threads; "
                             "raise the rate with -F, or collect with -a");
}

static bool has_notable_unsampled_time(const struct coverage *coverage) {
    uint64_t unsampled = coverage_unsampled(coverage);
    return unsampled >= NOTABLE_TIME &&
           unsampled * 100 / NOTABLE_PERCENT >= accounted_cpu_time(coverage);
}

/* Appends the likeliest reason why there are few samples, and its cure. */
static void describe_few_samples(const struct coverage *coverage, struct buffer *out) {
    const struct manifest *manifest = coverage->manifest;
    const struct trace_usage *usage = &coverage->usage;
    uint64_t elapsed = usage->end - usage->start;
    uint64_t active = elapsed - MIN(usage->paused, elapsed);
    uint64_t cpu = MAX(accounted_cpu_time(coverage), coverage->cpu_time);
    const struct manifest_event *sparse = find_sparse_event(manifest);
    bool launched = manifest->target.kind == TARGET_LAUNCH;
    if (manifest->target.kind == TARGET_IMPORT)
        buffer_put_text(out, "the imported file holds no more; record for longer");
    else if (manifest->state != STATE_COMPLETE && elapsed < NANOSECONDS_PER_SECOND)
        buffer_put_text(out,
                        "the collection was interrupted within its first second; run it again");
    else if (describe_failure(manifest, elapsed, out))
        return;
    else if (usage->paused > elapsed / 2)
        buffer_printf(out, "sampling was paused for %s of %s; resume it earlier",
                      duration_phrase(usage->paused).text, duration_phrase(elapsed).text);
    else if (has_notable_unsampled_time(coverage) &&
             coverage_unsampled(coverage) > coverage->cpu_time)
        describe_unsampled_time(coverage, out);
    else if (cpu < active / 10 && active >= SHORT_RUN / 5)
        buffer_printf(out,
                      "the target slept or waited nearly throughout, and used %s of CPU time in "
                      "%s; %s",
                      duration_phrase(cpu).text, duration_phrase(active).text,
                      has_waits(manifest)
                          ? "prof-report -R waits shows for what"
                          : "profile it under load, or profile the process that does its work");
    else if (warning_is_listed(&manifest->warnings, "thinned-stacks"))
        buffer_put_text(out, "only some of the samples of a runtime or of deep stacks were kept; "
                             "collect for longer");
    else if (sparse)
        buffer_printf(out,
                      "%s has a period of %" PRIu64 ", and the target used %s of CPU time; "
                      "collect for longer, or give a shorter period with -e NAME/period=N/",
                      sparse->name, sparse->period, duration_phrase(cpu).text);
    else if (active < SHORT_RUN)
        buffer_printf(out, "the %s ran for only %s; %s, or raise the rate with -F",
                      launched ? "target" : "collection", duration_phrase(active).text,
                      launched ? "give it more work, run it in a loop" : "collect for longer");
    else if (!cpu_time_event(manifest))
        buffer_printf(out,
                      "the events that were asked for were rare, or came in short bursts, in %s of "
                      "CPU time; collect for longer, or sample each with -e NAME/period=1/",
                      duration_phrase(cpu).text);
    else
        buffer_printf(out,
                      "the target used %s of CPU time, and a sample is due every %s; collect for "
                      "longer, or raise the rate with -F",
                      duration_phrase(cpu).text,
                      duration_phrase(cpu_time_event(manifest)->period).text);
}

static struct error *explain_losses(const struct coverage *coverage, warning_list *warnings) {
    const struct trace_usage *usage = &coverage->usage;
    double share = share_of(usage->lost_samples, usage->lost_samples + coverage->samples);
    if (usage->lost_samples)
        TRY(warning_add(warnings, "lost-samples", share,
                        "%" PRIu64 " sample%s (%.1f%%) did not fit the kernel's buffer before the "
                        "collector could empty it; lower the rate with -F, %s, or use "
                        "--call-graph fp",
                        usage->lost_samples, plural(usage->lost_samples), share * 100,
                        coverage->manifest->target.kind == TARGET_IMPORT
                            ? "give perf record a larger -m"
                            : "raise ulimit -l"));
    if (usage->lost_records)
        TRY(warning_add(warnings, "lost-records", 0,
                        "%" PRIu64 " record%s of mappings and processes did not fit the kernel's "
                        "buffer, so short-lived processes may lack names; raise ulimit -l",
                        usage->lost_records, plural(usage->lost_records)));
    if (usage->throttles)
        TRY(warning_add(warnings, "throttled", 0,
                        "the kernel held sampling back %" PRIu64 " time%s "
                        "(kernel.perf_event_max_sample_rate); lower the rate with -F",
                        usage->throttles, plural(usage->throttles)));
    return NULL;
}

struct error *coverage_explain(const struct coverage *coverage, warning_list *warnings) {
    TRY(explain_losses(coverage, warnings));
    SCOPED(buffer) struct buffer cause = {0};
    if (coverage->samples < FEW_SAMPLES) {
        describe_few_samples(coverage, &cause);
        TRY(buffer_check(&cause));
        bool waits = has_waits(coverage->manifest);
        if (!coverage->samples)
            TRY(warning_add(warnings, "no-samples", 1, "there are no %ssamples: %s",
                            waits ? "CPU " : "", buffer_text(&cause)));
        else
            TRY(warning_add(warnings, "few-samples", 1,
                            "with only %" PRIu64 " %ssample%s the shares%s are rough: %s",
                            coverage->samples, waits ? "CPU " : "", plural(coverage->samples),
                            waits ? " of CPU time" : "", buffer_text(&cause)));
    }
    if (!has_notable_unsampled_time(coverage))
        return NULL;
    cause.size = 0;
    describe_unsampled_time(coverage, &cause);
    TRY(buffer_check(&cause));
    double share = share_of(coverage_unsampled(coverage), accounted_cpu_time(coverage));
    return warning_add(
        warnings, "unsampled-time", share, "%s of CPU time (%.0f%%) has no samples: %s",
        duration_phrase(coverage_unsampled(coverage)).text, share * 100, buffer_text(&cause));
}
