/* The pieces of the command that the page shows, quoted for a shell. command.js joins them. */
#pragma once

#include "report/page/data_writer.h"

MUST_USE struct error *page_write_command(struct page_data *data, const struct query *query);
/* The option that keeps only the samples with this value of a key. */
MUST_USE struct error *page_write_filter(struct page_data *data, const char *key,
                                         const char *value);
