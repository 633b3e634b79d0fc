#include "finalize/waits/site.h"

#include "format/support/cursor.h"

struct error *wait_site_intern(struct interner *sites, struct wait_site site, uint32_t *wait) {
    SCOPED(buffer) struct buffer key = {0};
    buffer_put(&key, site.call, strlen(site.call) + 1);
    buffer_put(&key, site.open_on, strlen(site.open_on) + 1);
    BUFFER_PUT_VARINTS(&key, site.flags, site.futex_use, site.argument, site.module,
                       site.module ? site.variable : 0);
    TRY(buffer_check(&key));
    TRY(interner_add(sites, buffer_bytes(&key), wait));
    ++*wait;
    return NULL;
}

struct wait_site wait_site_get(const struct interner *sites, uint32_t wait) {
    struct cursor key = cursor_over(interner_get(sites, wait - 1));
    struct wait_site site = {cursor_string(&key)};
    site.open_on = cursor_string(&key);
    site.flags = cursor_varint(&key);
    site.futex_use = cursor_varint(&key);
    site.argument = cursor_varint(&key);
    site.module = (uint32_t)cursor_varint(&key);
    site.variable = cursor_varint(&key);
    return site;
}
