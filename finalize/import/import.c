#include "finalize/import/import.h"

#include "finalize/import/order.h"
#include "finalize/import/replay.h"
#include "finalize/import/residency.h"
#include "finalize/import/stream.h"
#include "format/result/result.h"
#include "format/support/console.h"
#include "format/support/version.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    BLOCK_SIZE = 1 << 16,
    ROUNDS_PER_PROGRESS = 64
};

struct conversion {
    struct manifest manifest;
    struct perf_facts facts;
    struct perf_stream stream;
    struct record_order order;
    struct replay replay;
    int trace; /* the replay's output, which must outlast it; or -1 */
    char *trace_path;
    struct residency residency;
};

static void conversion_cleanup(struct conversion *conversion) {
    replay_cleanup(&conversion->replay);
    descriptor_cleanup(&conversion->trace);
    free(conversion->trace_path);
    residency_cleanup(&conversion->residency);
    record_order_cleanup(&conversion->order);
    perf_stream_cleanup(&conversion->stream);
    perf_facts_cleanup(&conversion->facts);
    manifest_cleanup(&conversion->manifest);
}

/* A record with no time, as those that perf makes up at the start, goes first. */
static uint64_t time_of(const struct perf_events *events, struct bytes bytes) {
    const struct perf_event *event = perf_events_of_record(events, bytes);
    struct kernel_record record = {0};
    if (event) {
        /* The end of a stack lies far from the time, and to fetch it twice is slow. */
        struct record_shape shape = event->shape;
        shape.sample_type &= ~(uint64_t)(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
        error_destroy(kernel_record_decode(&shape, bytes, &record));
    }
    return record.time == UINT64_MAX ? 0 : record.time;
}

static struct error *take_due(void *context, struct bytes record) {
    struct conversion *conversion = context;
    residency_note(&conversion->residency, record);
    return replay_take(&conversion->replay, record);
}

static struct error *replay_all(struct conversion *conversion, const char *name) {
    const struct perf_events *events = &conversion->facts.events;
    const struct cursor *stored = &conversion->stream.stored;
    enum perf_item_kind kind = ITEM_LASTING;
    for (unsigned rounds = 0; kind != ITEM_END;) {
        struct bytes record;
        size_t before = stored->at;
        TRY(perf_stream_next(&conversion->stream, &kind, &record));
        if (stored->at > before)
            residency_note(&conversion->residency,
                           (struct bytes){stored->data + before, stored->at - before});
        if (kind != ITEM_ROUND_END && !events->all.count)
            return error_new("it describes no events; record it again");
        if (kind == ITEM_LASTING || kind == ITEM_FLEETING) {
            TRY(record_order_add(&conversion->order, time_of(events, record), record,
                                 kind == ITEM_FLEETING));
            continue;
        }
        if (!(rounds++ % ROUNDS_PER_PROGRESS))
            console_progress("importing", name, stored->at, stored->size);
        TRY(record_order_end_round(&conversion->order, kind == ITEM_END, take_due, conversion));
    }
    return replay_finish(&conversion->replay);
}

static struct error *note_damage(struct conversion *conversion) {
    struct manifest *manifest = &conversion->manifest;
    uint64_t malformed = conversion->replay.malformed;
    SCOPED(memory) char *text = NULL;
    manifest->state = conversion->stream.damage ? STATE_INTERRUPTED : STATE_COMPLETE;
    if (conversion->stream.damage) {
        TRY(text_format(&text,
                        "%s could be imported only in part, because %s; copy or record it again",
                        manifest->target.subject, conversion->stream.damage));
        TRY(warning_add_serious(&manifest->warnings, "damaged-import", text));
    }
    if (!malformed)
        return NULL;
    TRY(text_format(&text, "%" PRIu64 " malformed record%s of %s had to be left out; copy it again",
                    malformed, plural(malformed), manifest->target.subject));
    return warning_add_serious(&manifest->warnings, "damaged-import", text);
}

/* Without perf's own note of the clock, the recording is taken to end when the file was written. */
static void set_start(struct conversion *conversion, uint64_t written) {
    const struct perf_facts *facts = &conversion->facts;
    uint64_t start = written * NANOSECONDS_PER_SECOND;
    start -= MIN(start, conversion->replay.usage.end);
    if (facts->clock_wall && conversion->replay.begun)
        start = facts->clock_wall + conversion->replay.zero - facts->clock_reading;
    conversion->manifest.start_seconds = start / NANOSECONDS_PER_SECOND;
    conversion->manifest.start_nanoseconds = start % NANOSECONDS_PER_SECOND;
}

static struct error *write_manifest(struct conversion *conversion, const char *directory) {
    struct manifest *manifest = &conversion->manifest;
    TRY(text_copy(&manifest->writer, "prof-finalize " PROF_VERSION));
    TRY(text_copy(&manifest->analysis, "hotspots"));
    TRY(text_copy(&manifest->sampling.sampler, "perf"));
    TRY(text_copy(&manifest->end.reason, "import"));
    manifest->target.kind = TARGET_IMPORT;
    manifest->sampling.bundle = BUNDLE_NONE;
    manifest->end.chunks = conversion->replay.recorder.chunks;
    manifest->end.samples = conversion->replay.recorder.samples;
    TRY(perf_events_describe(&conversion->facts.events, manifest));
    TRY(note_damage(conversion));
    SCOPED(buffer) struct buffer text = {0};
    SCOPED(memory) char *path = NULL;
    TRY(manifest_encode(manifest, &text));
    TRY(text_format(&path, "%s/" MEMBER_MANIFEST, directory));
    return staged_write_file(path, buffer_bytes(&text), STAGED_WITHOUT_SYNC);
}

static struct error *convert(struct bytes file, const char *name, uint64_t written,
                             const char *directory) {
    SCOPED(conversion) struct conversion conversion = {.trace = -1, .residency = {file}};
    conversion.facts.manifest = &conversion.manifest;
    TRY(text_copy(&conversion.manifest.target.subject, name));
    TRY(perf_stream_open(&conversion.stream, file, &conversion.facts));

    TRY(text_format(&conversion.trace_path, "%s/" MEMBER_TRACE_PREFIX "0000000000", directory));
    const char *path = conversion.trace_path;
    TRY(folder_make_parents(path, PRIVATE_FOLDER));
    TRY(file_create(path, &conversion.trace));
    conversion.replay =
        (struct replay){.facts = &conversion.facts,
                        .output = conversion.trace,
                        .output_name = path,
                        .modules = {.facts = &conversion.facts, .recorded_by = written}};
    TRY(replay_all(&conversion, name));
    TRY(file_close(&conversion.trace, path));
    set_start(&conversion, written);
    return write_manifest(&conversion, directory);
}

/* Puts a file in the place of a pipe, so that it can be looked at and then read. */
static struct error *spool_standard_input(void) {
    SCOPED(descriptor) int spool = -1;
    SCOPED(memory) uint8_t *block = NULL;
    TRY(file_create_scratch(&spool));
    TRY_ALLOCATE(block, BLOCK_SIZE);
    for (ssize_t count; (count = TEMP_FAILURE_RETRY(read(STDIN_FILENO, block, BLOCK_SIZE)));) {
        if (count < 0)
            return error_system(errno, "cannot read standard input");
        TRY(file_write_all(spool, SCRATCH_NAME, (struct bytes){block, (size_t)count}));
    }
    if (lseek(spool, 0, SEEK_SET) || dup2(spool, STDIN_FILENO) < 0)
        return error_system(errno, "cannot read standard input");
    return NULL;
}

struct error *import_if_perf_data(const char *path, struct import *import) {
    bool piped = !strcmp(path, "-");
    if (piped && !isatty(STDIN_FILENO))
        TRY(spool_standard_input());
    /* Whatever is wrong with it here, opening it as a result will say. */
    struct stat status;
    if ((piped ? fstat(STDIN_FILENO, &status) : stat(path, &status)) || !S_ISREG(status.st_mode))
        return NULL;
    SCOPED(mapped_file) struct mapped_file file = {0};
    error_destroy(piped ? file_map_range(STDIN_FILENO, path, 0, (uint64_t)status.st_size, &file)
                        : file_map(path, &file));
    if (!perf_stream_is_recognized(mapped_file_bytes(&file)))
        return NULL;

    const char *name = piped ? "standard input" : path;
    SCOPED(memory) char *place = NULL;
    TRY(text_format(&place, "%s/prof-import", folder_for_scratch()));
    staged_sweep(place);
    TRY(error_advise(staged_create_folder(&import->staged, place), "TMPDIR names that folder"));
    return error_context(
        convert(mapped_file_bytes(&file), name, (uint64_t)status.st_mtime, import->staged.path),
        "cannot import %s", name);
}

struct error *import_default_name(const char *path, char **name) {
    struct stat status;
    TRY(text_format(name, "%s.prof", text_base_name(path)));
    for (unsigned number = 2; !lstat(*name, &status); number++)
        TRY(text_format(name, "%s-%u.prof", text_base_name(path), number));
    return NULL;
}

void import_cleanup(struct import *import) {
    staged_cleanup(&import->staged);
}
