#include "collect/bundle/jit_maps.h"

#include "collect/bundle/jit_lines.h"
#include "collect/bundle/open.h"
#include "collect/clock.h"
#include "collect/target/procfs.h"
#include "collect/worker.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    BLOCK_SIZE = 64 << 10, /* and the longest line */
    MOST_PER_TURN = 16 << 20,
    PATIENCE_SECONDS = 5,
};

struct jit_map {
    struct job job;
    struct jit_maps *maps;
    uint64_t module;
    uint32_t pid;
    bool busy;

    /* While it is busy these are the job's. */
    uint64_t zero;
    uint64_t start_ticks; /* of the process */
    uint64_t started;     /* the same in seconds since 1970 */
    uint64_t owner;
    char name[32];
    int folder; /* the process's own /tmp, which stays ours when the process has gone */
    int file;
    uint64_t offset; /* of the first line that has not been read */
    bool ended;
    struct buffer records;
};

struct jit_maps {
    struct store *store;
    struct worker *worker;
    struct map by_module;
};

struct error *jit_maps_create(struct store *store, struct jit_maps **maps) {
    TRY_ALLOCATE(*maps, 1);
    (*maps)->store = store;
    return worker_create(1, &(*maps)->worker);
}

static void destroy_map(struct jit_map *map) {
    descriptor_cleanup(&map->folder);
    descriptor_cleanup(&map->file);
    buffer_cleanup(&map->records);
    free(map);
}

void jit_maps_destroy(struct jit_maps *maps) {
    if (!maps || worker_backlog(maps->worker))
        return;
    worker_destroy(maps->worker);
    size_t position = 0;
    for (struct jit_map *map; (map = map_next_pointer(&maps->by_module, &position));)
        destroy_map(map);
    map_cleanup(&maps->by_module);
    free(maps);
}

static void look_at_process(struct jit_map *map) {
    struct proc_status status;
    map->ended = !proc_read_status(map->pid, &status) ||
                 (map->name[0] && status.start_ticks != map->start_ticks);
    if (map->ended || map->name[0])
        return;
    uint64_t own_pid = map->pid;
    proc_read_number(map->pid, "NSpid", 10, &own_pid);
    if (!proc_read_number(map->pid, "Uid", 10, &map->owner))
        return;
    map->start_ticks = status.start_ticks;
    map->started = clock_wall_of_ticks(status.start_ticks) / NANOSECONDS_PER_SECOND;
    (void)snprintf(map->name, sizeof map->name, "perf-%" PRIu64 ".map", own_pid);
    map->folder =
        open(proc_path(map->pid, "root/tmp").text, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* A file from before the process began is that of an earlier one with the same pid. */
static void open_file(struct jit_map *map) {
    SCOPED(descriptor) int handle = openat(map->folder, map->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (handle >= 0 && !fstat(handle, &status) && S_ISREG(status.st_mode) &&
        status.st_uid == map->owner && status.st_nlink == 1 &&
        (uint64_t)status.st_mtime + 1 >= map->started)
        map->file = reopen_for_reading(handle);
}

static void read_on(struct jit_map *map) {
    char block[BLOCK_SIZE];
    for (uint64_t last = map->offset + MOST_PER_TURN; map->offset < last;) {
        ssize_t count = pread(map->file, block, BLOCK_SIZE, (off_t)map->offset);
        struct trace_symbol common = {.module = map->module, .seen = clock_now() - map->zero};
        size_t used = jit_lines_take(block, count > 0 ? (size_t)count : 0, common, &map->records);
        map->offset += used || count < BLOCK_SIZE ? used : BLOCK_SIZE;
        if (count < BLOCK_SIZE)
            return;
    }
}

static void run_reading(struct job *job) {
    struct jit_map *map = (struct jit_map *)job;
    look_at_process(map);
    if (map->file < 0 && map->folder >= 0)
        open_file(map);
    if (map->file >= 0)
        read_on(map);
}

static struct error *finish_reading(struct job *job) {
    struct jit_map *map = (struct jit_map *)job;
    map->busy = false;
    struct error *error = buffer_check(&map->records);
    if (!error)
        error = store_put_symbols(map->maps->store, &map->records);
    if (map->ended) {
        map_remove(&map->maps->by_module, map->module, 0);
        destroy_map(map);
    }
    return error;
}

static void start_reading(struct jit_map *map, uint64_t zero) {
    map->busy = true;
    map->zero = zero;
    map->job = (struct job){.run = run_reading, .finish = finish_reading};
    worker_submit(map->maps->worker, &map->job);
}

struct error *jit_maps_use(struct jit_maps *maps, uint64_t module, uint32_t pid, uint64_t zero) {
    if (map_get(&maps->by_module, module, 0))
        return NULL;
    SCOPED(memory) struct jit_map *map = NULL;
    TRY_ALLOCATE(map, 1);
    *map = (struct jit_map){.maps = maps, .module = module, .pid = pid, .folder = -1, .file = -1};
    TRY(map_put_pointer(&maps->by_module, module, 0, map));
    start_reading(TAKE(map), zero);
    return NULL;
}

void jit_maps_flush(struct jit_maps *maps) {
    size_t position = 0;
    for (struct jit_map *map; (map = map_next_pointer(&maps->by_module, &position));)
        if (!map->busy)
            start_reading(map, map->zero);
}

struct error *jit_maps_collect(struct jit_maps *maps, bool wait) {
    return wait ? worker_wait(maps->worker, PATIENCE_SECONDS * NANOSECONDS_PER_SECOND)
                : worker_collect(maps->worker);
}

bool jit_maps_are_busy(const struct jit_maps *maps) {
    return worker_backlog(maps->worker);
}
