/* Symbolizes code that has no ELF file from a plain list of address ranges and names: the kernel's
 * symbols and the JIT symbols that the collector stored in the trace, or a copy of
 * /proc/kallsyms. It gives no inlined calls.
 *
 * A JIT compiler reuses its memory, so one address can have several symbols, and the sample's time
 * decides which is right. Such an address is tagged: the choice goes into its top 8 bits, which no
 * user address uses. From then on it is handled like any other address. */
#pragma once

#include "finalize/elf/range_index.h"
#include "finalize/symbolize/symbols/names.h"
#include "format/support/bytes.h"

/* A zeroed map is empty. Add all symbols, call symbol_map_finish(), and then query it. */
struct symbol_map {
    /* In trace order, which is also their order in memory. */
    ARRAY(const struct trace_symbol *) all;
    struct range_index index; /* items are indexes into `all` */
    bool is_jit;
    bool has_unwinding; /* some symbol has a row, or is one of Python's trampolines */
};

/* The symbol must outlive the map. */
MUST_USE struct error *symbol_map_add(struct symbol_map *symbols,
                                      const struct trace_symbol *symbol);
void symbol_map_finish(struct symbol_map *symbols);
void symbol_map_cleanup(struct symbol_map *symbols);

/* True if a JIT address has not had the same symbol at all times, so that it must be tagged. */
bool symbol_map_is_ambiguous(const struct symbol_map *symbols, uint64_t address);
/* Tags the address with the symbol that it had at `time`, or as unknown if that is uncertain. */
uint64_t symbol_map_tag(const struct symbol_map *symbols, uint64_t address, uint64_t time);
uint64_t symbol_map_untag(const struct symbol_map *symbols, uint64_t address);
/* The symbol of an address, which may be tagged; or NULL. */
const struct trace_symbol *symbol_map_find(const struct symbol_map *symbols, uint64_t tagged);

/* Fills `names`, which must be zeroed, with one frame for each query. Addresses may be tagged. */
MUST_USE struct error *symbol_map_resolve(const struct symbol_map *symbols,
                                          const struct name_query *queries, size_t count,
                                          struct module_names *names);

/* ---- Names in a JIT map */

/* The parts of a name that a runtime wrote. They leave out the compilation tier, so that all tiers
 * of a function count as one function. */
struct jit_name {
    struct bytes name;
    struct bytes full_name; /* distinguishes the function from all others */
    struct bytes source_file;
    uint32_t line;
};

/* The parts point into `text`. A name in no known form is kept whole. */
struct jit_name jit_name_read(const char *text);
/* True for the code that python -X perf puts between two frames of the interpreter. */
bool jit_name_is_python_trampoline(const char *text);
/* True if both texts name the same function, in whatever tier. */
bool jit_names_agree(const char *left, const char *right);

/* ---- A copy of /proc/kallsyms */

/* Like symbol_map_resolve(), for offsets from the kernel symbol `base`, with the symbols of the
 * file at `path`. The copy may be from another boot, so only distances from `base` count, and the
 * symbols of kernel modules, which may be other builds, are ignored. An unreadable file names
 * nothing. */
MUST_USE struct error *kallsyms_resolve(const char *path, const char *base,
                                        const struct name_query *queries, size_t count,
                                        struct module_names *names);
