#include "collect/runtimes/hotspot/control_flow.h"

#include "collect/runtimes/hotspot/instruction.h"

enum {
    MAX_CODE_SIZE = 1 << 18,
    MAX_NEAREST = 32,
    NO_NODE = UINT32_MAX,
};

enum node_kind {
    NODE_PLAIN,
    NODE_EXIT,  /* it returns, or jumps to where it cannot be followed */
    NODE_POLL,  /* of a loop; it has a scope */
    NODE_SCOPE, /* another one with a scope: a call, or a load that stands for a null check */
};

enum loop_mark {
    MARK_IN_LOOP = 1,
    MARK_BEFORE_LOOP = 2,
};

/* One instruction. */
struct flow_node {
    uint32_t offset;
    uint32_t scope;
    uint32_t target; /* a node, or NO_NODE; an offset until the nodes are linked */
    /* The nodes that have this one as their target form a list. */
    uint32_t first_source;
    uint32_t next_source;
    uint8_t kind;
    uint8_t mark; /* enum loop_mark, or 0 */
    bool falls_through;
    bool is_visited;
    uint32_t reached_from;
};

/* ---- Building the graph */

/* The call of an uncommon trap never returns. It has the reason in esi, as a negative number. */
static bool is_trap(struct control_flow *flow, const struct jvm *jvm, uint64_t target,
                    bool has_reason) {
    struct blob blob;
    if (!flow->uncommon_trap && has_reason && blob_find(jvm, target, &blob) &&
        blob.kind == BLOB_UNCOMMON_TRAP)
        flow->uncommon_trap = target;
    return target && target == flow->uncommon_trap;
}

static struct flow_node plain_node(const struct instruction *instruction, uint64_t offset,
                                   uint64_t code_start, size_t code_size) {
    struct flow_node node = {(uint32_t)offset, 0, NO_NODE, NO_NODE, NO_NODE, NODE_PLAIN};
    enum flow flow = instruction->flow;
    node.falls_through = flow == FLOW_NEXT || flow == FLOW_BRANCH || flow == FLOW_CALL;
    if (flow != FLOW_CALL && instruction->target - code_start < code_size)
        node.target = (uint32_t)(instruction->target - code_start);
    else if (!node.falls_through && (flow != FLOW_STOP || !instruction->x86.size))
        node.kind = NODE_EXIT;
    return node;
}

/* Advances to the first safepoint after `pc`, or else to the end of the code. */
static struct pc_desc next_safepoint(const struct jvm *jvm, const struct blob *blob,
                                     const struct pc_desc_table *descs, size_t *next, uint64_t pc) {
    while (*next < descs->count) {
        struct pc_desc desc = pc_desc_read(jvm, descs, (*next)++);
        if (desc.pc > pc && (!jvm->has_all_scopes || scope_has_values(jvm, blob, desc.scope)))
            return desc;
    }
    return (struct pc_desc){blob->code_end};
}

/* The JVM patches its code, and not always with whole instructions. So decoding starts anew at each
 * safepoint. */
static struct error *decode(struct control_flow *flow, const struct jvm *jvm,
                            const struct blob *blob) {
    struct pc_desc_table descs = pc_descs_of(jvm, blob);
    struct pc_desc desc = {0};
    size_t next_desc = 0;
    bool has_reason = false;
    for (size_t offset = blob->body_start - blob->code_start; offset < flow->code.size;) {
        uint64_t pc = blob->code_start + offset;
        uint32_t own_scope = desc.pc == pc ? desc.scope : 0;
        if (desc.pc <= pc)
            desc = next_safepoint(jvm, blob, &descs, &next_desc, pc);
        struct instruction instruction = instruction_decode(
            (struct bytes){flow->code.data + offset, flow->code.size - offset}, pc);
        if (pc + instruction.x86.size > desc.pc)
            instruction = (struct instruction){.opcode = -1, .flow = FLOW_STOP};
        size_t size = instruction.x86.size ? instruction.x86.size : desc.pc - pc;
        struct flow_node node = plain_node(&instruction, offset, blob->code_start, flow->code.size);
        has_reason |= instruction.opcode == 0xb8 + ENCODED_RSI && instruction.x86.immediate < -1;
        if (instruction.flow == FLOW_CALL && pc + size == desc.pc && desc.scope) {
            node.kind = NODE_SCOPE;
            node.falls_through = !is_trap(flow, jvm, instruction.target, has_reason);
            node.scope = desc.scope;
            desc.scope = 0;
            has_reason = false;
        } else if (own_scope && node.kind == NODE_PLAIN) {
            /* test [POLLING PAGE], eax */
            node.kind = instruction.opcode == 0x85 ? NODE_POLL : NODE_SCOPE;
            node.scope = own_scope;
        }
        TRY(array_push(&flow->nodes, node));
        offset += size;
    }
    return NULL;
}

static uint32_t node_at(const struct control_flow *flow, uint64_t offset) {
    size_t count = array_count_up_to(&flow->nodes, offset, offset);
    return count && flow->nodes.items[count - 1].offset == offset ? (uint32_t)count - 1 : NO_NODE;
}

static void link_nodes(struct control_flow *flow) {
    struct flow_node *nodes = flow->nodes.items;
    for (uint32_t i = 0; i < flow->nodes.count; i++) {
        if (nodes[i].target == NO_NODE)
            continue;
        uint32_t target = nodes[i].target = node_at(flow, nodes[i].target);
        if (target == NO_NODE) {
            nodes[i].kind = NODE_EXIT;
            continue;
        }
        nodes[i].next_source = nodes[target].first_source;
        nodes[target].first_source = i;
    }
}

static bool build(struct control_flow *flow, const struct jvm *jvm, const struct blob *blob) {
    if (flow->identity == blob->identity)
        return true;
    flow->identity = flow->nodes.count = flow->code.size = 0;
    size_t size =
        blob->address + jvm_number(jvm, blob->address, NMETHOD_STUBS, 4) - blob->code_start;
    uint8_t *code = size <= MAX_CODE_SIZE ? buffer_extend(&flow->code, size) : NULL;
    if (!code || size > blob->code_end - blob->code_start ||
        !target_read(jvm->memory, blob->code_start, code, size))
        return false;
    struct error *error = decode(flow, jvm, blob);
    if (!error) /* a node is pending at most once */
        error = array_reserve(&flow->pending, flow->nodes.count);
    error_destroy(error);
    if (error)
        return false;
    link_nodes(flow);
    flow->identity = blob->identity;
    return true;
}

/* ---- Searching it */

/* The nodes with a scope that a search has ended at. */
struct nearest {
    uint32_t nodes[MAX_NEAREST];
    size_t count;
    bool is_open; /* it also reached the method's entry or exit, or found too many */
};

static void visit(struct control_flow *flow, uint32_t at) {
    if (at < flow->nodes.count && !flow->nodes.items[at].is_visited) {
        flow->nodes.items[at].is_visited = true;
        flow->pending.items[flow->pending.count++] = at;
    }
}

static void visit_targets(struct control_flow *flow, uint32_t at) {
    const struct flow_node *node = &flow->nodes.items[at];
    visit(flow, node->falls_through ? at + 1 : NO_NODE);
    visit(flow, node->target);
}

/* Gives `mark` to the visited nodes that have none. */
static void end_search(struct control_flow *flow, uint8_t mark) {
    while (flow->pending.count) {
        struct flow_node *node = &flow->nodes.items[flow->pending.items[--flow->pending.count]];
        node->is_visited = false;
        node->mark = node->mark ? node->mark : mark;
    }
}

static void visit_sources(struct control_flow *flow, uint32_t at, struct nearest *nearest) {
    const struct flow_node *nodes = flow->nodes.items;
    nearest->is_open |= !at;
    if (at && nodes[at - 1].falls_through)
        visit(flow, at - 1);
    for (uint32_t source = nodes[at].first_source; source != NO_NODE;
         source = nodes[source].next_source)
        visit(flow, source);
}

static struct nearest search(struct control_flow *flow, uint32_t start, bool is_forward,
                             bool only_polls) {
    struct nearest nearest = {0};
    if (is_forward)
        visit(flow, start);
    else
        visit_sources(flow, start, &nearest);
    for (size_t done = 0; done < flow->pending.count; done++) {
        uint32_t at = flow->pending.items[done];
        const struct flow_node *node = &flow->nodes.items[at];
        if (node->kind == NODE_EXIT) {
            nearest.is_open = true;
        } else if (node->kind == NODE_POLL || (node->kind == NODE_SCOPE && !only_polls)) {
            nearest.is_open |= nearest.count == MAX_NEAREST;
            if (nearest.count < MAX_NEAREST)
                nearest.nodes[nearest.count++] = at;
        } else if (is_forward) {
            visit_targets(flow, at);
        } else {
            visit_sources(flow, at, &nearest);
        }
    }
    end_search(flow, 0);
    return nearest;
}

/* Two safepoints of one inlined call do not always enclose only that call: a loop of its caller can
 * lead from the end of one execution to the start of the next. So the bytecodes have to advance
 * from each safepoint before the node to each one after it. */
static void find_shared_scope(struct control_flow *flow, const struct jvm *jvm,
                              const struct blob *blob, uint32_t start, struct scope_chain *chain) {
    struct nearest after = search(flow, start, true, false);
    struct nearest before = search(flow, start, false, false);
    bool is_enclosed = !after.is_open && !before.is_open && after.count && before.count;
    struct scope_chain earliest = {0};
    for (size_t i = 0; i < after.count + before.count && chain->count != 1; i++) {
        uint32_t node = i < after.count ? after.nodes[i] : before.nodes[i - after.count];
        struct scope_chain other;
        scope_chain_read(jvm, blob, flow->nodes.items[node].scope, &other);
        if (!i)
            *chain = earliest = other;
        if (i >= after.count)
            is_enclosed &= scope_chain_precedes(&other, &earliest);
        else if (scope_chain_precedes(&other, &earliest))
            earliest = other;
        chain->count = chain->count && !is_enclosed ? 1 : scope_chain_shared(chain, &other);
    }
}

/* Visits all that can be reached from the pending nodes, in order of distance, and notes how. It
 * does not go on from a node with a mark. Gives the marks of those that it has met. */
static unsigned visit_reachable(struct control_flow *flow) {
    struct flow_node *nodes = flow->nodes.items;
    unsigned marks = 0;
    for (size_t done = 0; done < flow->pending.count; done++) {
        uint32_t at = flow->pending.items[done];
        size_t first = flow->pending.count;
        marks |= nodes[at].mark;
        if (!nodes[at].mark)
            visit_targets(flow, at);
        while (first < flow->pending.count)
            nodes[flow->pending.items[first++]].reached_from = at;
    }
    return marks;
}

/* The compiler may have copied a loop's first round, with its poll, to before that loop. The way
 * back to that poll is then an outer loop, with safepoints of other methods. */
static void keep_shared_with_loop(const struct control_flow *flow, const struct jvm *jvm,
                                  const struct blob *blob, struct scope_chain *chain) {
    for (size_t i = 0; i < flow->nodes.count; i++) {
        const struct flow_node *node = &flow->nodes.items[i];
        if (node->mark != MARK_IN_LOOP || !node->scope)
            continue;
        struct scope_chain other;
        scope_chain_read(jvm, blob, node->scope, &other);
        chain->count = scope_chain_shared(chain, &other);
    }
}

/* A loop around the poll's own may have no poll, so it is not enough that the two nodes lead to
 * each other. The shortest way from the poll back to itself is within its loop. A node belongs to
 * that loop too if it leads there, but not by way of what comes before the loop. The
 * marks stay on the nodes. */
static bool is_in_loop_of(struct control_flow *flow, uint32_t start, uint32_t poll) {
    struct flow_node *nodes = flow->nodes.items;
    for (size_t i = 0; i < flow->nodes.count; i++)
        nodes[i].mark = 0;
    visit(flow, poll + 1);
    (void)visit_reachable(flow);
    bool is_inside = nodes[poll].is_visited;
    end_search(flow, 0);
    for (uint32_t at = poll; is_inside && !nodes[poll + 1].mark; at = nodes[at].reached_from)
        nodes[at].mark = MARK_IN_LOOP;
    visit(flow, 0);
    is_inside = visit_reachable(flow) & MARK_IN_LOOP;
    end_search(flow, MARK_BEFORE_LOOP);
    visit(flow, start);
    is_inside &= visit_reachable(flow) & MARK_IN_LOOP;
    end_search(flow, 0);
    return is_inside;
}

static void find_loop_scope(struct control_flow *flow, const struct jvm *jvm,
                            const struct blob *blob, uint32_t start, struct scope_chain *chain) {
    struct nearest after = search(flow, start, true, true);
    for (size_t i = 0; i < after.count; i++) {
        const struct flow_node *node = &flow->nodes.items[after.nodes[i]];
        struct scope_chain loop;
        scope_chain_read(jvm, blob, node->scope, &loop);
        if (loop.count <= chain->count || !is_in_loop_of(flow, start, after.nodes[i]))
            continue;
        keep_shared_with_loop(flow, jvm, blob, &loop);
        if (loop.count > chain->count)
            *chain = loop;
    }
}

void control_flow_scope(struct control_flow *flow, const struct jvm *jvm, const struct blob *blob,
                        uint64_t pc, struct scope_chain *chain) {
    chain->count = 0;
    uint32_t start = build(flow, jvm, blob) ? node_at(flow, pc - blob->code_start) : NO_NODE;
    if (start == NO_NODE)
        return;
    find_shared_scope(flow, jvm, blob, start, chain);
    find_loop_scope(flow, jvm, blob, start, chain);
}

void control_flow_cleanup(struct control_flow *flow) {
    array_cleanup(&flow->nodes);
    array_cleanup(&flow->pending);
    buffer_cleanup(&flow->code);
}
