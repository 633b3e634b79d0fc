/* The unwind stage: turns every sample of a trace into a stack, and interns the stacks in one
 * prefix tree. Chunks are unwound in parallel and merged in their own order, so the output is the
 * same with any number of threads. It knows no function names, and changes no profile. */
#pragma once

#include "finalize/events/handler.h"
#include "finalize/modules/modules.h"
#include "finalize/unwind/frame.h"

struct unwind_input {
    const struct manifest *manifest;
    const struct trace *trace;
    const struct module_list *modules;
    const struct event_handler *handlers; /* by enum event_id */
    unsigned threads;
};

/* A stack, as its innermost frame and the stack of its caller. */
struct stack_node {
    uint32_t caller;     /* an earlier node, or 0 in the outermost frame */
    uint32_t frame;      /* an index into the frames */
    uint32_t attributes; /* for attributes_get(), or 0; set only in a sample's innermost node */
    /* These four are those of struct unwound_stack, and the same in all nodes of a stack. An ending
     * is not final until the outermost frame has a name, which may show it to be an entry point. */
    uint8_t ending;
    uint8_t root_evidence;
    uint8_t runtime_ending;
    uint8_t runtime : 4;
    uint8_t relation : 4; /* enum frame_relation */
};

_Static_assert(sizeof(struct stack_node) == 16, "nodes are compared and hashed as two words");

typedef ARRAY(struct stack_node) stack_node_list;

struct unwound_stacks {
    ARRAY(struct frame) frames; /* each once */
    stack_node_list nodes; /* node 0 is all zeros, and is the caller of every outermost frame */
    struct interner attributes;            /* encoded struct stack_attributes, each once */
    struct attribute_sums *attribute_sums; /* by event */
    bool *module_has_frames;               /* by module */
};

/* Receives the samples of each chunk in order, on one thread at a time. A sample's `stack` is a
 * node, and its `thread` is 1 + the thread's position in the trace. A malformed chunk is no error:
 * it gives fewer samples than its header states. */
typedef struct error *unwound_sample_sink(void *context, const struct chunk *chunk,
                                          const struct profile_sample *samples, size_t count);

/* Fills zeroed `stacks`. `sink` may be NULL. */
MUST_USE struct error *unwind_trace(const struct unwind_input *input, unwound_sample_sink *sink,
                                    void *context, struct unwound_stacks *stacks);
void unwound_stacks_cleanup(struct unwound_stacks *stacks);

/* The attributes of a sample, as its event's handler extracted them. */
struct stack_attributes {
    enum event_id event;
    uint32_t variable_module;  /* whose data the sample's object lies in, or 0 */
    uint64_t variable_address; /* as that module was linked */
    struct bytes key;          /* only the handler understands it */
};

/* `number` runs from 1 to interner_count(&stacks->attributes). */
struct stack_attributes attributes_get(const struct unwound_stacks *stacks, uint32_t number);
