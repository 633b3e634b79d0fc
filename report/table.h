/* What a view makes and a format prints: typed columns, rows of cells, and facts about the whole.
 * A table can be sorted, cut and narrowed to some columns. It knows nothing of profiles, and
 * nothing of how a cell looks. */
#pragma once

#include "format/support/array.h"

#include <stdint.h>

enum cell_type {
    CELL_NAME,       /* text that is known by both its ends */
    CELL_CODE_NAME,  /* the same, and it may have template arguments */
    CELL_PATH,       /* text that is known by its end */
    CELL_IDENTIFIER, /* a number that is no amount: a pid, a line */
    CELL_ADDRESS,
    CELL_COUNT,
    CELL_SECONDS, /* held as nanoseconds */
    CELL_PERCENT,
};

/* A zeroed cell is absent. The type says which member is in use. */
struct cell {
    bool present;
    union {
        const char *text; /* any bytes; not owned */
        uint64_t number;
        double percent;
    };
};

/* How readily a column gives way on a narrow terminal: the later, the sooner. */
enum column_need {
    COLUMN_ESSENTIAL,
    COLUMN_VALUABLE,
    COLUMN_HELPFUL,
    COLUMN_EXTRA,
    COLUMN_DETAIL,
    COLUMN_ON_REQUEST, /* in no format, unless --column names it */
};

struct column {
    const char *id;
    const char *title;
    enum cell_type type;
    enum column_need need;
    bool has_bar; /* of a percentage */
};

struct sort_key {
    size_t column;
    bool descending;
};

/* One value about the whole report, for programs. */
struct fact {
    const char *id;
    enum cell_type type;
    struct cell value;
    bool is_group;    /* it has no value, and holds the facts that follow it */
    uint32_t members; /* so many; none is a group */
};

/* One line about the whole report, for people. */
struct remark {
    const char *title; /* NULL makes a gap */
    char *text;        /* owned; any bytes */
    bool alarming;
};

struct table {
    ARRAY(struct column) columns; /* all are added before the first cell */
    ARRAY(struct cell) cells;     /* row after row */
    ARRAY(struct sort_key) order; /* the first decides; ties go by every column in turn */
    ARRAY(struct fact) facts;
    ARRAY(struct remark) remarks;
    bool columns_chosen; /* by the user, so that a format keeps them all, in their order */

    /* What is to be printed, as positions; set by table_arrange(). */
    ARRAY(size_t) shown_columns;
    ARRAY(size_t) shown_rows;
};

static inline bool cell_is_text(enum cell_type type) {
    return type <= CELL_PATH;
}

/* NULL gives an absent cell. */
static inline struct cell text_cell(const char *text) {
    return (struct cell){.present = text != NULL, .text = text};
}

static inline struct cell number_cell(uint64_t number) {
    return (struct cell){.present = true, .number = number};
}

/* Absent if the whole is 0. */
static inline struct cell percent_cell(uint64_t part, uint64_t whole) {
    return (struct cell){.present = whole != 0,
                         .percent = whole ? 100 * (double)part / (double)whole : 0};
}

static inline size_t table_row_count(const struct table *table) {
    return table->columns.count ? table->cells.count / table->columns.count : 0;
}

static inline struct cell table_cell(const struct table *table, size_t row, size_t column) {
    return table->cells.items[row * table->columns.count + column];
}

/* By id, or else by title in either case. */
MUST_USE struct error *table_find_column(const struct table *table, const char *name,
                                         size_t *column);
/* Sorts the rows and keeps `limit` of them (0 for all). Unless shown_columns is filled already, it
 * gets all that are not on request. */
MUST_USE struct error *table_arrange(struct table *table, size_t limit);
void table_cleanup(struct table *table);
