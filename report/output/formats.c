#include "report/output/formats.h"

static const struct format formats[] = {
    {"text", 0, 20, text_print},
    {"csv", 0, 0, csv_print},
    {"json", 0, 0, json_print},
    {"folded", QUERY_TOP_DOWN, 0, folded_print, folded_add_keys},
    {"pprof", QUERY_STACKS, 0, pprof_print, .is_for_files = true},
    {"html", QUERY_GROUPS | QUERY_STACKS | QUERY_SLICES | QUERY_LISTINGS, 0, page_print, NULL,
     true},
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
