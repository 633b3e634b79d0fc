#include "report/query/groups.h"

struct slot {
    uint64_t number; /* or that of a text */
    bool present;
    bool disputed;
};

/* A position means nothing in another build, so namesakes are matched by the order in which each
 * build showed them. `names` stands for what namesakes have in common. */
static struct error *number_namesake(struct groups *groups, const struct site *site, uint64_t names,
                                     uint64_t *position) {
    const struct profile *profile = &site->source->profile;
    uint32_t module = profile->functions.items[site->function].module;
    const char *build = profile_text(profile, profile->modules.items[module].identity);
    uint64_t family = names ^ bytes_hash(bytes_of_text(build));
    uint64_t number = map_get(&groups->namesakes, family, *position);
    if (!number) {
        number = map_get(&groups->namesake_counts, family, 0) + 1;
        TRY(map_put(&groups->namesake_counts, family, 0, number));
        TRY(map_put(&groups->namesakes, family, *position, number));
    }
    *position = number;
    return NULL;
}

/* `names` is a hash of the function's and the module's fields so far. */
static struct error *read_slot(struct groups *groups, const struct grouped_field *grouped,
                               const struct site *site, uint64_t *names, struct slot *slot) {
    const struct field *field = grouped->field;
    struct value value = field->read(site, grouped->argument);
    *slot = (struct slot){value.present ? value.number : 0, value.present};
    if (field->role == ROLE_SEPARATES)
        return number_namesake(groups, site, *names, &slot->number);
    if (!value.present || !cell_is_text(field->column.type))
        return NULL;
    uint32_t text = 0;
    TRY(interner_add(&groups->texts, value.text, &text));
    slot->number = text;
    if (field->scope & (SCOPE_FUNCTION | SCOPE_MODULE)) {
        const uint64_t both[] = {*names, text};
        *names = bytes_hash((struct bytes){(const uint8_t *)both, sizeof both});
    }
    return NULL;
}

static void reconcile(struct slot *kept, struct slot other) {
    if (!kept->present)
        *kept = other;
    else if (other.present && other.number != kept->number)
        kept->disputed = true;
}

struct error *groups_find_tuple(struct groups *groups, unsigned scopes, const struct site *site,
                                uint32_t *tuple) {
    size_t width = groups->grouping->fields.count;
    TRY(array_reserve(&groups->values, width));
    struct slot *slots = groups->values.items + groups->values.count;
    uint64_t names = 0;
    groups->identity.size = 0;
    buffer_put_varint(&groups->identity, scopes);
    for (size_t i = 0; i < width; i++) {
        const struct grouped_field *grouped = &groups->grouping->fields.items[i];
        slots[i] = (struct slot){0};
        if (grouped->field->scope & scopes)
            TRY(read_slot(groups, grouped, site, &names, &slots[i]));
        if (grouped->field->role != ROLE_DESCRIBES) {
            buffer_put_varint(&groups->identity, slots[i].present);
            buffer_put_varint(&groups->identity, slots[i].number);
        }
    }
    TRY(buffer_check(&groups->identity));
    TRY(interner_add(&groups->tuples, buffer_bytes(&groups->identity), tuple));
    groups->values.count = groups_tuple_count(groups) * width;
    for (size_t i = 0; i < width; i++)
        reconcile(&groups->values.items[*tuple * width + i], slots[i]);
    return NULL;
}

struct error *groups_add(struct groups *groups, struct group more) {
    uint64_t number = map_get(&groups->row_of_pair, more.context, more.frame);
    if (!number) {
        TRY(array_push(&groups->rows, more));
        return map_put(&groups->row_of_pair, more.context, more.frame, groups->rows.count);
    }
    amount_add(&groups->rows.items[number - 1].self, more.self);
    amount_add(&groups->rows.items[number - 1].total, more.total);
    return NULL;
}

struct cell groups_cell(const struct groups *groups, const struct group *group, size_t field) {
    const struct field *definition = groups->grouping->fields.items[field].field;
    size_t tuple = definition->scope & SCOPES_OF_FRAME ? group->frame : group->context;
    struct slot slot = groups->values.items[tuple * groups->grouping->fields.count + field];
    if (!slot.present || slot.disputed)
        return (struct cell){0};
    if (!cell_is_text(definition->column.type))
        return number_cell(slot.number);
    return text_cell((const char *)interner_get(&groups->texts, (uint32_t)slot.number).data);
}

void groups_cleanup(struct groups *groups) {
    array_cleanup(&groups->rows);
    interner_cleanup(&groups->texts);
    interner_cleanup(&groups->tuples);
    array_cleanup(&groups->values);
    buffer_cleanup(&groups->identity);
    map_cleanup(&groups->row_of_pair);
    map_cleanup(&groups->namesakes);
    map_cleanup(&groups->namesake_counts);
}
