/* The libelf.a of elfutils 0.192, which Debian 13 has, calls two functions that were left out of
 * it. These stand in for them, and give way to the real ones wherever those are linked. */
#include <search.h>
#include <stddef.h>

/* libelf's tree begins with the root that tsearch() keeps, and lies in zeroed memory. */
void eu_search_tree_init(void **root);
void eu_search_tree_fini(void **root, void (*free_node)(void *));

__attribute__((weak)) void eu_search_tree_init(void **root) {
    *root = NULL;
}

__attribute__((weak)) void eu_search_tree_fini(void **root, void (*free_node)(void *)) {
    tdestroy(*root, free_node);
    *root = NULL;
}
