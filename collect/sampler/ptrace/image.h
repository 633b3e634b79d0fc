/* The program and the mappings of one process, as they were last posted. Nothing announces exec,
 * dlopen or dlclose to this sampler, so it compares while a thread is stopped for a sample. */
#pragma once

#include "collect/sampler/ptrace/outbox.h"

/* Of a zeroed image nothing has been posted. */
struct image {
    uint64_t layout;     /* as in proc_status */
    struct map mappings; /* (start, size) -> what is mapped there */
    uint64_t next_read;  /* on clock_now(): long lists of mappings are read less often */
};

/* Posts what has changed. `layout` is the present one. */
MUST_USE struct error *image_refresh(struct image *image, uint32_t pid, uint32_t tid,
                                     uint64_t layout, struct outbox *outbox);
void image_cleanup(struct image *image);
