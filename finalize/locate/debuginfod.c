#include "finalize/locate/debuginfod.h"

#include "finalize/locate/locate.h"

#include <dlfcn.h>
#include <errno.h>

#define DEBUGINFOD_LIBRARY "libdebuginfod.so.1"
#define DEBUGINFOD_VARIABLE "DEBUGINFOD_URLS"

static const char *const debuginfod_finders[] = {
    [DEBUGINFOD_DEBUG_INFO] = "debuginfod_find_debuginfo",
    [DEBUGINFOD_EXECUTABLE] = "debuginfod_find_executable",
};

struct debuginfod_calls {
    void *(*begin)(void);
    /* A size of 0 means that the ID is text. Returns a descriptor, or a negated errno. */
    int (*find)(void *client, const char *build_id, int size, char **path);
    void (*end)(void *client);
};

static bool debuginfod_load(struct debuginfod *servers, enum debuginfod_part part,
                            struct debuginfod_calls *calls) {
    if (!servers->library)
        servers->library = dlopen(DEBUGINFOD_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    return servers->library && (calls->begin = dlsym(servers->library, "debuginfod_begin")) &&
           (calls->find = dlsym(servers->library, debuginfod_finders[part])) &&
           (calls->end = dlsym(servers->library, "debuginfod_end"));
}

bool debuginfod_is_configured(void) {
    const char *urls = getenv(DEBUGINFOD_VARIABLE);
    return urls && urls[strspn(urls, " ")];
}

struct error *debuginfod_fetch(struct debuginfod *servers, const char *build_id,
                               enum debuginfod_part part, char **path) {
    struct debuginfod_calls calls;
    if (servers->failure)
        return NULL;
    if (!debuginfod_load(servers, part, &calls))
        return text_format(
            &servers->failure,
            DEBUGINFOD_LIBRARY
            " cannot be loaded: %s; install libdebuginfod1, or unset " DEBUGINFOD_VARIABLE,
            dlerror());
    void *client = calls.begin();
    if (!client)
        return text_copy(&servers->failure, DEBUGINFOD_LIBRARY
                         " cannot start a client; reinstall it, or unset " DEBUGINFOD_VARIABLE);
    char *found = NULL;
    SCOPED(descriptor) int answer = calls.find(client, build_id, 0, &found);
    calls.end(client);
    if (answer >= 0)
        *path = found;
    /* EFBIG means a file above DEBUGINFOD_MAXSIZE. The message below leaves the URLs out, since
     * they may hold a password. */
    if (answer >= 0 || answer == -ENOENT || answer == -EFBIG)
        return NULL;
    return text_format(&servers->failure,
                       "the request failed: %s; check " DEBUGINFOD_VARIABLE
                       " and DEBUGINFOD_CACHE_PATH, and set DEBUGINFOD_VERBOSE=1 for details",
                       strerror(-answer));
}
