#include "report/output/formats.h"

static const struct format formats[] = {
    {"text", .rows = 20, .print = text_print},
    {"csv", .print = csv_print},
    {"json", .print = json_print},
    {"folded", QUERY_TOP_DOWN, .print = folded_print, .add_keys = folded_add_keys},
    {"pprof", QUERY_STACKS, .is_for_files = true, .print = pprof_print},
    {"html", QUERY_GROUPS | QUERY_STACKS | QUERY_SLICES | QUERY_LISTINGS, .is_for_files = true,
     .print = page_print},
};

struct error *format_find(const char *name, const struct format **format) {
    struct choice names[COUNT_OF(formats) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        names[i] = (struct choice){formats[i].name, (int)i};
    int index = 0;
    TRY(name ? choice_parse(names, name, &index) : NULL);
    *format = &formats[index];
    return NULL;
}
