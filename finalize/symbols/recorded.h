/* The symbols that the collector stored in the trace, for a module that has no file: the kernel, or
 * a process's JIT code.
 *
 * A JIT compiler reuses its memory, so one address can have several symbols, and which is right
 * depends on the sample's time. Such an address is tagged with the choice in its top bits, which no
 * user address has, and is then named like any other. */
#pragma once

#include "finalize/symbols/names.h"
#include "finalize/symbols/range_index.h"

/* A zeroed one is empty. */
struct recorded_symbols {
    ARRAY(const struct trace_symbol *) all; /* later in the trace means later in memory */
    struct range_index index;               /* items are positions in `all` */
    bool is_jit;
};

/* The symbol must outlive the table. */
MUST_USE struct error *recorded_symbols_add(struct recorded_symbols *symbols,
                                            const struct trace_symbol *symbol);
void recorded_symbols_index(struct recorded_symbols *symbols);
void recorded_symbols_cleanup(struct recorded_symbols *symbols);

/* Whether the name of an address depends on the time. */
bool recorded_symbols_vary(const struct recorded_symbols *symbols, uint64_t address);
uint64_t recorded_symbols_tag(const struct recorded_symbols *symbols, uint64_t address,
                              uint64_t time);
uint64_t recorded_symbols_untag(const struct recorded_symbols *symbols, uint64_t address);

/* As names_resolve(), for addresses that may be tagged. */
MUST_USE struct error *recorded_symbols_resolve(const struct recorded_symbols *symbols,
                                                const struct name_query *queries, size_t count,
                                                struct module_names *names);
