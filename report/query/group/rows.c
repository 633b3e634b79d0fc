/* Interns the keys of a grouping, and sums amounts by key. */
#include "report/query/group/group.h"

#include <limits.h>

/* ---- Keys */

/* The value of one field in one key. */
struct slot {
    uint64_t number; /* the value, or for a text its number in key_table.texts */
    bool present;
    bool only_describes;
    bool conflicts; /* different values were read, so the key shows none */
    bool expired;   /* the next value that is present replaces this one, without a conflict */
};

/* Replaces *position, the line or address of a function, by its rank among the functions of the
 * same name in its build. Positions differ between builds, so such functions are matched in the
 * order in which each build showed them. `names` is a hash of the names that they share. */
static struct error *rank_same_name(struct key_table *keys, const struct profile_ref *ref,
                                    uint64_t names, uint64_t *position) {
    const struct profile *profile = &ref->opened->profile;
    uint32_t module = profile->functions.items[ref->function].module;
    const char *build = profile_text(profile, profile->modules.items[module].identity);
    uint64_t name_in_build = names ^ bytes_hash(bytes_of_text(build));
    uint64_t number = map_get(&keys->same_name_ranks, name_in_build, *position);
    if (!number) {
        number = map_get(&keys->same_name_counts, name_in_build, 0) + 1;
        TRY(map_put(&keys->same_name_counts, name_in_build, 0, number));
        TRY(map_put(&keys->same_name_ranks, name_in_build, *position, number));
    }
    *position = number;
    return NULL;
}

/* Reads one field. *names is a running hash of the function's and module's text fields. */
static struct error *read_slot(struct key_table *keys, const struct grouped_field *grouped,
                               const struct profile_ref *ref, uint64_t *names, struct slot *slot) {
    const struct field *field = &fields[grouped->id];
    struct field_value value = field->read(ref, grouped->argument);
    *slot = (struct slot){value.present ? value.number : 0, value.present, value.only_describes};
    if (grouped->role == ROLE_SEPARATES && value.present)
        return rank_same_name(keys, ref, *names, &slot->number);
    if (!value.present || !cell_is_text(field->column.type))
        return NULL;
    uint32_t text = 0;
    TRY(interner_add(&keys->texts, value.text, &text));
    slot->number = text;
    if (field->scope & SCOPES_OF_FUNCTION) {
        const uint64_t both[] = {*names, text};
        *names = bytes_hash((struct bytes){(const uint8_t *)both, sizeof both});
    }
    return NULL;
}

/* Merges a newly read value into a key's, as the field's role says. */
static void merge_slot(struct slot *kept, struct slot other, enum field_role role) {
    if (!kept->present || ((kept->expired || role == ROLE_LATEST) && other.present))
        *kept = other;
    else if (other.present && other.number != kept->number && role == ROLE_DESCRIBES)
        kept->conflicts = true;
}

static const char *slot_text(const struct key_table *keys, struct slot slot) {
    return (const char *)interner_get(&keys->texts, (uint32_t)slot.number).data;
}

/* Gives empty slots for a new key, after those of the known keys. */
static struct error *reserve_slots(struct key_table *keys, struct slot **slots) {
    size_t width = keys->grouping->fields.count;
    TRY(array_reserve(&keys->values, width));
    *slots = keys->values.items + keys->values.count;
    memset(*slots, 0, width * sizeof **slots);
    return NULL;
}

/* Interns the key in the slots of reserve_slots(). Keys with different `scopes` never match. */
static struct error *intern_slots(struct key_table *keys, unsigned scopes, uint32_t *key_id) {
    size_t width = keys->grouping->fields.count;
    const struct grouped_field *grouped = keys->grouping->fields.items;
    const struct slot *slots = keys->values.items + keys->values.count;
    keys->identity.size = 0;
    buffer_put_varint(&keys->identity, scopes);
    for (size_t i = 0; i < width; i++) {
        if (grouped[i].role == ROLE_DESCRIBES || grouped[i].role == ROLE_LATEST ||
            slots[i].only_describes)
            continue;
        buffer_put_varint(&keys->identity, slots[i].present);
        if (grouped[i].role == ROLE_BASE_NAME && slots[i].present)
            buffer_put_sized(&keys->identity,
                             bytes_of_text(text_base_name(slot_text(keys, slots[i]))));
        else
            buffer_put_varint(&keys->identity, slots[i].number);
    }
    TRY(buffer_check(&keys->identity));
    TRY(array_reserve(&keys->functions, 1));
    TRY(interner_add(&keys->identities, buffer_bytes(&keys->identity), key_id));
    if (*key_id == keys->functions.count)
        keys->functions.items[keys->functions.count++] = *key_id;
    keys->values.count = key_table_count(keys) * width;
    for (size_t i = 0; i < width; i++)
        merge_slot(&keys->values.items[*key_id * width + i], slots[i], grouped[i].role);
    return NULL;
}

struct error *key_table_intern(struct key_table *keys, unsigned scopes,
                               const struct profile_ref *ref, uint32_t *key_id) {
    struct slot *slots = NULL;
    uint64_t names = 0;
    uint32_t function = 0;
    scopes &= keys->grouping->scopes;
    if (scopes & SCOPE_LOCATION)
        TRY(key_table_intern(keys, SCOPES_OF_FUNCTION, ref, &function));
    TRY(reserve_slots(keys, &slots));
    for (size_t i = 0; i < keys->grouping->fields.count; i++) {
        const struct grouped_field *grouped = &keys->grouping->fields.items[i];
        if (fields[grouped->id].scope & scopes)
            TRY(read_slot(keys, grouped, ref, &names, &slots[i]));
    }
    TRY(intern_slots(keys, scopes, key_id));
    if (scopes & SCOPE_LOCATION)
        keys->functions.items[*key_id] = function;
    return NULL;
}

struct error *key_table_intern_placeholder(struct key_table *keys, const char *name,
                                           uint32_t *key_id) {
    struct slot *slots = NULL;
    uint32_t text = 0;
    TRY(reserve_slots(keys, &slots));
    TRY(interner_add(&keys->texts, bytes_of_text(name), &text));
    for (size_t i = 0; i < keys->grouping->fields.count; i++) {
        const struct grouped_field *grouped = &keys->grouping->fields.items[i];
        if ((fields[grouped->id].scope & SCOPES_OF_FRAME) && cell_is_text(grouped->column.type) &&
            grouped->place != PLACE_NOWHERE) {
            slots[i] = (struct slot){text, true};
            break;
        }
    }
    return intern_slots(keys, UINT_MAX, key_id);
}

void key_table_expire_descriptions(struct key_table *keys) {
    for (size_t i = 0; i < keys->values.count; i++)
        keys->values.items[i].expired = true;
}

struct cell key_table_cell(const struct key_table *keys, uint32_t key_id, size_t position) {
    const struct grouping *grouping = keys->grouping;
    struct slot slot = keys->values.items[key_id * grouping->fields.count + position];
    if (!slot.present || slot.conflicts)
        return (struct cell){0};
    return cell_is_text(grouping->fields.items[position].column.type)
               ? text_cell(slot_text(keys, slot))
               : number_cell(slot.number);
}

struct cell key_table_field(const struct key_table *keys, uint32_t key_id, enum field_id id) {
    size_t position = 0;
    return grouping_find(keys->grouping, id, &position) ? key_table_cell(keys, key_id, position)
                                                        : (struct cell){0};
}

const char *key_table_text(const struct key_table *keys, uint32_t key_id, enum field_id id) {
    struct cell cell = key_table_field(keys, key_id, id);
    return cell.present ? cell.text : "";
}

void key_table_cleanup(struct key_table *keys) {
    interner_cleanup(&keys->texts);
    interner_cleanup(&keys->identities);
    array_cleanup(&keys->values);
    array_cleanup(&keys->functions);
    buffer_cleanup(&keys->identity);
    map_cleanup(&keys->same_name_ranks);
    map_cleanup(&keys->same_name_counts);
}

struct error *key_cache_context(struct key_cache *cache, uint32_t thread, uint32_t cpu,
                                uint32_t stack, uint32_t *context) {
    unsigned scopes = cache->keys->grouping->scopes;
    struct profile_ref ref = {cache->opened, thread, scopes & SCOPE_CPU ? cpu : 0};
    ref.attributes =
        scopes & SCOPE_ATTRIBUTES ? cache->opened->profile.stacks.items[stack].attributes : 0;
    uint64_t subkey = (uint64_t)ref.attributes << 32 | ref.cpu;
    uint64_t known = map_get(&cache->contexts, thread, subkey);
    *context = (uint32_t)(known - 1);
    if (known)
        return NULL;
    TRY(key_table_intern(cache->keys, SCOPES_OF_CONTEXT, &ref, context));
    return map_put(&cache->contexts, thread, subkey, (uint64_t)*context + 1);
}

struct error *key_cache_frame(struct key_cache *cache, uint32_t location, uint32_t *frame) {
    const struct profile *profile = &cache->opened->profile;
    uint32_t function = profile->locations.items[location].function;
    bool by_location = cache->keys->grouping->scopes & SCOPE_LOCATION;
    if (!cache->frames)
        TRY_ALLOCATE(cache->frames,
                     by_location ? profile->locations.count : profile->functions.count);
    uint32_t *known = &cache->frames[by_location ? location : function];
    if (!*known) {
        struct profile_ref ref = {cache->opened, .function = function, .location = location};
        TRY(key_table_intern(cache->keys, SCOPES_OF_FRAME, &ref, frame));
        *known = *frame + 1;
    }
    *frame = *known - 1;
    return NULL;
}

void key_cache_cleanup(struct key_cache *cache) {
    map_cleanup(&cache->contexts);
    free(cache->frames);
}

/* ---- Rows */

static uint64_t pair(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}

uint32_t rows_find(const struct rows *rows, struct row_key key) {
    return (uint32_t)map_get(&rows->numbers, pair(key.context, key.parent),
                             pair(key.tag, key.frame));
}

struct error *rows_intern(struct rows *rows, struct row_key key, uint32_t *number) {
    *number = rows_find(rows, key);
    if (*number)
        return NULL;
    if (rows->list.count >= UINT32_MAX - 1)
        return error_new("the report would have too many rows; narrow it with --filter");
    TRY(array_push(&rows->list, (struct row){key}));
    *number = (uint32_t)rows->list.count;
    return map_put(&rows->numbers, pair(key.context, key.parent), pair(key.tag, key.frame),
                   *number);
}

struct error *rows_add(struct rows *rows, struct row more) {
    uint32_t number = 0;
    TRY(rows_intern(rows, more.key, &number));
    amount_add(&rows_at(rows, number)->self, more.self);
    amount_add(&rows_at(rows, number)->total, more.total);
    return NULL;
}

void rows_sum_totals(struct rows *rows) {
    for (size_t i = 0; i < rows->list.count; i++)
        rows->list.items[i].total = rows->list.items[i].self;
    for (size_t i = rows->list.count; i--;)
        if (rows->list.items[i].key.parent)
            amount_add(&rows_at(rows, rows->list.items[i].key.parent)->total,
                       rows->list.items[i].total);
}

void rows_cleanup(struct rows *rows) {
    array_cleanup(&rows->list);
    map_cleanup(&rows->numbers);
}
