#include "finalize/stack_tree.h"

enum {
    FIRST_CAPACITY = 1024
};

static bool is_same(const struct profile_stack *left, const struct profile_stack *right) {
    return left->location == right->location && left->caller == right->caller &&
           left->ending == right->ending && left->wait == right->wait;
}

/* The node's slot, or the free one where it belongs. */
static uint32_t *probe(const struct stack_tree *tree, const struct profile_stack *node) {
    uint64_t hash = map_hash((uint64_t)node->wait << 32 | node->caller,
                             (uint64_t)node->ending << 32 | node->location);
    for (size_t mask = tree->other_capacity - 1, at = (size_t)hash & mask;; at = (at + 1) & mask)
        if (!tree->others[at] || is_same(&tree->nodes->items[tree->others[at]], node))
            return &tree->others[at];
}

static struct error *grow(struct stack_tree *tree) {
    size_t capacity = tree->other_capacity ? 2 * tree->other_capacity : FIRST_CAPACITY;
    uint32_t *grown = NULL;
    TRY_ALLOCATE(grown, capacity);
    free(tree->others);
    tree->others = grown;
    tree->other_capacity = capacity;
    for (uint32_t row = 1; row < tree->nodes->count; row++)
        if (tree->first_callees.items[tree->nodes->items[row].caller] != row)
            *probe(tree, &tree->nodes->items[row]) = row;
    return NULL;
}

struct error *stack_tree_add(struct stack_tree *tree, struct profile_stack node, uint32_t *row) {
    while (tree->first_callees.count < tree->nodes->count)
        TRY(array_push(&tree->first_callees, 0));
    uint32_t *slot = &tree->first_callees.items[node.caller];
    if (*slot && !is_same(&tree->nodes->items[*slot], &node)) {
        TRY(tree->other_count < tree->other_capacity / 2 ? NULL : grow(tree));
        slot = probe(tree, &node);
        tree->other_count += !*slot;
    }
    if (!*slot) {
        if (tree->nodes->count == UINT32_MAX)
            return error_new("it has too many distinct stacks; collect for a shorter time");
        TRY(array_push(tree->nodes, node));
        *slot = (uint32_t)tree->nodes->count - 1;
    }
    *row = *slot;
    return NULL;
}

void stack_tree_cleanup(struct stack_tree *tree) {
    array_cleanup(&tree->first_callees);
    free(tree->others);
}
