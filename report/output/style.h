/* What the user and the terminal ask of a table's looks. Each format takes what applies to it. */
#pragma once

#include <stdbool.h>

enum header_style {
    HEADER_USUAL, /* for the format */
    HEADER_IDS,
    HEADER_TITLES,
    HEADER_NONE,
};

struct style {
    enum header_style header;
    char delimiter;
    bool raw;       /* CSV without the apostrophe before a formula */
    unsigned width; /* that text must fit, or 0 */
    bool colour;
    bool limit_is_default; /* so text says how many rows it hid */
};
