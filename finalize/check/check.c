#include "finalize/check/check.h"

#include "finalize/locate/locate.h"
#include "format/profile/profile.h"
#include "format/result/result.h"
#include "format/trace/trace.h"

/* Takes ownership of `error`, and turns it into a warning about a member of the result. */
static struct error *warn_of_member(warning_list *damage, const char *code, struct error *error,
                                    const char *member, const char *cure) {
    if (!error || error_is_no_memory(error))
        return error;
    SCOPED(error)
    struct error *explained =
        error_advise(error_context(error, "%s cannot be used", member), "%s", cure);
    return warning_add_serious(damage, code, explained->message);
}

static struct error *check_files(const struct result *result, const struct trace *trace,
                                 warning_list *damage) {
    static const char cure[] = "copy the result again";
    SCOPED(interner) struct interner checked = {0};
    for (size_t i = 0; i < trace->modules.count; i++) {
        const struct trace_module *module = &trace->modules.items[i];
        uint32_t number = 0;
        if (!*module->bundled || interner_find(&checked, bytes_of_text(module->bundled), &number))
            continue;
        TRY(interner_add(&checked, bytes_of_text(module->bundled), &number));
        SCOPED(elf_file) struct elf_file *file = NULL;
        TRY(warn_of_member(damage, "damaged-bundle", bundled_open(result, module, &file),
                           module->bundled, cure));
    }
    const char *name = NULL;
    for (size_t i = 0; (name = result_member_name(result, i)); i++) {
        SCOPED(elf_file) struct elf_file *file = NULL;
        if (name_is_finalizer_bundled(name))
            TRY(warn_of_member(damage, "damaged-bundle", added_binary_open(result, name, &file),
                               name, cure));
    }
    return NULL;
}

static bool lacks_record(const struct trace *trace, enum record_type type, uint64_t id) {
    return !trace_position(trace, type, id, &(size_t){0});
}

static void check_runtime_locations(struct trace *trace) {
    for (size_t i = 0; i < trace->runtime_locations.count; i++) {
        const struct trace_runtime_location *location = &trace->runtime_locations.items[i];
        uint64_t outer = location->inlined_into;
        trace->damaged_symbols |=
            lacks_record(trace, RECORD_RUNTIME_FUNCTION, location->function) ||
            (outer &&
             (outer >= location->id || lacks_record(trace, RECORD_RUNTIME_LOCATION, outer)));
    }
}

struct sample_check {
    struct trace *trace;
    size_t count;
};

static struct error *check_sample(void *context, const struct trace_sample *sample, size_t thread) {
    (void)thread;
    struct sample_check *check = context;
    check->count++;
    for (size_t i = 0; i < sample->runtime_frame_count; i++) {
        uint32_t location = sample->runtime_frames[i].location;
        check->trace->damaged_symbols |=
            location && lacks_record(check->trace, RECORD_RUNTIME_LOCATION, location);
    }
    return NULL;
}

/* A chunk can be malformed even if its checksum is right, so this decodes every sample. */
static struct error *check_samples(struct trace *trace) {
    SCOPED(buffer) struct buffer contents = {0};
    SCOPED(sample_decoder) struct sample_decoder decoder = {0};
    for (size_t i = 0; i < trace->chunks.count; i++) {
        const struct chunk *chunk = &trace->chunks.items[i];
        struct sample_check check = {trace};
        struct error *error = chunk_samples_begin(chunk, &contents, &decoder);
        TRY(error_tolerate(
            error ? error : chunk_samples_visit(trace, chunk, &decoder, check_sample, &check)));
        chunk_samples_count_missing(trace, chunk, check.count);
    }
    return NULL;
}

static struct error *ignore_samples(void *context, const struct profile_sample *samples,
                                    size_t count) {
    (void)context;
    (void)samples;
    (void)count;
    return NULL;
}

static struct error *check_head(const struct result *result, struct bytes profile) {
    SCOPED(mapped_file) struct mapped_file stored = {0};
    SCOPED(buffer) struct buffer head = {0};
    if (!result_has_member(result, MEMBER_HEAD))
        return NULL;
    TRY(result_map_member(result, MEMBER_HEAD, &stored));
    TRY(profile_copy_head(profile, &head));
    return bytes_equal(mapped_file_bytes(&stored), buffer_bytes(&head))
               ? NULL
               : error_new(MEMBER_HEAD " is not its beginning");
}

static struct error *read_profile(const struct result *result) {
    SCOPED(mapped_file) struct mapped_file file = {0};
    SCOPED(profile) struct profile profile = {0};
    TRY(result_map_member(result, MEMBER_PROFILE, &file));
    TRY(profile_open(&profile, mapped_file_bytes(&file)));
    TRY(profile_check_origin(&profile, result_manifest(result)));
    TRY(check_head(result, mapped_file_bytes(&file)));
    TRY(profile_load_annotations(&profile));
    return profile_scan_samples(&profile, ignore_samples, NULL);
}

struct error *check_result(const char *path, warning_list *damage) {
    SCOPED(result) struct result *result = NULL;
    TRY(result_open(path, NEED_EVERYTHING, &result));
    TRY(result_warn_of_damage(result, damage));
    SCOPED(trace) struct trace trace = {0};
    TRY(trace_open(result, &trace));
    TRY(check_samples(&trace));
    check_runtime_locations(&trace);
    TRY(trace_warn_of_damage(&trace, damage));
    TRY(check_files(result, &trace, damage));
    if (!result_has_member(result, MEMBER_PROFILE))
        return NULL;
    return warn_of_member(damage, "damaged-profile", read_profile(result), MEMBER_PROFILE,
                          "finalize again");
}
