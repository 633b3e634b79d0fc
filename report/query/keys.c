#include "report/query/keys.h"

#define LABEL_PREFIX "label:"
#define READER(name)                                                                               \
    static struct value name(const struct site *site, __attribute__((unused)) const char *argument)

enum {
    CONTAINER_ID_LENGTH = 64,
    MOST_PARTS = 6
};

static struct value text_value(const char *text) {
    return (struct value){.present = *text != '\0', .text = bytes_of_text(text)};
}

static struct value string_value(const struct site *site, uint32_t string) {
    return text_value(profile_text(&site->source->profile, string));
}

static struct value number_value(uint64_t number, bool present) {
    return (struct value){.present = present, .number = number};
}

static const struct profile_function *function_at(const struct site *site) {
    return &site->source->profile.functions.items[site->function];
}

static const struct profile_location *location_at(const struct site *site) {
    return &site->source->profile.locations.items[site->location];
}

static const struct profile_thread *thread_at(const struct site *site) {
    return &site->source->profile.threads.items[site->thread];
}

static const struct profile_process *process_at(const struct site *site) {
    return &site->source->profile.processes.items[thread_at(site)->process];
}

READER(read_function) {
    return string_value(site, function_at(site)->name);
}

READER(read_full_name) {
    const struct profile_function *function = function_at(site);
    return string_value(site, function->full_name ? function->full_name : function->name);
}

READER(read_declaring_file) {
    return string_value(site, function_at(site)->source_file);
}

READER(read_start_address) {
    return number_value(function_at(site)->start_address, function_at(site)->start_address);
}

READER(read_position) {
    const struct profile_function *function = function_at(site);
    return number_value(function->line ? function->line : function->start_address, true);
}

static const struct profile_module *module_at(const struct site *site) {
    return &site->source->profile.modules.items[function_at(site)->module];
}

READER(read_module) {
    return string_value(site, module_at(site)->name);
}

READER(read_path) {
    return string_value(site, module_at(site)->path);
}

READER(read_identity) {
    return string_value(site, module_at(site)->identity);
}

READER(read_status) {
    return text_value(choice_name(module_status_names, (int)module_at(site)->status));
}

READER(read_symbols_from) {
    return string_value(site, module_at(site)->symbols_from);
}

READER(read_source_file) {
    uint32_t file = location_at(site)->source_file;
    return string_value(site, file ? file : function_at(site)->source_file);
}

READER(read_line) {
    return number_value(location_at(site)->line, location_at(site)->line);
}

READER(read_address) {
    return number_value(location_at(site)->address, true);
}

READER(read_process) {
    return string_value(site, process_at(site)->name);
}

READER(read_pid) {
    return number_value(process_at(site)->pid, thread_at(site)->process);
}

READER(read_thread) {
    return string_value(site, thread_at(site)->name);
}

READER(read_tid) {
    return number_value(thread_at(site)->tid, site->thread);
}

READER(read_cpu) {
    return number_value(site->cpu, site->cpu != UINT32_MAX);
}

READER(read_cgroup) {
    return string_value(site, process_at(site)->cgroup);
}

/* Docker, Podman, containerd and CRI-O all put the id into the path. The innermost is the last. */
READER(read_container) {
    struct value id = {0};
    for (const char *at = profile_text(&site->source->profile, process_at(site)->cgroup); *at;) {
        size_t length = strspn(at, "0123456789abcdef");
        if (length == CONTAINER_ID_LENGTH)
            id = (struct value){.present = true, .text = {(const uint8_t *)at, length}};
        at += length ? length : 1;
    }
    return id;
}

READER(read_host) {
    return text_value(site->source->manifest->host.name);
}

READER(read_result) {
    return text_value(site->source->path);
}

READER(read_label) {
    const struct manifest *manifest = site->source->manifest;
    for (size_t i = 0; i < manifest->labels.count; i++)
        if (!strcmp(manifest->labels.items[i].key, argument))
            return text_value(manifest->labels.items[i].value);
    return (struct value){0};
}

#define FIELD(name, ...) static const struct field name##_field = {__VA_ARGS__}
FIELD(function, {"function", "Function", CELL_CODE_NAME}, SCOPE_FUNCTION, read_function);
FIELD(full_name, {"function_full", "Function (Full)", CELL_CODE_NAME, COLUMN_ON_REQUEST},
      SCOPE_FUNCTION, read_full_name);
FIELD(declaring_file, {"source_file", "Source File", CELL_PATH, COLUMN_DETAIL}, SCOPE_FUNCTION,
      read_declaring_file);
FIELD(start_address, {"start_address", "Start Address", CELL_ADDRESS, COLUMN_DETAIL},
      SCOPE_FUNCTION, read_start_address, ROLE_DESCRIBES);
FIELD(position, {"position", "", CELL_IDENTIFIER}, SCOPE_FUNCTION, read_position, ROLE_SEPARATES);
FIELD(module, {"module", "Module", CELL_NAME, COLUMN_HELPFUL}, SCOPE_MODULE, read_module);
FIELD(path, {"path", "Path", CELL_PATH, COLUMN_EXTRA}, SCOPE_MODULE, read_path);
FIELD(identity, {"identity", "Identity", CELL_NAME, COLUMN_HELPFUL}, SCOPE_MODULE, read_identity);
FIELD(status, {"status", "Status", CELL_NAME}, SCOPE_MODULE, read_status);
FIELD(symbols_from, {"symbols_from", "Symbols From", CELL_PATH, COLUMN_HELPFUL}, SCOPE_MODULE,
      read_symbols_from);
FIELD(source_file, {"source_file", "Source File", CELL_PATH}, SCOPE_LOCATION, read_source_file);
FIELD(line, {"line", "Line", CELL_IDENTIFIER}, SCOPE_LOCATION, read_line);
FIELD(address, {"address", "Address", CELL_ADDRESS}, SCOPE_LOCATION, read_address);
FIELD(process, {"process", "Process", CELL_NAME}, SCOPE_THREAD, read_process);
FIELD(pid, {"pid", "PID", CELL_IDENTIFIER}, SCOPE_THREAD, read_pid);
FIELD(thread, {"thread", "Thread", CELL_NAME}, SCOPE_THREAD, read_thread);
FIELD(tid, {"tid", "TID", CELL_IDENTIFIER}, SCOPE_THREAD, read_tid);
FIELD(cpu, {"cpu", "CPU", CELL_IDENTIFIER}, SCOPE_CPU, read_cpu);
FIELD(cgroup, {"cgroup", "Cgroup", CELL_PATH}, SCOPE_THREAD, read_cgroup);
FIELD(container, {"container", "Container", CELL_NAME}, SCOPE_THREAD, read_container);
FIELD(host, {"host", "Host", CELL_NAME}, SCOPE_RESULT, read_host);
FIELD(result, {"result", "Result", CELL_PATH}, SCOPE_RESULT, read_result);
FIELD(label, {.type = CELL_NAME}, SCOPE_RESULT, read_label);

static const struct key {
    const char *name;
    const char *alias;
    struct {
        const struct field *field;
        enum field_place place;
    } parts[MOST_PARTS]; /* one that separates follows all those that make namesakes */
} keys[] = {
    {"function",
     NULL,
     {{&function_field},
      {&module_field, PLACE_AFTER_KEYS},
      {&declaring_file_field, PLACE_AFTER_MEASURES},
      {&start_address_field, PLACE_AFTER_MEASURES},
      {&full_name_field, PLACE_AFTER_MEASURES},
      {&position_field, PLACE_NOWHERE}}},
    {"module", NULL, {{&module_field}}},
    {"process", NULL, {{&process_field}}},
    {"pid", "process-id", {{&pid_field}}},
    {"thread", NULL, {{&thread_field}}},
    {"tid", "thread-id", {{&tid_field}}},
    {"cpu", "cpuid", {{&cpu_field}}},
    {"source-file", NULL, {{&source_file_field}}},
    {"source-line", NULL, {{&source_file_field}, {&line_field}}},
    {"address", NULL, {{&address_field}, {&module_field, PLACE_AFTER_KEYS}}},
    {"cgroup", NULL, {{&cgroup_field}}},
    {"container", NULL, {{&container_field}}},
    {"host", NULL, {{&host_field}}},
    {"result", NULL, {{&result_field}}},
};

/* Of two columns with one id, that with the earlier place is shown. */
static struct error *add_field(struct grouping *grouping, struct grouped_field added) {
    if (added.place == PLACE_KEY)
        added.column.need = COLUMN_ESSENTIAL;
    for (size_t i = 0; i < grouping->fields.count; i++) {
        struct grouped_field *other = &grouping->fields.items[i];
        if (!strcmp(other->column.id, added.column.id))
            (other->place <= added.place ? &added : other)->place = PLACE_NOWHERE;
    }
    grouping->scopes |= added.field->scope;
    return array_push(&grouping->fields, added);
}

static struct error *add_parts(struct grouping *grouping, const struct key *key) {
    for (size_t i = 0; i < MOST_PARTS && key->parts[i].field; i++) {
        const struct field *field = key->parts[i].field;
        TRY(add_field(grouping, (struct grouped_field){field, key->parts[i].place, field->column}));
    }
    return NULL;
}

struct error *grouping_add_key(struct grouping *grouping, const char *key) {
    if (text_starts_with(key, LABEL_PREFIX) && key[strlen(LABEL_PREFIX)]) {
        const char *label = key + strlen(LABEL_PREFIX);
        struct column column = {key, label, label_field.column.type};
        return add_field(grouping, (struct grouped_field){&label_field, PLACE_KEY, column, label});
    }
    SCOPED(buffer) struct buffer valid = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (!strcmp(keys[i].name, key) || (keys[i].alias && !strcmp(keys[i].alias, key)))
            return add_parts(grouping, &keys[i]);
        buffer_printf(&valid, "%s, ", keys[i].name);
    }
    return error_misuse("unknown key '%s'; use one of: %s" LABEL_PREFIX "KEY", key,
                        buffer_text(&valid));
}

struct error *grouping_add_module_file(struct grouping *grouping) {
    static const struct key key = {.parts = {{&module_field},
                                             {&path_field, PLACE_AFTER_KEYS},
                                             {&identity_field, PLACE_AFTER_KEYS},
                                             {&status_field, PLACE_AFTER_KEYS},
                                             {&symbols_from_field, PLACE_AFTER_KEYS}}};
    return add_parts(grouping, &key);
}

void grouping_cleanup(struct grouping *grouping) {
    array_cleanup(&grouping->fields);
}
