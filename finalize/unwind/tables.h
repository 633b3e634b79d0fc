/* One module's unwind tables, and the rule that they give for an address: a CFI row cut down to
 * what differs from "unchanged", or what is known of code that has no row. Once loaded they are
 * never changed, so any thread may ask. */
#pragma once

#include "finalize/locate/locate.h"
#include "finalize/unwind/cfi.h"
#include "format/go/tables.h"

enum rule_kind {
    RULE_ROW,
    RULE_ROOT,      /* the outermost frame of a process, a thread or a fiber */
    RULE_STUB,      /* no row, but too small a piece of code to have set up a frame */
    RULE_NONE,      /* no row */
    RULE_NO_TABLES, /* the module's tables were not found */
};

struct restored_register {
    uint8_t number;
    struct recovery recovery;
};

/* How a frame takes part in Go's changes of stack. */
struct go_traits {
    bool switches_stack; /* its caller's frame may be on another stack */
    bool is_callback;    /* its row leads past the C code that called it, and only fp leads there */
    bool hides_caller;   /* its row and fp lead to its caller's caller */
    /* An address in that hidden caller, if it follows from this frame being next to it; or 0. */
    uint64_t site_as_callee;
    uint64_t site_as_caller;
};

struct unwind_rule {
    enum rule_kind kind;
    /* No call returns here: the kernel or a fiber library made the frame up. */
    bool is_trampoline;
    /* On aarch64, where the call that returns here went, if the code is at hand and says; or 0. */
    uint64_t callee;
    /* The rest is for RULE_ROW. */
    bool is_go; /* where it was interrupted, it has saved fp only if fp points to that place */
    struct go_traits go;
    bool is_signal_frame;
    bool has_frame_record; /* fp points to the caller's fp, and the return address follows that */
    int64_t fp_offset;     /* from the CFA to that record */
    struct recovery cfa;
    struct recovery return_address;
    size_t restored_count;
    struct restored_register restored[];
};

enum {
    MOST_STUB_RANGES = 4
};

struct unwind_tables {
    struct cfi eh_frame;
    struct cfi debug_frame;
    struct go_tables go;
    struct bytes code;     /* .text; empty in a skeleton */
    uint64_t code_address; /* of its first byte */
    uint16_t machine;
    uint64_t entry;                           /* of a program or a dynamic loader; 0 in a library */
    struct cfi_entry stubs[MOST_STUB_RANGES]; /* the PLT sections */
    bool found;                               /* there was a file to look in */
};

/* `files` must outlive the tables. A damaged table is used as far as it goes. */
MUST_USE struct error *unwind_tables_load(struct unwind_tables *tables,
                                          const struct module_files *files);
void unwind_tables_cleanup(struct unwind_tables *tables);

/* The entry that covers an address, and the table that it is in; or NULL. */
const struct cfi_entry *unwind_tables_entry(const struct unwind_tables *tables, uint64_t address,
                                            const struct cfi **cfi);
/* The start of the entry that covers an address, or 0. */
uint64_t unwind_tables_start(const struct unwind_tables *tables, uint64_t address);
/* `address` is one that was about to run, or with `is_return` one that a call will return to. The
 * caller frees the rule. */
MUST_USE struct error *unwind_tables_rule(const struct unwind_tables *tables,
                                          const struct architecture *architecture, uint64_t address,
                                          bool is_return, struct unwind_rule **rule);
