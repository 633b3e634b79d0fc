#include "report/output/formats.h"

#include <inttypes.h>
#include <stdio.h>

static const struct format formats[] = {
    {"text", 0, 20, text_print},
    {"csv", 0, 0, csv_print},
    {"json", 0, 0, json_print},
    {"folded", QUERY_PATHS, 0, folded_print},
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

struct phrase exact_number(enum cell_type type, struct cell cell) {
    struct phrase phrase;
    if (type == CELL_SECONDS)
        (void)snprintf(phrase.text, sizeof phrase.text, "%.*f", SECONDS_DECIMALS,
                       (double)cell.number / 1e9);
    else if (type == CELL_PERCENT)
        (void)snprintf(phrase.text, sizeof phrase.text, "%.*f", PERCENT_DECIMALS, cell.percent);
    else
        (void)snprintf(phrase.text, sizeof phrase.text,
                       type == CELL_ADDRESS ? "0x%" PRIx64 : "%" PRIu64, cell.number);
    return phrase;
}
