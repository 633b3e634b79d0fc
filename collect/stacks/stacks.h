/* Completes the copy of a stack from the target's memory. The kernel's copy ends after 64 KB, at a
 * page that was never touched, and at the top of a signal stack. This stage tells whether a
 * sample's copy is cut in one of these ways, and reads the rest.
 *
 * It does not hold the thread still: the caller must know that the thread has not run between the
 * sample and the end of the read. What is read is the target's data, unfiltered like the kernel's
 * copy. Any thread may call these functions. */
#pragma once

#include "format/architecture.h"
#include "format/recording/kernel_record.h"
#include "format/support/buffer.h"

struct stack_reader;

/* `window` is the size in bytes of a full copy. */
MUST_USE struct error *stack_reader_create(const char *machine, uint32_t window,
                                           struct stack_reader **reader);
void stack_reader_destroy(struct stack_reader *reader);
/* Call this when a thread has exited or called exec. */
void stack_reader_forget(struct stack_reader *reader, uint32_t pid, uint32_t tid);

enum copy_state {
    COPY_WHOLE,       /* or the top of its stack cannot be found */
    COPY_NEARLY_CUT,  /* whole, but the stack fills much of the window */
    COPY_CUT,         /* stack_reader_read() can complete it */
    COPY_UNCHECKABLE, /* the collector may not look into the process */
};

/* A signal stack that lies within the thread's own stack is found only with `thorough`, which costs
 * a pass over the copy. For a cut copy, `*size` is about how many bytes are to be read. */
enum copy_state stack_reader_check(struct stack_reader *reader, const struct kernel_record *record,
                                   bool thorough, uint64_t *size);

/* The kernel's copy also goes on above the top of a thread's stack, into whatever memory is mapped
 * there. That is often a heap, whose pointers pass for stack addresses. This drops that part. */
void stack_reader_trim(struct stack_reader *reader, struct kernel_record *record);

/* Reads the whole stack of a sample whose copy is cut, and points the sample's stack and registers
 * into `storage`. If that fails, it returns the cause and leaves the sample alone.
 *
 * A sample has one range of stack. So the frames on a signal stack are moved to just below the
 * frames that the signal interrupted, and all pointers to them are changed to match. */
enum unread_cause stack_reader_read(struct stack_reader *reader, struct kernel_record *record,
                                    struct buffer *storage);
