#include "collect/bundle/open.h"

#include "collect/target/procfs.h"
#include "format/support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

enum {
    LARGEST_VDSO = 1 << 20
};

struct search {
    const struct raw_mapping *mapping;
    int found;   /* or -1 */
    int refusal; /* the errno of a file that is the right one but cannot be read, or 0 */
};

int reopen_for_reading(int handle) {
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

/* On overlayfs and btrfs, stat and the mapping name different devices, and only the inode's number
 * is left to go by. That is weaker, so root accepts it only for a file that the process itself
 * holds or that anyone may read. */
static bool is_mapped_file(const struct stat *status, const struct raw_mapping *mapping,
                           bool held) {
    if (!S_ISREG(status->st_mode))
        return false;
    if (status->st_dev == makedev(mapping->major, mapping->minor))
        return status->st_ino == mapping->inode;
    return !major(status->st_dev) && (uint32_t)status->st_ino == (uint32_t)mapping->inode &&
           (held || status->st_mode & S_IROTH || geteuid());
}

static bool try_path(struct search *search, const char *path, bool held) {
    SCOPED(descriptor) int handle = open(path, O_PATH | O_CLOEXEC | (held ? 0 : O_NOFOLLOW));
    struct stat status;
    if (handle < 0 && (errno == EMFILE || errno == ENFILE))
        search->refusal = errno;
    if (handle < 0 || fstat(handle, &status) || !is_mapped_file(&status, search->mapping, held))
        return false;
    search->found = reopen_for_reading(handle);
    if (search->found < 0)
        search->refusal = errno;
    return search->found >= 0;
}

static struct error *try_under_root(struct search *search, uint32_t pid) {
    SCOPED(memory) char *path = NULL;
    TRY(text_format(&path, "%s%s", pid ? proc_path(pid, "root").text : "", search->mapping->path));
    if (search->found < 0)
        try_path(search, path, false);
    return NULL;
}

/* Without map_files, which takes privilege, a deleted file may still be open in the process. */
static struct error *try_descriptors(struct search *search, uint32_t tid) {
    SCOPED(text_list) text_list names = {0};
    error_destroy(folder_list(proc_path(tid, "fd").text, &names));
    for (size_t i = 0; i < names.count && search->found < 0; i++) {
        SCOPED(memory) char *path = NULL;
        TRY(text_format(&path, "%s/%s", proc_path(tid, "fd").text, names.items[i]));
        try_path(search, path, true);
    }
    return NULL;
}

struct error *open_mapped_file(struct mapper mapper, const struct raw_mapping *mapping,
                               int *descriptor) {
    struct search search = {.mapping = mapping, .found = -1};
    char range[48];
    (void)snprintf(range, sizeof range, "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
                   mapping->start + mapping->size);
    if (!try_path(&search, proc_path(mapper.tid, range).text, true))
        try_path(&search, proc_path(mapper.tid, "exe").text, true);
    /* A process that has gone already is likely to have shared its parent's root, or ours. */
    TRY(try_under_root(&search, mapper.tid));
    TRY(try_under_root(&search, mapper.parent_pid));
    TRY(try_under_root(&search, 0));
    if (search.found < 0)
        TRY(try_descriptors(&search, mapper.tid));
    *descriptor = search.found;
    if (search.found >= 0)
        return NULL;
    if (search.refusal)
        return error_system(search.refusal, "the collector could not open it");
    return error_new("it was deleted or replaced before the collector could open it%s",
                     geteuid() ? " (root can open such files while they are mapped)" : "");
}

bool vdso_is_foreign(const struct raw_mapping *mapping) {
    return (mapping->start > UINT32_MAX) != (sizeof(void *) == 8);
}

static struct error *read_own_vdso(struct buffer *image) {
    SCOPED(proc_maps) struct proc_maps maps = {0};
    TRY(proc_read_maps((uint32_t)getpid(), &maps));
    for (size_t i = 0; i < maps.mappings.count; i++) {
        const struct raw_mapping *own = &maps.mappings.items[i];
        if (!strcmp(own->path, "[vdso]")) {
            buffer_put(image, map_pointer(own->start), (size_t)own->size);
            return buffer_check(image);
        }
    }
    return error_new("the collector has no vDSO of its own to copy");
}

static struct error *read_foreign_vdso(uint32_t tid, const struct raw_mapping *mapping,
                                       struct buffer *image) {
    if (mapping->size > LARGEST_VDSO)
        return error_new("it is too large to be a vDSO");
    uint8_t *room = buffer_extend(image, (size_t)mapping->size);
    TRY(buffer_check(image));
    SCOPED(descriptor) int memory = open(proc_path(tid, "mem").text, O_RDONLY | O_CLOEXEC);
    if (memory < 0 ||
        pread(memory, room, image->size, (off_t)mapping->start) != (ssize_t)image->size)
        return error_new("the collector could not read it from the process");
    return NULL;
}

struct error *open_vdso(struct mapper mapper, const struct raw_mapping *mapping, int *descriptor) {
    SCOPED(buffer) struct buffer image = {0};
    TRY(vdso_is_foreign(mapping) ? read_foreign_vdso(mapper.tid, mapping, &image)
                                 : read_own_vdso(&image));
    SCOPED(descriptor) int copy = memfd_create("vdso", MFD_CLOEXEC);
    if (copy < 0)
        return error_system(errno, "the collector could not copy it");
    TRY(file_write_all(copy, "a copy of it", buffer_bytes(&image)));
    *descriptor = descriptor_take(&copy);
    return NULL;
}
