#include "format/manifest/fields.h"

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
