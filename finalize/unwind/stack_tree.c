#include "finalize/unwind/stack_tree.h"

enum {
    MIN_CAPACITY = 1024
};

struct error *stack_tree_init(struct stack_tree *tree, stack_node_list *nodes) {
    *tree = (struct stack_tree){nodes};
    nodes->count = 0;
    return array_push(nodes, (struct stack_node){0});
}

void stack_tree_cleanup(struct stack_tree *tree) {
    array_cleanup(&tree->first_callees);
    free(tree->others);
}

static bool is_same(const struct stack_node *left, const struct stack_node *right) {
    return !memcmp(left, right, sizeof *left);
}

/* The node's slot in the hash table, or the free slot where it belongs. */
static uint32_t *probe(const struct stack_tree *tree, const struct stack_node *node) {
    uint64_t words[2];
    memcpy(words, node, sizeof words);
    uint64_t hash = map_hash(words[0], words[1]);
    for (size_t mask = tree->other_capacity - 1, at = (size_t)hash & mask;; at = (at + 1) & mask)
        if (!tree->others[at] || is_same(&tree->nodes->items[tree->others[at]], node))
            return &tree->others[at];
}

static struct error *grow(struct stack_tree *tree) {
    size_t capacity = tree->other_capacity ? 2 * tree->other_capacity : MIN_CAPACITY;
    uint32_t *grown = NULL;
    TRY_ALLOCATE(grown, capacity);
    free(tree->others);
    tree->others = grown;
    tree->other_capacity = capacity;
    for (uint32_t number = 1; number < tree->nodes->count; number++)
        if (tree->first_callees.items[tree->nodes->items[number].caller] != number)
            *probe(tree, &tree->nodes->items[number]) = number;
    return NULL;
}

struct error *stack_tree_add(struct stack_tree *tree, struct stack_node node, uint32_t *number) {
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
    *number = *slot;
    return NULL;
}
