/* The plain members of a manifest as a table, which writing, parsing and freeing all follow. */
#pragma once

#include "format/manifest/manifest.h"

#define MANIFEST_FORMAT_NAME "prof-result"

enum manifest_field_type {
    FIELD_TEXT,
    FIELD_TEXT_LIST,
    FIELD_NUMBER,
    FIELD_BOOLEAN,
    FIELD_CHOICE,
};

struct manifest_field {
    const char *group; /* the object that holds it, or NULL; a group's fields stand together */
    const char *key;   /* NULL after the last field */
    enum manifest_field_type type;
    size_t offset; /* in struct manifest */
    const struct choice *choices;
};

extern const struct manifest_field manifest_fields[];

/* The CRC-32 of JSON text without the white space between its tokens. */
uint32_t manifest_checksum(struct bytes text);
