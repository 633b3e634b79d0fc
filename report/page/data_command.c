#include "report/page/data_command.h"

/* Bytes that cannot be shown or copied are spelt out, in $'...'. */
static struct error *put_word(struct buffer *out, const char *option, const char *word) {
    SCOPED(buffer) struct buffer printable = {0};
    text_put_printable(&printable, word);
    buffer_printf(out, "%s ", option);
    if (!strcmp(buffer_text(&printable), word)) {
        text_put_shell_word(out, word);
    } else {
        buffer_put_text(out, "$'");
        for (const uint8_t *at = (const uint8_t *)word; *at; at++)
            buffer_printf(out, *at < ' ' || *at > '~' || strchr("\\'", *at) ? "\\x%02x" : "%c",
                          *at);
        buffer_put_text(out, "'");
    }
    return buffer_check(&printable);
}

static struct error *write_filter(struct page_data *data, const char *condition) {
    data->scratch.size = 0;
    TRY(put_word(&data->scratch, "--filter", condition));
    json_string(&data->json, "filter", buffer_text(&data->scratch));
    return NULL;
}

struct error *page_write_filter(struct page_data *data, const char *key, const char *value) {
    SCOPED(memory) char *condition = NULL;
    TRY(text_format(&condition, "%s=%s", key, value));
    return write_filter(data, condition);
}

static struct error *put_start(struct buffer *out, const struct query *query) {
    buffer_put_text(out, "prof-report");
    for (size_t i = 0; i < query->results->count; i++)
        TRY(put_word(out, "", query->results->items[i]));
    for (size_t i = 0; i < query->baselines->count; i++)
        TRY(put_word(out, " --baseline", query->baselines->items[i]));
    TRY(query->event ? put_word(out, " --event", query->event) : NULL);
    if (!query->style.inlining)
        buffer_put_text(out, " --inline-mode off");
    if (query->style.mode != STACKS_ALL)
        buffer_printf(out, " --call-stack-mode %s",
                      choice_name(stack_mode_names, (int)query->style.mode));
    return NULL;
}

struct error *page_write_command(struct page_data *data, const struct query *query) {
    const struct criteria *criteria = query->criteria;
    struct json_writer *json = &data->json;
    json_open_object(json, "command");
    data->scratch.size = 0;
    TRY(put_start(&data->scratch, query));
    json_string(json, "start", buffer_text(&data->scratch));
    if (criteria->timed)
        json_unsigned(json, "begin", criteria->begin);
    if (criteria->timed && criteria->end != UINT64_MAX)
        json_unsigned(json, "end", criteria->end);
    json_open_array(json, "filters");
    for (size_t i = 0; i < criteria->filters.count; i++) {
        const struct filter *filter = &criteria->filters.items[i];
        json_open_object(json, NULL);
        if (!filter->negated && !filter_is_of_stack(filter))
            json_string(json, "admits", filter->key.fields.items[0].column.id);
        TRY(write_filter(data, filter->text));
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
    return NULL;
}
