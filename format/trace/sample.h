/* One sample of a trace, and its encoding within a chunk.
 *
 * A sample holds no run-time addresses of code. The recorder has already turned each into a module
 * and an offset. A chunk lists the distinct ones once, and a sample refers to them by their
 * position in that list, so a chunk can be read alone, with no history of mappings. Each sample is
 * stored as its difference from the same thread's previous sample in the chunk.
 *
 * Nothing here unwinds, or knows what an event or an attribute means. */
#pragma once

#include "format/architecture.h"
#include "format/support/array.h"
#include "format/support/map.h"
#include "format/trace/records.h"

/* The value of a kept stack word or register is either a stack address, or this bit plus the
 * position of a code address. */
#define VALUE_CODE (UINT64_C(1) << 63)

enum {
    MAX_SAMPLE_WORDS = 1 << 16,
    MAX_CHAIN_ENTRIES = 1 << 13
};

struct code_address {
    uint64_t module; /* the module's id, or 0 for an address in no mapping */
    uint64_t offset; /* see enum module_kind */
};

struct stack_word {
    uint64_t address; /* where on the stack it lay; a multiple of the word size */
    uint64_t value;   /* see VALUE_CODE */
};

/* Counts the words that lie at `address` or above. `words` is sorted by descending address. */
static inline size_t stack_words_from(const struct stack_word *words, size_t count,
                                      uint64_t address) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (words[middle].address >= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Positions of code addresses, the outermost frame first. */
struct call_chain {
    const uint32_t *entries;
    size_t count;
};

/* The bits of sample_attributes.flags. Their values are stored. */
enum sample_attribute_flag {
    SAMPLE_IS_ESTIMATE = 1 << 0, /* the weight and count include occurrences that were not seen */
    SAMPLE_WAS_POLLED = 1 << 1, /* read through /proc: of the registers, only sp and pc are known */
    SAMPLE_HAS_OBJECT = 1 << 2,
    SAMPLE_HAS_OBJECT_BASE = 1 << 3,
    SAMPLE_OBJECT_IS_FIFO = 1 << 4,
};

/* What a sample can say beyond when, where and how much. The event decides which of these are used;
 * the examples are those of an off-CPU wait. To add an attribute, add a flag, a field, and a last
 * row to attribute_fields in sample_layout.h. Decoded strings are never NULL. */
struct sample_attributes {
    uint64_t flags;        /* enum sample_attribute_flag */
    uint64_t span;         /* nanoseconds from the sample's time, over which its weight is spread */
    uint64_t count;        /* the occurrences that begin in the span; at most UINT32_MAX */
    const char *operation; /* such as the name of a system call; "" if it is not known */

    /* With SAMPLE_HAS_OBJECT: what the operation acts on. */
    uint64_t object;         /* an address or a file descriptor */
    uint64_t object_kind;    /* such as an enum futex_use; 0 if it is not known */
    const char *object_name; /* such as the path that a descriptor is open on; or "" */

    /* With SAMPLE_HAS_OBJECT_BASE, which the recorder sets: the start of the nearest mapping of a
     * file's code below `object`. With it, the finalizer can name an object that is a variable. */
    uint32_t object_base;   /* the position of that code address */
    uint64_t object_offset; /* bytes from there up to `object` */
};

struct trace_sample {
    uint64_t time;   /* nanoseconds since the collection began */
    uint64_t thread; /* the id of a struct trace_thread */
    uint64_t cpu;
    uint64_t event;  /* a position among the manifest's events */
    uint64_t weight; /* in the event's unit */

    struct call_chain kernel; /* ends with the sampled address; empty in user mode */
    bool kernel_cut; /* `kernel` reached the kernel's limit, so its outer frames are missing */
    bool has_pc;     /* false if the sample has no user-mode part */
    uint32_t pc;     /* the position of the user-mode code address */
    struct call_chain chain; /* the user-mode return addresses that frame pointers led to */

    /* The fields of this group are valid only with has_stack. */
    bool has_stack;
    bool is_32_bit;   /* the thread ran 32-bit code, so words have 4 bytes */
    bool window_full; /* the copy ended at the requested size, and the stack may go on */
    uint64_t unread;  /* an enum unread_cause, or a later version's */
    uint64_t sp;
    uint64_t copied;        /* the bytes [sp, sp + copied) were filtered */
    uint32_t register_mask; /* the kept registers, by DWARF number; never sp */
    uint64_t registers[MAX_REGISTERS];
    const struct stack_word *words; /* the kept words of the copy, the highest address first */
    size_t word_count;

    bool has_attributes; /* such a sample may have no code address at all */
    struct sample_attributes attributes;

    /* All zeros unless the sample has a runtime's frames, or lacks them for a cause. */
    uint64_t runtime;                           /* an enum runtime_id, or a later version's */
    uint64_t runtime_gap;                       /* an enum runtime_gap, or a later version's */
    const struct runtime_frame *runtime_frames; /* the outermost first */
    size_t runtime_frame_count;
};

typedef ARRAY(struct code_address) code_address_list;
typedef ARRAY(struct stack_word) stack_word_list;
typedef ARRAY(uint32_t) position_list;

/* What the next sample of a chunk is encoded relative to. See sample_layout.h. */
struct sample_history {
    struct map threads; /* thread id -> struct thread_history */
    struct map weights; /* event -> its last weight + 1 */
    uint64_t time;
};

/* A zeroed encoder is ready for a chunk. */
struct sample_encoder {
    struct sample_history history;
    struct map positions;        /* (module, offset) -> position + 1 */
    code_address_list addresses; /* by position */
    position_list stored_as;     /* by position: 1 + the address's index in `stored`, or 0 */
    code_address_list stored;    /* the addresses in the order in which samples first use them */
    struct buffer records;       /* the encoded samples so far */
    struct buffer body;          /* scratch space for one record */
    uint32_t sample_count;
};

/* Gives a code address its position in the current chunk, and tells whether it is new there. */
MUST_USE struct error *sample_encoder_intern(struct sample_encoder *encoder,
                                             struct code_address address, uint32_t *position,
                                             bool *is_new);
/* Makes a position stand for another address, also in the samples that have been put. */
void sample_encoder_replace(struct sample_encoder *encoder, uint32_t position,
                            struct code_address address);
/* The words of the thread's previous stack in this chunk; valid until the next sample is put. */
stack_word_list sample_encoder_last_words(const struct sample_encoder *encoder, uint64_t thread);
MUST_USE struct error *sample_encoder_put(struct sample_encoder *encoder,
                                          const struct trace_sample *sample);
/* Appends the chunk's addresses and samples, and makes the encoder ready for the next chunk. */
MUST_USE struct error *sample_encoder_finish(struct sample_encoder *encoder, struct buffer *out);
void sample_encoder_cleanup(struct sample_encoder *encoder);

struct sample_decoder {
    code_address_list addresses; /* every position in a decoded sample is a valid index here */
    uint32_t addresses_used;     /* the samples so far refer only to positions below this */
    struct cursor cursor;
    struct sample_history history;
    stack_word_list spare; /* scratch space for the next stack */
};

/* `records` is what sample_encoder_finish() wrote, and must outlive the decoder. */
MUST_USE struct error *sample_decoder_begin(struct sample_decoder *decoder, struct bytes records);
/* The pointers in `sample` are valid until the next call. `*found` is false at the end. */
MUST_USE struct error *sample_decoder_next(struct sample_decoder *decoder,
                                           struct trace_sample *sample, bool *found);
void sample_decoder_cleanup(struct sample_decoder *decoder);
