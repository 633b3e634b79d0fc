/* Compresses chunks and appends them to the result's files, in another thread and in order. After
 * a failed write nothing more is written, and what came before stays readable. */
#pragma once

#include "format/manifest/manifest.h"
#include "format/trace/chunk.h"

struct store;

/* `directory` is the result's, and must outlive the store. */
MUST_USE struct error *store_create(const char *directory, struct store **store);
void store_destroy(struct store *store);

/* These take the contents over. */
MUST_USE struct error *store_put_chunk(struct store *store, struct chunk_draft *draft);
MUST_USE struct error *store_put_symbols(struct store *store, struct buffer *records);

/* Reports a failed write, once. */
MUST_USE struct error *store_collect(struct store *store);
/* Waits until all is written and on the disk. */
MUST_USE struct error *store_settle(struct store *store);
uint64_t store_bytes(const struct store *store);
/* Enters which chunks and samples the files hold. */
void store_describe(const struct store *store, struct manifest *manifest);
