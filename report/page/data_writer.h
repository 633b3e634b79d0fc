/* How the page's data spells names, texts and addresses. It does not know what the data holds. */
#pragma once

#include "format/support/json_writer.h"
#include "report/query/query.h"

/* Zeroed but for the first two members. */
struct page_data {
    struct json_writer json;
    const struct answer *answer;
    struct interner texts; /* paths and identities, which go by number */
    struct buffer scratch; /* whoever finishes checks it */
};

/* Writes any bytes as a text report shows them. */
void page_write_name(struct page_data *data, const char *key, const char *name);
/* Writes the number that a text has in `texts`. */
MUST_USE struct error *page_write_numbered(struct page_data *data, const char *key,
                                           const char *text);
void page_write_address(struct page_data *data, const char *key, uint64_t address);
void page_data_cleanup(struct page_data *data);
