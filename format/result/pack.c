#include "format/result/pack.h"

#include "format/result/tarball_write.h"
#include "format/support/staged.h"

#include <strings.h>
#include <time.h>

size_t tarball_stem_length(const char *name) {
    static const char *const endings[] = {".tar", ".tar.gz", ".tgz"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_has_ending(name, endings[i]))
            return strlen(name) - strlen(endings[i]);
    return strlen(name);
}

struct error *result_pack(const char *directory, const char *destination, int descriptor,
                          const char *folder) {
    SCOPED(result) struct result *result = NULL;
    TRY(result_open_members(directory, &result));
    result->manifest.start_seconds = (uint64_t)time(NULL);

    bool piped = !strcmp(destination, "-");
    SCOPED(staged) struct staged staged = {0};
    if (!piped)
        TRY(staged_create_file(&staged, destination));
    bool plain = !strcasecmp(destination + tarball_stem_length(destination), ".tar");
    SCOPED(tarball_writer) struct tarball_writer writer = {0};
    TRY(tarball_begin(&writer, piped ? "standard output" : destination,
                      piped ? descriptor : staged.descriptor, archive_write_set_format_gnutar,
                      plain ? NULL : archive_write_add_filter_gzip));
    SCOPED(memory) char *prefix = NULL;
    TRY(text_format(&prefix, "%s/", folder));
    TRY(tarball_put_members(&writer, result, prefix, (struct bytes){0}));
    TRY(tarball_finish(&writer));
    return piped ? NULL : staged_commit(&staged, STAGED_KEEP_EXISTING);
}
