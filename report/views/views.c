#include "report/views/views.h"

static const struct view views[] = {
    {"hotspots", QUERY_GROUPS, 0, hotspots_build},
    {"summary", QUERY_GROUPS, 10, summary_build},
    {"modules", QUERY_GROUPS, 0, modules_build, grouping_add_module_file},
};

struct error *view_find(const char *name, const struct view **view) {
    struct choice names[COUNT_OF(views) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(views); i++)
        names[i] = (struct choice){views[i].name, (int)i};
    int index = 0;
    TRY(name ? choice_parse(names, name, &index) : NULL);
    *view = &views[index];
    return NULL;
}
