/* What each runtime's folder implements: a reader that learns the runtime's layout in one process,
 * and lists a thread's frames. A reader sees the target only through the arguments below and makes
 * no system call, so it runs on recorded memory as well. Calls for one process never overlap. Only
 * 64-bit processes are read. */
#pragma once

#include "collect/runtimes/reader/memory.h"
#include "format/architecture.h"
#include "format/recording/runtime_names.h"
#include "format/support/array.h"

struct runtime_symbol {
    const char *name;
    uint64_t address; /* as the file was linked */
    uint64_t size;
};

/* The file that holds a runtime, as one process has loaded it. */
struct runtime_image {
    const struct architecture *architecture;
    const char *path;
    uint64_t bias;       /* add it to an address as linked */
    uint64_t code_start; /* [code_start, code_end) in the process spans the file's code */
    uint64_t code_end;
    const struct runtime_symbol *symbols; /* those that the reader asked for, sorted by name */
    size_t symbol_count;
};

/* NULL if the file lacks the symbol. */
const struct runtime_symbol *runtime_image_symbol(const struct runtime_image *image,
                                                  const char *name);
/* The symbol's address in the process, or 0. */
uint64_t runtime_image_address(const struct runtime_image *image, const char *name);

/* One thread at one sample. */
struct runtime_thread {
    uint32_t tid;           /* as the collector sees it */
    uint32_t namespace_tid; /* as the process does */
    bool is_main;           /* the process's first thread, or the one that forked it */
    bool in_kernel;         /* the registers are those from its entry into the kernel */
    uint64_t time;          /* nanoseconds, on a monotonic clock */
    uint64_t pc;
    uint64_t sp;
    uint64_t registers[MAX_REGISTERS]; /* by DWARF number */
    uint32_t register_mask;            /* the known ones; a polled thread has only sp */
    /* The stack from sp up, as it was at the sample; it may be cut. Reads of target_memory within
     * it are served from here. */
    struct bytes stack;
};

/* The arguments of one read. */
struct runtime_read {
    const struct runtime_thread *thread;
    struct target_memory *memory;
    struct runtime_names *names;
    runtime_frame_list *frames; /* the output, innermost first; it starts empty */
    uint64_t now;               /* when this read began, on the clock of the thread's `time` */
};

/* Appends a frame. False if there are MAX_RUNTIME_FRAMES already, or memory has run out. */
bool runtime_read_add(const struct runtime_read *read, struct runtime_frame frame);

enum attach_outcome {
    ATTACH_DONE,
    ATTACH_LATER,   /* the runtime has not initialized itself yet, and so has no frames */
    ATTACH_REFUSED, /* an unknown version, or a layout that fails its checks */
};

enum {
    RUNTIME_PROBLEM_SIZE = 256
};

struct runtime_reader {
    enum runtime_id id;
    const char *title; /* for messages, such as "Python" */
    /* Both lists end with NULL. A file holds the runtime if it defines any of the markers. The
     * image then lists the symbols that begin with any of the prefixes. A name that begins with a
     * dot is a section's. */
    const char *const *markers;
    const char *const *symbol_prefixes;
    /* True if the frames can be read only while the thread stands still. Otherwise they follow from
     * the copy of the stack, and read() is called up to some tenths of a second after the sample,
     * while the thread runs on. */
    bool needs_still_thread;

    /* `image` outlives `*state`, which is set only with ATTACH_DONE. With ATTACH_REFUSED, `problem`
     * gets the cause and the cure, for a warning. */
    enum attach_outcome (*attach)(const struct runtime_image *image, struct target_memory *memory,
                                  void **state, char problem[RUNTIME_PROBLEM_SIZE]);
    void (*detach)(void *state);
    /* A thread that runs none of the runtime's code has no frames and no gap. With a gap, the
     * frames are the innermost ones, as far as they are certain.
     *
     * The caller discards the frames if the thread turns out to have run meanwhile, and the
     * process's other threads never stand still. So what a reader caches must be checked on use. */
    enum runtime_gap (*read)(void *state, const struct runtime_read *read);
    /* The thread has exited. May be NULL. */
    void (*forget_thread)(void *state, uint32_t tid);
};
