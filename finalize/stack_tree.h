/* Numbers the distinct nodes of a prefix tree of stacks, in the order in which they come. Most
 * nodes have one callee, which is found without hashing; a map of them all was the finalizer's
 * largest cost in time and in memory. */
#pragma once

#include "format/profile/profile.h"

typedef __typeof__(((struct profile *)0)->stacks) stack_list;

/* Zeroed but for the nodes, which are another's and have only their null row. */
struct stack_tree {
    stack_list *nodes;
    ARRAY(uint32_t) first_callees; /* by row */
    uint32_t *others; /* a hash table of the rows that are no first callee; 0 is free */
    size_t other_count;
    size_t other_capacity; /* 0 or a power of two */
};

MUST_USE struct error *stack_tree_add(struct stack_tree *tree, struct profile_stack node,
                                      uint32_t *row);
void stack_tree_cleanup(struct stack_tree *tree);
