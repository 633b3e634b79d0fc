/* How samples are grouped into rows, by --group-by.
 *
 * A field is one property of a sample or a frame, such as its thread or its line. A grouping is a
 * list of fields. A key is one combination of their values, and a key table gives each distinct key
 * an id. A row holds the amounts of one context key (thread, host...) and one frame key (function,
 * line...). Keys hold copies of names, so they match across results and outlive them.
 *
 * Nothing here decides which samples count, or walks a stack. */
#pragma once

#include "format/support/map.h"
#include "report/query/input/input.h"
#include "report/table/table.h"

/* ---- Fields */

/* What a field's value depends on. */
enum field_scope {
    SCOPE_RESULT = 1 << 0,
    SCOPE_THREAD = 1 << 1,
    SCOPE_CPU = 1 << 2,
    SCOPE_FUNCTION = 1 << 3,
    SCOPE_MODULE = 1 << 4,
    SCOPE_LOCATION = 1 << 5,
    SCOPE_ATTRIBUTES = 1 << 6, /* a sample's optional attributes; absent where it has none */

    /* A context is what is the same for all frames of a sample. */
    SCOPES_OF_SAMPLE = SCOPE_THREAD | SCOPE_CPU | SCOPE_ATTRIBUTES,
    SCOPES_OF_CONTEXT = SCOPE_RESULT | SCOPES_OF_SAMPLE,
    SCOPES_OF_FUNCTION = SCOPE_FUNCTION | SCOPE_MODULE,
    SCOPES_OF_FRAME = SCOPES_OF_FUNCTION | SCOPE_LOCATION,
    ALL_SCOPES = SCOPES_OF_CONTEXT | SCOPES_OF_FRAME,
};

/* The rows of a profile at which fields are read. Only the members that the fields' scopes need
 * have to be set. */
struct profile_ref {
    const struct opened_profile *opened;
    uint32_t thread;
    uint32_t cpu;
    uint32_t function;
    uint32_t location;
    uint32_t attributes;
};

/* A zeroed value is absent. The type of the field's column says which member is in use. */
struct field_value {
    bool present;
    struct bytes text;
    uint64_t number;
    bool only_describes; /* whatever the field's role, this value does not identify */
};

/* What a field's value means for a key. */
enum field_role {
    ROLE_IDENTIFIES, /* a different value makes a different key */
    ROLE_BASE_NAME,  /* a path, of which only the base name identifies */
    ROLE_DESCRIBES,  /* does not identify; absent if it varies within the key */
    ROLE_LATEST,     /* does not identify; the last value that was read is kept */
    ROLE_SEPARATES,  /* tells functions of one name apart within one build; has no column */
};

enum field_id {
    FIELD_NONE,
    FIELD_FUNCTION,
    FIELD_FULL_NAME,
    FIELD_DECLARING_FILE,
    FIELD_DECLARING_LINE,
    FIELD_START_ADDRESS,
    FIELD_POSITION,         /* a function's line, or else its start address */
    FIELD_UNNAMED_IN,       /* the module of a function whose name is made up */
    FIELD_RUNTIME_FUNCTION, /* these two are a struct runtime_identity */
    FIELD_RUNTIME_FILE,
    FIELD_MODULE,
    FIELD_PATH,
    FIELD_IDENTITY,
    FIELD_STATUS,
    FIELD_SYMBOLS_FROM,
    FIELD_SOURCE_FILE,
    FIELD_LINE,
    FIELD_ADDRESS,
    FIELD_BLOCK,
    FIELD_OUTERMOST_FUNCTION, /* the function whose machine code holds the address */
    FIELD_INLINED,            /* 1 in a frame that is inlined into its caller */
    FIELD_SYSTEM,             /* 1 in system code */
    FIELD_PROCESS,
    FIELD_PID,
    FIELD_THREAD,
    FIELD_TID,
    FIELD_CPU,
    FIELD_OBJECT,
    FIELD_KIND,
    FIELD_CGROUP,
    FIELD_CONTAINER,
    FIELD_HOST,
    FIELD_RESULT,
    FIELD_COLLECTION, /* opened_profile.collection */
    FIELD_LABEL,
    FIELD_LABEL_SET, /* opened_profile.label_set */
    FIELD_COUNT,
};

struct field {
    struct column column;
    /* `argument` is the KEY of label:KEY, and otherwise NULL. */
    struct field_value (*read)(const struct profile_ref *ref, const char *argument);
    enum field_scope scope;
    enum field_role role; /* the default, which a grouping may change */
};

extern const struct field fields[FIELD_COUNT];

/* True for code that comes with the system or a language, and false for the user's own. It goes by
 * names and paths alone; docs/reports.md gives the rules. */
bool is_system_code(const struct profile *profile, uint32_t function);

/* Identical functions that the linker has folded into one have a name such as "a or b [folded]".
 * This steps *member, which begins zeroed, through the functions in it. It returns false after the
 * last, and at once for any other name. */
bool folded_name_next(const char *folded_name, struct bytes *member);
bool folded_name_includes(const char *folded_name, const char *function);

/* ---- Groupings */

/* Where a field's column stands in a table. The measures are the columns of amounts. */
enum field_place {
    PLACE_KEY,
    PLACE_AFTER_KEYS,
    PLACE_AFTER_MEASURES,
    PLACE_NOWHERE,
};

struct grouped_field {
    enum field_id id;
    enum field_place place;
    enum field_role role;
    struct column column;
    const char *argument; /* for field.read() */
};

/* A zeroed grouping is empty. */
struct grouping {
    ARRAY(struct grouped_field) fields; /* no two that have a column share a column id */
    unsigned scopes;                    /* the union of the fields' scopes */
};

/* Adds the fields of `key`, a name that --group-by takes. `key` must outlive the grouping. Adding a
 * name twice adds no column. */
MUST_USE struct error *grouping_add_key(struct grouping *grouping, const char *key);
/* `ids` ends with FIELD_NONE; FIELD_LIST() makes such a list. */
MUST_USE struct error *grouping_add_fields(struct grouping *grouping, enum field_place place,
                                           const enum field_id *ids);
#define FIELD_LIST(...) ((const enum field_id[]){__VA_ARGS__, FIELD_NONE})
/* Prepares a grouping for a comparison: paths, addresses and whatever else differs between builds
 * of one program no longer make different keys. */
MUST_USE struct error *grouping_match_by_name(struct grouping *grouping);
/* True if the grouping has the field. `position`, unless it is NULL, gets its first index. */
bool grouping_find(const struct grouping *grouping, enum field_id id, size_t *position);
void grouping_cleanup(struct grouping *grouping);

/* ---- Keys */

struct key_table {
    const struct grouping *grouping;

    /* Private to rows.c. */
    struct interner texts;
    struct interner identities;  /* the identifying values of each key, serialized */
    ARRAY(struct slot) values;   /* for each key, one slot for each field of the grouping */
    ARRAY(uint32_t) functions;   /* by key id; see key_table_function() */
    struct buffer identity;      /* scratch for the key being interned */
    struct map same_name_ranks;  /* (names and build, position) -> rank, from 1 */
    struct map same_name_counts; /* names and build -> the highest rank */
};

/* The grouping must outlive the table. */
static inline struct key_table key_table_init(const struct grouping *grouping) {
    return (struct key_table){grouping};
}

void key_table_cleanup(struct key_table *keys);

/* Reads the grouping's fields of `scopes` at `ref`, and gives the id of that key. */
MUST_USE struct error *key_table_intern(struct key_table *keys, unsigned scopes,
                                        const struct profile_ref *ref, uint32_t *key_id);
/* Interns a frame that is no code, with `name` as its first text field and no other value. */
MUST_USE struct error *key_table_intern_placeholder(struct key_table *keys, const char *name,
                                                    uint32_t *key_id);
/* Lets later values replace all those of ROLE_DESCRIBES so far, so that in a comparison the current
 * side describes a row and the baseline does not conflict with it. */
void key_table_expire_descriptions(struct key_table *keys);

/* A key's value by index in the grouping. A text is valid until the next key is interned. */
struct cell key_table_cell(const struct key_table *keys, uint32_t key_id, size_t position);
/* A key's value by field; absent if the grouping lacks the field. */
struct cell key_table_field(const struct key_table *keys, uint32_t key_id, enum field_id id);
/* The text of key_table_field(), or "" if that is absent. */
const char *key_table_text(const struct key_table *keys, uint32_t key_id, enum field_id id);

/* The key of a frame's function. It is the frame's own key, unless the grouping has lines or
 * addresses. */
static inline uint32_t key_table_function(const struct key_table *keys, uint32_t frame) {
    return keys->functions.items[frame];
}

/* Key ids are below this. */
static inline size_t key_table_count(const struct key_table *keys) {
    return interner_count(&keys->identities);
}

/* Remembers the key ids of one result's contexts and frames, so that each is interned once. */
struct key_cache {
    struct key_table *keys;
    const struct opened_profile *opened;
    struct map contexts; /* (thread, attributes and CPU) -> key id + 1 */
    uint32_t *frames;    /* by location or by function: key id + 1, or 0 until it is needed */
};

static inline struct key_cache key_cache_init(struct key_table *keys,
                                              const struct opened_profile *opened) {
    return (struct key_cache){keys, opened};
}

void key_cache_cleanup(struct key_cache *cache);

/* Gives the context key of a sample. `stack` is needed only for the sample's attributes. */
MUST_USE struct error *key_cache_context(struct key_cache *cache, uint32_t thread, uint32_t cpu,
                                         uint32_t stack, uint32_t *context);
/* Gives the frame key of a location. The profile's stacks must have been loaded. */
MUST_USE struct error *key_cache_frame(struct key_cache *cache, uint32_t location, uint32_t *frame);

/* ---- Rows */

struct row_key {
    uint32_t parent;  /* in a tree, the number of an earlier row; 0 for a root or in a list */
    uint32_t context; /* a key id */
    uint32_t frame;   /* a key id */
    uint32_t tag;     /* depends on the report: a time slice, an event, a relation */
};

struct row {
    struct row_key key;
    struct amount self;
    struct amount total;
};

/* Amounts summed by row_key, as a list or as trees. Every report is made from such rows. A row's
 * number is its index + 1. A zeroed set is empty. */
struct rows {
    ARRAY(struct row) list;
    struct map numbers; /* row_key -> number */
};

/* Gives the number of a row, which is added with zero amounts if it is new. */
MUST_USE struct error *rows_intern(struct rows *rows, struct row_key key, uint32_t *number);
/* The number of a row, or 0 if there is none. */
uint32_t rows_find(const struct rows *rows, struct row_key key);
/* Adds the amounts of `more` to the row with its key. */
MUST_USE struct error *rows_add(struct rows *rows, struct row more);
/* Sets each row's total to the sum of the self amounts of the row and its descendants. */
void rows_sum_totals(struct rows *rows);
void rows_cleanup(struct rows *rows);

static inline struct row *rows_at(const struct rows *rows, size_t number) {
    return &rows->list.items[number - 1];
}
