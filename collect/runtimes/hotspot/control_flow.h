/* Works out the scope of an instruction that lies between safepoints.
 *
 * The next scope by address, which other profilers take, often belongs to another inlined method.
 * Here the jumps of the compiled method are followed instead, both ways, to the nearest points that
 * have a scope. The instruction is in the inlined calls that all of those share, provided that the
 * bytecodes advance between them. In a loop it is at least in the method of that loop. So the time
 * of an inlined method that has no safepoint counts for its caller. The line is that of a following
 * safepoint. */
#pragma once

#include "collect/runtimes/hotspot/scopes.h"

/* Holds the graph of the method that was last asked about. A zeroed one is empty. */
struct control_flow {
    uint64_t identity; /* of its blob */
    ARRAY(struct flow_node) nodes;
    ARRAY(uint32_t) pending;
    struct buffer code;
    uint64_t uncommon_trap; /* the address that C2's code calls for one; 0 until that is met */
};

/* The chain is empty if nothing is known but the compiled method itself. */
void control_flow_scope(struct control_flow *flow, const struct jvm *jvm, const struct blob *blob,
                        uint64_t pc, struct scope_chain *chain);
void control_flow_cleanup(struct control_flow *flow);
