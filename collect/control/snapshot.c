#include "collect/control/snapshot.h"

#include "collect/output/output.h"
#include "format/result/pack.h"
#include "format/support/staged.h"
#include "format/trace/chunk.h"

/* The collector is still appending, so a file is cut after the last whole chunk below `limit`. */
static struct bytes whole_chunks(struct bytes file, uint64_t limit) {
    struct chunk chunk;
    size_t end = 0;
    for (size_t at = 0;
         chunk_find(file, &at, &chunk) == CHUNK_SOUND && chunk.header.number < limit;)
        end = at;
    return (struct bytes){file.data, end};
}

static struct error *write_member(const struct output *output, const char *name,
                                  struct bytes contents) {
    SCOPED(memory) char *path = NULL;
    TRY(text_format(&path, "%s/%s", output->directory, name));
    TRY(folder_make_parents(path, PRIVATE_FOLDER));
    return staged_write_file(path, contents, output->packed ? STAGED_WITHOUT_SYNC : 0);
}

static struct error *copy_members(const char *directory, const char *reply, struct output *output) {
    char *manifest = NULL;
    uint64_t chunks = strtoull(reply, &manifest, 10);
    if (*manifest++ != '\n' || !text_ends_with(manifest, "}\n"))
        return error_new("the collector's answer was cut short; try again");
    SCOPED(result) struct result *running = NULL;
    TRY(result_open_members(directory, &running));
    const char *name = NULL;
    for (size_t i = 0; (name = result_member_name(running, i)); i++) {
        if (!text_starts_with(name, MEMBER_RAW_PREFIX) || text_base_name(name)[0] == '.')
            continue;
        SCOPED(mapped_file) struct mapped_file file = {0};
        TRY(result_map_member(running, name, &file));
        struct bytes contents = mapped_file_bytes(&file);
        if (!text_starts_with(name, MEMBER_FILES_PREFIX))
            contents = whole_chunks(contents, strcmp(name, MEMBER_SYMBOLS) ? chunks : UINT64_MAX);
        if (contents.size)
            TRY(write_member(output, name, contents));
    }
    TRY(write_member(output, MEMBER_MANIFEST, bytes_of_text(manifest)));
    return output_finish(output);
}

struct error *snapshot_save(const struct collect_settings *settings, const char *name,
                            const char *directory, const char *reply, struct buffer *out) {
    size_t stem = tarball_stem_length(name);
    SCOPED(memory) char *pattern = NULL;
    TRY(settings->snapshot_name
            ? text_copy(&pattern, settings->snapshot_name)
            : text_format(&pattern, "%.*s-snapshot@@@%s", (int)stem, name, name + stem));
    SCOPED(output) struct output output = {0};
    TRY(output_claim(settings, pattern, &output));
    struct error *error = copy_members(directory, reply, &output);
    if (error)
        output_discard(&output);
    else if (!output.piped)
        buffer_printf(out, "%s\n", output.name);
    return error;
}
