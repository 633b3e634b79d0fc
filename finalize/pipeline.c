#include "finalize/pipeline.h"

#include "finalize/aggregate/aggregate.h"
#include "finalize/diagnose/diagnose.h"
#include "finalize/load/load.h"
#include "finalize/locate/locate.h"
#include "finalize/unsampled/unsampled.h"
#include "finalize/waits/waits.h"
#include "format/result/save.h"
#include "format/support/console.h"
#include "format/support/paging.h"

/* The events that need more than unwinding and summing. */
static const struct event_handler event_handlers[EVENT_ID_COUNT] = {
    [EVENT_CPU_TIME] = {.summarize = waits_measure_spinning},
    [EVENT_WAIT_TIME] = {waits_extract, waits_describe, waits_summarize, waits_put_closing_note},
};

struct pipeline {
    const struct pipeline_services *services;
    const char *input;
    char *destination; /* NULL to finalize in place */
    unsigned threads;

    /* The outputs of the stages, in their order. */
    struct import import;
    struct result *result;
    struct trace trace;
    struct scaling scaling;
    struct module_list modules;
    struct unwound_stacks stacks;
    struct unsampled *unsampled;
    struct previous_profile previous;
    bool keeps_previous; /* whole, because its stacks are better than the new ones */
    location_index locations;
    struct annotated_functions targets;

    /* What is saved. */
    struct profile profile;
    warning_list warnings;
};

void pipeline_destroy(struct pipeline *pipeline) {
    if (!pipeline)
        return;
    warning_list_cleanup(&pipeline->warnings);
    profile_cleanup(&pipeline->profile);
    annotated_functions_cleanup(&pipeline->targets);
    location_index_cleanup(&pipeline->locations);
    previous_profile_cleanup(&pipeline->previous);
    unsampled_destroy(pipeline->unsampled);
    unwound_stacks_cleanup(&pipeline->stacks);
    module_list_cleanup(&pipeline->modules);
    scaling_cleanup(&pipeline->scaling);
    trace_cleanup(&pipeline->trace);
    result_destroy(pipeline->result);
    import_cleanup(&pipeline->import);
    free(pipeline->destination);
    free(pipeline);
}

static struct error *with_input_name(const struct pipeline *pipeline, struct error *error) {
    return error_context(error, "cannot finalize %s", pipeline->input);
}

static struct unwind_input unwind_input_of(const struct pipeline *pipeline) {
    return (struct unwind_input){result_manifest(pipeline->result), &pipeline->trace,
                                 &pipeline->modules, event_handlers, pipeline->threads};
}

static struct annotate_input annotate_input_of(const struct pipeline *pipeline) {
    const struct finalize_options *options = pipeline->services->options;
    return (struct annotate_input){pipeline->result,       &pipeline->modules,
                                   &pipeline->locations,   &pipeline->previous,
                                   options->max_annotated, options->source_bundling};
}

/* ---- Open */

/* An import without -o is named only when it is saved, so that it avoids the names that earlier
 * inputs took. */
static bool needs_default_name(const struct pipeline *pipeline) {
    return pipeline->import.staged.path && !pipeline->destination;
}

static struct error *open_result(struct pipeline *pipeline) {
    const char *output = pipeline->services->options->output;
    if (!output && !strcmp(pipeline->input, "-"))
        return error_misuse("standard input cannot be finalized in place; name an output with -o");
    if (output)
        TRY(text_copy(&pipeline->destination, output));
    TRY(load_result(pipeline->input, &pipeline->import, &pipeline->result));
    return needs_default_name(pipeline)
               ? NULL
               : result_check_destination(pipeline->result, pipeline->destination);
}

/* Asks debuginfod only for the modules that stacks pass through: a trace also lists those that a
 * stale word on a stack happened to point to. Only unwinding tells them apart, and a download can
 * make stacks reach further modules, so this unwinds, and discards the stacks, until no download
 * brings tables. */
static struct error *download_needed_modules(struct pipeline *pipeline) {
    struct unwind_input input = unwind_input_of(pipeline);
    for (bool again = true; again && modules_could_download(&pipeline->modules);) {
        SCOPED(unwound_stacks) struct unwound_stacks trial = {0};
        TRY(unwind_trace(&input, NULL, NULL, &trial));
        TRY(modules_download(pipeline->result, &pipeline->modules, trial.module_has_frames,
                             pipeline->services->locator, &again));
    }
    return NULL;
}

static struct error *load_and_locate(struct pipeline *pipeline, struct binary_cache *binaries) {
    TRY(trace_open(pipeline->result, &pipeline->trace));
    TRY(scaling_init(&pipeline->scaling, &pipeline->trace));
    TRY(load_profile(result_manifest(pipeline->result), &pipeline->trace, &pipeline->scaling,
                     &pipeline->profile));
    TRY(modules_locate(pipeline->result, &pipeline->trace, pipeline->services->locator, binaries,
                       pipeline->threads, &pipeline->modules));
    return download_needed_modules(pipeline);
}

struct error *pipeline_open(const struct pipeline_services *services, struct binary_cache *binaries,
                            const char *input, struct pipeline **pipeline) {
    SCOPED(pipeline) struct pipeline *made = NULL;
    TRY_ALLOCATE(made, 1);
    *made = (struct pipeline){services, input, .threads = services->options->jobs};
    TRY(open_result(made));
    TRY(with_input_name(made, load_and_locate(made, binaries)));
    *pipeline = TAKE(made);
    return NULL;
}

size_t pipeline_chunk_count(const struct pipeline *pipeline) {
    return pipeline->trace.chunks.count;
}

void pipeline_set_threads(struct pipeline *pipeline, unsigned threads) {
    pipeline->threads = threads;
}

/* ---- Unwind */

struct sample_consumers {
    struct trace *trace; /* counts the samples that could not be decoded */
    struct aggregator *aggregator;
    struct unsampled *unsampled;
};

static struct error *consume_samples(void *context, const struct chunk *chunk,
                                     const struct profile_sample *samples, size_t count) {
    const struct sample_consumers *consumers = context;
    chunk_samples_count_missing(consumers->trace, chunk, count);
    unsampled_subtract(consumers->unsampled, samples, count);
    return aggregator_add(consumers->aggregator, samples, count);
}

static struct error *unwind_and_aggregate(struct pipeline *pipeline) {
    SCOPED(aggregator) struct aggregator *aggregator = NULL;
    TRY(aggregator_create(&pipeline->scaling, &pipeline->profile, &aggregator));
    TRY(unsampled_create(result_manifest(pipeline->result), &pipeline->trace,
                         &pipeline->unsampled));
    struct unwind_input input = unwind_input_of(pipeline);
    struct sample_consumers consumers = {&pipeline->trace, aggregator, pipeline->unsampled};
    TRY(unwind_trace(&input, consume_samples, &consumers, &pipeline->stacks));
    return aggregator_finish(aggregator);
}

struct error *pipeline_unwind(struct pipeline *pipeline) {
    TRY(with_input_name(pipeline, unwind_and_aggregate(pipeline)));
    for (size_t i = 0; i < pipeline->trace.files.count; i++)
        bytes_evict(mapped_file_bytes(&pipeline->trace.files.items[i]));
    return NULL;
}

size_t pipeline_stack_count(const struct pipeline *pipeline) {
    return pipeline->stacks.nodes.count;
}

struct error *pipeline_request_names(struct pipeline *pipeline) {
    return with_input_name(pipeline, locations_request(&pipeline->modules, &pipeline->stacks));
}

/* ---- Build the tables */

static struct error *summarize_events(struct pipeline *pipeline) {
    const struct manifest *manifest = result_manifest(pipeline->result);
    for (uint32_t event = 0; event < manifest->events.count; event++) {
        const struct event_handler *handler =
            &event_handlers[event_by_name(manifest->events.items[event].name)->id];
        if (handler->summarize)
            TRY(handler->summarize(event, pipeline->stacks.attribute_sums[event],
                                   &pipeline->profile));
    }
    return NULL;
}

static struct error *build_tables(struct pipeline *pipeline) {
    if (!pipeline->services->options->afresh)
        TRY(previous_open(pipeline->result, &pipeline->previous));
    TRY(previous_should_keep(&pipeline->previous, &pipeline->trace, &pipeline->modules,
                             pipeline->stacks.nodes.count, &pipeline->keeps_previous,
                             &pipeline->warnings));
    if (pipeline->keeps_previous) {
        TRY(result_warn_of_damage(pipeline->result, &pipeline->warnings));
        return trace_warn_of_damage(&pipeline->trace, &pipeline->warnings);
    }
    struct locations_input locations = {
        &pipeline->modules,
        &pipeline->stacks,
        &pipeline->previous,
        event_handlers,
        &pipeline->trace,
        .is_import = result_manifest(pipeline->result)->target.kind == TARGET_IMPORT};
    TRY(locations_build(&locations, &pipeline->profile, &pipeline->locations));
    array_cleanup(&pipeline->stacks.nodes); /* the profile has them now, and they can be many */
    TRY(profile_aggregate(&pipeline->profile));
    TRY(summarize_events(pipeline));
    struct annotate_input annotate = annotate_input_of(pipeline);
    return annotate_select(&annotate, &pipeline->profile, &pipeline->targets);
}

struct error *pipeline_build_tables(struct pipeline *pipeline) {
    return with_input_name(pipeline, build_tables(pipeline));
}

struct error *pipeline_request_code(struct pipeline *pipeline) {
    if (pipeline->keeps_previous)
        return NULL;
    struct annotate_input input = annotate_input_of(pipeline);
    return with_input_name(pipeline,
                           annotate_request_code(&input, &pipeline->profile, &pipeline->targets));
}

/* ---- Finish */

/* True if the previous profile stays byte for byte. */
static bool is_unchanged(const struct pipeline *pipeline) {
    bool drops_text = pipeline->services->options->source_bundling == SOURCES_DROP &&
                      pipeline->previous.profile.source_lines.count;
    return pipeline->keeps_previous && !drops_text;
}

static struct error *complete_profile(struct pipeline *pipeline) {
    if (pipeline->keeps_previous) {
        profile_cleanup(&pipeline->profile);
        return previous_copy_without_text(&pipeline->previous, &pipeline->profile);
    }
    struct annotate_input annotate = annotate_input_of(pipeline);
    TRY(annotate_store(&annotate, &pipeline->targets, pipeline->services->source_finder,
                       &pipeline->profile, &pipeline->warnings));
    TRY(unsampled_store(pipeline->unsampled, &pipeline->profile));
    struct diagnose_input diagnose = {pipeline->result, &pipeline->trace, &pipeline->scaling,
                                      &pipeline->modules, &pipeline->locations};
    return diagnose_profile(&diagnose, &pipeline->profile, &pipeline->warnings);
}

static struct error *bundle_binaries(struct pipeline *pipeline, struct added_binaries *bundled) {
    for (size_t i = 0; i < pipeline->modules.count; i++) {
        if (!pipeline->stacks.module_has_frames[i])
            continue;
        const struct module *module = &pipeline->modules.items[i];
        struct module_files files = module->binary->files;
        if (pipeline->services->options->source_bundling != SOURCES_ADD)
            TRY(embedded_source_exclude(&files, pipeline->result, module->name,
                                        &pipeline->warnings));
        TRY(added_binaries_collect(bundled, pipeline->result, module->recorded->identity, &files));
    }
    return NULL;
}

static struct error *save(struct pipeline *pipeline) {
    bool unchanged = is_unchanged(pipeline);
    bool bundles_binaries = pipeline->services->options->bundles_binaries;
    if (unchanged && !pipeline->destination && !bundles_binaries)
        return NULL;
    SCOPED(buffer) struct buffer profile = {0};
    if (!unchanged)
        TRY(profile_encode(&pipeline->profile, &profile));
    SCOPED(added_binaries) struct added_binaries bundled = {0};
    if (bundles_binaries)
        TRY(bundle_binaries(pipeline, &bundled));
    struct additions additions = {unchanged ? mapped_file_bytes(&pipeline->previous.file)
                                            : buffer_bytes(&profile),
                                  bundled.members.items, bundled.members.count};
    SCOPED(buffer) struct buffer head = {0};
    TRY(profile_copy_head(additions.profile, &head));
    additions.head = buffer_bytes(&head);
    return result_save(pipeline->result, pipeline->destination, &additions);
}

struct error *pipeline_finish(struct pipeline *pipeline) {
    if (!is_unchanged(pipeline))
        TRY(with_input_name(pipeline, complete_profile(pipeline)));
    if (pipeline->services->options->source_bundling == SOURCES_ADD)
        TRY(annotate_warn_of_missing_text(pipeline_outcome(pipeline).profile,
                                          pipeline->keeps_previous, &pipeline->warnings));
    if (needs_default_name(pipeline))
        TRY(import_default_name(pipeline->input, &pipeline->destination));
    console_progress("writing", pipeline_outcome(pipeline).path, 1, 1);
    return save(pipeline);
}

/* An import's name depends on the names that are taken by then, and bundling uses the libelf
 * handles of the shared binaries. */
bool pipeline_must_finish_alone(const struct pipeline *pipeline) {
    return pipeline->import.staged.path || pipeline->services->options->bundles_binaries;
}

struct pipeline_outcome pipeline_outcome(const struct pipeline *pipeline) {
    return (struct pipeline_outcome){
        pipeline->destination ? pipeline->destination : result_path(pipeline->result),
        is_unchanged(pipeline) ? &pipeline->previous.profile : &pipeline->profile,
        &pipeline->warnings, pipeline->previous.profile.source_lines.count};
}

const char *pipeline_put_closing_notes(const struct pipeline_outcome *outcome,
                                       struct buffer *line) {
    const char *report = NULL;
    for (size_t id = 0; id < EVENT_ID_COUNT; id++) {
        if (!event_handlers[id].put_closing_note)
            continue;
        const char *suggested = event_handlers[id].put_closing_note(outcome->profile, line);
        report = report ? report : suggested;
    }
    return report;
}
