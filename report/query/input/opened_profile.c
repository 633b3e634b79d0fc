/* Opens one result's profile, reading no more of it than is needed, and derives the events that are
 * sums of stored ones. */
#include "report/query/input/input.h"

#include "format/profile/hybrid_events.h"

#include <sys/param.h>

static struct error *advise_finalizing(const struct opened_profile *opened, struct error *error,
                                       const char *introduction) {
    if (!strcmp(opened->path, "-"))
        return error_advise(error, "pipe it through: prof-finalize - -o -");
    SCOPED(buffer) struct buffer word = {0};
    buffer_put_text(&word, opened->path[0] == '-' ? "./" : "");
    text_put_shell_word(&word, opened->path);
    return error_advise(error, "%s: prof-finalize %s", introduction, buffer_text(&word));
}

struct error *opened_explain_damage(const struct opened_profile *opened, struct error *error) {
    if (!error || error_is_no_memory(error))
        return error;
    error = error_context(error, "the profile in %s is damaged", result_name(opened->result));
    return advise_finalizing(opened, error, "finalize it again");
}

static struct error *refuse_unfinalized(const struct opened_profile *opened,
                                        const struct result *result) {
    const char *name = result_name(opened->result);
    const char *damage = result_damage(result);
    if (damage)
        return advise_finalizing(
            opened, error_new("%s is damaged and holds no finalized profile (%s)", name, damage),
            "copy it again, or save what is left");
    if (result_is_collecting(result))
        return advise_finalizing(opened, error_new("%s is still being collected", name),
                                 "when that has ended, run");
    return advise_finalizing(opened, error_new("%s is not finalized", name), "run");
}

static struct error *add_derived(struct opened_profile *opened, const char *name,
                                 struct profile_event totals, uint32_t *position) {
    *position = (uint32_t)(opened->profile.events.count + opened->derived.count);
    TRY(array_push(&opened->derived, (struct derived_event){.totals = totals}));
    return text_copy(&opened->derived.items[opened->derived.count - 1].name, name);
}

/* Derives wall time from the events that were measured from context switches. If a result has no
 * running time, CPU time stands in for it. */
static struct error *derive_wall_time(struct opened_profile *opened) {
    const struct profile *profile = &opened->profile;
    uint32_t position = 0;
    opened->has_switches = opened_find_event_by_id(opened, EVENT_WAIT_TIME, &position);
    if (!opened->has_switches)
        return NULL;
    bool has_running = opened_find_event_by_id(opened, EVENT_RUNNING_TIME, &position);
    TRY(add_derived(opened, event_by_id(EVENT_WALL_TIME)->name, (struct profile_event){0},
                    &position));
    for (size_t i = 0; i < profile->events.count; i++) {
        const struct event_descriptor *event =
            event_by_name(profile_text(profile, profile->events.items[i].name));
        if (event->id == EVENT_CPU_TIME ? has_running : !event->from_switches)
            continue;
        opened->derived_from[i] = position;
        profile_event_add(&opened->derived.items[opened->derived.count - 1].totals,
                          &profile->events.items[i]);
    }
    return NULL;
}

/* Derives one event from each set that perf opened once for each kind of core of a hybrid CPU. */
static struct error *derive_hybrid_sums(struct opened_profile *opened) {
    const struct profile *profile = &opened->profile;
    for (uint32_t first = 0; first < profile->events.count; first++) {
        SCOPED(buffer) struct buffer name = {0};
        hybrid_events_put_sum_name(&name, profile_text(profile, profile->events.items[first].name));
        TRY(buffer_check(&name));
        uint32_t position = 0;
        if (!name.size || opened_find_event(opened, buffer_text(&name), &position))
            continue;
        for (uint32_t other = first + 1; other < profile->events.count; other++) {
            if (!hybrid_events_match(profile, first, other))
                continue;
            if (!position)
                TRY(add_derived(opened, buffer_text(&name), hybrid_events_sum(profile, first),
                                &position));
            opened->derived_from[first] = opened->derived_from[other] = position;
        }
    }
    return NULL;
}

static void clear_derived(struct opened_profile *opened) {
    for (size_t i = 0; i < opened->derived.count; i++)
        free(opened->derived.items[i].name);
    array_cleanup(&opened->derived);
    free(TAKE(opened->derived_from));
}

struct error *opened_derive_events(struct opened_profile *opened) {
    clear_derived(opened);
    TRY_ALLOCATE(opened->derived_from, opened->profile.events.count);
    TRY(derive_wall_time(opened));
    return derive_hybrid_sums(opened);
}

struct error *opened_profile_open(struct opened_profile *opened, const char *path,
                                  enum result_need need) {
    TRY(result_open(path, need, &opened->result));
    opened->path = result_path(opened->result);
    opened->manifest = result_manifest(opened->result);
    const char *member = result_is_only_head(opened->result) ? MEMBER_HEAD : MEMBER_PROFILE;
    if (!result_has_member(opened->result, member))
        return refuse_unfinalized(opened, opened->result);
    TRY(result_map_member(opened->result, member, &opened->file));
    TRY(opened_explain_damage(opened,
                              profile_open(&opened->profile, mapped_file_bytes(&opened->file))));
    TRY(opened_explain_damage(opened, profile_check_origin(&opened->profile, opened->manifest)));
    return opened_derive_events(opened);
}

/* Opens the result again for the whole profile, of which only the head was read. */
static struct error *open_full_profile(struct opened_profile *opened) {
    TRY(result_open(opened->path, NEED_FINAL, &opened->full_result));
    if (!result_has_member(opened->full_result, MEMBER_PROFILE))
        return refuse_unfinalized(opened, opened->full_result);
    TRY(result_map_member(opened->full_result, MEMBER_PROFILE, &opened->full_file));
    return opened_explain_damage(
        opened, profile_attach_body(&opened->profile, mapped_file_bytes(&opened->full_file)));
}

struct error *opened_load_stacks(struct opened_profile *opened) {
    TRY(result_is_only_head(opened->result) && !opened->full_result ? open_full_profile(opened)
                                                                    : NULL);
    TRY(opened_explain_damage(opened, profile_load_stacks(&opened->profile)));
    return unsampled_add_stacks(opened);
}

struct sample_scan {
    const struct opened_profile *opened;
    profile_sample_visitor *visit;
    void *context;
    uint64_t to_skip;
    size_t next_span; /* the unsampled spans in [next_span, span_count) are still to be visited */
    size_t span_count;
};

static bool is_span_due(const struct sample_scan *scan, uint64_t time) {
    return scan->next_span < scan->span_count &&
           scan->opened->profile.unsampled_spans.items[scan->next_span].time <= time;
}

static struct error *visit_spans_until(struct sample_scan *scan, uint64_t time) {
    while (is_span_due(scan, time)) {
        struct profile_sample span = unsampled_span_as_sample(scan->opened, scan->next_span++);
        TRY(scan->visit(scan->context, &span, 1));
    }
    return NULL;
}

static struct error *visit_block(void *context, const struct profile_sample *samples,
                                 size_t count) {
    struct sample_scan *scan = context;
    size_t first = (size_t)MIN(scan->to_skip, (uint64_t)count);
    scan->to_skip -= first;
    for (size_t at = first; at < count && scan->next_span < scan->span_count; at++) {
        if (!is_span_due(scan, samples[at].time))
            continue;
        TRY(scan->visit(scan->context, samples + first, at - first));
        TRY(visit_spans_until(scan, samples[at].time));
        first = at;
    }
    return scan->visit(scan->context, samples + first, count - first);
}

struct error *opened_scan_samples(const struct opened_profile *opened,
                                  profile_sample_visitor *visit, void *context) {
    struct sample_scan scan = {opened, visit, context, opened->skipped_samples};
    scan.span_count = opened->unsampled.first_stack ? opened->profile.unsampled_spans.count : 0;
    TRY(profile_scan_samples(&opened->profile, visit_block, &scan));
    return visit_spans_until(&scan, UINT64_MAX);
}

bool opened_has_warning(const struct opened_profile *opened, const char *code) {
    const struct profile *profile = &opened->profile;
    for (size_t i = 0; i < profile->warnings.count; i++)
        if (!strcmp(profile_text(profile, profile->warnings.items[i].code), code))
            return true;
    return false;
}

bool opened_find_event(const struct opened_profile *opened, const char *name, uint32_t *event) {
    const struct profile *profile = &opened->profile;
    for (uint32_t i = 0; i < profile->events.count; i++) {
        if (!strcmp(profile_text(profile, profile->events.items[i].name), name)) {
            *event = i;
            return true;
        }
    }
    for (size_t i = 0; i < opened->derived.count; i++) {
        if (!strcmp(opened->derived.items[i].name, name)) {
            *event = (uint32_t)(profile->events.count + i);
            return true;
        }
    }
    return false;
}

uint32_t opened_main_event(const struct opened_profile *opened) {
    uint32_t stored = profile_main_event(&opened->profile);
    return opened->derived_from[stored] && !opened->has_switches ? opened->derived_from[stored]
                                                                 : stored;
}

void opened_profile_cleanup(struct opened_profile *opened) {
    clear_derived(opened);
    free(opened->identities);
    profile_cleanup(&opened->profile);
    mapped_file_cleanup(&opened->file);
    mapped_file_cleanup(&opened->full_file);
    result_destroy(opened->result);
    result_destroy(opened->full_result);
}
