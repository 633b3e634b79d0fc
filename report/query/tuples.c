#include "report/query/tuples.h"

#include <limits.h>

struct slot {
    uint64_t number; /* or that of a text */
    bool present;
    bool disputed;
    bool yields; /* to the next value that is present */
};

/* A position means nothing in another build, so namesakes are matched by the order in which each
 * build showed them. `names` stands for what namesakes have in common. */
static struct error *number_namesake(struct tuples *tuples, const struct site *site, uint64_t names,
                                     uint64_t *position) {
    const struct profile *profile = &site->source->profile;
    uint32_t module = profile->functions.items[site->function].module;
    const char *build = profile_text(profile, profile->modules.items[module].identity);
    uint64_t family = names ^ bytes_hash(bytes_of_text(build));
    uint64_t number = map_get(&tuples->namesakes, family, *position);
    if (!number) {
        number = map_get(&tuples->namesake_counts, family, 0) + 1;
        TRY(map_put(&tuples->namesake_counts, family, 0, number));
        TRY(map_put(&tuples->namesakes, family, *position, number));
    }
    *position = number;
    return NULL;
}

/* `names` is a hash of the function's and the module's fields so far. */
static struct error *read_slot(struct tuples *tuples, const struct grouped_field *grouped,
                               const struct site *site, uint64_t *names, struct slot *slot) {
    const struct field *field = &fields[grouped->id];
    struct value value = field->read(site, grouped->argument);
    *slot = (struct slot){value.present ? value.number : 0, value.present};
    if (grouped->role == ROLE_SEPARATES)
        return number_namesake(tuples, site, *names, &slot->number);
    if (!value.present || !cell_is_text(field->column.type))
        return NULL;
    uint32_t text = 0;
    TRY(interner_add(&tuples->texts, value.text, &text));
    slot->number = text;
    if (field->scope & SCOPES_OF_FUNCTION) {
        const uint64_t both[] = {*names, text};
        *names = bytes_hash((struct bytes){(const uint8_t *)both, sizeof both});
    }
    return NULL;
}

static void reconcile(struct slot *kept, struct slot other, enum field_role role) {
    if (!kept->present || ((kept->yields || role == ROLE_LATEST) && other.present))
        *kept = other;
    else if (other.present && other.number != kept->number && role == ROLE_DESCRIBES)
        kept->disputed = true;
}

static const char *slot_text(const struct tuples *tuples, struct slot slot) {
    return (const char *)interner_get(&tuples->texts, (uint32_t)slot.number).data;
}

/* Empty slots for the tuple in hand, after those of the known ones. */
static struct error *spare_slots(struct tuples *tuples, struct slot **slots) {
    size_t width = tuples->grouping->fields.count;
    TRY(array_reserve(&tuples->values, width));
    *slots = tuples->values.items + tuples->values.count;
    memset(*slots, 0, width * sizeof **slots);
    return NULL;
}

/* Numbers what the spare slots hold. `kind` keeps tuples of different scopes apart. */
static struct error *number_slots(struct tuples *tuples, unsigned kind, uint32_t *tuple) {
    size_t width = tuples->grouping->fields.count;
    const struct grouped_field *grouped = tuples->grouping->fields.items;
    const struct slot *slots = tuples->values.items + tuples->values.count;
    tuples->identity.size = 0;
    buffer_put_varint(&tuples->identity, kind);
    for (size_t i = 0; i < width; i++) {
        if (grouped[i].role == ROLE_DESCRIBES || grouped[i].role == ROLE_LATEST)
            continue;
        buffer_put_varint(&tuples->identity, slots[i].present);
        if (grouped[i].role == ROLE_BASE_NAME && slots[i].present)
            buffer_put_sized(&tuples->identity,
                             bytes_of_text(text_base_name(slot_text(tuples, slots[i]))));
        else
            buffer_put_varint(&tuples->identity, slots[i].number);
    }
    TRY(buffer_check(&tuples->identity));
    TRY(array_reserve(&tuples->functions, 1));
    TRY(interner_add(&tuples->identities, buffer_bytes(&tuples->identity), tuple));
    if (*tuple == tuples->functions.count)
        tuples->functions.items[tuples->functions.count++] = *tuple;
    tuples->values.count = tuples_count(tuples) * width;
    for (size_t i = 0; i < width; i++)
        reconcile(&tuples->values.items[*tuple * width + i], slots[i], grouped[i].role);
    return NULL;
}

struct error *tuples_find(struct tuples *tuples, unsigned scopes, const struct site *site,
                          uint32_t *tuple) {
    struct slot *slots = NULL;
    uint64_t names = 0;
    uint32_t function = 0;
    scopes &= tuples->grouping->scopes;
    if (scopes & SCOPE_LOCATION)
        TRY(tuples_find(tuples, SCOPES_OF_FUNCTION, site, &function));
    TRY(spare_slots(tuples, &slots));
    for (size_t i = 0; i < tuples->grouping->fields.count; i++) {
        const struct grouped_field *grouped = &tuples->grouping->fields.items[i];
        if (fields[grouped->id].scope & scopes)
            TRY(read_slot(tuples, grouped, site, &names, &slots[i]));
    }
    TRY(number_slots(tuples, scopes, tuple));
    if (scopes & SCOPE_LOCATION)
        tuples->functions.items[*tuple] = function;
    return NULL;
}

struct error *tuples_find_stand_in(struct tuples *tuples, const char *name, uint32_t *tuple) {
    struct slot *slots = NULL;
    uint32_t text = 0;
    TRY(spare_slots(tuples, &slots));
    TRY(interner_add(&tuples->texts, bytes_of_text(name), &text));
    for (size_t i = 0; i < tuples->grouping->fields.count; i++) {
        const struct grouped_field *grouped = &tuples->grouping->fields.items[i];
        if ((fields[grouped->id].scope & SCOPES_OF_FRAME) && cell_is_text(grouped->column.type) &&
            grouped->place != PLACE_NOWHERE) {
            slots[i] = (struct slot){text, true};
            break;
        }
    }
    return number_slots(tuples, UINT_MAX, tuple);
}

void tuples_yield_descriptions(struct tuples *tuples) {
    for (size_t i = 0; i < tuples->values.count; i++)
        tuples->values.items[i].yields = true;
}

struct cell tuples_cell(const struct tuples *tuples, uint32_t tuple, size_t position) {
    const struct grouping *grouping = tuples->grouping;
    struct slot slot = tuples->values.items[tuple * grouping->fields.count + position];
    if (!slot.present || slot.disputed)
        return (struct cell){0};
    return cell_is_text(grouping->fields.items[position].column.type)
               ? text_cell(slot_text(tuples, slot))
               : number_cell(slot.number);
}

struct cell tuples_field(const struct tuples *tuples, uint32_t tuple, enum field_id id) {
    size_t position = 0;
    return grouping_find(tuples->grouping, id, &position) ? tuples_cell(tuples, tuple, position)
                                                          : (struct cell){0};
}

const char *tuples_text(const struct tuples *tuples, uint32_t tuple, enum field_id id) {
    struct cell cell = tuples_field(tuples, tuple, id);
    return cell.present ? cell.text : "";
}

void tuples_cleanup(struct tuples *tuples) {
    interner_cleanup(&tuples->texts);
    interner_cleanup(&tuples->identities);
    array_cleanup(&tuples->values);
    array_cleanup(&tuples->functions);
    buffer_cleanup(&tuples->identity);
    map_cleanup(&tuples->namesakes);
    map_cleanup(&tuples->namesake_counts);
}
