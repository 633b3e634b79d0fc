/* Captures where a blocked thread waits: its stack, its system call, and the object of that call.
 * This comes from a sample at the context switch, or from polling /proc, which does not stop the
 * thread. A blocked stack holds the target's data unfiltered until it is recorded. It does not say
 * how long the wait is. */
#pragma once

#include "collect/runtimes/runtimes.h"
#include "collect/stacks/stacks.h"
#include "format/recording/tracker.h"
#include "format/trace/sample.h"

/* A zeroed stack is not `present`. One stack can be filled for wait after wait. */
struct blocked_stack {
    bool present;
    bool is_cut;              /* the stack goes on beyond the copy */
    bool lacks_frames;        /* of a runtime, which can be read only while the thread is blocked */
    struct raw_sample sample; /* without a weight; it points into the buffers */
    struct sample_attributes attributes; /* without a span and a count */
    /* When /proc was read, on clock_now(); 0 for a part that the kernel took at the switch. */
    uint64_t call_time;       /* just before the call was read */
    uint64_t stack_time;      /* just after the stack was read */
    uint64_t descriptor_time; /* just after the descriptor's name was read */
    uint64_t rest_time;       /* just after blocked_stack_read_rest(); or 0 */
    struct raw_sample cut;    /* with rest_time: the sample as it was before */
    struct buffer bytes;
    struct buffer whole_bytes; /* the sample with the rest of its stack */
    runtime_frame_list frames; /* what the sample's runtime frames point into, if not `bytes` */
    runtime_frame_list whole_frames; /* the same, after blocked_stack_read_rest() */
    char *object_name;               /* owns the string in `attributes` */
};

struct blocked_stack_reader {
    const struct tracker *tracker;
    struct stack_reader *stacks; /* or NULL */
    struct runtimes *runtimes;   /* or NULL */
    size_t stack_bytes;
    struct map descriptors; /* (pid, descriptor) -> a hash of its name when that was last read */
    struct buffer stack;    /* scratch space */
};

/* At most `stack_bytes` of a stack are copied at first, and the rest only with `stacks`. That, the
 * tracker and `runtimes` must outlive the reader. */
void blocked_stack_reader_init(struct blocked_stack_reader *reader, const struct tracker *tracker,
                               struct stack_reader *stacks, struct runtimes *runtimes,
                               size_t stack_bytes);
void blocked_stack_reader_cleanup(struct blocked_stack_reader *reader);

/* `record` is a sample that the kernel took as the thread left its CPU. */
MUST_USE struct error *blocked_stack_from_sample(struct blocked_stack_reader *reader,
                                                 const struct kernel_record *record,
                                                 struct blocked_stack *stack);
/* Captures nothing if the thread is awake or gone, or if the system denies access. The latter sets
 * `*denied`. */
MUST_USE struct error *blocked_stack_from_proc(struct blocked_stack_reader *reader, uint32_t pid,
                                               uint32_t tid, struct blocked_stack *stack,
                                               bool *denied);
/* For a stack that is present, of a process whose runtime may yet be recognized: leaves its frames
 * to blocked_stack_read_rest(). Until then, those of `expected` count as missing. */
void blocked_stack_expect_runtime(struct blocked_stack *stack, enum runtime_id expected);

static inline bool blocked_stack_is_whole(const struct blocked_stack *stack) {
    return stack->present && !stack->is_cut && !stack->lacks_frames;
}

/* Reads what a stack that is present lacks. A blocked thread's stack does not change, so this may
 * come long after the capture. */
void blocked_stack_read_rest(struct blocked_stack_reader *reader, uint32_t pid, uint32_t tid,
                             struct blocked_stack *stack);
/* True if the stack was captured during the wait that ended at `end_time`, on clock_now(), and not
 * during a later one. If so, the parts that were read after that time are dropped. */
bool blocked_stack_trim_to(struct blocked_stack *stack, uint64_t end_time);
void blocked_stack_cleanup(struct blocked_stack *stack);
