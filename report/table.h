/* What a view makes and a format prints: typed columns, rows of cells, and facts about the whole.
 * A table can be sorted, cut and narrowed to some columns. It knows nothing of profiles, and
 * nothing of how a cell looks. */
#pragma once

#include "format/support/text.h"

#include <stdint.h>

enum cell_type {
    CELL_NAME,       /* text that is known by both its ends */
    CELL_CODE_NAME,  /* the same, and it may have template arguments */
    CELL_LINE,       /* text that is known by its beginning, and may have tabs */
    CELL_PATH,       /* text that is known by its end */
    CELL_IDENTIFIER, /* a number that is no amount: a pid, a line */
    CELL_ADDRESS,
    CELL_FLAG,    /* 0 or 1 */
    CELL_INSTANT, /* held as nanoseconds, like the two kinds of seconds */

    /* Amounts. */
    CELL_COUNT,
    CELL_SECONDS,
    CELL_EXACT_SECONDS, /* for what is to be summed again */
    /* Amounts that are held in `real`. */
    CELL_PERCENT,
    CELL_RATIO,
    CELL_COUNT_CHANGE, /* changes have a sign */
    CELL_SECONDS_CHANGE,
    CELL_PERCENT_CHANGE,
};

/* A zeroed cell is absent. The type says which member is in use. */
struct cell {
    bool present;
    union {
        const char *text; /* any bytes; not owned */
        uint64_t number;
        double real;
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
    bool has_bar;        /* of a percentage */
    bool sparse;         /* people see a blank for 0 and for what is absent */
    const char *footing; /* for people, under the last row; or NULL */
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
    bool is_list;     /* a group whose members go by position, not by id */
    bool is_group;    /* it has no value, and holds the facts that follow it */
    uint32_t members; /* so many, with those of inner groups */
};

/* One line about the whole report, for people. */
struct remark {
    const char *title; /* NULL makes a gap */
    char *text;        /* owned; any bytes */
    bool alarming;
    struct cell bar; /* from 0 to 1, in a line of a chart; its text is then aligned by spaces */
};

/* A row's place in a tree. */
struct branch {
    size_t parent; /* an earlier row + 1, or 0 */
    uint64_t rank; /* orders siblings, before any column does */
    size_t folded; /* if not 0, the row only stands for so many small siblings */
};

/* A row whose cells are all absent is a gap, which only people get. */
struct table {
    ARRAY(struct column) columns;  /* all are added before the first cell */
    ARRAY(struct cell) cells;      /* row after row */
    ARRAY(struct sort_key) order;  /* the first decides; ties go by every column in turn */
    bool keeps_order;              /* ties go by position instead */
    ARRAY(struct branch) branches; /* one for each row of a tree; else none */
    size_t tree_column;            /* where its lines are drawn */
    size_t omitted;                /* rows that the view left out */
    ARRAY(struct fact) facts;
    ARRAY(struct remark) remarks;
    text_list texts;     /* what cells and titles point to, where nothing else holds it */
    bool columns_chosen; /* by the user, so that a format keeps them all, in their order */
    bool continues;      /* these are rows of a stream, and more may follow */

    /* What is to be printed, as positions; set by table_arrange(). */
    ARRAY(size_t) shown_columns;
    ARRAY(size_t) shown_rows;
};

static inline bool cell_is_text(enum cell_type type) {
    return type <= CELL_PATH;
}

static inline bool cell_is_amount(enum cell_type type) {
    return type >= CELL_COUNT;
}

static inline bool cell_is_real(enum cell_type type) {
    return type >= CELL_PERCENT;
}

static inline bool cell_is_change(enum cell_type type) {
    return type >= CELL_COUNT_CHANGE;
}

/* NULL gives an absent cell. */
static inline struct cell text_cell(const char *text) {
    return (struct cell){.present = text != NULL, .text = text};
}

static inline struct cell number_cell(uint64_t number) {
    return (struct cell){.present = true, .number = number};
}

static inline struct cell optional_cell(uint64_t number, bool present) {
    return present ? number_cell(number) : (struct cell){0};
}

static inline struct cell real_cell(double real) {
    return (struct cell){.present = true, .real = real};
}

/* Absent if the whole is 0. */
static inline struct cell ratio_cell(double part, double whole) {
    return whole != 0 ? real_cell(part / whole) : (struct cell){0};
}

static inline struct cell percent_cell(uint64_t part, uint64_t whole) {
    return ratio_cell(100 * (double)part, (double)whole);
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
/* Takes over what `text` holds, which then lasts as long as the table's rows. */
MUST_USE struct error *table_keep_text(struct table *table, struct buffer *text, const char **kept);
/* Takes over what `text` holds. A NULL title makes a gap. */
MUST_USE struct error *table_add_remark(struct table *table, const char *title, struct buffer *text,
                                        bool alarming);
MUST_USE struct error *table_add_facts(struct table *table, const struct fact *facts, size_t count);
/* Makes all facts after the one at `group` its members. */
void table_end_group(struct table *table, size_t group);
/* Sorts the rows, those of a tree among their siblings, and keeps `limit` of them (0 for all).
 * Unless the user chose the columns, all that are not on request are shown. */
MUST_USE struct error *table_arrange(struct table *table, size_t limit);
/* Leaves the columns, for the next rows of a stream. */
void table_clear_rows(struct table *table);
void table_cleanup(struct table *table);
