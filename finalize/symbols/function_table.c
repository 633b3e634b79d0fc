#include "finalize/symbols/function_table.h"

_Static_assert(sizeof(struct function_key) == 24, "a key is compared by its bytes");

static struct bytes bytes_of_key(const struct function_key *key) {
    return (struct bytes){(const uint8_t *)key, sizeof *key};
}

struct error *function_table_text(struct function_table *table, const char *text,
                                  uint32_t *string) {
    return interner_add(&table->names->strings, bytes_of_text(text), string);
}

struct error *function_table_name(struct function_table *table, struct source_name *name,
                                  struct named_function *function) {
    TRY(function_table_text(table, buffer_text(&name->name), &function->name));
    TRY(function_table_text(table, buffer_text(&name->full), &function->full_name));
    return error_first(buffer_check(&name->name), buffer_check(&name->full));
}

bool function_table_find(const struct function_table *table, const struct function_key *key,
                         uint32_t *position) {
    return interner_find(&table->keys, bytes_of_key(key), position);
}

bool function_table_find_start(const struct function_table *table, uint64_t start,
                               uint32_t *position) {
    uint64_t number = map_get(&table->starts, start, 0);
    if (number)
        *position = (uint32_t)(number - 1);
    return number;
}

struct error *function_table_add(struct function_table *table, const struct function_key *key,
                                 const struct named_function *function, uint32_t *position) {
    TRY(interner_add(&table->keys, bytes_of_key(key), position));
    if (*position < table->names->functions.count)
        return NULL;
    TRY(array_push(&table->names->functions, *function));
    uint64_t start = function->start_address;
    if (!start || (function->flags & FUNCTION_UNNAMED) || map_get(&table->starts, start, 0))
        return NULL;
    return map_put(&table->starts, start, 0, (uint64_t)*position + 1);
}

void function_table_cleanup(struct function_table *table) {
    interner_cleanup(&table->keys);
    map_cleanup(&table->starts);
}
