#include "format/support/staged.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    MOST_TRIES = 8
};

static struct error *cannot_create(const struct staged *staged, int number) {
    return file_advise_on_write(error_system(number, "cannot create %s", staged->destination));
}

#define MARK ".part-"
#define RANDOM_PART "XXXXXX"

static struct error *make_pattern(const char *destination, char **pattern) {
    const char *name = text_base_name(destination);
    return text_format(pattern, "%.*s.%.200s" MARK RANDOM_PART, (int)(name - destination),
                       destination, name);
}

/* False if a sweep came between making it and locking it. A file system without locks is not swept.
 */
static bool claim(struct staged *staged, const char *path) {
    staged->lock = open(path, O_RDONLY | O_CLOEXEC);
    if (staged->lock >= 0)
        (void)TEMP_FAILURE_RETRY(flock(staged->lock, LOCK_SH));
    if (!access(path, F_OK))
        return true;
    descriptor_cleanup(&staged->lock);
    descriptor_cleanup(&staged->descriptor);
    return false;
}

static struct error *create(struct staged *staged, const char *destination, bool folder) {
    TRY(text_copy(&staged->destination, destination));
    SCOPED(memory) char *path = NULL;
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        TRY(make_pattern(destination, &path));
        staged->descriptor = folder ? -1 : mkostemp(path, O_CLOEXEC);
        if (folder ? !mkdtemp(path) : staged->descriptor < 0)
            break;
        if (claim(staged, path)) {
            staged->path = TAKE(path);
            return NULL;
        }
    }
    return cannot_create(staged, errno);
}

static void remove_if_abandoned(const char *path) {
    struct stat status;
    if (lstat(path, &status) || status.st_uid != geteuid() ||
        !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return;
    SCOPED(descriptor) int lock = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (lock >= 0 && !flock(lock, LOCK_EX | LOCK_NB))
        error_destroy(folder_remove(path));
}

static struct error *sweep(const char *destination) {
    SCOPED(memory) char *path = NULL;
    SCOPED(memory) char *folder = NULL;
    SCOPED(text_list) text_list names = {0};
    TRY(make_pattern(destination, &path));
    size_t start = (size_t)(text_base_name(path) - path);
    size_t length = strlen(path + start);
    TRY(text_format(&folder, "%.*s.", (int)start, path));
    TRY(folder_list(folder, &names));
    for (size_t i = 0; i < names.count; i++) {
        if (strlen(names.items[i]) != length ||
            memcmp(names.items[i], path + start, length - strlen(RANDOM_PART)) != 0)
            continue;
        memcpy(path + start, names.items[i], length);
        remove_if_abandoned(path);
    }
    return NULL;
}

void staged_sweep(const char *destination) {
    error_destroy(sweep(destination));
}

bool staged_is_unfinished(const char *path) {
    const char *name = text_base_name(path);
    size_t length = strlen(name);
    size_t ending = strlen(MARK RANDOM_PART);
    return name[0] == '.' && length > ending && text_starts_with(name + length - ending, MARK);
}

struct error *staged_create_file(struct staged *staged, const char *destination) {
    return create(staged, destination, false);
}

struct error *staged_create_folder(struct staged *staged, const char *destination) {
    return create(staged, destination, true);
}

static void inherit_owner_and_mode(const struct staged *staged) {
    struct stat old;
    if (lstat(staged->destination, &old) || !S_ISREG(old.st_mode))
        return;
    /* Only root can give a file away. In another's hands it stays private. */
    if (!fchown(staged->descriptor, old.st_uid, old.st_gid) || old.st_uid == geteuid())
        (void)fchmod(staged->descriptor, old.st_mode & 0777);
}

static int rename_unless_present(const char *from, const char *to, bool folder) {
    if (!renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE))
        return 0;
    if (errno != EINVAL && errno != ENOSYS)
        return -1;
    /* NFS cannot do that. Claim the name with something empty, and rename over the claim. */
    if (folder ? mkdir(to, PRIVATE_FOLDER) : mknod(to, S_IFREG | PRIVATE_FILE, 0))
        return -1;
    return rename(from, to);
}

struct error *staged_commit(struct staged *staged, unsigned how) {
    bool folder = staged->descriptor < 0;
    if (!folder) {
        if (how & STAGED_REPLACE)
            inherit_owner_and_mode(staged);
        if (!(how & STAGED_WITHOUT_SYNC) && fsync(staged->descriptor) && errno != EINVAL)
            return cannot_create(staged, errno);
        TRY(file_close(&staged->descriptor, staged->destination));
    }
    if (how & STAGED_REPLACE ? rename(staged->path, staged->destination)
                             : rename_unless_present(staged->path, staged->destination, folder))
        return cannot_create(staged, errno);
    descriptor_cleanup(&staged->lock);
    free(TAKE(staged->path));
    return NULL;
}

void staged_cleanup(struct staged *staged) {
    if (staged->path) {
        descriptor_cleanup(&staged->descriptor);
        if (unlink(staged->path))
            error_destroy(folder_remove(staged->path));
        descriptor_cleanup(&staged->lock);
    }
    free(staged->path);
    free(staged->destination);
    *staged = (struct staged){0};
}

struct error *staged_write_file(const char *destination, struct bytes bytes, unsigned how) {
    SCOPED(staged) struct staged staged = {0};
    TRY(staged_create_file(&staged, destination));
    TRY(file_write_all(staged.descriptor, destination, bytes));
    return staged_commit(&staged, how);
}
