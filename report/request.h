/* Joins the settings to the engine, the views and the formats: it runs the query that they call
 * for, makes its table and prints that. It talks to no console and opens no output. */
#pragma once

#include "report/settings.h"
#include "report/views/samples.h"

/* Zeroed but for the first two members. */
struct request {
    struct report_settings *settings; /* with the style's width and colour set */
    struct sink *sink;

    struct query query;
    struct answer answer;
    struct view_input input;
    struct table table; /* a format of the whole profile has none */
    struct sample_stream stream;
    bool printed_rows;
    layout columns; /* of the text that was printed */
};

/* Afterwards the answer has all its warnings. A stream's rows are printed by then. */
MUST_USE struct error *request_prepare(struct request *request);
MUST_USE struct error *request_print(struct request *request);
void request_cleanup(struct request *request);
