/* The headers of the two kinds of entry in a CFI section, for the index and the interpreter. */
#pragma once

#include "finalize/unwind/cfi.h"
#include "format/support/cursor.h"

/* A CIE: what many functions' entries share. */
struct common_entry {
    size_t offset;
    bool valid;
    uint64_t code_factor;
    int64_t data_factor;
    uint64_t return_column;
    uint8_t pointer_encoding;
    bool has_augmentation_data;
    bool is_signal_frame;
    struct cursor instructions;
};

/* An FDE. */
struct function_entry {
    uint64_t start;
    uint64_t end;
    struct cursor instructions;
};

enum entry_kind {
    ENTRY_FUNCTION,
    ENTRY_OTHER, /* a CIE, or something that cannot be used */
    ENTRY_END,
};

/* Reads the entry at `*offset` and moves that past it. `common` may hold the last call's CIE, which
 * is then not read again. */
enum entry_kind cfi_read_entry(const struct cfi_section *section, size_t *offset,
                               struct common_entry *common, struct function_entry *function);
/* `cursor` is over the section from its start. */
uint64_t cfi_read_pointer(const struct cfi_section *section, struct cursor *cursor,
                          uint8_t encoding);
