#include "report/query/fields.h"

#include "report/query/system_code.h"

#define READER(name)                                                                               \
    static struct value name(const struct site *site, __attribute__((unused)) const char *argument)

enum {
    CONTAINER_ID_LENGTH = 64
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

READER(read_declaring_line) {
    return number_value(function_at(site)->line, function_at(site)->line);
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

READER(read_block) {
    return number_value(location_at(site)->block, location_at(site)->block);
}

READER(read_holder) {
    const struct profile *profile = &site->source->profile;
    const struct profile_location *location = location_at(site);
    while (location->inlined_into)
        location = &profile->locations.items[location->inlined_into];
    return string_value(site, profile->functions.items[location->function].name);
}

READER(read_inlined) {
    return number_value(location_at(site)->inlined_into != 0, true);
}

READER(read_system) {
    return number_value(is_system_code(&site->source->profile, site->function), true);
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

READER(read_label_set) {
    return number_value(site->source->label_set, true);
}

#define FIELD(id, ...) [FIELD_##id] = {__VA_ARGS__}
const struct field fields[FIELD_COUNT] = {
    FIELD(FUNCTION, {"function", "Function", CELL_CODE_NAME}, SCOPE_FUNCTION, read_function),
    FIELD(FULL_NAME, {"function_full", "Function (Full)", CELL_CODE_NAME, COLUMN_ON_REQUEST},
          SCOPE_FUNCTION, read_full_name),
    FIELD(DECLARING_FILE, {"source_file", "Source File", CELL_PATH, COLUMN_DETAIL}, SCOPE_FUNCTION,
          read_declaring_file),
    FIELD(DECLARING_LINE, {"declaring_line", "", CELL_IDENTIFIER}, SCOPE_FUNCTION,
          read_declaring_line, ROLE_DESCRIBES),
    FIELD(START_ADDRESS, {"start_address", "Start Address", CELL_ADDRESS, COLUMN_DETAIL},
          SCOPE_FUNCTION, read_start_address, ROLE_DESCRIBES),
    FIELD(POSITION, {"position", "", CELL_IDENTIFIER}, SCOPE_FUNCTION, read_position,
          ROLE_SEPARATES),
    FIELD(MODULE, {"module", "Module", CELL_NAME, COLUMN_HELPFUL}, SCOPE_MODULE, read_module),
    FIELD(PATH, {"path", "Path", CELL_PATH, COLUMN_EXTRA}, SCOPE_MODULE, read_path),
    FIELD(IDENTITY, {"identity", "Identity", CELL_NAME, COLUMN_HELPFUL}, SCOPE_MODULE,
          read_identity),
    FIELD(STATUS, {"status", "Status", CELL_NAME}, SCOPE_MODULE, read_status),
    FIELD(SYMBOLS_FROM, {"symbols_from", "Symbols From", CELL_PATH, COLUMN_HELPFUL}, SCOPE_MODULE,
          read_symbols_from),
    FIELD(SOURCE_FILE, {"source_file", "Source File", CELL_PATH}, SCOPE_LOCATION, read_source_file),
    FIELD(LINE, {"line", "Line", CELL_IDENTIFIER}, SCOPE_LOCATION, read_line),
    FIELD(ADDRESS, {"address", "Address", CELL_ADDRESS}, SCOPE_LOCATION, read_address),
    FIELD(BLOCK, {"basic_block", "Basic Block", CELL_ADDRESS}, SCOPE_LOCATION, read_block),
    FIELD(HOLDER, {"function", "Function", CELL_CODE_NAME}, SCOPE_LOCATION, read_holder),
    FIELD(INLINED, {"inlined", "", CELL_FLAG}, SCOPE_LOCATION, read_inlined),
    FIELD(SYSTEM, {"system", "", CELL_FLAG}, SCOPE_FUNCTION, read_system, ROLE_DESCRIBES),
    FIELD(PROCESS, {"process", "Process", CELL_NAME}, SCOPE_THREAD, read_process),
    FIELD(PID, {"pid", "PID", CELL_IDENTIFIER}, SCOPE_THREAD, read_pid),
    FIELD(THREAD, {"thread", "Thread", CELL_NAME}, SCOPE_THREAD, read_thread),
    FIELD(TID, {"tid", "TID", CELL_IDENTIFIER}, SCOPE_THREAD, read_tid),
    FIELD(CPU, {"cpu", "CPU", CELL_IDENTIFIER}, SCOPE_CPU, read_cpu),
    FIELD(CGROUP, {"cgroup", "Cgroup", CELL_PATH}, SCOPE_THREAD, read_cgroup),
    FIELD(CONTAINER, {"container", "Container", CELL_NAME}, SCOPE_THREAD, read_container),
    FIELD(HOST, {"host", "Host", CELL_NAME}, SCOPE_RESULT, read_host),
    FIELD(RESULT, {"result", "Result", CELL_PATH}, SCOPE_RESULT, read_result),
    FIELD(LABEL, {.type = CELL_NAME}, SCOPE_RESULT, read_label),
    FIELD(LABEL_SET, {"label_set", "", CELL_IDENTIFIER}, SCOPE_RESULT, read_label_set),
};
