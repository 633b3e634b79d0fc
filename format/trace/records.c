#include "format/trace/records.h"

#include "format/support/array.h"

#include <sys/param.h>

/* The fields of each record's struct, in order: n is a uint64_t, s a string, b a struct bytes. */
static const char *const layouts[] = {
    [RECORD_PROCESS] = "nnnnnss",       [RECORD_THREAD] = "nnns",
    [RECORD_MODULE] = "nnsssbsnnn",     [RECORD_USAGE] = "nnnnnnnnn",
    [RECORD_MARKER] = "nnns",           [RECORD_SYMBOL] = "nnnnsnsnsnb",
    [RECORD_COUNT] = "nnnnn",           [RECORD_THREAD_TIMES] = "nnnnnn",
    [RECORD_CONCURRENCY] = "nn",        [RECORD_INTERVAL] = "nnnnnnn",
    [RECORD_PROCESS_TIME] = "nnnnnn",   [RECORD_RUNTIME_FUNCTION] = "nnsssn",
    [RECORD_RUNTIME_LOCATION] = "nnnn", [RECORD_RETURN_ADDRESSES] = "nb",
};

/* Gives the offset in a struct of the next field after `*end`, and moves `*end` past it. */
static size_t next_field_offset(char kind, size_t *end) {
    size_t alignment = kind == 'n' ? _Alignof(uint64_t) : _Alignof(void *);
    size_t size = kind == 'n'   ? sizeof(uint64_t)
                  : kind == 's' ? sizeof(char *)
                                : sizeof(struct bytes);
    size_t start = roundup(*end, alignment);
    *end = start + size;
    return start;
}

void record_put_framed(struct buffer *out, enum record_type type, struct bytes body) {
    buffer_put_varint(out, type);
    buffer_put_sized(out, body);
}

void record_put(struct buffer *out, enum record_type type, const void *fields) {
    SCOPED(buffer) struct buffer body = {0};
    size_t end = 0;
    for (const char *kind = layouts[type]; *kind; kind++) {
        const void *field = (const char *)fields + next_field_offset(*kind, &end);
        if (*kind == 'n') {
            buffer_put_varint(&body, *(const uint64_t *)field);
        } else if (*kind == 'b') {
            buffer_put_sized(&body, *(const struct bytes *)field);
        } else {
            const char *text = *(const char *const *)field;
            buffer_put_text(&body, text ? text : "");
            buffer_put_fixed(&body, 1, 0);
        }
    }
    out->failed |= body.failed;
    record_put_framed(out, type, buffer_bytes(&body));
}

/* Fields that an older writer left out are empty, and those that a newer one added are ignored. */
static void read_fields(struct cursor *body, const char *layout, void *fields) {
    size_t end = 0;
    for (const char *kind = layout; *kind; kind++) {
        void *field = (char *)fields + next_field_offset(*kind, &end);
        bool present = cursor_left(body);
        if (*kind == 'n')
            *(uint64_t *)field = present ? cursor_varint(body) : 0;
        else if (*kind == 'b')
            *(struct bytes *)field = present ? cursor_sized(body) : (struct bytes){0};
        else
            *(const char **)field = present ? cursor_string(body) : "";
    }
}

bool record_next(struct cursor *cursor, struct trace_record *record) {
    while (cursor_left(cursor)) {
        record->type = cursor_varint(cursor);
        struct cursor body = cursor_over(cursor_sized(cursor));
        if (record->type >= COUNT_OF(layouts) || !layouts[record->type])
            continue;
        read_fields(&body, layouts[record->type], &record->process);
        if (body.problem)
            cursor_fail(cursor, body.problem);
        return !cursor->problem;
    }
    return false;
}

void usage_add(struct trace_usage *sum, const struct trace_usage *more) {
    sum->start = sum->end ? MIN(sum->start, more->start) : more->start;
    sum->end = MAX(sum->end, more->end);
    sum->paused += more->paused;
    sum->user += more->user;
    sum->system += more->system;
    sum->lost_samples += more->lost_samples;
    sum->lost_records += more->lost_records;
    sum->throttles += more->throttles;
    sum->unsampled_threads += more->unsampled_threads;
}
