#include "format/manifest/manifest.h"

#include "format/command_words.h"
#include "format/manifest/fields.h"
#include "format/support/json_writer.h"
#include "format/support/version.h"

#include <stdio.h>

const struct choice result_state_names[] = {{"collecting", STATE_COLLECTING},
                                            {"complete", STATE_COMPLETE},
                                            {"interrupted", STATE_INTERRUPTED},
                                            {0}};
const struct choice call_graph_names[] = {
    {"dwarf", CALL_GRAPH_DWARF}, {"fp", CALL_GRAPH_FP}, {"none", CALL_GRAPH_NONE}, {0}};
const struct choice bundle_names[] = {
    {"tables", BUNDLE_TABLES}, {"binaries", BUNDLE_BINARIES}, {"none", BUNDLE_NONE}, {0}};
const struct choice target_kind_names[] = {{"launch", TARGET_LAUNCH}, {"attach", TARGET_ATTACH},
                                           {"cgroup", TARGET_CGROUP}, {"system", TARGET_SYSTEM},
                                           {"import", TARGET_IMPORT}, {0}};
const struct choice event_unit_names[] = {
    {"nanoseconds", UNIT_NANOSECONDS}, {"count", UNIT_COUNT}, {0}};

const struct manifest_event *manifest_find_event(const struct manifest *manifest,
                                                 const char *name) {
    for (size_t i = 0; i < manifest->events.count; i++)
        if (!strcmp(manifest->events.items[i].name, name))
            return &manifest->events.items[i];
    return NULL;
}

struct error *manifest_add_event(struct manifest *manifest, const char *name, enum event_unit unit,
                                 uint64_t period) {
    TRY(array_push(&manifest->events, (struct manifest_event){.unit = unit, .period = period}));
    return text_copy(&manifest->events.items[manifest->events.count - 1].name, name);
}

struct error *manifest_set_label(struct manifest *manifest, const char *key, const char *value) {
    for (size_t i = 0; i < manifest->labels.count; i++)
        if (!strcmp(manifest->labels.items[i].key, key))
            return text_copy(&manifest->labels.items[i].value, value);
    SCOPED(memory) char *key_copy = NULL;
    SCOPED(memory) char *value_copy = NULL;
    TRY(text_copy(&key_copy, key));
    TRY(text_copy(&value_copy, value));
    TRY(array_reserve(&manifest->labels, 1));
    manifest->labels.items[manifest->labels.count++] =
        (struct manifest_label){TAKE(key_copy), TAKE(value_copy)};
    return NULL;
}

void manifest_describe_target(const struct manifest *manifest, struct buffer *out) {
    static const char *const introductions[] = {[TARGET_LAUNCH] = "",
                                                [TARGET_ATTACH] = "pid ",
                                                [TARGET_CGROUP] = "cgroup ",
                                                [TARGET_SYSTEM] = "the whole system",
                                                [TARGET_IMPORT] = ""};
    for (size_t i = 0; i < manifest->target.command.count; i++) {
        buffer_put_text(out, i ? " " : "");
        const char *word = manifest->target.command.items[i];
        (strcmp(word, HIDDEN_ARGUMENT) ? text_put_shell_word : buffer_put_text)(out, word);
    }
    if (!manifest->target.command.count)
        buffer_printf(out, "%s%s", introductions[manifest->target.kind],
                      manifest->target.subject ? manifest->target.subject : "");
}

#define TOP(member, type, choices)                                                                 \
    { NULL, #member, type, offsetof(struct manifest, member), choices }
#define IN(group, member, type, choices)                                                           \
    { #group, #member, type, offsetof(struct manifest, group.member), choices }

const struct manifest_field manifest_fields[] = {
    TOP(writer, FIELD_TEXT, NULL),
    TOP(state, FIELD_CHOICE, result_state_names),
    TOP(analysis, FIELD_TEXT, NULL),
    TOP(start_seconds, FIELD_NUMBER, NULL),
    TOP(start_nanoseconds, FIELD_NUMBER, NULL),
    TOP(search_dirs, FIELD_TEXT_LIST, NULL),
    IN(host, name, FIELD_TEXT, NULL),
    IN(host, kernel, FIELD_TEXT, NULL),
    IN(host, architecture, FIELD_TEXT, NULL),
    IN(host, cpu_model, FIELD_TEXT, NULL),
    IN(host, cpus, FIELD_NUMBER, NULL),
    IN(host, available_cpus, FIELD_NUMBER, NULL),
    IN(target, kind, FIELD_CHOICE, target_kind_names),
    IN(target, command, FIELD_TEXT_LIST, NULL),
    IN(target, subject, FIELD_TEXT, NULL),
    IN(sampling, sampler, FIELD_TEXT, NULL),
    IN(sampling, call_graph, FIELD_CHOICE, call_graph_names),
    IN(sampling, bundle, FIELD_CHOICE, bundle_names),
    IN(sampling, kernel, FIELD_BOOLEAN, NULL),
    IN(sampling, stack_bytes, FIELD_NUMBER, NULL),
    IN(sampling, ring_bytes, FIELD_NUMBER, NULL),
    IN(sampling, keep_nanoseconds, FIELD_NUMBER, NULL),
    IN(sampling, lists_returns, FIELD_BOOLEAN, NULL),
    IN(end, reason, FIELD_TEXT, NULL),
    IN(end, has_exit_status, FIELD_BOOLEAN, NULL),
    IN(end, exit_status, FIELD_NUMBER, NULL),
    IN(end, signal, FIELD_NUMBER, NULL),
    IN(end, first_chunk, FIELD_NUMBER, NULL),
    IN(end, chunks, FIELD_NUMBER, NULL),
    IN(end, first_sample, FIELD_NUMBER, NULL),
    IN(end, samples, FIELD_NUMBER, NULL),
    IN(end, symbol_chunks, FIELD_NUMBER, NULL),
    {0},
};

uint32_t manifest_checksum(struct bytes text) {
    uint32_t crc = 0;
    bool quoted = false;
    bool escaped = false;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (!quoted && (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n'))
            continue;
        quoted ^= byte == '"' && !escaped;
        escaped = byte == '\\' && !escaped;
        crc = bytes_crc(crc, (struct bytes){&text.data[i], 1});
    }
    return crc;
}

void manifest_cleanup(struct manifest *manifest) {
    for (const struct manifest_field *field = manifest_fields; field->key; field++) {
        void *member = (char *)manifest + field->offset;
        if (field->type == FIELD_TEXT)
            memory_cleanup(member);
        else if (field->type == FIELD_TEXT_LIST)
            text_list_cleanup(member);
    }
    for (size_t i = 0; i < manifest->events.count; i++)
        free(manifest->events.items[i].name);
    array_cleanup(&manifest->events);
    for (size_t i = 0; i < manifest->labels.count; i++) {
        free(manifest->labels.items[i].key);
        free(manifest->labels.items[i].value);
    }
    array_cleanup(&manifest->labels);
    warning_list_cleanup(&manifest->warnings);
    *manifest = (struct manifest){0};
}

/* Writing does not use cJSON, because Debian has no static build of it for the collector. */
static void put_field(struct json_writer *json, const struct manifest_field *field,
                      const void *member) {
    switch (field->type) {
    case FIELD_TEXT: {
        const char *text = *(char *const *)member;
        json_string(json, field->key, text ? text : "");
        break;
    }
    case FIELD_TEXT_LIST: {
        const text_list *list = member;
        json_open_array(json, field->key);
        for (size_t i = 0; i < list->count; i++)
            json_string(json, NULL, list->items[i]);
        json_close_array(json);
        break;
    }
    case FIELD_NUMBER:
        json_unsigned(json, field->key, *(const uint64_t *)member);
        break;
    case FIELD_BOOLEAN:
        json_boolean(json, field->key, *(const bool *)member);
        break;
    case FIELD_CHOICE:
        json_string(json, field->key, choice_name(field->choices, *(const int *)member));
        break;
    }
}

static bool in_group(const struct manifest_field *field, const char *group) {
    return field->group && group && !strcmp(field->group, group);
}

static void put_fields(struct json_writer *json, const struct manifest *manifest) {
    const char *open_group = NULL;
    for (const struct manifest_field *field = manifest_fields; field->key; field++) {
        if (field->group && !in_group(field, open_group))
            json_open_object(json, field->group);
        open_group = field->group;
        put_field(json, field, (const char *)manifest + field->offset);
        if (open_group && !in_group(field + 1, open_group))
            json_close_object(json);
    }
}

static void put_lists(struct json_writer *json, const struct manifest *manifest) {
    json_open_array(json, "events");
    for (size_t i = 0; i < manifest->events.count; i++) {
        const struct manifest_event *event = &manifest->events.items[i];
        json_open_object(json, NULL);
        json_string(json, "name", event->name);
        json_string(json, "unit", choice_name(event_unit_names, (int)event->unit));
        json_unsigned(json, "period", event->period);
        json_close_object(json);
    }
    json_close_array(json);

    json_open_object(json, "labels");
    for (size_t i = 0; i < manifest->labels.count; i++)
        json_string(json, manifest->labels.items[i].key, manifest->labels.items[i].value);
    json_close_object(json);

    json_open_array(json, "warnings");
    for (size_t i = 0; i < manifest->warnings.count; i++) {
        const struct warning *warning = &manifest->warnings.items[i];
        json_open_object(json, NULL);
        json_string(json, "code", warning->code);
        json_string(json, "message", warning->message);
        json_boolean(json, "serious", warning->serious);
        json_close_object(json);
    }
    json_close_array(json);
}

struct error *manifest_encode(const struct manifest *manifest, struct buffer *out) {
    out->size = 0;
    struct json_writer json = {.out = out, .multiline_depth = 2};
    json_open_object(&json, NULL);
    json_string(&json, "format", MANIFEST_FORMAT_NAME);
    json_unsigned(&json, "version", FORMAT_VERSION);
    put_fields(&json, manifest);
    put_lists(&json, manifest);
    char checksum[16];
    (void)snprintf(checksum, sizeof checksum, "%08x", manifest_checksum(buffer_bytes(out)));
    json_string(&json, "checksum", checksum);
    json_close_object(&json);
    return buffer_check(out);
}
