#include "format/profile/schema.h"

const struct choice stack_ending_names[] = {
    {"complete", ENDING_COMPLETE},
    {"not-collected", ENDING_NOT_COLLECTED},
    {"too-deep", ENDING_TOO_DEEP},
    {"absent-page", ENDING_ABSENT_PAGE},
    {"other-stack", ENDING_OTHER_STACK},
    {"no-tables", ENDING_NO_TABLES},
    {"no-rule", ENDING_NO_RULE},
    {"bad-rule", ENDING_BAD_RULE},
    {"frame-pointer", ENDING_FRAME_POINTER},
    {"unknown-code", ENDING_UNKNOWN_CODE},
    {"no-registers", ENDING_NO_REGISTERS},
    {"kernel-chain", ENDING_KERNEL_CHAIN},
    {"read-denied", ENDING_READ_DENIED},
    {"read-late", ENDING_READ_LATE},
    {"read-failed", ENDING_READ_FAILED},
    {"runtime-denied", ENDING_RUNTIME_DENIED},
    {"runtime-late", ENDING_RUNTIME_LATE},
    {"runtime-inconsistent", ENDING_RUNTIME_INCONSISTENT},
    {"runtime-too-deep", ENDING_RUNTIME_TOO_DEEP},
    {0},
};

const struct choice module_status_names[] = {
    {"missing", MODULE_MISSING}, {"mismatched", MODULE_MISMATCHED}, {"unnamed", MODULE_UNNAMED},
    {"symbols", MODULE_SYMBOLS}, {"debug-info", MODULE_DEBUG_INFO}, {0},
};

const struct choice wait_kind_names[] = {
    {"mutex", WAIT_MUTEX},
    {"read-write lock", WAIT_READ_WRITE_LOCK},
    {"condition variable", WAIT_CONDITION},
    {"semaphore", WAIT_SEMAPHORE},
    {"join", WAIT_JOIN},
    {"sleep", WAIT_SLEEP},
    {"file", WAIT_FILE},
    {"pipe", WAIT_PIPE},
    {"socket", WAIT_SOCKET},
    {"poll", WAIT_POLL},
    {"other", WAIT_OTHER},
    {0},
};

/* `name` is what docs/format.md and error messages call the column. */
#define NAMED(name, row, field, target, limit)                                                     \
    {                                                                                              \
        name, offsetof(struct profile_##row, field), sizeof(((struct profile_##row *)0)->field),   \
            target, limit                                                                          \
    }
#define COLUMN(row, field, target, limit) NAMED(#field, row, field, target, limit)
#define NUMBER(row, field) COLUMN(row, field, TABLE_END, 0)
#define BELOW(row, field, limit) COLUMN(row, field, TABLE_END, limit)
#define STRING(row, field) COLUMN(row, field, TABLE_STRINGS, 0)
#define ROW_OF(row, field, table) COLUMN(row, field, table, 0)

static const struct column_schema overview_columns[] = {
    BELOW(overview, state, STATE_INTERRUPTED + 1),
    NUMBER(overview, start),
    NUMBER(overview, end),
    NUMBER(overview, paused),
    NUMBER(overview, user),
    NUMBER(overview, system),
    NUMBER(overview, unsampled),
    NUMBER(overview, lost_samples),
    NUMBER(overview, damaged_samples),
    NUMBER(overview, damaged_chunks),
    NUMBER(overview, spin),
    NUMBER(overview, estimated_waits),
    NUMBER(overview, unseen_waits),
    NUMBER(overview, origin_nanoseconds),
    NUMBER(overview, origin_chunks),
    BELOW(overview, has_intervals, 2),
};

static const struct column_schema event_columns[] = {
    STRING(event, name),
    BELOW(event, unit, UNIT_COUNT + 1),
    NUMBER(event, period),
    NUMBER(event, samples),
    NUMBER(event, weight),
    NUMBER(event, complete_samples),
    NUMBER(event, resolved_samples),
    BELOW(event, has_count, 2),
    NUMBER(event, count),
};

static const struct column_schema warning_columns[] = {
    STRING(warning, code),
    STRING(warning, message),
    NUMBER(warning, share),
    BELOW(warning, serious, 2),
};

static const struct column_schema process_columns[] = {
    NUMBER(process, pid),  NUMBER(process, namespace_pid), NUMBER(process, parent_pid),
    STRING(process, name), STRING(process, cgroup),        NUMBER(process, start),
};

static const struct column_schema thread_columns[] = {
    ROW_OF(thread, process, TABLE_PROCESSES),
    NUMBER(thread, tid),
    STRING(thread, name),
    NUMBER(thread, running),
    NUMBER(thread, ready),
    NUMBER(thread, blocked),
    NUMBER(thread, waits),
    NUMBER(thread, preemptions),
};

static const struct column_schema module_columns[] = {
    STRING(module, name),         STRING(module, path),   STRING(module, identity),
    NUMBER(module, kind),         NUMBER(module, status), STRING(module, symbols_from),
    STRING(module, code_problem),
};

static const struct column_schema function_columns[] = {
    STRING(function, name),
    STRING(function, full_name),
    ROW_OF(function, module, TABLE_MODULES),
    STRING(function, source_file),
    NUMBER(function, line),
    NUMBER(function, flags),
    NUMBER(function, start_address),
};

static const struct column_schema function_total_columns[] = {
    ROW_OF(function_total, event, TABLE_EVENTS),
    BELOW(function_total, inlining, 2),
    ROW_OF(function_total, function, TABLE_FUNCTIONS),
    NUMBER(function_total, self_samples),
    NUMBER(function_total, self_weight),
    NUMBER(function_total, total_samples),
    NUMBER(function_total, total_weight),
};

static const struct column_schema ending_total_columns[] = {
    ROW_OF(ending_total, event, TABLE_EVENTS),
    NUMBER(ending_total, ending),
    NUMBER(ending_total, samples),
};

static const struct column_schema marker_columns[] = {
    NUMBER(marker, time),
    NUMBER(marker, kind),
    NUMBER(marker, amount),
    STRING(marker, text),
};

static const struct column_schema location_columns[] = {
    NUMBER(location, address),
    ROW_OF(location, function, TABLE_FUNCTIONS),
    STRING(location, source_file),
    NUMBER(location, line),
    ROW_OF(location, inlined_into, TABLE_LOCATIONS),
    NUMBER(location, block),
};

static const struct column_schema stack_columns[] = {
    ROW_OF(stack, caller, TABLE_STACKS),
    ROW_OF(stack, location, TABLE_LOCATIONS),
    NUMBER(stack, ending),
    NAMED("wait", stack, attributes, TABLE_ATTRIBUTES, 0),
};

static const struct column_schema stack_total_columns[] = {
    ROW_OF(stack_total, event, TABLE_EVENTS),
    ROW_OF(stack_total, thread, TABLE_THREADS),
    ROW_OF(stack_total, stack, TABLE_STACKS),
    NUMBER(stack_total, samples),
    NUMBER(stack_total, weight),
    NAMED("waits", stack_total, occurrences, TABLE_END, 0),
};

static const struct column_schema sample_columns[] = {
    NUMBER(sample, time),
    ROW_OF(sample, thread, TABLE_THREADS),
    NUMBER(sample, cpu),
    ROW_OF(sample, event, TABLE_EVENTS),
    NUMBER(sample, weight),
    ROW_OF(sample, stack, TABLE_STACKS),
    NAMED("waits", sample, occurrences, TABLE_END, 0),
    NUMBER(sample, span),
};

static const struct column_schema source_columns[] = {
    STRING(source, path), NUMBER(source, status),   STRING(source, problem),
    STRING(source, hash), STRING(source, found_at),
};

static const struct column_schema listing_columns[] = {
    ROW_OF(listing, function, TABLE_FUNCTIONS),
    ROW_OF(listing, source, TABLE_SOURCES),
    NUMBER(listing, first_line),
    NUMBER(listing, last_line),
};

static const struct column_schema source_line_columns[] = {
    ROW_OF(source_line, source, TABLE_SOURCES),
    NUMBER(source_line, line),
    STRING(source_line, text),
};

static const struct column_schema instruction_columns[] = {
    ROW_OF(instruction, location, TABLE_LOCATIONS),
    NUMBER(instruction, size),
    STRING(instruction, text),
};

static const struct column_schema attributes_columns[] = {
    NUMBER(attributes, kind),
    STRING(attributes, object),
    BELOW(attributes, estimated, 2),
    NUMBER(attributes, address),
};

static const struct column_schema concurrency_columns[] = {
    NUMBER(concurrency, threads),
    NUMBER(concurrency, time),
};

static const struct column_schema unsampled_columns[] = {
    ROW_OF(unsampled, process, TABLE_PROCESSES),
    ROW_OF(unsampled, thread, TABLE_THREADS),
    ROW_OF(unsampled, function, TABLE_FUNCTIONS),
    NUMBER(unsampled, weight),
};

static const struct column_schema unsampled_span_columns[] = {
    NUMBER(unsampled_span, time),
    NUMBER(unsampled_span, span),
    ROW_OF(unsampled_span, row, TABLE_UNSAMPLED),
    NUMBER(unsampled_span, weight),
};

static const struct column_schema full_stack_columns[] = {
    ROW_OF(full_stack, stack, TABLE_STACKS),
    ROW_OF(full_stack, caller, TABLE_STACKS),
    ROW_OF(full_stack, location, TABLE_LOCATIONS),
    NUMBER(full_stack, native_ending),
};

#define NAMED_TABLE(name, array, row, null_row)                                                    \
    {                                                                                              \
        name, offsetof(struct profile, array), sizeof(struct profile_##row), null_row,             \
            row##_columns, COUNT_OF(row##_columns)                                                 \
    }
#define TABLE(array, row, null_row) NAMED_TABLE(#array, array, row, null_row)

const struct table_schema table_schemas[TABLE_COUNT] = {
    [TABLE_END] = {.name = "end"},
    [TABLE_STRINGS] = {.name = "strings"},
    [TABLE_OVERVIEW] = TABLE(overview, overview, false),
    [TABLE_EVENTS] = TABLE(events, event, false),
    [TABLE_WARNINGS] = TABLE(warnings, warning, false),
    [TABLE_PROCESSES] = TABLE(processes, process, true),
    [TABLE_THREADS] = TABLE(threads, thread, true),
    [TABLE_MODULES] = TABLE(modules, module, true),
    [TABLE_FUNCTIONS] = TABLE(functions, function, true),
    [TABLE_FUNCTION_TOTALS] = TABLE(function_totals, function_total, false),
    [TABLE_ENDING_TOTALS] = TABLE(ending_totals, ending_total, false),
    [TABLE_MARKERS] = NAMED_TABLE("moments", markers, marker, false),
    [TABLE_LOCATIONS] = TABLE(locations, location, true),
    [TABLE_STACKS] = TABLE(stacks, stack, true),
    [TABLE_STACK_TOTALS] = TABLE(stack_totals, stack_total, false),
    [TABLE_SAMPLES] = {"samples", 0, sizeof(struct profile_sample), false, sample_columns,
                       COUNT_OF(sample_columns)},
    [TABLE_SOURCES] = TABLE(sources, source, true),
    [TABLE_LISTINGS] = TABLE(listings, listing, false),
    [TABLE_SOURCE_LINES] = TABLE(source_lines, source_line, false),
    [TABLE_INSTRUCTIONS] = TABLE(instructions, instruction, false),
    [TABLE_ATTRIBUTES] = NAMED_TABLE("waits", attributes, attributes, true),
    [TABLE_CONCURRENCY] = TABLE(concurrency, concurrency, false),
    [TABLE_UNSAMPLED] = TABLE(unsampled, unsampled, false),
    [TABLE_UNSAMPLED_SPANS] = TABLE(unsampled_spans, unsampled_span, false),
    [TABLE_FULL_STACKS] = TABLE(full_stacks, full_stack, false),
};

row_array profile_rows(const struct profile *profile, enum profile_table table) {
    row_array rows;
    memcpy(&rows, (const char *)profile + table_schemas[table].array_offset, sizeof rows);
    return rows;
}

void profile_set_rows(struct profile *profile, enum profile_table table, row_array rows) {
    memcpy((char *)profile + table_schemas[table].array_offset, &rows, sizeof rows);
}

const char *profile_attribute_kind(const struct profile *profile, uint32_t attributes) {
    uint32_t kind = profile->attributes.items[attributes].kind;
    return attributes ? choice_name(wait_kind_names, (int)kind) : "";
}

uint32_t profile_main_event(const struct profile *profile) {
    uint32_t chosen = 0;
    for (uint32_t i = 0; i < profile->events.count; i++) {
        const struct profile_event *event = &profile->events.items[i];
        if (event_is(profile_text(profile, event->name), EVENT_CPU_TIME))
            return i;
        if (event->samples && !profile->events.items[chosen].samples)
            chosen = i;
    }
    return chosen;
}

struct error *profile_choose_frames(struct profile *profile, profile_frame_chooser *choose,
                                    void *context) {
    SCOPED(memory) bool *is_empty = NULL; /* by stack: all its frames are left out */
    TRY_ALLOCATE(is_empty, profile->stacks.count);
    for (uint32_t stack = 1; stack < profile->stacks.count; stack++) {
        struct profile_stack *row = &profile->stacks.items[stack];
        uint32_t location = choose(context, stack);
        row->caller = is_empty[row->caller] ? 0 : row->caller;
        is_empty[stack] = !location && !row->caller;
        if (location) {
            row->location = location;
        } else if (row->caller) {
            row->location = profile->stacks.items[row->caller].location;
            row->caller = profile->stacks.items[row->caller].caller;
        }
    }
    return NULL;
}

void profile_cleanup(struct profile *profile) {
    for (enum profile_table table = TABLE_OVERVIEW; table < TABLE_COUNT; table++)
        if (table != TABLE_SAMPLES)
            free(profile_rows(profile, table).items);
    interner_cleanup(&profile->new_strings);
    buffer_cleanup(&profile->new_samples);
    *profile = (struct profile){0};
}
