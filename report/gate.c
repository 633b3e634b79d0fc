#include "report/gate.h"

struct error *gate_judge(const struct answer *answer, double most_percent, bool *fails,
                         struct buffer *verdict) {
    const struct series *whole = &answer->comparison.whole;
    struct change change = comparison_judge(&answer->comparison, whole);
    if (!answer->overview.all.samples || !answer->baseline.all.samples)
        return error_new("--fail-above cannot judge, for the %s no samples; see the warnings",
                         answer->baseline.all.samples ? "results have" : "baseline has");
    if (!whole->sums[SIDE_BASELINE].samples && !whole->sums[SIDE_CURRENT].samples)
        return error_new(
            "--fail-above cannot judge, for no sample passes the filters; check their values");
    bool above = 100 * change.delta > most_percent * change.baseline;
    *fails = above && change.significant;
    buffer_put_text(verdict, strcmp(answer->event, CPU_TIME_EVENT) ? answer->event : "CPU time");
    if (change.baseline > 0)
        buffer_printf(verdict, " changed by %+.1f%%, with noise of ±%.1f%%",
                      100 * change.delta / change.baseline, 100 * change.noise / change.baseline);
    else
        buffer_put_text(verdict, " was none in the baseline");
    if (*fails)
        buffer_printf(verdict, ": more than --fail-above %g", most_percent);
    else if (above)
        buffer_printf(verdict,
                      ": more than --fail-above %g, but within the noise; more runs would tell",
                      most_percent);
    else
        buffer_printf(verdict, ": within --fail-above %g", most_percent);
    return buffer_check(verdict);
}
