/* For people: the remarks, then the table as layout.h arranges it. */
#include "format/support/map.h"
#include "report/output/fit.h"
#include "report/output/layout.h"
#include "report/output/printout.h"

#include <math.h>
#include <sys/param.h>

#define BOLD "1"
#define FAINT "2"
#define RED "31"
#define GREEN "32"
#define YELLOW "33"
#define CYAN "36"

enum {
    EIGHTHS = 8,
    REMARK_LINES = 3, /* about the most that one remark takes */
    NARROWEST_REMARK = 8,
};

struct page {
    const struct style *style;
    struct buffer *out;
    struct buffer whole;  /* the text in hand */
    struct buffer fitted; /* and what fits of it */
    struct tree_lines tree;
    size_t owed; /* spaces that are written only if something follows on the line */
};

static void page_cleanup(struct page *page) {
    buffer_cleanup(&page->whole);
    buffer_cleanup(&page->fitted);
    tree_lines_cleanup(&page->tree);
}

/* `colour` may be NULL. */
static void put_coloured(struct page *page, const char *colour, struct bytes text) {
    if (!text.size)
        return;
    buffer_printf(page->out, "%*s", (int)page->owed, "");
    page->owed = 0;
    bool coloured = colour && page->style->colour;
    if (coloured)
        buffer_printf(page->out, "\033[%sm", colour);
    buffer_put(page->out, text.data, text.size);
    buffer_put_text(page->out, coloured ? "\033[0m" : "");
}

static void end_line(struct page *page) {
    page->owed = 0;
    buffer_put_text(page->out, "\n");
}

/* Moves page->whole to page->fitted, in at most `width` columns if there is a width to fit. */
static void fit_whole(struct page *page, enum cell_type type, size_t width) {
    page->fitted.size = 0;
    fit_put(&page->fitted, buffer_text(&page->whole), type, page->style->width ? width : SIZE_MAX);
    page->whole.size = 0;
}

static void fit_text(struct page *page, const char *text, enum cell_type type, size_t width) {
    text_put_printable(&page->whole, text);
    fit_whole(page, type, width);
}

/* Breaks the text at spaces into lines that begin at `indent`. */
static void put_wrapped(struct page *page, const char *colour, const char *text, size_t indent) {
    size_t room = page->style->width ? MAX(page->style->width, indent + NARROWEST_REMARK) - indent
                                     : SIZE_MAX / REMARK_LINES;
    fit_text(page, text, CELL_NAME, room * REMARK_LINES);
    for (const char *rest = buffer_text(&page->fitted); *rest; rest += strspn(rest, " ")) {
        struct bytes line = fit_line(rest, room);
        put_coloured(page, colour, line);
        rest += line.size;
        end_line(page);
        page->owed = indent;
    }
    page->owed = 0;
}

/* Anything above zero shows. */
static void put_bar(struct page *page, double fraction) {
    static const char *const blocks[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    size_t eighths =
        fraction > 0 ? (size_t)MAX(round(MIN(fraction, 1.0) * BAR_WIDTH * EIGHTHS), 1) : 0;
    page->fitted.size = 0;
    for (size_t left = eighths; left; left -= MIN(left, (size_t)EIGHTHS))
        buffer_put_text(&page->fitted, blocks[MIN(left, (size_t)EIGHTHS)]);
    page->owed++;
    put_coloured(page, CYAN, buffer_bytes(&page->fitted));
    page->owed += BAR_WIDTH - (eighths + EIGHTHS - 1) / EIGHTHS;
}

static void put_remarks(struct page *page, const struct table *table) {
    size_t indent = 0;
    for (size_t i = 0; i < table->remarks.count; i++)
        indent = MAX(indent, bytes_of_text(table->remarks.items[i].title).size + COLUMN_GAP);
    for (size_t i = 0; i < table->remarks.count; i++) {
        const struct remark *remark = &table->remarks.items[i];
        if (!remark->title) {
            end_line(page);
            continue;
        }
        put_coloured(page, BOLD, bytes_of_text(remark->title));
        page->owed = indent - strlen(remark->title);
        if (remark->bar.present &&
            (!page->style->width ||
             indent + strlen(remark->text) + BAR_WIDTH < page->style->width)) {
            put_coloured(page, NULL, bytes_of_text(remark->text));
            put_bar(page, remark->bar.real);
            end_line(page);
            continue;
        }
        put_wrapped(page, remark->alarming ? YELLOW : NULL, remark->text, indent);
    }
}

/* Puts page->fitted into `width` columns: to the left if they hold texts, and else to the right. */
static void put_aligned(struct page *page, const struct placed_column *placed, size_t width,
                        const char *colour) {
    size_t padding = width - MIN(width, fit_width(buffer_bytes(&page->fitted)));
    bool to_the_left = cell_is_text(placed->column->type) || placed->has_tree;
    page->owed += to_the_left ? 0 : padding;
    put_coloured(page, colour, buffer_bytes(&page->fitted));
    page->owed += to_the_left ? padding : 0;
}

/* The headings, or the footings if there are any. */
static void put_margin(struct page *page, const layout *columns, bool is_header) {
    bool any = false;
    for (size_t i = 0; i < columns->count; i++) {
        const struct placed_column *placed = &columns->items[i];
        const char *text = is_header ? placed->heading : placed->column->footing;
        any |= text != NULL;
        fit_text(page, text ? text : "", placed->column->type == CELL_LINE ? CELL_LINE : CELL_NAME,
                 placed->width);
        put_aligned(page, placed, placed->width, BOLD);
        page->owed += COLUMN_GAP + (placed->has_bar ? 1U + BAR_WIDTH : 0U);
    }
    if (any)
        end_line(page);
    page->owed = 0;
}

static const char *colour_of(const struct placed_column *placed, struct cell cell) {
    if (cell_is_change(placed->column->type) && cell.present && cell.real != 0)
        return cell.real > 0 ? RED : GREEN;
    return placed->need >= COLUMN_HELPFUL ? FAINT : NULL;
}

static bool is_gap(const struct table *table, size_t row) {
    for (size_t i = 0; i < table->columns.count; i++)
        if (table_cell(table, row, i).present)
            return false;
    return !table->branches.count;
}

static void put_row(struct page *page, const layout *columns, const struct table *table,
                    size_t line) {
    size_t row = table->shown_rows.items[line];
    for (size_t i = 0; i < columns->count; i++) {
        const struct placed_column *placed = &columns->items[i];
        struct cell cell = table_cell(table, row, placed->position);
        size_t width = placed->width;
        layout_put_cell(&page->whole, table, row, placed->position);
        if (placed->has_tree) {
            page->fitted.size = 0;
            /* The lines get what the name leaves, and at least half. */
            size_t name_width = MIN(fit_width(buffer_bytes(&page->whole)), (width + 1) / 2);
            size_t room = page->style->width ? width - name_width : SIZE_MAX;
            size_t indent = tree_lines_put(&page->tree, line, room, &page->fitted);
            width -= MIN(width, indent);
            put_coloured(page, FAINT, buffer_bytes(&page->fitted));
        }
        fit_whole(page, placed->column->type,
                  cell_is_text(placed->column->type) ? width : SIZE_MAX);
        put_aligned(page, placed, width, colour_of(placed, cell));
        if (placed->has_bar)
            put_bar(page, cell.present && placed->largest > 0 ? cell.real / placed->largest : 0);
        page->owed += COLUMN_GAP;
    }
}

static uint64_t hash_widths(const layout *columns) {
    uint64_t hash = 0;
    for (size_t i = 0; i < columns->count; i++)
        hash = map_hash(hash, columns->items[i].width);
    return hash;
}

/* A stream gets its titles again only where its columns move. */
static struct error *put_table(struct page *page, const struct printout *printout,
                               struct sink *sink) {
    const struct table *table = printout->table;
    layout *columns = printout->columns;
    TRY(tree_lines_make(&page->tree, table, page->style->width));
    uint64_t widths = hash_widths(columns);
    TRY(layout_make(table, page->style, &page->tree, columns));
    if (page->style->header != HEADER_NONE &&
        (!printout->resumed || hash_widths(columns) != widths))
        put_margin(page, columns, true);
    for (size_t i = 0; i < table->shown_rows.count; i++) {
        if (is_gap(table, table->shown_rows.items[i]))
            put_coloured(page, FAINT, bytes_of_text("       ⋮"));
        else
            put_row(page, columns, table, i);
        end_line(page);
        TRY(sink_drain(sink));
    }
    put_margin(page, columns, false);
    return NULL;
}

static struct error *put_hint(struct page *page, const struct table *table) {
    size_t hidden = table_row_count(table) - table->shown_rows.count + table->omitted;
    if (!hidden || !page->style->limit_is_default)
        return NULL;
    SCOPED(memory) char *note = NULL;
    TRY(text_format(&note, "%zu more row%s; --limit 0 shows all", hidden, plural(hidden)));
    put_wrapped(page, FAINT, note, 0);
    return NULL;
}

struct error *text_print(const struct printout *printout, struct sink *sink) {
    const struct table *table = printout->table;
    SCOPED(page) struct page page = {&printout->style, &sink->pending};
    put_remarks(&page, table);
    if (table->remarks.count && table->shown_rows.count)
        end_line(&page);
    if (table->shown_rows.count)
        TRY(put_table(&page, printout, sink));
    TRY(printout->unfinished ? NULL : put_hint(&page, table));
    return error_first(buffer_check(&page.whole), buffer_check(&page.fitted));
}
