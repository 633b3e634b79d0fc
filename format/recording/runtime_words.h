/* Filters the stack of a process with a runtime. The frames that a runtime keeps there are listed
 * in the sample, so the unwinder needs few of their words. And a runtime leaves so many stale
 * pointers behind in the native frames, that a pointer is kept only if it can lead to a return
 * address. */
#pragma once

#include "format/recording/stack_filter.h"
#include "format/trace/runtime_frame.h"

struct runtime_stack {
    const struct stack_filter *filter;
    struct bytes bytes;                 /* the copy */
    uint64_t fp;                        /* 0 if it is unknown */
    const struct runtime_frame *frames; /* the outermost first */
    size_t frame_count;
    /* No generated code is on the stack but the frames', and calls push their return addresses. Any
     * other word that points into such code is then stale. */
    bool lists_all_code;
};

/* Replaces `kept` with the words to keep, the highest address first. `scratch` is overwritten. */
MUST_USE struct error *runtime_words_filter(const struct runtime_stack *stack,
                                            kept_word_list *scratch, kept_word_list *kept);
