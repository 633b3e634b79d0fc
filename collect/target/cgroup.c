#include "collect/target/cgroup.h"

#include "format/support/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/vfs.h>

/* The perf_event controller is in the unified hierarchy unless an older one has it. */
static struct error *find_hierarchy(char **mount_point) {
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    struct error *error = NULL;
    for (const struct mntent *mount; mounts && !error && (mount = getmntent(mounts));)
        if ((!strcmp(mount->mnt_type, "cgroup") && hasmntopt(mount, "perf_event")) ||
            (!strcmp(mount->mnt_type, "cgroup2") && !*mount_point))
            error = text_copy(mount_point, mount->mnt_dir);
    if (mounts)
        (void)endmntent(mounts);
    return error;
}

static int open_if_cgroup(const char *path) {
    SCOPED(descriptor) int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs system;
    if (folder < 0 || fstatfs(folder, &system) ||
        (system.f_type != CGROUP_SUPER_MAGIC && system.f_type != CGROUP2_SUPER_MAGIC))
        return -1;
    return descriptor_take(&folder);
}

struct error *cgroup_open(const char *name, char **folder, int *descriptor) {
    SCOPED(memory) char *path = NULL;
    SCOPED(memory) char *mount_point = NULL;
    TRY(text_copy(&path, name));
    TRY(find_hierarchy(&mount_point));
    *descriptor = open_if_cgroup(path);
    if (*descriptor < 0 && mount_point) {
        TRY(text_format(&path, "%s/%s", mount_point, name + strspn(name, "/")));
        *descriptor = open_if_cgroup(path);
    }
    if (*descriptor < 0)
        return error_new("there is no cgroup %s; give a folder under %s, or a path from "
                         "/proc/PID/cgroup",
                         name, mount_point ? mount_point : "/sys/fs/cgroup");
    *folder = TAKE(path);
    return NULL;
}

bool cgroup_is_removed(int descriptor) {
    return faccessat(descriptor, "cgroup.procs", F_OK, 0) && errno == ENOENT;
}

void cgroup_read_cpu_time(int descriptor, struct cpu_time *time) {
    char path[48];
    char text[512];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d/cpu.stat", descriptor);
    file_read_line(path, text, sizeof text);
    char *rest = text;
    for (char *line; (line = proc_next_line(&rest));) {
        const char *key = strsep(&line, " ");
        if (line && !strcmp(key, "user_usec"))
            time->user = strtoull(line, NULL, 10) * 1000;
        if (line && !strcmp(key, "system_usec"))
            time->system = strtoull(line, NULL, 10) * 1000;
    }
}

struct error *cgroup_list_processes(const char *folder, pid_list *pids) {
    SCOPED(memory) char *path = NULL;
    TRY(text_format(&path, "%s/cgroup.procs", folder));
    TRY(proc_read_ids(path, pids));
    DIR *listing = opendir(folder);
    struct error *error = NULL;
    for (const struct dirent *entry; listing && !error && (entry = readdir(listing));) {
        if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        error = text_format(&path, "%s/%s", folder, entry->d_name);
        error = error ? error : cgroup_list_processes(path, pids);
    }
    if (listing)
        (void)closedir(listing);
    return error;
}
