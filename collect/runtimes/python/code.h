/* Turns a frame's code object and instruction into a location, with a bounded cache. A code object
 * can be freed and its address reused, so each is checked once in every sample that uses it. */
#pragma once

#include "collect/runtimes/python/layout.h"

enum {
    MAX_ANNOUNCED_CODES = 64
};

/* What is read of a frame. */
struct python_frame {
    uint64_t address;
    uint64_t code;
    uint64_t instruction; /* as FRAME_INSTRUCTION has it */
    uint32_t copy_index;
};

/* A zeroed cache is empty. */
struct python_code_cache {
    struct map codes;     /* by address */
    struct map locations; /* by a code's serial number and an offset in its bytecode */
    uint64_t last_serial;
    uint64_t sample; /* counts the samples */
};

void python_code_cache_begin_sample(struct python_code_cache *cache);
void python_code_cache_cleanup(struct python_code_cache *cache);

/* Fetches in one system call what it takes to check up to MAX_ANNOUNCED_CODES code objects. */
void python_announce_codes(const struct python_code_cache *cache, struct python_heap heap,
                           const uint64_t *codes, size_t count);

/* Sets `location`, to 0 for a frame that the interpreter has pushed for its own use. */
enum runtime_gap python_locate(struct python_code_cache *cache, struct python_heap heap,
                               struct runtime_names *names, const struct python_frame *frame,
                               uint32_t *location);
