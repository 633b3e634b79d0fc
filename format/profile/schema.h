/* How the profile's tables are laid out in memory and in the file, for its reader and writer. */
#pragma once

#include "format/profile/profile.h"

#define PROFILE_MAGIC "PROFINAL"

enum {
    PROFILE_MAGIC_SIZE = 8,
    SECTION_HEADER_SIZE = 28,
    SECTION_ROWS = 65536, /* the most in one section */
};

struct column_schema {
    const char *name;
    size_t offset; /* in the row */
    size_t size;   /* 4 or 8 */
    /* A value is below the row count of `target`, unless that is TABLE_END. Within one table it is
     * 0 or below its own row. */
    enum profile_table target;
    uint32_t limit; /* and below this, unless it is 0 */
};

struct table_schema {
    const char *name;
    size_t array_offset; /* in struct profile; not for strings and samples */
    size_t row_size;
    bool null_row;
    const struct column_schema *columns;
    size_t column_count;
};

extern const struct table_schema table_schemas[TABLE_COUNT];

/* Any of the profile's arrays, copied out so that it can be handled without its row type. */
typedef ARRAY(uint8_t) row_array;
row_array profile_rows(const struct profile *profile, enum profile_table table);
void profile_set_rows(struct profile *profile, enum profile_table table, row_array rows);

static inline bool table_is_small(uint32_t table) {
    return (table > TABLE_END && table < TABLE_LOCATIONS) || table == TABLE_CONCURRENCY;
}

/* Appends the section that ends a file. */
void profile_put_end(struct buffer *out);
