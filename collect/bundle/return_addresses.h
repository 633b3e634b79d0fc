/* Finds out which of the code addresses in the samples directly follow a call instruction. The
 * finalizer needs that to step out of code without unwind tables, and has neither the code that a
 * skeleton leaves out nor JIT code. Another thread reads the few bytes before each address, from
 * the file or the process's memory. Only the list of the addresses that pass goes into the result.
 */
#pragma once

#include "collect/bundle/bundle.h"

enum {
    MAX_CALL_SIZE = 8 /* bytes, without prefixes */
};

/* True if the bytes end in a call instruction of this ELF machine. */
bool code_ends_with_call(uint16_t machine, const uint8_t code[MAX_CALL_SIZE]);

struct return_addresses;

MUST_USE struct error *return_addresses_create(struct symbol_output output, uint16_t machine,
                                               struct return_addresses **returns);
/* Checks that are stuck in the file system are leaked. */
void return_addresses_destroy(struct return_addresses *returns);

/* Tells that a sample refers to an offset in a file or in JIT code. */
MUST_USE struct error *return_addresses_use(struct return_addresses *returns,
                                            struct tracked_module *module, uint64_t offset);
/* To be called before a module is freed. */
void return_addresses_forget(struct return_addresses *returns, const struct tracked_module *module);
/* Starts to check all addresses so far, and has the outcome stored by a later poll. */
void return_addresses_flush(struct return_addresses *returns);
/* Also starts to check JIT code, which may be gone by the next flush. With `wait`, it checks and
 * stores everything. */
MUST_USE struct error *return_addresses_poll(struct return_addresses *returns, bool wait);
/* True until the outcome of the last flush is stored. */
bool return_addresses_are_busy(const struct return_addresses *returns);
