/* What the two samplers, perf and ptrace, have in common: their options, and the interface that
 * each implements. A backend turns the target's activity into kernel records, and hands them to the
 * recording in order of time. Other stages use sampler.h and not this. */
#pragma once

#include "collect/events/events.h"
#include "collect/recording/recording.h"
#include "collect/stacks/stacks.h"

enum sampler_choice {
    SAMPLER_AUTO,
    SAMPLER_PERF,
    SAMPLER_PTRACE,
};

struct sampler_options {
    enum sampler_choice choice;
    struct event_options events;
    enum call_graph call_graph;
    bool skips_deep_stacks; /* --deep-stacks none */
    bool skips_runtimes;    /* --runtimes none */
    bool start_paused;
};

/* The first member of each backend's own struct. */
struct sampler {
    const struct sampler_backend *backend;
    struct recording *recording; /* set before start() */
    struct stack_reader *stacks; /* NULL unless deep stacks are read; the backend destroys it */
    ARRAY(int) descriptors;      /* one of them becomes readable when there is something to drain */
    uint64_t next_drain;         /* on clock_now(): drain by then even if none is readable; or 0 */
    /* While this is true, the caller is not to poll a signalfd, but to check it at each drain,
     * which is due within 30 ms. Each sample then signals a thread of the sampler, and any signal
     * wakes whoever polls a signalfd. The scheduler might run that thread first, and delay the
     * other. */
    bool samples_send_signals;
};

/* sampler.h says what each operation does. */
struct sampler_backend {
    const char *name;
    /* Sets `*sampler` as soon as there is something to destroy. */
    struct error *(*open)(const struct sampler_options *options, struct target *target,
                          struct manifest *manifest, struct sampler **sampler);
    struct error *(*start)(struct sampler *sampler);
    /* Turns samples on or off. Processes and mappings are followed either way. */
    void (*enable)(struct sampler *sampler, bool enabled);
    struct error *(*drain)(struct sampler *sampler);
    /* NULL if the backend holds nothing back. */
    struct error *(*flush)(struct sampler *sampler, bool all);
    struct error *(*stop)(struct sampler *sampler);
    void (*destroy)(struct sampler *sampler);
};

extern const struct sampler_backend perf_backend;
extern const struct sampler_backend ptrace_backend;
/* Returns the reason why the ptrace sampler cannot sample this target, or NULL. It does not stop or
 * otherwise touch the target. */
MUST_USE struct error *ptrace_backend_check(const struct target *target,
                                            const struct manifest *manifest);

enum {
    /* With --call-graph fp, this much of the stack is enough to step out of a leaf function that
     * has no frame. */
    LEAF_STACK_COPY = 1024
};

/* For a backend's open(), once the manifest has the size of a copy of the stack. */
MUST_USE static inline struct error *create_stack_reader(struct sampler *sampler,
                                                         const struct sampler_options *options,
                                                         const struct manifest *manifest) {
    uint32_t window = (uint32_t)manifest->sampling.stack_bytes;
    if (options->call_graph != CALL_GRAPH_DWARF || options->skips_deep_stacks || !window)
        return NULL;
    return stack_reader_create(manifest->host.architecture, window, &sampler->stacks);
}

/* How many bytes of a thread's stack a sample copies. `max` is the backend's limit. */
static inline uint32_t stack_copy_size(enum call_graph call_graph, uint32_t max) {
    if (call_graph == CALL_GRAPH_NONE)
        return 0;
    return call_graph == CALL_GRAPH_FP ? LEAF_STACK_COPY : max;
}
