#include "collect/output/store.h"

#include "collect/worker.h"
#include "format/result/result.h"

#include <errno.h>
#include <inttypes.h>

/* When this many chunks wait for a stalled disk, the collector waits too, and loses samples. */
enum {
    LONGEST_BACKLOG = 64,
    PATIENCE_SECONDS = 600
};

struct output_file {
    char *path; /* NULL until it is created */
    int descriptor;
    uint64_t size;
};

struct store {
    const char *directory;
    struct worker *worker;
    uint64_t symbol_chunks;

    /* As of the last finished job. */
    uint64_t bytes;
    uint64_t chunks;
    uint64_t samples;

    /* The worker's. */
    struct output_file trace;
    struct output_file symbols;
    bool failed;
};

struct writing {
    struct job job;
    struct store *store;
    struct chunk_draft draft;
    bool of_symbols;
    uint64_t written; /* bytes; 0 if it failed or was not tried */
    struct error *error;
};

struct error *store_create(const char *directory, struct store **out) {
    struct store *store = NULL;
    TRY_ALLOCATE(store, 1);
    store->directory = directory;
    store->trace.descriptor = store->symbols.descriptor = -1;
    *out = store;
    return worker_create(1, &store->worker);
}

static void output_file_cleanup(struct output_file *file) {
    descriptor_cleanup(&file->descriptor);
    free(TAKE(file->path));
    file->size = 0;
}

void store_destroy(struct store *store) {
    if (!store || worker_backlog(store->worker))
        return;
    worker_destroy(store->worker);
    output_file_cleanup(&store->trace);
    output_file_cleanup(&store->symbols);
    free(store);
}

static struct error *create_file(struct writing *writing, struct output_file *file) {
    const char *directory = writing->store->directory;
    TRY(writing->of_symbols ? text_format(&file->path, "%s/" MEMBER_SYMBOLS, directory)
                            : text_format(&file->path, "%s/" MEMBER_TRACE_PREFIX "%010" PRIu64,
                                          directory, writing->draft.header.number));
    TRY(folder_make_parents(file->path, PRIVATE_FOLDER));
    return file_create(file->path, &file->descriptor);
}

static struct error *write_chunk(struct writing *writing) {
    struct store *store = writing->store;
    struct output_file *file = writing->of_symbols ? &store->symbols : &store->trace;
    SCOPED(buffer) struct buffer stored = {0};
    TRY(chunk_encode(&writing->draft, &stored));
    if (!file->path)
        TRY(create_file(writing, file));
    TRY(file_write_all(file->descriptor, file->path, buffer_bytes(&stored)));
    file->size += writing->written = stored.size;
    return NULL;
}

static void run_writing(struct job *job) {
    struct writing *writing = (struct writing *)job;
    if (!writing->store->failed)
        writing->error = write_chunk(writing);
    writing->store->failed |= writing->error != NULL;
    buffer_cleanup(&writing->draft.contents);
}

static struct error *finish_writing(struct job *job) {
    SCOPED(memory) struct writing *writing = (struct writing *)job;
    struct store *store = writing->store;
    const struct chunk_header *header = &writing->draft.header;
    store->bytes += writing->written;
    if (writing->written && !writing->of_symbols) {
        store->chunks = header->number + 1;
        store->samples = header->first_sample + header->sample_count;
    }
    return writing->error;
}

static struct error *submit(struct store *store, struct chunk_draft *draft, bool of_symbols) {
    struct writing *writing = NULL;
    TRY_ALLOCATE(writing, 1);
    *writing = (struct writing){.job = {.run = run_writing, .finish = finish_writing},
                                .store = store,
                                .draft = *draft,
                                .of_symbols = of_symbols};
    draft->contents = (struct buffer){0};
    worker_submit(store->worker, &writing->job);
    if (worker_backlog(store->worker) < LONGEST_BACKLOG)
        return NULL;
    return worker_wait(store->worker, PATIENCE_SECONDS * NANOSECONDS_PER_SECOND);
}

struct error *store_put_chunk(struct store *store, struct chunk_draft *draft) {
    return submit(store, draft, false);
}

struct error *store_put_symbols(struct store *store, struct buffer *records) {
    if (!records->size)
        return NULL;
    struct chunk_draft draft = {
        .header = {.number = store->symbol_chunks++, .state_size = (uint32_t)records->size},
        .contents = *records};
    struct error *error = submit(store, &draft, true);
    *records = draft.contents;
    return error;
}

struct error *store_collect(struct store *store) {
    return worker_collect(store->worker);
}

static struct error *sync_file(const struct output_file *file) {
    if (file->descriptor >= 0 && fdatasync(file->descriptor) && errno != EINVAL)
        return file_advise_on_write(error_system(errno, "cannot write %s", file->path));
    return NULL;
}

struct error *store_settle(struct store *store) {
    TRY(worker_wait(store->worker, PATIENCE_SECONDS * NANOSECONDS_PER_SECOND));
    if (worker_backlog(store->worker))
        return error_new("cannot write to %s: the disk does not answer; choose another",
                         store->directory);
    TRY(sync_file(&store->trace));
    return sync_file(&store->symbols);
}

uint64_t store_bytes(const struct store *store) {
    return store->bytes;
}

void store_describe(const struct store *store, struct manifest *manifest) {
    manifest->end.chunks = store->chunks;
    manifest->end.samples = store->samples;
}
