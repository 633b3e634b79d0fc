#include "collect/output/naming.h"

#include "format/support/file.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/utsname.h>
#include <time.h>

/* Enough for any count of runs, and short of a date. */
enum {
    LONGEST_NUMBER = 7
};

static const char *rank(void) {
    static const char *const variables[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                            "MV2_COMM_WORLD_RANK", "SLURM_PROCID"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value && *value && !value[strspn(value, "0123456789")])
            return value;
    }
    return "0";
}

static struct error *put_field(struct buffer *out, const char *field, size_t length,
                               const struct analysis *analysis) {
    struct utsname system = {0};
    (void)uname(&system);
    for (char *at = system.nodename; (at = strpbrk(at, "/@"));)
        *at = '_';
    char stamp[32] = "";
    struct tm parts;
    time_t now = time(NULL);
    if (!gmtime_r(&now, &parts) || !strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", &parts))
        stamp[0] = 0;
    const char *const values[][2] = {{"{at}", analysis->code},
                                     {"{host}", system.nodename},
                                     {"{rank}", rank()},
                                     {"{time}", stamp}};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        if (strlen(values[i][0]) == length && text_starts_with(field, values[i][0])) {
            buffer_put_text(out, values[i][1]);
            return NULL;
        }
    }
    return error_misuse("the result's name has an unknown field %.*s; use {at}, {host}, {rank} or "
                        "{time}",
                        (int)length, field);
}

struct error *naming_fill(const char *pattern, const struct analysis *analysis, char **filled) {
    SCOPED(buffer) struct buffer out = {0};
    while (*pattern) {
        const char *end = *pattern == '{' ? strchr(pattern, '}') : NULL;
        size_t length = end ? (size_t)(end - pattern) + 1 : 1;
        if (end)
            TRY(put_field(&out, pattern, length, analysis));
        else
            buffer_put(&out, pattern, 1);
        pattern += length;
    }
    while (out.size > 1 && out.data[out.size - 1] == '/')
        out.size--;
    return buffer_take_text(&out, filled);
}

/* A lone @ is common in names, as in user@host, and is left alone. */
static const char *number_place(const char *filled) {
    return strstr(text_base_name(filled), "@@");
}

bool naming_is_numbered(const char *filled) {
    return number_place(filled);
}

struct error *naming_first_number(const char *filled, uint64_t *number) {
    const char *name = text_base_name(filled);
    size_t prefix = (size_t)(number_place(filled) - name);
    size_t width = strspn(name + prefix, "@");
    SCOPED(memory) char *folder = NULL;
    TRY(text_format(&folder, "%.*s.", (int)(name - filled), filled));
    SCOPED(text_list) text_list names = {0};
    /* A folder that cannot be listed may still be written to. */
    error_destroy(folder_list(folder, &names));
    *number = 0;
    for (size_t i = 0; i < names.count; i++) {
        if (strncmp(names.items[i], name, prefix) != 0)
            continue;
        size_t digits = strspn(names.items[i] + prefix, "0123456789");
        if (digits >= width && digits <= MAX(width, (size_t)LONGEST_NUMBER))
            *number = MAX(*number, strtoull(names.items[i] + prefix, NULL, 10) + 1);
    }
    return NULL;
}

struct error *naming_put_number(const char *filled, uint64_t number, char **name) {
    const char *place = number_place(filled);
    if (!place)
        return text_copy(name, filled);
    size_t width = strspn(place, "@");
    return text_format(name, "%.*s%0*" PRIu64 "%s", (int)(place - filled), filled, (int)width,
                       number, place + width);
}
