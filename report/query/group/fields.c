/* The table of fields, with the function that reads each from a profile. A new key of --group-by
 * and --filter is a reader, a row in `fields`, a row in `key_definitions` and a word in the help
 * text in report/options.c. */
#include "report/query/group/group.h"

#define READER(name)                                                                               \
    static struct field_value name(const struct profile_ref *ref,                                  \
                                   __attribute__((unused)) const char *argument)

enum {
    CONTAINER_ID_LENGTH = 64
};

static struct field_value text_value(const char *text) {
    return (struct field_value){.present = *text != '\0', .text = bytes_of_text(text)};
}

static struct field_value string_value(const struct profile_ref *ref, uint32_t string) {
    return text_value(profile_text(&ref->opened->profile, string));
}

static struct field_value number_value(uint64_t number, bool present) {
    return (struct field_value){.present = present, .number = number};
}

static const struct profile_function *function_at(const struct profile_ref *ref) {
    return &ref->opened->profile.functions.items[ref->function];
}

static const struct profile_location *location_at(const struct profile_ref *ref) {
    return &ref->opened->profile.locations.items[ref->location];
}

static const struct profile_thread *thread_at(const struct profile_ref *ref) {
    return &ref->opened->profile.threads.items[ref->thread];
}

static const struct profile_process *process_at(const struct profile_ref *ref) {
    return &ref->opened->profile.processes.items[thread_at(ref)->process];
}

READER(read_function) {
    return string_value(ref, function_at(ref)->name);
}

READER(read_full_name) {
    const struct profile_function *function = function_at(ref);
    struct field_value value =
        string_value(ref, function->full_name ? function->full_name : function->name);
    /* That of a runtime's function may hold a path and a line. */
    value.only_describes = profile_is_runtime_function(&ref->opened->profile, ref->function);
    return value;
}

static struct runtime_identity identity_at(const struct profile_ref *ref) {
    const struct opened_profile *opened = ref->opened;
    return opened->identities && profile_is_runtime_function(&opened->profile, ref->function)
               ? opened->identities[ref->function]
               : (struct runtime_identity){0};
}

READER(read_runtime_function) {
    return number_value(identity_at(ref).function, identity_at(ref).function);
}

READER(read_runtime_file) {
    return number_value(identity_at(ref).file, identity_at(ref).file);
}

READER(read_declaring_file) {
    return string_value(ref, function_at(ref)->source_file);
}

READER(read_declaring_line) {
    return number_value(function_at(ref)->line, function_at(ref)->line);
}

READER(read_start_address) {
    return number_value(function_at(ref)->start_address, function_at(ref)->start_address);
}

static const struct profile_module *module_at(const struct profile_ref *ref) {
    return &ref->opened->profile.modules.items[function_at(ref)->module];
}

/* What tells functions of the same name apart: the line, or else the start address. JIT code never
 * goes by address, because that differs in each process. */
READER(read_position) {
    const struct profile_function *function = function_at(ref);
    bool by_line = function->line || module_at(ref)->kind == MODULE_JIT;
    return number_value(by_line ? function->line : function->start_address,
                        module_at(ref)->kind != MODULE_RUNTIME);
}

READER(read_module) {
    return string_value(ref, module_at(ref)->name);
}

READER(read_unnamed_in) {
    return function_at(ref)->flags & FUNCTION_UNNAMED ? read_module(ref, NULL)
                                                      : (struct field_value){0};
}

READER(read_path) {
    return string_value(ref, module_at(ref)->path);
}

READER(read_identity) {
    return string_value(ref, module_at(ref)->identity);
}

READER(read_status) {
    if (module_at(ref)->kind == MODULE_UNSAMPLED)
        return (struct field_value){0};
    return text_value(choice_name(module_status_names, (int)module_at(ref)->status));
}

READER(read_symbols_from) {
    return string_value(ref, module_at(ref)->symbols_from);
}

READER(read_source_file) {
    uint32_t file = location_at(ref)->source_file;
    return string_value(ref, file ? file : function_at(ref)->source_file);
}

READER(read_line) {
    return number_value(location_at(ref)->line, location_at(ref)->line);
}

READER(read_address) {
    uint32_t kind = module_at(ref)->kind;
    return number_value(location_at(ref)->address,
                        kind != MODULE_UNSAMPLED && kind != MODULE_RUNTIME);
}

READER(read_block) {
    return number_value(location_at(ref)->block, location_at(ref)->block);
}

READER(read_outermost_function) {
    const struct profile *profile = &ref->opened->profile;
    uint32_t outermost = profile_outermost_location(profile, ref->location);
    return string_value(ref, profile_function_at(profile, outermost)->name);
}

READER(read_inlined) {
    return number_value(location_at(ref)->inlined_into != 0, true);
}

READER(read_system) {
    return number_value(is_system_code(&ref->opened->profile, ref->function), true);
}

READER(read_process) {
    return string_value(ref, process_at(ref)->name);
}

/* False for the null row, and for a stand-in that opened_show_unsampled() has added. */
static bool is_stored(uint32_t row, uint32_t first_added) {
    return row && (!first_added || row < first_added);
}

READER(read_pid) {
    return number_value(process_at(ref)->pid,
                        is_stored(thread_at(ref)->process, ref->opened->unsampled.first_process));
}

READER(read_thread) {
    return string_value(ref, thread_at(ref)->name);
}

READER(read_tid) {
    return number_value(thread_at(ref)->tid,
                        is_stored(ref->thread, ref->opened->unsampled.first_thread));
}

READER(read_cpu) {
    return number_value(ref->cpu, ref->cpu != UINT32_MAX);
}

READER(read_object) {
    return string_value(ref, ref->opened->profile.attributes.items[ref->attributes].object);
}

READER(read_kind) {
    return text_value(profile_attribute_kind(&ref->opened->profile, ref->attributes));
}

READER(read_cgroup) {
    return string_value(ref, process_at(ref)->cgroup);
}

/* Docker, Podman, containerd and CRI-O all put the container's id into the cgroup's path. With
 * nested containers, the last id is that of the innermost. */
READER(read_container) {
    struct field_value id = {0};
    for (const char *at = profile_text(&ref->opened->profile, process_at(ref)->cgroup); *at;) {
        size_t length = strspn(at, "0123456789abcdef");
        if (length == CONTAINER_ID_LENGTH)
            id = (struct field_value){.present = true, .text = {(const uint8_t *)at, length}};
        at += length ? length : 1;
    }
    return id;
}

READER(read_host) {
    return text_value(ref->opened->manifest->host.name);
}

READER(read_result) {
    return text_value(ref->opened->path);
}

READER(read_collection) {
    return number_value(ref->opened->collection, true);
}

READER(read_label) {
    const struct manifest *manifest = ref->opened->manifest;
    for (size_t i = 0; i < manifest->labels.count; i++)
        if (!strcmp(manifest->labels.items[i].key, argument))
            return text_value(manifest->labels.items[i].value);
    return (struct field_value){0};
}

READER(read_label_set) {
    return number_value(ref->opened->label_set, true);
}

#define FIELD(id, ...) [FIELD_##id] = {__VA_ARGS__}
const struct field fields[FIELD_COUNT] = {
    FIELD(FUNCTION, {"function", "Function", CELL_CODE_NAME}, read_function, SCOPE_FUNCTION),
    FIELD(FULL_NAME, {"function_full", "Function (Full)", CELL_CODE_NAME, COLUMN_ON_REQUEST},
          read_full_name, SCOPE_FUNCTION),
    FIELD(DECLARING_FILE, {"source_file", "Source File", CELL_PATH, COLUMN_DETAIL},
          read_declaring_file, SCOPE_FUNCTION),
    FIELD(DECLARING_LINE, {"declaring_line", "", CELL_IDENTIFIER}, read_declaring_line,
          SCOPE_FUNCTION, ROLE_DESCRIBES),
    FIELD(START_ADDRESS, {"start_address", "Start Address", CELL_ADDRESS, COLUMN_DETAIL},
          read_start_address, SCOPE_FUNCTION, ROLE_DESCRIBES),
    FIELD(POSITION, {"position", "", CELL_IDENTIFIER}, read_position, SCOPE_FUNCTION,
          ROLE_SEPARATES),
    FIELD(UNNAMED_IN, {"unnamed_in", "", CELL_NAME}, read_unnamed_in, SCOPE_FUNCTION),
    FIELD(RUNTIME_FUNCTION, {"runtime_function", "", CELL_IDENTIFIER}, read_runtime_function,
          SCOPE_FUNCTION),
    FIELD(RUNTIME_FILE, {"runtime_file", "", CELL_IDENTIFIER}, read_runtime_file, SCOPE_LOCATION),
    FIELD(MODULE, {"module", "Module", CELL_NAME, COLUMN_HELPFUL}, read_module, SCOPE_MODULE),
    FIELD(PATH, {"path", "Path", CELL_PATH, COLUMN_EXTRA}, read_path, SCOPE_MODULE),
    FIELD(IDENTITY, {"identity", "Identity", CELL_NAME, COLUMN_HELPFUL}, read_identity,
          SCOPE_MODULE),
    FIELD(STATUS, {"status", "Status", CELL_NAME}, read_status, SCOPE_MODULE),
    FIELD(SYMBOLS_FROM, {"symbols_from", "Symbols From", CELL_PATH, COLUMN_HELPFUL},
          read_symbols_from, SCOPE_MODULE),
    FIELD(SOURCE_FILE, {"source_file", "Source File", CELL_PATH}, read_source_file, SCOPE_LOCATION),
    FIELD(LINE, {"line", "Line", CELL_IDENTIFIER}, read_line, SCOPE_LOCATION),
    FIELD(ADDRESS, {"address", "Address", CELL_ADDRESS}, read_address, SCOPE_LOCATION),
    FIELD(BLOCK, {"basic_block", "Basic Block", CELL_ADDRESS}, read_block, SCOPE_LOCATION),
    FIELD(OUTERMOST_FUNCTION, {"function", "Function", CELL_CODE_NAME}, read_outermost_function,
          SCOPE_LOCATION),
    FIELD(INLINED, {"inlined", "", CELL_FLAG}, read_inlined, SCOPE_LOCATION),
    FIELD(SYSTEM, {"system", "", CELL_FLAG}, read_system, SCOPE_FUNCTION, ROLE_DESCRIBES),
    FIELD(PROCESS, {"process", "Process", CELL_NAME}, read_process, SCOPE_THREAD),
    FIELD(PID, {"pid", "PID", CELL_IDENTIFIER}, read_pid, SCOPE_THREAD),
    FIELD(THREAD, {"thread", "Thread", CELL_NAME}, read_thread, SCOPE_THREAD),
    FIELD(TID, {"tid", "TID", CELL_IDENTIFIER}, read_tid, SCOPE_THREAD),
    FIELD(CPU, {"cpu", "CPU", CELL_IDENTIFIER}, read_cpu, SCOPE_CPU),
    FIELD(OBJECT, {"object", "Sync Object", CELL_PATH}, read_object, SCOPE_ATTRIBUTES),
    FIELD(KIND, {"kind", "Kind", CELL_NAME}, read_kind, SCOPE_ATTRIBUTES),
    FIELD(CGROUP, {"cgroup", "Cgroup", CELL_PATH}, read_cgroup, SCOPE_THREAD),
    FIELD(CONTAINER, {"container", "Container", CELL_NAME}, read_container, SCOPE_THREAD),
    FIELD(HOST, {"host", "Host", CELL_NAME}, read_host, SCOPE_RESULT),
    FIELD(RESULT, {"result", "Result", CELL_PATH}, read_result, SCOPE_RESULT),
    FIELD(COLLECTION, {"collection", "", CELL_IDENTIFIER}, read_collection, SCOPE_RESULT),
    FIELD(LABEL, {.type = CELL_NAME}, read_label, SCOPE_RESULT),
    FIELD(LABEL_SET, {"label_set", "", CELL_IDENTIFIER}, read_label_set, SCOPE_RESULT),
};

/* ---- The names that --group-by and --filter take, and groupings */

#define LABEL_PREFIX "label:"

enum {
    MAX_KEY_FIELDS = 7
};

static const struct key_definition {
    const char *name;
    const char *alias;
    struct {
        enum field_id id;
        enum field_place place;
    } parts[MAX_KEY_FIELDS]; /* a field of ROLE_SEPARATES must follow those of the name */
} key_definitions[] = {
    {"function",
     NULL,
     {{FIELD_FUNCTION},
      {FIELD_MODULE, PLACE_AFTER_KEYS},
      {FIELD_DECLARING_FILE, PLACE_AFTER_MEASURES},
      {FIELD_START_ADDRESS, PLACE_AFTER_MEASURES},
      {FIELD_FULL_NAME, PLACE_AFTER_MEASURES},
      {FIELD_POSITION, PLACE_NOWHERE},
      {FIELD_RUNTIME_FUNCTION, PLACE_NOWHERE}}},
    {"module", NULL, {{FIELD_MODULE}}},
    {"process", NULL, {{FIELD_PROCESS}}},
    {"pid", "process-id", {{FIELD_PID}}},
    {"thread", NULL, {{FIELD_THREAD}}},
    {"tid", "thread-id", {{FIELD_TID}}},
    {"cpu", "cpuid", {{FIELD_CPU}}},
    {"source-file", NULL, {{FIELD_SOURCE_FILE}}},
    {"source-line", NULL, {{FIELD_SOURCE_FILE}, {FIELD_LINE}}},
    {"address", NULL, {{FIELD_ADDRESS}, {FIELD_MODULE, PLACE_AFTER_KEYS}}},
    {"basic-block",
     NULL,
     {{FIELD_BLOCK},
      {FIELD_OUTERMOST_FUNCTION, PLACE_AFTER_KEYS},
      {FIELD_MODULE, PLACE_AFTER_KEYS}}},
    {"object", "sync-obj", {{FIELD_OBJECT}}},
    {"kind", NULL, {{FIELD_KIND}}},
    {"cgroup", NULL, {{FIELD_CGROUP}}},
    {"container", NULL, {{FIELD_CONTAINER}}},
    {"host", NULL, {{FIELD_HOST}}},
    {"result", NULL, {{FIELD_RESULT}}},
};

/* Of two fields with the same column id, only the one with the lower enum field_place is shown. */
static struct error *add_field(struct grouping *grouping, struct grouped_field added) {
    added.role = fields[added.id].role;
    if (added.place == PLACE_KEY && added.column.priority != COLUMN_ON_REQUEST)
        added.column.priority = COLUMN_ESSENTIAL;
    for (size_t i = 0; i < grouping->fields.count; i++) {
        struct grouped_field *other = &grouping->fields.items[i];
        if (!strcmp(other->column.id, added.column.id))
            (other->place <= added.place ? &added : other)->place = PLACE_NOWHERE;
    }
    grouping->scopes |= fields[added.id].scope;
    return array_push(&grouping->fields, added);
}

struct error *grouping_add_fields(struct grouping *grouping, enum field_place place,
                                  const enum field_id *ids) {
    for (; *ids; ids++)
        TRY(add_field(grouping,
                      (struct grouped_field){*ids, place, .column = fields[*ids].column}));
    return NULL;
}

static struct error *add_key_fields(struct grouping *grouping, const struct key_definition *key) {
    for (size_t i = 0; i < MAX_KEY_FIELDS && key->parts[i].id; i++)
        TRY(grouping_add_fields(grouping, key->parts[i].place, FIELD_LIST(key->parts[i].id)));
    return NULL;
}

struct error *grouping_add_key(struct grouping *grouping, const char *key) {
    if (text_starts_with(key, LABEL_PREFIX) && key[strlen(LABEL_PREFIX)]) {
        const char *label = key + strlen(LABEL_PREFIX);
        return add_field(grouping, (struct grouped_field){FIELD_LABEL, PLACE_KEY,
                                                          .column = {key, label, CELL_NAME},
                                                          .argument = label});
    }
    SCOPED(buffer) struct buffer valid = {0};
    for (size_t i = 0; i < COUNT_OF(key_definitions); i++) {
        if (!strcmp(key_definitions[i].name, key) ||
            (key_definitions[i].alias && !strcmp(key_definitions[i].alias, key)))
            return add_key_fields(grouping, &key_definitions[i]);
        buffer_printf(&valid, "%s, ", key_definitions[i].name);
    }
    return error_misuse("unknown key '%s'; use one of: %s" LABEL_PREFIX "KEY", key,
                        buffer_text(&valid));
}

/* An address or a made-up name means nothing without its module, so the module still tells those
 * apart. */
struct error *grouping_match_by_name(struct grouping *grouping) {
    bool by_address =
        grouping_find(grouping, FIELD_ADDRESS, NULL) || grouping_find(grouping, FIELD_BLOCK, NULL);
    for (size_t i = 0; i < grouping->fields.count; i++) {
        struct grouped_field *grouped = &grouping->fields.items[i];
        bool is_name = grouped->id == FIELD_FUNCTION || grouped->id == FIELD_FULL_NAME ||
                       grouped->id == FIELD_RUNTIME_FUNCTION ||
                       (grouped->id == FIELD_MODULE && by_address);
        if (grouped->id == FIELD_SOURCE_FILE)
            grouped->role = ROLE_BASE_NAME;
        else if ((fields[grouped->id].scope & SCOPES_OF_FUNCTION) && !is_name &&
                 grouped->place != PLACE_KEY)
            grouped->role = ROLE_DESCRIBES;
    }
    if (grouping_find(grouping, FIELD_SOURCE_FILE, NULL))
        TRY(grouping_add_fields(grouping, PLACE_NOWHERE, FIELD_LIST(FIELD_RUNTIME_FILE)));
    return grouping_find(grouping, FIELD_FULL_NAME, NULL)
               ? grouping_add_fields(grouping, PLACE_NOWHERE, FIELD_LIST(FIELD_UNNAMED_IN))
               : NULL;
}

bool grouping_find(const struct grouping *grouping, enum field_id id, size_t *position) {
    for (size_t i = 0; i < grouping->fields.count; i++) {
        if (grouping->fields.items[i].id != id)
            continue;
        if (position)
            *position = i;
        return true;
    }
    return false;
}

void grouping_cleanup(struct grouping *grouping) {
    array_cleanup(&grouping->fields);
}
