/* The methods that a compiled method is running at one of its addresses.
 *
 * A scope is a method and a bytecode in it, with the scope that this is inlined into. HotSpot keeps
 * one for each safepoint: a call, or the poll at the end of a loop. A table of PcDescs leads from
 * an address to its scope, which is given here by its offset in the blob's data; 0 is none. */
#pragma once

#include "collect/runtimes/hotspot/code_cache.h"

enum {
    MAX_INLINED = 64
};

struct pc_desc {
    uint64_t pc;
    uint32_t scope;
};

/* Sorted by address. */
struct pc_desc_table {
    uint64_t address;
    size_t count;
    uint64_t code_start;
};

struct pc_desc_table pc_descs_of(const struct jvm *jvm, const struct blob *blob);
struct pc_desc pc_desc_read(const struct jvm *jvm, const struct pc_desc_table *table, size_t index);
/* The first at or after `pc`; zeroed if there is none. */
struct pc_desc pc_desc_from(const struct jvm *jvm, const struct blob *blob, uint64_t pc);
/* The scope of exactly that address. */
uint32_t scope_at(const struct jvm *jvm, const struct blob *blob, uint64_t pc);
/* True if the scope tells where locals or operands are, as only that of a safepoint does. */
bool scope_has_values(const struct jvm *jvm, const struct blob *blob, uint32_t scope);

/* A scope and those around it, outermost first. */
struct scope_chain {
    size_t count;
    struct {
        uint64_t method; /* the address of its Method */
        int32_t bytecode;
    } scopes[MAX_INLINED];
};

/* The chain is empty for scope 0, and if the data is not valid. */
void scope_chain_read(const struct jvm *jvm, const struct blob *blob, uint32_t scope,
                      struct scope_chain *chain);
/* How many of the methods of `chain` are in `other` too, and called from the same bytecodes. */
size_t scope_chain_shared(const struct scope_chain *chain, const struct scope_chain *other);
/* True if `chain` is at an earlier bytecode, in the innermost method that the two share. */
bool scope_chain_precedes(const struct scope_chain *chain, const struct scope_chain *other);
