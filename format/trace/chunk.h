/* The unit in which a trace is written, checked, lost and read: a header with a marker and two
 * CRCs, then one deflate stream. Inflated, it is the records of records.h and then the samples of
 * sample.h. What the records mean is no concern of this file. */
#pragma once

#include "format/limits.h"
#include "format/support/buffer.h"

enum {
    CHUNK_HEADER_SIZE = 48
};

struct chunk_header {
    uint64_t number;       /* counts up from 0 through all the files of one trace */
    uint64_t first_sample; /* how many samples the chunks before it hold */
    uint32_t sample_count;
    uint32_t state_size; /* of the inflated records before the samples */
    uint32_t size;       /* inflated, at most LARGEST_CHUNK */
};

/* A chunk before it is deflated. */
struct chunk_draft {
    struct chunk_header header;
    struct buffer contents;
};

/* Appends the chunk as it is stored. */
MUST_USE struct error *chunk_encode(const struct chunk_draft *draft, struct buffer *out);

struct chunk {
    struct chunk_header header;
    struct bytes stored; /* the deflate stream */
};

enum chunk_finding {
    CHUNK_SOUND,
    CHUNK_DAMAGED, /* only its header can be trusted */
    CHUNK_CUT,     /* the same, because the file ends inside it */
    CHUNK_NONE,
};

/* Finds the next chunk at or after `*at`, skipping anything else, and moves `*at` on. */
enum chunk_finding chunk_find(struct bytes file, size_t *at, struct chunk *chunk);
/* Whether these bytes, at least one, are what a writer leaves that is stopped inside a chunk. */
bool chunk_is_cut(struct bytes rest);
/* Replaces `out` with the first `size` bytes of the contents. */
MUST_USE struct error *chunk_inflate(const struct chunk *chunk, uint32_t size, struct buffer *out);
