/* A frame, in its two forms. The unwinder gives each sample a list of `struct unwound_frame`, which
 * still know where on the stack they were. Interning turns each into a `struct frame`, which many
 * samples share and which therefore has no stack pointer. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum frame_type {
    FRAME_NATIVE, /* user-mode code of an ELF image, or at an unmapped address */
    FRAME_KERNEL,
    FRAME_JIT,     /* user-mode code that was generated at run time */
    FRAME_RUNTIME, /* a function of Python, Java or JavaScript */
};

struct unwound_frame {
    uint32_t position; /* of its code address in the chunk; for FRAME_RUNTIME, its location's id */
    uint8_t type;      /* enum frame_type */
    /* True for a return address, which is looked up minus one to land in the call. False for an
     * address that was about to run: the sampled one, or one that a signal interrupted. */
    bool is_return;
    /* True if the frame is not on the stack, and was inferred from its neighbour at `position`.
     */
    bool is_inferred;
    uint8_t relation; /* enum frame_relation */
    union {
        /* The value of sp while the frame's code ran. It is 0 if unknown: in the kernel, in frames
         * taken from the kernel's frame-pointer chain, and on aarch64 after a step by fp. */
        uint64_t sp;
        uint64_t inferred_address; /* in the neighbour's module */
    };
};

/* The frame's stack pointer, or 0 if that is not known. */
static inline uint64_t unwound_frame_sp(struct unwound_frame frame) {
    return frame.is_inferred ? 0 : frame.sp;
}

/* The address of the only frame, in module 0, of a sample that has no stack. */
#define STACKLESS_ADDRESS UINT64_MAX

struct frame {
    /* The address to symbolize, as the module was linked: for a caller, the return address minus
     * one. A JIT address may be tagged by symbol_map_tag(). A runtime's frame has its location's id
     * here. */
    uint64_t address;
    uint32_t module;      /* an index into the module list */
    enum frame_type type; /* follows from the module */
};

_Static_assert(sizeof(struct unwound_frame) == 16, "one is written for each frame of each sample");
