/* Advice to malloc and the kernel. It changes how long a run takes and how much it keeps in memory,
 * and nothing else. */
#pragma once

#include "format/support/file.h"

/* For a short run, which would spend a fifth of its time on page faults: the process keeps the
 * blocks that it frees, and gets huge pages for the next tens of megabytes. */
void heap_expect_growth(void);
/* Gives back what is free, so that a child process does not hold on to it. */
void heap_shrink(void);
/* Gives back the whole pages of a part of a mapped file that has not been written to. They come
 * again from the kernel's cache if they are used. */
void bytes_evict(struct bytes bytes);
/* Maps them now, which is cheaper than a fault for each. It needs Linux 5.14. */
void bytes_expect(struct bytes bytes);
/* For what is filled at once, where a fault for each small page would cost as much as the filling.
 * It is empty if there is no memory. */
struct mapped_file room_map(size_t size);
