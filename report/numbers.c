#include "report/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* Types that are not listed are whole numbers. */
static const struct spelling {
    double divisor;
    int exact_decimals;
    int rounded_decimals;
    const char *unit;
} spellings[CELL_PERCENT_CHANGE + 1] = {
    [CELL_INSTANT] = {1e9, 9, 6, "s"},
    [CELL_SECONDS] = {1e9, 6, 3, "s"},
    [CELL_EXACT_SECONDS] = {1e9, 9, 6, "s"},
    [CELL_PERCENT] = {1, 4, 1, "%"},
    [CELL_RATIO] = {1, 4, 2, ""},
    [CELL_COUNT_CHANGE] = {1, 0, 0, ""},
    [CELL_SECONDS_CHANGE] = {1e9, 6, 3, "s"},
    [CELL_PERCENT_CHANGE] = {1, 4, 1, "%"},
};

static struct phrase spell(enum cell_type type, struct cell cell, bool exact) {
    static const char *const flags[2][2] = {{"no", "yes"}, {"false", "true"}};
    const struct spelling *spelling = &spellings[type];
    struct phrase phrase;
    if (type == CELL_FLAG) {
        (void)snprintf(phrase.text, sizeof phrase.text, "%s", flags[exact][cell.number != 0]);
    } else if (!spelling->unit) {
        (void)snprintf(phrase.text, sizeof phrase.text,
                       type == CELL_ADDRESS ? "0x%" PRIx64 : "%" PRIu64, cell.number);
    } else if (exact && spelling->exact_decimals == 9) {
        (void)snprintf(phrase.text, sizeof phrase.text, "%" PRIu64 ".%09" PRIu64,
                       cell.number / NANOSECONDS_PER_SECOND, cell.number % NANOSECONDS_PER_SECOND);
    } else {
        int decimals = exact ? spelling->exact_decimals : spelling->rounded_decimals;
        double value = (cell_is_real(type) ? cell.real : (double)cell.number) / spelling->divisor;
        if (cell_is_change(type) && fabs(value) * pow(10, decimals) <= 0.5)
            value = 0; /* never "-0.0" */
        (void)snprintf(phrase.text, sizeof phrase.text, "%s%.*f%s",
                       !exact && cell_is_change(type) && value > 0 ? "+" : "", decimals, value,
                       exact ? "" : spelling->unit);
    }
    return phrase;
}

struct phrase exact_number(enum cell_type type, struct cell cell) {
    return spell(type, cell, true);
}

struct phrase rounded_number(enum cell_type type, struct cell cell) {
    return spell(type, cell, false);
}
