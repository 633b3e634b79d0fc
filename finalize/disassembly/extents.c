#include "finalize/disassembly/extents.h"

#include <sys/param.h>

enum {
    /* More than any compiler makes of one function. */
    LARGEST_EXTENT = 1 << 22
};

static struct code_range range_of_symbol(const struct symbol_table *table,
                                         const struct symbol *symbol,
                                         const struct code_wish *wish) {
    if (symbol->size)
        return (struct code_range){symbol->start, symbol->start + symbol->size};
    if (wish->table_end)
        return (struct code_range){symbol->start, wish->table_end};
    size_t next = array_rank(&table->symbols, start, wish->address);
    uint64_t end = next < table->symbols.count ? table->symbols.items[next].start : UINT64_MAX;
    return (struct code_range){symbol->start, MIN(end, symbol->section_end)};
}

/* `wish` has the addresses of the files. */
static struct error *find_ranges(struct resolver *resolver, const struct code_wish *wish,
                                 code_range_list *ranges) {
    struct go_function function;
    if (go_function_at(&resolver->go, wish->address, &function))
        return array_push(ranges, (struct code_range){function.start, function.end});
    if (resolver->debug.info)
        TRY(debug_info_find_ranges(resolver->debug.info, wish->address, ranges));
    if (ranges->count)
        return NULL;
    const struct indexed_range *stub = range_index_find(&resolver->plt.stubs, wish->address);
    if (stub)
        return array_push(ranges, (struct code_range){stub->start, stub->end});
    const struct symbol *symbol =
        symbol_table_find(&resolver->symbols, wish->address, wish->table_start);
    return array_push(ranges, symbol ? range_of_symbol(&resolver->symbols, symbol, wish)
                                     : (struct code_range){wish->table_start, wish->table_end});
}

static int compare_extents(const void *left_item, const void *right_item) {
    const struct extent *left = left_item;
    const struct extent *right = right_item;
    int order = COMPARE(left->start, right->start);
    order = order ? order : COMPARE(right->end, left->end);
    return order ? order : COMPARE(left->copy, right->copy);
}

static void drop_overlaps(extent_list *extents) {
    array_sort(extents, compare_extents);
    size_t kept = 0;
    for (size_t i = 0; i < extents->count; i++) {
        struct extent extent = extents->items[i];
        extent.start = MAX(extent.start, kept ? extents->items[kept - 1].end : 0);
        if (extent.start < extent.end)
            extents->items[kept++] = extent;
    }
    extents->count = kept;
}

struct error *extents_find(struct resolver *resolver, const struct code_request *request,
                           extent_list *extents) {
    SCOPED(array) code_range_list ranges = {0};
    SCOPED(map) struct map seen = {0}; /* the first range of each copy */
    for (size_t i = 0; i < request->wishes.count; i++) {
        struct code_wish wish = request->wishes.items[i];
        wish.address += request->base;
        ranges.count = 0;
        if (wish.is_wanted)
            TRY(find_ranges(resolver, &wish, &ranges));
        if (!ranges.count || map_get(&seen, ranges.items[0].start, ranges.items[0].end))
            continue;
        TRY(map_put(&seen, ranges.items[0].start, ranges.items[0].end, 1));
        for (size_t at = 0; at < ranges.count; at++) {
            struct code_range range = ranges.items[at];
            if (range.start >= request->base && range.end - range.start <= LARGEST_EXTENT)
                TRY(array_push(extents, (struct extent){range.start, range.end, wish.table_start,
                                                        (uint32_t)seen.count}));
        }
    }
    drop_overlaps(extents);
    return NULL;
}

struct error *extent_next_row(struct resolver *resolver, const struct extent *extent,
                              uint64_t address, uint64_t *next) {
    *next = 0;
    struct go_function function;
    if (go_function_at(&resolver->go, address, &function)) {
        struct go_run run = go_runs(&function, GO_LINE);
        while (*next <= address && go_next_run(&function, &run))
            *next = run.end;
    } else if (resolver->debug.info) {
        TRY(debug_info_next_row(resolver->debug.info, address, next));
    }
    *next = *next > address ? MIN(*next, extent->end) : extent->end;
    return NULL;
}
