/* A recording of what a runtime's reader sees of a process, and its replay. record.c makes one.
 *
 * Its numbers are varints, and its strings end with a zero byte. It begins with the machine's name,
 * the runtime's id, the image's bias, code_start and code_end, and a count of symbols, each with
 * its name, address and size. Samples follow up to the end. Each has its tid, is_main, time, pc,
 * register_mask, MAX_REGISTERS registers, the size of its stack, and a count of blocks. A block is
 * an address and RECORDED_BLOCK_SIZE bytes, and holds for later samples too. Other memory cannot be
 * read. The files in recordings/ are compressed with gzip. */
#pragma once

#include "collect/runtimes/reader/runtime.h"

enum {
    RECORDED_BLOCK_SIZE = 512
};

/* Lets a caller change what the reader is given. Step 0 is the attach, and step N is sample N. */
struct replay_hooks {
    void (*before_attach)(struct runtime_symbol *symbols, size_t count);
    void (*before_step)(size_t step, struct runtime_thread *thread, uint8_t *stack);
};

/* Appends a line for each sample: its frames from the outermost on, each as "FUNCTION FILE:LINE;",
 * and "[gap]" if there is one. It aborts if the reader breaks a rule of its interface. `hooks` and
 * `text` may be NULL. */
void recording_replay(struct bytes recording, const struct replay_hooks *hooks,
                      struct buffer *text);
/* Replaces the contents of `recording`, or aborts. */
void recording_load(const char *path, struct buffer *recording);
