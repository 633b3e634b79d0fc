/* One module's unwind tables (.eh_frame, .debug_frame and Go's own), and the rule that they give
 * for an address. Their answers never change, and any thread may query them. Nothing here walks a
 * stack. This is the one header for other folders.
 *
 * An unwind rule says how to get from a frame to its caller. It is a CFI row with only the
 * registers that change, or else what is known about code that has no row. Where the tables have no
 * row, one is worked out from the machine code. */
#pragma once

#include "finalize/cfi/machine_code.h"
#include "format/elf/cfi.h"
#include "format/go/tables.h"

/* ---- Rules */

/* The code address of a frame, as its module was linked. */
struct frame_address {
    uint64_t value;
    bool is_return; /* a call returns to it; otherwise it was about to run when it was sampled */
};

/* An address within the instruction that the frame is executing. A return address lies after its
 * call, and may even be in the next function. */
static inline uint64_t frame_address_lookup(struct frame_address address) {
    return address.value - address.is_return;
}

enum rule_kind {
    RULE_ROW,       /* a row from CFI or machine code, or a frame size from Go's tables */
    RULE_ROOT,      /* the frame is the outermost one, or its row claims so */
    RULE_STUB,      /* no row, and the code is too small to have set up a frame */
    RULE_NONE,      /* no row */
    RULE_NO_TABLES, /* the module's tables were not found */
};

/* The evidence that a frame is where a process, thread or fiber begins, weakest first. */
enum root_evidence {
    ROOT_IMPOSSIBLE, /* it has a caller, or frames are missing further in */
    ROOT_UNKNOWN,    /* unwinding just stopped there */
    ROOT_DECLARED,   /* its row has no return address, or no call precedes its address */
    ROOT_LIKELY,     /* declared and small in a static program, or just after the program's entry */
    ROOT_PROVEN,     /* it is the program's entry point, or one of Go's */
};

struct restored_register {
    uint8_t number;
    struct recovery recovery;
};

/* The role of a frame in the stack switches of Go's runtime. */
struct go_traits {
    bool switches_stack; /* its caller's frame may be on another stack */
    bool is_callback;    /* its row skips the C code that called it; only fp leads to that code */
    bool hides_caller;   /* both its row and fp skip its caller */
    /* If a skipped caller lies next to this frame, its call site may follow from this frame. These
     * give that address, or 0, for when this frame is its callee and its caller. */
    uint64_t site_as_callee;
    uint64_t site_as_caller;
};

/* How to get out of JIT code: see finalize/unwind/jit_rules.h. */
enum jit_step {
    JIT_STEP_BY_FP,
    JIT_STEP_BY_ROW, /* the rule has the fields of a RULE_ROW */
    JIT_STEP_PYTHON_TRAMPOLINE,
};

struct unwind_rule {
    enum rule_kind kind;
    enum root_evidence root; /* for RULE_ROOT */
    /* No call returns here: the kernel or a fiber library put this address on the stack. */
    bool is_trampoline;
    bool is_function_start; /* an entry of the tables starts at the address */
    /* No table covers the address, and its instructions were read. A RULE_ROW comes from them. */
    bool is_from_code;
    /* On aarch64, the target of the direct call that returns here, if the code was found; or 0. */
    uint64_t callee;
    enum jit_step jit_step;

    /* The rest is for RULE_ROW. */
    bool is_go; /* an interrupted Go function has saved fp only if fp points to the slot */
    struct go_traits go;
    bool is_signal_frame;
    bool has_frame_record; /* fp points to the caller's fp, and the return address follows that */
    int64_t fp_offset;     /* from the CFA to that record */
    struct recovery cfa;
    struct recovery return_address;
    size_t restored_count;
    struct restored_register restored[];
};

/* ---- Tables */

enum {
    MAX_STUB_RANGES = 4,
    FRAME_SIZE_UNKNOWN = -1
};

struct unwind_tables {
    struct cfi eh_frame;
    struct cfi debug_frame;
    struct go_tables go;
    struct machine_code code;
    struct function_cache *functions; /* what has been worked out from that code */
    uint16_t machine;
    uint64_t entry;        /* the entry point of a program or dynamic loader; 0 in a library */
    uint64_t header_entry; /* e_entry, which libraries have too */
    bool is_static;        /* statically linked, so it may contain a C library */
    struct cfi_entry stubs[MAX_STUB_RANGES]; /* the PLT sections */
    bool found;                              /* the module has a file, even if that has no tables */
};

/* `files` must outlive the tables. A damaged table is used as far as it goes. */
MUST_USE struct error *unwind_tables_load(struct unwind_tables *tables,
                                          const struct module_files *files);
void unwind_tables_cleanup(struct unwind_tables *tables);

/* The FDE that covers an address, and the table that it is in; or NULL. */
const struct cfi_entry *unwind_tables_entry(const struct unwind_tables *tables, uint64_t address,
                                            const struct cfi **cfi);
/* The start of the FDE that covers an address, or 0. */
uint64_t unwind_tables_start(const struct unwind_tables *tables, uint64_t address);
/* The code around an address that lies between two FDEs and outside the PLT. It is empty if an FDE
 * covers the address, or if its code is not at hand. */
struct code_piece unwind_tables_uncovered_code(const struct unwind_tables *tables,
                                               uint64_t address);
/* True if the tables show that a jump to this address is a tail call. */
bool unwind_tables_begins_function(const struct unwind_tables *tables,
                                   const struct architecture *architecture, uint64_t address);
/* The caller frees the rule. */
MUST_USE struct error *unwind_tables_rule(const struct unwind_tables *tables,
                                          const struct architecture *architecture,
                                          struct frame_address address, struct unwind_rule **rule);
/* Gives the distance in bytes from sp up to fp at an address, for polled samples, which lack fp. It
 * is FRAME_SIZE_UNKNOWN if it depends on the path taken or on run-time values, and if the
 * function's code is not at hand. */
MUST_USE struct error *unwind_tables_frame_size(const struct unwind_tables *tables,
                                                const struct architecture *architecture,
                                                struct frame_address address, int32_t *size);

/* Whether the instruction that ends at an address is a call. */
enum call_evidence {
    CALL_NOT_KNOWN, /* its code is not at hand */
    CALL_FOUND,
    CALL_ABSENT,
    /* Its code is not at hand, and the collector's list of return addresses lacks it. So no call is
     * there, unless the collector could not check. The tables never give this. */
    CALL_NOT_LISTED,
};

enum call_evidence unwind_tables_call_before(const struct unwind_tables *tables,
                                             const struct architecture *architecture,
                                             uint64_t address);
