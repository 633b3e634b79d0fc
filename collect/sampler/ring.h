/* One of the kernel's ring buffers. It is owned by an idle event on the collector itself, which
 * the target's events are pointed at, so it stays in working order whichever threads exit. */
#pragma once

#include "format/support/buffer.h"

#include <linux/perf_event.h>

struct ring {
    int descriptor;                    /* valid while page is not NULL */
    struct perf_event_mmap_page *page; /* the data follows it */
    size_t size;                       /* of the data; a power of two */
    uint64_t head;                     /* as of ring_refresh() */
    struct buffer joined;              /* a record that wraps around the end */
};

/* Readers wake when `watermark` bytes have come. Gives 0 or an errno. */
int ring_open(struct ring *ring, int cpu, size_t size, size_t watermark);
void ring_cleanup(struct ring *ring);

/* Sees what the kernel has written up to now. */
void ring_refresh(struct ring *ring);
/* The oldest record, which stays until ring_consume(); empty if there is none. */
MUST_USE struct error *ring_peek(struct ring *ring, struct bytes *record);
void ring_consume(struct ring *ring, struct bytes record);
