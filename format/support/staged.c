#include "format/support/staged.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

static struct error *cannot_create(const struct staged *staged, int number) {
    return file_advise_on_write(error_system(number, "cannot create %s", staged->destination));
}

static struct error *create(struct staged *staged, const char *destination, bool folder) {
    TRY(text_copy(&staged->destination, destination));
    const char *name = text_base_name(destination);
    SCOPED(memory) char *path = NULL;
    TRY(text_format(&path, "%.*s.%.200s.part-XXXXXX", (int)(name - destination), destination,
                    name));
    staged->descriptor = folder ? -1 : mkostemp(path, O_CLOEXEC);
    if (folder ? !mkdtemp(path) : staged->descriptor < 0)
        return cannot_create(staged, errno);
    staged->path = TAKE(path);
    return NULL;
}

struct error *staged_create_file(struct staged *staged, const char *destination) {
    return create(staged, destination, false);
}

struct error *staged_create_folder(struct staged *staged, const char *destination) {
    return create(staged, destination, true);
}

static void inherit_owner_and_mode(const struct staged *staged) {
    struct stat old;
    if (stat(staged->destination, &old))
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
    free(TAKE(staged->path));
    return NULL;
}

void staged_cleanup(struct staged *staged) {
    if (staged->path) {
        descriptor_cleanup(&staged->descriptor);
        if (unlink(staged->path))
            error_destroy(folder_remove(staged->path));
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
