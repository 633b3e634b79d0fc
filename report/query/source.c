#include "report/query/source.h"

static struct error *advise_finalizing(const struct source *source, struct error *error,
                                       const char *introduction) {
    if (!strcmp(source->path, "-"))
        return error_advise(error, "pipe it through: prof-finalize - -o -");
    SCOPED(buffer) struct buffer word = {0};
    buffer_put_text(&word, source->path[0] == '-' ? "./" : "");
    text_put_shell_word(&word, source->path);
    return error_advise(error, "%s: prof-finalize %s", introduction, buffer_text(&word));
}

struct error *source_explain_damage(const struct source *source, struct error *error) {
    if (!error || error_is_no_memory(error))
        return error;
    error = error_context(error, "the profile in %s is damaged", result_name(source->result));
    return advise_finalizing(source, error, "finalize it again");
}

static struct error *refuse_unfinalized(const struct source *source, const struct result *result) {
    const char *name = result_name(source->result);
    const char *damage = result_damage(result);
    if (damage)
        return advise_finalizing(
            source, error_new("%s is damaged and holds no finalized profile (%s)", name, damage),
            "copy it again, or save what is left");
    if (result_is_collecting(result))
        return advise_finalizing(source, error_new("%s is still being collected", name),
                                 "when that has ended, run");
    return advise_finalizing(source, error_new("%s is not finalized", name), "run");
}

static struct error *sum_wall_time(struct source *source) {
    const struct profile *profile = &source->profile;
    uint32_t waits = 0;
    if (!source_find_event(source, WAIT_TIME_EVENT, &waits))
        return NULL;
    TRY_ALLOCATE(source->in_wall, profile->events.count);
    for (size_t i = 0; i < profile->events.count; i++) {
        const struct profile_event *event = &profile->events.items[i];
        const char *name = profile_text(profile, event->name);
        source->in_wall[i] = !strcmp(name, CPU_TIME_EVENT) || event_is_of_spans(name);
        if (!source->in_wall[i])
            continue;
        source->wall.samples += event->samples;
        source->wall.weight += event->weight;
        source->wall.complete_samples += event->complete_samples;
        source->wall.resolved_samples += event->resolved_samples;
    }
    return NULL;
}

struct error *source_open(struct source *source, const char *path) {
    TRY(result_open(path, NEED_HEAD, &source->result));
    source->path = result_path(source->result);
    source->manifest = result_manifest(source->result);
    const char *member = result_is_only_head(source->result) ? MEMBER_HEAD : MEMBER_PROFILE;
    if (!result_has_member(source->result, member))
        return refuse_unfinalized(source, source->result);
    TRY(result_map_member(source->result, member, &source->file));
    TRY(source_explain_damage(source,
                              profile_open(&source->profile, mapped_file_bytes(&source->file))));
    TRY(source_explain_damage(source, profile_check_origin(&source->profile, source->manifest)));
    return sum_wall_time(source);
}

static struct error *read_body(struct source *source) {
    TRY(result_open(source->path, NEED_FINAL, &source->whole));
    if (!result_has_member(source->whole, MEMBER_PROFILE))
        return refuse_unfinalized(source, source->whole);
    TRY(result_map_member(source->whole, MEMBER_PROFILE, &source->body));
    return source_explain_damage(
        source, profile_attach_body(&source->profile, mapped_file_bytes(&source->body)));
}

struct error *source_load_stacks(struct source *source) {
    TRY(result_is_only_head(source->result) && !source->whole ? read_body(source) : NULL);
    return source_explain_damage(source, profile_load_stacks(&source->profile));
}

bool source_find_event(const struct source *source, const char *name, uint32_t *event) {
    const struct profile *profile = &source->profile;
    for (uint32_t i = 0; i < profile->events.count; i++) {
        if (!strcmp(profile_text(profile, profile->events.items[i].name), name)) {
            *event = i;
            return true;
        }
    }
    if (!source->in_wall || strcmp(name, WALL_TIME_EVENT) != 0)
        return false;
    *event = WALL_TIME_POSITION;
    return true;
}

void source_cleanup(struct source *source) {
    free(source->in_wall);
    profile_cleanup(&source->profile);
    mapped_file_cleanup(&source->file);
    mapped_file_cleanup(&source->body);
    result_destroy(source->result);
    result_destroy(source->whole);
}
