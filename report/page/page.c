/* The markup with its style, its script and the profile put in. The profile is JSON,
 * deflated and in base64, which keeps the file small and keeps every name out of the markup. */
#include "report/page/page.h"

#include "report/page/assets.h"
#include "report/page/data.h"

#include <zlib.h>

enum {
    GROUP_BYTES = 3,
    GROUP_DIGITS = 4,
    LINE_BYTES = 30 * GROUP_BYTES
};

static void put_base64(struct buffer *out, const uint8_t *bytes, size_t size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < size; at += GROUP_BYTES) {
        uint32_t group = 0;
        for (size_t i = 0; i < GROUP_BYTES; i++)
            group = group << 8 | (at + i < size ? bytes[at + i] : 0);
        if (at && at % LINE_BYTES == 0)
            buffer_put_text(out, "\n");
        for (size_t i = 0; i < GROUP_DIGITS; i++)
            buffer_put(out, at + i <= size ? &digits[group >> (18 - 6 * i) & 63] : "=", 1);
    }
}

static struct error *put_profile(const struct printout *printout, struct buffer *out) {
    SCOPED(buffer) struct buffer text = {0};
    SCOPED(memory) uint8_t *packed = NULL;
    TRY(page_write_data(printout->query, printout->answer, &text));
    uLongf size = compressBound(text.size);
    TRY_ALLOCATE(packed, size);
    if (compress(packed, &size, text.data, text.size) != Z_OK)
        return error_no_memory();
    put_base64(out, packed, size);
    return NULL;
}

/* Copies the markup up to a placeholder, and gives what follows that. */
static const char *put_markup(struct buffer *out, const char *markup, const char *placeholder) {
    const char *place = strstr(markup, placeholder);
    buffer_put(out, markup, (size_t)(place - markup));
    return place + strlen(placeholder);
}

struct error *page_print(const struct printout *printout, struct sink *sink) {
    struct buffer *out = &sink->pending;
    const char *rest = put_markup(out, page_markup, "@STYLE@");
    buffer_put_text(out, page_style);
    rest = put_markup(out, rest, "@PROFILE@");
    TRY(put_profile(printout, out));
    rest = put_markup(out, rest, "@SCRIPT@");
    buffer_put_text(out, page_script);
    buffer_put_text(out, rest);
    return sink_drain(sink);
}
