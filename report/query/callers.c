#include "report/query/callers.h"

#include "report/query/call_tree.h"

static struct error *add_chain(struct rows *rows, const struct rows *tree, size_t leaf) {
    uint32_t number = 0;
    for (size_t at = leaf; at; at = rows_at(tree, at)->key.parent) {
        struct row_key key = rows_at(tree, at)->key;
        key.parent = number;
        TRY(rows_find(rows, key, &number));
        amount_add(&rows_at(rows, number)->self, rows_at(tree, leaf)->self);
    }
    return NULL;
}

/* A node's total goes to each chain that its callers spell, unless a node further out on its way
 * spelt that chain too. `open` counts those, by row. */
static void pass_chains(struct rows *rows, const struct rows *tree, uint32_t node, uint32_t *open,
                        bool entering) {
    uint32_t number = 0;
    for (uint32_t at = node; at; at = rows_at(tree, at)->key.parent) {
        struct row_key key = rows_at(tree, at)->key;
        key.parent = number;
        number = rows_look_up(rows, key);
        if (!number)
            return;
        if (!entering)
            open[number]--;
        else if (!open[number]++)
            amount_add(&rows_at(rows, number)->total, rows_at(tree, node)->total);
    }
}

static struct error *add_chain_totals(struct rows *rows, const struct rows *tree) {
    SCOPED(memory) uint32_t *open = NULL;
    SCOPED(memory) struct { uint32_t first_callee, next_sibling; } *links = NULL;
    TRY_ALLOCATE(open, rows->list.count + 1);
    TRY_ALLOCATE(links, tree->list.count + 1);
    for (uint32_t node = 1; node <= tree->list.count; node++) {
        links[node].next_sibling = links[rows_at(tree, node)->key.parent].first_callee;
        links[rows_at(tree, node)->key.parent].first_callee = node;
    }
    for (uint32_t node = links[0].first_callee; node;) {
        pass_chains(rows, tree, node, open, true);
        uint32_t next = links[node].first_callee;
        for (; !next && node; node = rows_at(tree, node)->key.parent) {
            pass_chains(rows, tree, node, open, false);
            next = links[node].next_sibling;
        }
        node = next;
    }
    return NULL;
}

struct error *callers_invert(struct rows *rows, const struct rows *call_tree) {
    for (size_t node = 1; node <= call_tree->list.count; node++)
        if (rows_at(call_tree, node)->self.samples)
            TRY(add_chain(rows, call_tree, node));
    return add_chain_totals(rows, call_tree);
}

/* The rows that a node of the call tree counts for, by relation; 0 for none. */
struct shares {
    uint32_t rows[RELATION_CALLEE + 1];
};

static struct error *find_shares(struct rows *rows, const struct rows *tree, size_t node,
                                 struct shares *shares) {
    struct row_key key = rows_at(tree, node)->key;
    uint32_t *found = shares[node].rows;
    if (key.tag == TAG_STAND_IN)
        return NULL;
    TRY(rows_find(rows, (struct row_key){0, key.context, key.frame}, &found[RELATION_FUNCTION]));
    if (!key.parent)
        return NULL;
    uint32_t caller = rows_at(tree, key.parent)->key.frame;
    TRY(rows_find(rows,
                  (struct row_key){found[RELATION_FUNCTION], key.context, caller, RELATION_CALLER},
                  &found[RELATION_CALLER]));
    struct row_key callee = {shares[key.parent].rows[RELATION_FUNCTION], key.context, key.frame,
                             RELATION_CALLEE};
    return callee.parent ? rows_find(rows, callee, &found[RELATION_CALLEE]) : NULL;
}

/* `counted` holds, by row, the last leaf that went into its total. */
static void share_out(struct rows *rows, const struct rows *tree, uint32_t leaf,
                      const struct shares *shares, uint32_t *counted) {
    struct amount amount = rows_at(tree, leaf)->self;
    for (uint32_t at = leaf; at; at = rows_at(tree, at)->key.parent) {
        for (size_t i = 0; i < COUNT_OF(shares->rows); i++) {
            uint32_t number = shares[at].rows[i];
            if (!number || counted[number] == leaf)
                continue;
            counted[number] = leaf;
            amount_add(&rows_at(rows, number)->total, amount);
            if (at == leaf)
                amount_add(&rows_at(rows, number)->self, amount);
        }
    }
}

struct error *callers_list_neighbours(struct rows *rows, const struct rows *call_tree) {
    SCOPED(memory) struct shares *shares = NULL;
    SCOPED(memory) uint32_t *counted = NULL;
    TRY_ALLOCATE(shares, call_tree->list.count + 1);
    for (size_t node = 1; node <= call_tree->list.count; node++)
        TRY(find_shares(rows, call_tree, node, shares));
    TRY_ALLOCATE(counted, rows->list.count + 1);
    for (uint32_t node = 1; node <= call_tree->list.count; node++)
        if (rows_at(call_tree, node)->self.samples)
            share_out(rows, call_tree, node, shares, counted);
    return NULL;
}
