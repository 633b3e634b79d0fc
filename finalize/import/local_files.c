#include "finalize/import/local_files.h"

#include "finalize/import/perf_stream.h"
#include "format/elf/embedded.h"
#include "format/elf/identity.h"
#include "format/elf/segments.h"
#include "format/jitdump/jitdump.h"
#include "format/symbol_lines.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

bool was_recorded_here(const struct manifest *manifest) {
    struct utsname system;
    return !uname(&system) && manifest->host.name && manifest->host.kernel &&
           !strcmp(manifest->host.name, system.nodename) &&
           !strcmp(manifest->host.kernel, system.release);
}

/* perf inject --jit writes its files afterwards, and makes up the time and the generation of their
 * mappings. */
static bool is_injected(const struct raw_mapping *mapping) {
    return text_starts_with(text_base_name(mapping->path), "jitted-");
}

static bool has_other_generation(int file, const struct raw_mapping *mapping) {
    long generation = 0;
    return mapping->generation && !is_injected(mapping) &&
           !ioctl(file, FS_IOC_GETVERSION, &generation) &&
           (uint32_t)generation != (uint32_t)mapping->generation;
}

/* When the file was last written. A copy can keep an old mtime, so this is ctime. But a new hard
 * link changes ctime too, and perf links the files that it has sampled into its cache. */
static uint64_t last_write(const struct stat *status) {
    return nanoseconds_of(status->st_nlink > 1 ? status->st_mtim : status->st_ctim);
}

/* On overlayfs and btrfs, stat and the kernel's record name different devices, which is accepted
 * only for a recording that was made on this machine. */
static enum local_file_kind classify(int file, bool is_this_host,
                                     const struct recording_times *times,
                                     const struct raw_mapping *mapping, uint64_t time) {
    struct stat status;
    if (fstat(file, &status))
        return LOCAL_FILE_UNKNOWN;
    uint64_t mapped = (time ? time : times->first_sample) + times->wall_offset;
    bool same_device = status.st_dev == makedev(mapping->major, mapping->minor);
    bool same_inode = status.st_ino == mapping->inode && !has_other_generation(file, mapping);
    if (same_device && !same_inode) {
        /* If the local file is much older than the mapping, the mapped file was in a chroot. */
        uint64_t arrived = nanoseconds_of(status.st_ctim);
        return arrived <= times->written && arrived + MAX_FINISHING_TIME > mapped
                   ? LOCAL_FILE_REPLACEMENT
                   : LOCAL_FILE_UNKNOWN;
    }
    if (last_write(&status) > times->written)
        return LOCAL_FILE_UNKNOWN;
    if (last_write(&status) > mapped && !is_injected(mapping))
        return LOCAL_FILE_REPLACEMENT;
    return same_inode && (same_device || (is_this_host && !major(status.st_dev)))
               ? LOCAL_FILE_AS_MAPPED
               : LOCAL_FILE_UNKNOWN;
}

static struct error *read_identity(struct local_file *file, int descriptor,
                                   const struct raw_mapping *mapping) {
    SCOPED(elf_reader) struct elf_reader reader = {0};
    TRY(embedded_open_mapped(&reader, descriptor, mapping->offset, mapping->size, PF_X));
    file->image_start = reader.start;
    if (reader.start)
        TRY(embedded_path(&reader, mapping->path, &file->embedded_path));
    TRY(segments_encode_at(reader.elf, reader.start, &file->segments));
    return identity_of(&reader, &file->identity);
}

/* A recording that was cut short names no host, and so may be of this one. */
struct error *local_file_examine(struct local_file *file, const struct manifest *manifest,
                                 const struct recording_times *times,
                                 const struct raw_mapping *mapping, uint64_t time) {
    bool is_this_host = was_recorded_here(manifest);
    struct stat status;
    if ((!is_this_host && manifest->host.name) || stat(mapping->path, &status) ||
        !S_ISREG(status.st_mode))
        return NULL;
    SCOPED(descriptor)
    int descriptor = open(mapping->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    enum local_file_kind kind = classify(descriptor, is_this_host, times, mapping, time);
    if (kind != LOCAL_FILE_UNKNOWN)
        TRY(error_tolerate(read_identity(file, descriptor, mapping)));
    file->kind = file->identity ? kind : LOCAL_FILE_UNKNOWN;
    return NULL;
}

void local_file_cleanup(struct local_file *file) {
    free(file->identity);
    free(file->embedded_path);
    buffer_cleanup(&file->segments);
}

/* ---- JIT maps */

enum {
    MAX_LINE_SIZE = 1 << 14
};

/* A map outlives its process, and a later process with that pid writes over it. */
static bool is_of_process(const struct stat *status, const struct sampled_jit_code *code,
                          const struct recording_times *times) {
    uint64_t written = nanoseconds_of(status->st_mtim);
    bool is_running = !kill((pid_t)code->pid, 0) || errno != ESRCH;
    return S_ISREG(status->st_mode) && (written <= times->written || is_running) &&
           (!code->first_mapped ||
            written + MAX_FINISHING_TIME >= code->first_mapped + times->wall_offset);
}

static int compare_addresses(const void *left, const void *right) {
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* For bsearch(). */
static int compare_line_with_address(const void *line_item, const void *address_item) {
    const struct jit_line *line = line_item;
    uint64_t address = *(const uint64_t *)address_item;
    return address < line->start ? 1 : address - line->start < line->size ? 0 : -1;
}

struct error *jit_map_import(struct sampled_jit_code *code, const struct recording_times *times,
                             uint64_t seen, struct recorder *recorder) {
    SCOPED(memory) char *path = NULL;
    TRY(text_format(&path, "/tmp/perf-%u.map", code->pid));
    SCOPED(descriptor)
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY);
    struct stat status;
    if (fstat(file, &status) || !is_of_process(&status, code, times))
        return NULL;
    SCOPED(stream) FILE *stream = fdopen(file, "r");
    if (!stream)
        return error_no_memory();
    file = -1;
    array_sort(&code->addresses, compare_addresses);
    char text[MAX_LINE_SIZE];
    for (bool begins_line = true; fgets(text, sizeof text, stream);) {
        char *end = strchr(text, '\n');
        bool is_whole = begins_line && end;
        if ((begins_line = end))
            *end = 0;
        struct jit_line line;
        if (is_whole && jit_line_parse(text, &line) &&
            bsearch(&line, code->addresses.items, code->addresses.count, sizeof(uint64_t),
                    compare_line_with_address))
            recorder_add_record(
                recorder, RECORD_SYMBOL,
                &(struct trace_symbol){code->module, line.start, line.size, seen, line.name});
    }
    return NULL;
}

/* ---- Jitdump files */

/* A forked child has its parent's file mapped too, which the file's name tells. */
struct error *jitdump_import(const struct sampled_jit_code *code, const struct raw_mapping *mapping,
                             bool is_monotonic, const struct recording_times *times,
                             struct recorder *recorder) {
    SCOPED(memory) char *name = NULL;
    TRY(text_format(&name, "/jit-%u.dump", code->pid));
    struct stat status;
    if (!text_ends_with(mapping->path, name) || stat(mapping->path, &status) ||
        !is_of_process(&status, code, times))
        return NULL;
    SCOPED(descriptor)
    int file = open(mapping->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY);
    if (fstat(file, &status) || status.st_ino != mapping->inode ||
        has_other_generation(file, mapping))
        return NULL;
    SCOPED(jitdump_names) struct jitdump_names *names = NULL;
    TRY(jitdump_names_create(
        (struct jitdump_process){code->module, code->pid, recorder->zero, !is_monotonic}, &names));
    jitdump_names_add_file(names, file, false, 0);
    for (size_t i = 0; i < code->addresses.count; i++)
        TRY(jitdump_names_add_hit(names, code->addresses.items[i], true, 0, recorder->usage.end));
    /* The process may have written records for any time after the recording. */
    return jitdump_names_update(names, INT64_MAX / 2, &recorder->state);
}
