/* Selects the functions to annotate. There is a ranking for each event, with and without inlining.
 * The rankings take turns to pick their next function: first by self weight, and then, if there is
 * room left, by total weight. */
#include "finalize/annotate/steps.h"

#include "format/profile/schema.h"

#include <sys/param.h>

enum {
    RUNTIME_PLACES_FACTOR = 20
};

struct ranked_function {
    bool by_total;
    uint32_t rank;    /* within its ranking, from 0 */
    uint32_t ranking; /* the main event has rankings 0 and 1 */
    uint64_t weight;
    const char *name;
    uint32_t function;
};

typedef ARRAY(struct ranked_function) ranked_function_list;

static int compare_within_rankings(const void *left_item, const void *right_item) {
    const struct ranked_function *left = left_item;
    const struct ranked_function *right = right_item;
    int order = COMPARE(left->by_total, right->by_total);
    order = order ? order : COMPARE(left->ranking, right->ranking);
    order = order ? order : COMPARE(right->weight, left->weight);
    order = order ? order : strcmp(left->name, right->name);
    return order ? order : COMPARE(left->function, right->function);
}

static int compare_turns(const void *left_item, const void *right_item) {
    const struct ranked_function *left = left_item;
    const struct ranked_function *right = right_item;
    int order = COMPARE(left->by_total, right->by_total);
    order = order ? order : COMPARE(left->rank, right->rank);
    return order ? order : COMPARE(left->ranking, right->ranking);
}

static struct error *rank_functions(const struct profile *profile, ranked_function_list *all) {
    uint32_t main_event = profile_main_event(profile);
    for (size_t i = 0; i < profile->function_totals.count; i++) {
        const struct profile_function_total *total = &profile->function_totals.items[i];
        struct ranked_function entry = {
            .ranking = 2 * (total->event == main_event ? 0 : total->event + 1) + !total->inlining,
            .weight = total->self_weight,
            .name = profile_text(profile, profile->functions.items[total->function].name),
            .function = total->function};
        if (total->self_samples)
            TRY(array_push(all, entry));
        entry.by_total = true;
        entry.weight = total->total_weight;
        TRY(array_push(all, entry));
    }
    array_sort(all, compare_within_rankings);
    for (size_t i = 1; i < all->count; i++) {
        const struct ranked_function *before = &all->items[i - 1];
        if (before->ranking == all->items[i].ranking && before->by_total == all->items[i].by_total)
            all->items[i].rank = before->rank + 1;
    }
    array_sort(all, compare_turns);
    return NULL;
}

/* declaration_key() and name_key() together identify a function across profiles. */
static uint64_t declaration_key(const struct profile *profile, uint32_t function) {
    const struct profile_function *row = &profile->functions.items[function];
    return map_hash(bytes_hash(bytes_of_text(profile_text(profile, row->source_file))), row->line);
}

static uint64_t name_key(const struct profile *profile, uint32_t function) {
    return bytes_hash(
        bytes_of_text(profile_text(profile, profile->functions.items[function].full_name)));
}

/* Selects the functions whose source text the previous profile holds, so that it is not lost. */
static struct error *select_functions_with_text(const struct profile *previous,
                                                const struct profile *profile,
                                                struct annotated_functions *targets) {
    SCOPED(map) struct map with_text = {0};
    for (size_t i = 0; i < previous->listings.count; i++) {
        const struct profile_listing *listing = &previous->listings.items[i];
        if (source_lines_of_listing(previous, listing).count)
            TRY(map_put(&with_text, declaration_key(previous, listing->function),
                        name_key(previous, listing->function), 1));
    }
    for (size_t i = 0; with_text.count && i < profile->function_totals.count; i++) {
        uint32_t function = profile->function_totals.items[i].function;
        if (map_get(&with_text, declaration_key(profile, function), name_key(profile, function)))
            TRY(map_put(&targets->functions, function, 0, 1));
    }
    return NULL;
}

struct error *annotate_select(const struct annotate_input *input, const struct profile *profile,
                              struct annotated_functions *targets) {
    SCOPED(array) ranked_function_list all = {0};
    TRY(rank_functions(profile, &all));
    /* By whether they are a runtime's. Such a function has no instructions, and without text its
     * listing is only a row. */
    uint64_t places[2] = {input->max_functions, input->max_functions};
    if (input->bundling != SOURCES_ADD)
        places[true] = MIN(places[true], UINT32_MAX) * RUNTIME_PLACES_FACTOR;
    for (size_t i = 0; i < all.count; i++) {
        uint32_t function = all.items[i].function;
        uint64_t *left = &places[profile_is_runtime_function(profile, function)];
        if (!*left || annotation_targets_has(targets, function))
            continue;
        --*left;
        TRY(map_put(&targets->functions, function, 0, 1));
    }
    if (input->bundling != SOURCES_DROP)
        TRY(select_functions_with_text(&input->previous->profile, profile, targets));
    TRY_ALLOCATE(targets->modules, input->locations->count);
    for (size_t i = 0; i < input->locations->count; i++) {
        const struct module_locations *module = &input->locations->items[i];
        for (size_t at = 0; at < module->addresses.count && !targets->modules[i]; at++)
            targets->modules[i] = is_in_target(targets, profile, module->locations[at]);
    }
    return NULL;
}

void annotated_functions_cleanup(struct annotated_functions *targets) {
    map_cleanup(&targets->functions);
    free(targets->modules);
}

struct error *annotate_request_code(const struct annotate_input *input,
                                    const struct profile *profile,
                                    const struct annotated_functions *targets) {
    SCOPED(memory) bool *sampled = NULL; /* by location */
    TRY_ALLOCATE(sampled, profile->locations.count);
    for (size_t i = 0; i < profile->stack_totals.count; i++)
        sampled[profile->stacks.items[profile->stack_totals.items[i].stack].location] = true;
    for (size_t i = 0; i < input->locations->count; i++) {
        const struct module_locations *module = &input->locations->items[i];
        for (size_t at = 0; targets->modules[i] && at < module->addresses.count; at++) {
            uint32_t location = module->locations[at];
            TRY(binary_request_code(input->modules->items[i].binary,
                                    module->addresses.items[at].address,
                                    is_in_target(targets, profile, location), sampled[location]));
        }
    }
    return NULL;
}
