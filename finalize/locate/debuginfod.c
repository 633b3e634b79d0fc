#include "finalize/locate/debuginfod.h"

#include "format/support/text.h"

#include <dlfcn.h>
#include <errno.h>

#define LIBRARY "libdebuginfod.so.1"
#define SERVERS "DEBUGINFOD_URLS"

static const char *const finders[] = {
    [DEBUGINFOD_DEBUG_INFO] = "debuginfod_find_debuginfo",
    [DEBUGINFOD_EXECUTABLE] = "debuginfod_find_executable",
};

struct calls {
    void *(*begin)(void);
    /* A size of 0 says that the ID is text. Gives a descriptor, or an errno negated. */
    int (*find)(void *client, const char *build_id, int size, char **path);
    void (*end)(void *client);
};

static bool load(struct debuginfod *servers, enum debuginfod_part part, struct calls *calls) {
    if (!servers->library)
        servers->library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    return servers->library && (calls->begin = dlsym(servers->library, "debuginfod_begin")) &&
           (calls->find = dlsym(servers->library, finders[part])) &&
           (calls->end = dlsym(servers->library, "debuginfod_end"));
}

bool debuginfod_is_configured(void) {
    const char *urls = getenv(SERVERS);
    return urls && urls[strspn(urls, " ")];
}

struct error *debuginfod_fetch(struct debuginfod *servers, const char *build_id,
                               enum debuginfod_part part, char **path) {
    struct calls calls;
    if (servers->failure)
        return NULL;
    if (!load(servers, part, &calls))
        return text_format(
            &servers->failure,
            LIBRARY " cannot be loaded: %s; install libdebuginfod1, or unset " SERVERS, dlerror());
    void *client = calls.begin();
    if (!client)
        return text_copy(&servers->failure,
                         LIBRARY " cannot start a client; reinstall it, or unset " SERVERS);
    char *found = NULL;
    SCOPED(descriptor) int answer = calls.find(client, build_id, 0, &found);
    calls.end(client);
    if (answer >= 0)
        *path = found;
    /* The second is a file above DEBUGINFOD_MAXSIZE. The URLs may hold a password. */
    if (answer >= 0 || answer == -ENOENT || answer == -EFBIG)
        return NULL;
    return text_format(&servers->failure,
                       "the request failed: %s; check " SERVERS
                       " and DEBUGINFOD_CACHE_PATH, and set DEBUGINFOD_VERBOSE=1 for details",
                       strerror(-answer));
}

void debuginfod_cleanup(struct debuginfod *servers) {
    free(servers->failure);
}
