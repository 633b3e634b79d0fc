/* The registers of one frame, and the step from that frame to its caller. The only memory that it
 * can read is the stack words that the sample kept. */
#pragma once

#include "finalize/cfi/tables.h"
#include "format/trace/sample.h"

enum step_outcome {
    STEP_DONE,
    STEP_PAST_COPY, /* the step needs a word outside the part of the stack that was copied */
    STEP_STUCK,     /* it needs a value that was not kept, or leads to no return address */
};

struct frame_registers {
    /* Encoded as in a sample: see VALUE_CODE. A `stored` register holds the address of its stack
     * slot instead of its value, because most saved registers are never needed. */
    uint64_t values[MAX_REGISTERS];
    uint32_t known;   /* a bit for each register */
    uint32_t stored;  /* a bit for each register */
    uint32_t pc;      /* the position of a code address */
    bool interrupted; /* pc was about to run, and is not a return address */
    /* How many entries of the kernel's frame-pointer chain the steps have passed, each by restoring
     * fp. The chain is lost if one of those entries was not the caller that its step found. */
    uint32_t chain_passed;
    bool chain_lost;
};

/* A walk up the stack of one sample. */
struct walk {
    const struct architecture *architecture;
    const struct trace_sample *sample;
    const code_address_list *addresses;
    struct frame_registers frame;
};

/* Sets `frame` to the sampled frame. */
void walk_start(struct walk *walk);
/* False if the register is not known in the current frame. */
bool walk_register(const struct walk *walk, uint64_t number, uint64_t *value);
/* Reads a word of the stack. */
enum step_outcome walk_word(const struct walk *walk, uint64_t address, uint64_t *value);
/* True if neither the sample has fp, nor any frame so far has saved it. */
bool walk_lacks_fp(const struct walk *walk);
void walk_set_fp(struct walk *walk, uint64_t value);
enum step_outcome walk_cfa(const struct walk *walk, const struct unwind_rule *rule, uint64_t *cfa);

/* Each step changes the walk only if it succeeds. */
enum step_outcome walk_step_by_rule(struct walk *walk, const struct unwind_rule *rule);
/* Follows the rule with a CFA that was found otherwise. `known_cfa` is NULL if there is none. */
enum step_outcome walk_step_from_cfa(struct walk *walk, const struct unwind_rule *rule,
                                     const uint64_t *known_cfa);
enum step_outcome walk_step_by_fp(struct walk *walk);
/* Steps out of code that has left the link register and fp unchanged, whatever it did to sp. */
enum step_outcome walk_step_by_link(struct walk *walk);
/* Steps out of code that has done nothing but push `pushed` words since it was called. */
enum step_outcome walk_step_out_of_leaf(struct walk *walk, unsigned pushed);
/* Steps out of a runtime's machine frame. Without a frame record, fp is still the caller's. */
enum step_outcome walk_step_to_cfa(struct walk *walk, uint64_t cfa, bool has_record);
