/* Turns one sample into a stack. It takes the sample's registers and stack words, and a way to get
 * the unwind rule for an address. It does no I/O and knows no names. A frame is never guessed:
 * where the evidence ends, the stack ends, and says why. */
#pragma once

#include "finalize/cfi/tables.h"
#include "finalize/unwind/frame.h"
#include "format/profile/profile.h"
#include "format/trace/sample.h"

enum {
    MAX_FRAMES = 1 << 16
};

/* Where one of a sample's runtime frames belongs among its native frames. */
struct placement {
    uint32_t native;  /* an index into the stack's frames */
    uint32_t runtime; /* an index into the sample's runtime frames */
    bool is_run;      /* the native frame runs it; otherwise it is that frame's caller */
};

typedef ARRAY(struct unwound_frame) unwound_frame_list;

struct unwound_stack {
    unwound_frame_list frames; /* innermost first; empty if the sample has no address */
    enum stack_ending ending;
    bool has_gap; /* frames may be missing in its middle, so no root can make it complete */
    enum root_evidence root_evidence; /* below ROOT_PROVEN, the outermost frame's name decides */
    enum runtime_id runtime;          /* RUNTIME_NONE unless the stack has frames of a runtime */
    /* ENDING_COMPLETE unless frames of a runtime are missing. It then overrides `ending`. */
    enum stack_ending runtime_ending;
    /* The rest is used only while unwinding. */
    ARRAY(struct placement) placements; /* from the innermost out */
    unwound_frame_list spare;
    const struct unwind_rule *root_rule; /* of the outermost frame, if that rule is a RULE_ROOT */
    uint64_t root_sp;                    /* where the walk by rules ended; 0 if unknown */
};

void unwound_stack_cleanup(struct unwound_stack *stack);

/* How close a frame's code is to the native function that runs a runtime's heap frames. */
enum interpreter_match {
    INTERPRETER_NONE,
    INTERPRETER_FILE, /* in the same file, and so perhaps in an unnamed part of that function */
    INTERPRETER_FUNCTION,
};

struct unwinder {
    const struct architecture *architecture; /* of the sample; NULL if it is not known */
    enum call_graph call_graph;
    const code_address_list *addresses; /* the chunk's */
    const uint8_t *frame_types;         /* for each of those addresses, an enum frame_type */
    /* Gives the rule for the frame's position and is_return. It must stay valid until
     * unwinder_run() returns. */
    struct error *(*find_rule)(void *context, struct unwound_frame frame,
                               const struct unwind_rule **rule);
    /* Answers as unwind_tables_frame_size() does. It is called only for a polled sample, which
     * lacks fp. */
    struct error *(*find_frame_size)(void *context, struct unwound_frame frame, int32_t *size);
    /* Answers as unwind_tables_call_before() does, for the address at a position. */
    enum call_evidence (*find_call)(void *context, uint32_t position);
    /* It is called only for a sample with heap frames. */
    enum interpreter_match (*find_interpreter)(void *context, struct unwound_frame frame);
    void *context;
    /* The fast path's cache: two for each address, zeroed at first, and used with one architecture.
     * NULL turns the fast path off. */
    struct fast_step *fast_steps;
};

/* Replaces the contents of `stack`, and reuses its memory. */
MUST_USE struct error *unwinder_run(const struct unwinder *unwinder,
                                    const struct trace_sample *sample, struct unwound_stack *stack);
