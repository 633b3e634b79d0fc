/* Writes without cJSON, of which Debian has no static library for the collector to link. */
#include "format/manifest/fields.h"
#include "format/support/json_writer.h"
#include "format/support/version.h"

#include <stdio.h>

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
    struct json_writer json = {.out = out, .broken_depth = 2};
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
