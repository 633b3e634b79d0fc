/* --runtime-frames. The other views are made from the merged one when a profile is opened, so no
 * later stage knows of them. */
#include "report/query/input/input.h"

const struct choice runtime_view_names[] = {
    {"merged", RUNTIME_VIEW_MERGED}, {"all", RUNTIME_VIEW_ALL}, {"off", RUNTIME_VIEW_OFF}, {0}};

/* The small tables tell, so a result without a runtime is not read any further. */
static bool has_runtime(const struct profile *profile) {
    for (size_t i = 0; i < profile->ending_totals.count; i++)
        if (profile->ending_totals.items[i].ending >= ENDING_RUNTIME_DENIED)
            return true;
    return profile_has_runtime_module(profile);
}

static uint32_t choose_native(void *context, uint32_t stack) {
    const struct profile *profile = context;
    uint32_t location = profile->stacks.items[stack].location;
    return profile_is_runtime_function(profile, profile->locations.items[location].function)
               ? 0
               : location;
}

struct error *opened_choose_runtime_view(struct opened_profile *opened, enum runtime_view view) {
    struct profile *profile = &opened->profile;
    if (view == RUNTIME_VIEW_MERGED || !has_runtime(profile))
        return NULL;
    TRY(opened_load_stacks(opened));
    TRY(opened_explain_damage(opened,
                              profile_restore_full_stacks(profile, view == RUNTIME_VIEW_OFF)));
    if (view == RUNTIME_VIEW_OFF)
        TRY(profile_choose_frames(profile, choose_native, profile));
    TRY(profile_aggregate(profile));
    return opened_derive_events(opened);
}
