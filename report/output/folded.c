/* "process;root;...;leaf SAMPLES" for each distinct stack, in order of names. The lines are far
 * larger than the tree, so only one is held at a time. */
#include "report/output/formats.h"

#include <inttypes.h>

struct branch {
    uint32_t first_callee;
    uint32_t next_sibling;
    size_t line_start; /* where its name begins in the line in hand */
};

static int compare_names(const void *left, const void *right, void *paths) {
    return strcmp(paths_name(paths, *(const uint32_t *)left),
                  paths_name(paths, *(const uint32_t *)right));
}

static struct error *link_by_name(struct paths paths, struct branch *branches) {
    size_t count = paths.nodes.count - 1;
    SCOPED(memory) uint32_t *sorted = NULL;
    TRY_ALLOCATE(sorted, count);
    for (uint32_t i = 0; i < count; i++)
        sorted[i] = i + 1;
    qsort_r(sorted, count, sizeof *sorted, compare_names, &paths);
    for (size_t i = count; i--;) {
        struct branch *caller = &branches[paths.nodes.items[sorted[i]].caller];
        branches[sorted[i]].next_sibling = caller->first_callee;
        caller->first_callee = sorted[i];
    }
    return NULL;
}

/* The format has no way to quote a semicolon, so one inside a name becomes a colon. */
static void put_frame(struct buffer *line, const char *name) {
    buffer_put_text(line, line->size ? ";" : "");
    size_t start = line->size;
    text_put_printable(line, name);
    for (size_t i = start; i < line->size; i++)
        if (line->data[i] == ';')
            line->data[i] = ':';
}

struct error *folded_print(const struct printout *printout, struct sink *sink) {
    const struct paths *paths = &printout->answer->paths;
    SCOPED(memory) struct branch *branches = NULL;
    TRY_ALLOCATE(branches, paths->nodes.count);
    TRY(link_by_name(*paths, branches));
    SCOPED(buffer) struct buffer line = {0};
    for (uint32_t node = branches[0].first_callee; node;) {
        branches[node].line_start = line.size;
        put_frame(&line, paths_name(paths, node));
        TRY(buffer_check(&line));
        struct amount self = paths->nodes.items[node].self;
        if (self.samples) {
            buffer_put(&sink->pending, line.data, line.size);
            buffer_printf(&sink->pending, " %" PRIu64 "\n",
                          overview_rescale(&printout->answer->overview, self));
            TRY(sink_drain(sink));
        }
        uint32_t next = branches[node].first_callee;
        for (; !next && node; node = paths->nodes.items[node].caller) {
            line.size = branches[node].line_start;
            next = branches[node].next_sibling;
        }
        node = next;
    }
    return NULL;
}
