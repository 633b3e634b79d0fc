/* The functions of a module_names while it is being filled: each source function gets one row,
 * however often and by whatever route it is met. It reads no files. */
#pragma once

#include "finalize/symbols/demangle.h"
#include "finalize/symbols/names.h"

/* What tells a function from the others of its module. Fields that play no part are 0. */
struct function_key {
    uint32_t full_name; /* as in module_names.strings */
    uint32_t source_file;
    uint32_t line;
    uint32_t column;
    uint64_t address;
};

struct function_table {
    struct module_names *names;
    struct interner keys; /* the number of a key is the position of its function */
    struct map starts;    /* (start address, 0) -> position + 1 of the first named function there */
};

MUST_USE struct error *function_table_text(struct function_table *table, const char *text,
                                           uint32_t *string);
/* Sets the name and the full name of `function`. */
MUST_USE struct error *function_table_name(struct function_table *table, struct source_name *name,
                                           struct named_function *function);
bool function_table_find(const struct function_table *table, const struct function_key *key,
                         uint32_t *position);
bool function_table_find_start(const struct function_table *table, uint64_t start,
                               uint32_t *position);
/* Adds `function` unless the key has one already. */
MUST_USE struct error *function_table_add(struct function_table *table,
                                          const struct function_key *key,
                                          const struct named_function *function,
                                          uint32_t *position);
void function_table_cleanup(struct function_table *table);
