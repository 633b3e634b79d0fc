#include "report/views/views.h"

static struct error *timeline_build(const struct view_input *input, struct table *table) {
    return input->for_people ? lanes_build(input, table) : slices_build(input, table);
}

enum {
    USUAL = TAKES_GROUPING | TAKES_SORTING | TAKES_BASELINE,
    OF_CODE = TAKES_SORTING | TAKES_FUNCTION,
};

static const struct view views[] = {
    {"hotspots", QUERY_GROUPS, USUAL, hotspots_build, hotspots_add_keys},
    {"summary", QUERY_GROUPS, USUAL, summary_build, hotspots_add_keys, .rows = 10},
    {"top-down", QUERY_TOP_DOWN, USUAL, top_down_build, trees_add_keys, true},
    {"callstacks", QUERY_BOTTOM_UP, USUAL, callstacks_build, trees_add_keys, true},
    {"gprof-cc", QUERY_NEIGHBOURS, USUAL | TAKES_FUNCTION, gprof_build, trees_add_keys, true},
    {"source", QUERY_GROUPS | QUERY_LISTINGS, OF_CODE, source_lines_build, source_lines_add_keys,
     true},
    {"asm", QUERY_GROUPS | QUERY_LISTINGS, OF_CODE, assembly_build, assembly_add_keys, true},
    {"timeline", QUERY_TIMELINE, TAKES_GROUPING | TAKES_SORTING | TAKES_INTERVAL, timeline_build,
     lanes_add_keys},
    {"waits", QUERY_WAITS, USUAL, waits_build, waits_add_keys, .of_waits = true},
    {"threads", QUERY_THREADS, TAKES_GROUPING | TAKES_SORTING, threads_build, threads_add_keys,
     .of_waits = true},
    {"hw-events", QUERY_EVENTS, TAKES_GROUPING | TAKES_SORTING, hardware_build, hotspots_add_keys},
    {"modules", QUERY_GROUPS, USUAL, modules_build, modules_add_keys},
    {"samples", QUERY_SAMPLES, TAKES_GROUPING, samples_build, samples_add_keys},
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

void view_list_takers(enum view_option option, struct buffer *out) {
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        if (!(views[i].options & option))
            continue;
        buffer_printf(out, "%s%s", separator, views[i].name);
        separator = ", ";
    }
}
