#include "report/views/samples.h"

#include "report/views/measures.h"

enum {
    BATCH_ROWS = 512
};

struct error *samples_add_keys(struct grouping *grouping) {
    TRY(grouping_add_fields(grouping, PLACE_AFTER_KEYS,
                            FIELD_LIST(FIELD_HOST, FIELD_RESULT, FIELD_PROCESS, FIELD_PID,
                                       FIELD_THREAD, FIELD_TID, FIELD_CPU, FIELD_FUNCTION,
                                       FIELD_MODULE, FIELD_ADDRESS, FIELD_SOURCE_FILE,
                                       FIELD_LINE)));
    TRY(grouping_add_fields(grouping, PLACE_AFTER_MEASURES,
                            FIELD_LIST(FIELD_FULL_NAME, FIELD_CGROUP, FIELD_CONTAINER)));
    for (size_t i = 0; i < grouping->fields.count; i++) {
        struct grouped_field *grouped = &grouping->fields.items[i];
        bool is_main = grouped->id == FIELD_FUNCTION || grouped->id == FIELD_TID;
        if (grouped->place == PLACE_AFTER_KEYS && !is_main)
            grouped->column.need = grouped->id == FIELD_THREAD || grouped->id == FIELD_MODULE
                                       ? COLUMN_HELPFUL
                                       : COLUMN_DETAIL;
    }
    return NULL;
}

static struct error *put_row(struct filler *filler, struct row_key key,
                             const struct profile_sample *sample, uint64_t start,
                             const char *stack) {
    struct column weight = amount_column(filler, AMOUNT_SELF, COLUMN_VALUABLE);
    if (weight.type == CELL_SECONDS)
        weight.type = CELL_EXACT_SECONDS;
    filler_put_fields(filler, key, PLACE_KEY, ALL_SCOPES, COLUMN_ESSENTIAL);
    filler_put(filler, (struct column){"time_seconds", "Time", CELL_INSTANT},
               number_cell(sample->time));
    filler_put_fields(filler, key, PLACE_AFTER_KEYS, ALL_SCOPES, COLUMN_ESSENTIAL);
    filler_put(filler, weight, number_cell(sample->weight));
    filler_put(filler, (struct column){"stack", "Stack", CELL_PATH, need_of_programs(filler)},
               text_cell(stack));
    filler_put(filler,
               (struct column){"unix_seconds", "Unix Time", CELL_INSTANT, COLUMN_ON_REQUEST},
               optional_cell(start + sample->time, start));
    filler_put_fields(filler, key, PLACE_AFTER_MEASURES, ALL_SCOPES, COLUMN_ON_REQUEST);
    return filler_end(filler);
}

struct error *samples_build(const struct view_input *input, struct table *table) {
    table->keeps_order = true;
    return put_row(&(struct filler){input, table}, (struct row_key){0}, &(struct profile_sample){0},
                   0, NULL);
}

struct listing_of_samples {
    struct sample_stream *stream;
    struct tuple_cache *cache;
    const struct selection *selection;
    ARRAY(const char *) names; /* of the stack in hand, the innermost first */
};

static void listing_of_samples_cleanup(struct listing_of_samples *listing) {
    array_cleanup(&listing->names);
}

/* As in a folded line, without the process. */
static struct error *spell_stack(struct listing_of_samples *listing, uint32_t stack,
                                 const char **spelt) {
    const struct profile *profile = &listing->selection->source->profile;
    const struct frames *frames = &listing->selection->frames;
    for (uint32_t node = frames->of_stack[stack]; node; node = frames->nodes.items[node].caller) {
        uint32_t function = profile->locations.items[frames->nodes.items[node].location].function;
        TRY(array_push(&listing->names,
                       profile_text(profile, profile->functions.items[function].name)));
    }
    TRY(selection_is_complete(listing->selection, stack)
            ? NULL
            : array_push(&listing->names, INCOMPLETE_NAME));
    SCOPED(buffer) struct buffer text = {0};
    while (listing->names.count)
        call_tree_fold_name(&text, listing->names.items[--listing->names.count]);
    return table_keep_text(listing->stream->table, &text, spelt);
}

static struct error *find_key(struct listing_of_samples *listing, struct entry entry,
                              struct row_key *key) {
    TRY(tuple_cache_context(listing->cache, entry.thread, entry.cpu, entry.stack, &key->context));
    return tuple_cache_frame(listing->cache, selection_leaf(listing->selection, entry.stack),
                             &key->frame);
}

static struct error *flush(struct sample_stream *stream, bool more_samples) {
    stream->table->continues = more_samples && stream->rows != stream->input->limit;
    return stream->flush(stream->context);
}

static struct error *add_sample(void *context, const struct profile_sample *sample) {
    struct listing_of_samples *listing = context;
    struct sample_stream *stream = listing->stream;
    const struct manifest *manifest = listing->selection->source->manifest;
    if (stream->input->limit && stream->rows == stream->input->limit) {
        stream->table->omitted++;
        return NULL;
    }
    struct row_key key = {0};
    const char *stack = NULL;
    TRY(find_key(listing, (struct entry){sample->thread, sample->cpu, sample->stack}, &key));
    TRY(stream->wants_stacks ? spell_stack(listing, sample->stack, &stack) : NULL);
    TRY(put_row(&(struct filler){stream->input, stream->table, true}, key, sample,
                manifest->start_seconds * NANOSECONDS_PER_SECOND + manifest->start_nanoseconds,
                stack));
    stream->rows++;
    return table_row_count(stream->table) == BATCH_ROWS ? flush(stream, true) : NULL;
}

struct error *samples_stream(struct sample_stream *stream, struct tuple_cache *cache,
                             struct selection *selection, bool is_last) {
    SCOPED(listing_of_samples) struct listing_of_samples listing = {stream, cache, selection};
    /* A new tuple may move the texts that cells point to, so all are made beforehand. */
    for (size_t i = 0; i < selection->entries.count; i++)
        TRY(find_key(&listing, selection->entries.items[i], &(struct row_key){0}));
    TRY(selection_scan(selection, add_sample, &listing));
    return table_row_count(stream->table) ? flush(stream, !is_last) : NULL;
}
