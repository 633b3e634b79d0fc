/* What the page's script reads: one JSON object, which profile.js describes. It is the answer's
 * stacks as they are; the script does all the summing, for it must sum any selection anyway. */
#pragma once

#include "format/support/json_writer.h"
#include "report/output/formats.h"

/* Zeroed but for the first two members. */
struct page_data {
    struct json_writer json;
    const struct answer *answer;
    struct interner texts; /* paths and identities, which go by number */
    struct buffer scratch; /* whoever finishes checks it */
};

MUST_USE struct error *page_write_data(const struct printout *printout, struct buffer *out);

/* The parts of the object that have files of their own. */
MUST_USE struct error *page_write_stacks(struct page_data *data);
MUST_USE struct error *page_write_command(struct page_data *data,
                                          const struct report_settings *settings);
/* The option that keeps only the samples with this value of a key. */
MUST_USE struct error *page_write_filter(struct page_data *data, const char *key,
                                         const char *value);

/* Writes any bytes as a text report shows them. */
void page_write_name(struct page_data *data, const char *key, const char *name);
/* Writes the number that a text has in `texts`. */
MUST_USE struct error *page_write_numbered(struct page_data *data, const char *key,
                                           const char *text);
void page_write_address(struct page_data *data, const char *key, uint64_t address);
