#include "collect/sampler/backend/refusals.h"

#include "collect/system/host.h"
#include "format/support/file.h"
#include "format/support/values.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>

enum {
    CAPABILITY_PERFMON = 38, /* CAP_PERFMON, which headers before Linux 5.8 lack */
    /* Debian and Ubuntu add higher levels of perf_event_paranoid, at which their kernels ask for
     * CAP_SYS_ADMIN. */
    MAX_UPSTREAM_PARANOID = 2,
    /* Descriptors for the result's files, and for the target's while they are bundled. */
    SPARE_DESCRIPTORS = 256
};

/* True if our capabilities lift this level of perf_event_paranoid. Capabilities inside a user
 * namespace do not. */
static bool overrides_paranoid(long paranoid) {
    char map[64];
    bool confined =
        file_read_line("/proc/self/uid_map", map, sizeof map) && !text_ends_with(map, "4294967295");
    return !confined &&
           (host_has_capability(CAP_SYS_ADMIN) ||
            (paranoid <= MAX_UPSTREAM_PARANOID && host_has_capability(CAPABILITY_PERFMON)));
}

static struct error *refusal(int number, const char *cause) {
    return error_numbered(number, error_new("perf_event_open is denied: %s", cause));
}

static struct error *explain_permission(int number, const struct target *target) {
    long paranoid = host_read_sysctl("/proc/sys/kernel/perf_event_paranoid");
    long needed = target && !target_is_processes(target) ? 0 : 2;
    /* perf_event_paranoid refuses with EACCES. Seccomp filters, such as Docker's, mostly do so with
     * EPERM. */
    bool by_paranoid = paranoid > needed && !overrides_paranoid(paranoid);
    if (host_has_seccomp_filter() && !target && !(by_paranoid && number == EACCES))
        return error_advise(
            refusal(number, "a seccomp filter blocks it"),
            "allow it in the filter (docker run --cap-add PERFMON, or systemd's "
            "SystemCallFilter=perf_event_open)%s",
            by_paranoid ? ", and also run on the host: sudo sysctl kernel.perf_event_paranoid=2"
                        : "");
    if (number == ENOSYS)
        return error_advise(refusal(number, "this kernel has no perf_event"),
                            "use one built with CONFIG_PERF_EVENTS");
    if (!by_paranoid)
        return error_advise(refusal(number, "a security module or the kernel's lockdown blocks it"),
                            "look for the refusal in the audit log or dmesg, and allow perf_event");
    char cause[128];
    (void)snprintf(cause, sizeof cause, "kernel.perf_event_paranoid is %ld%s", paranoid,
                   paranoid > MAX_UPSTREAM_PARANOID
                       ? ", at which it takes CAP_SYS_ADMIN, and CAP_PERFMON is not enough"
                       : ", and sampling whole CPUs takes 0 or CAP_PERFMON");
    return error_advise(refusal(number, cause),
                        "run as root, or run: sudo sysctl kernel.perf_event_paranoid=%ld%s", needed,
                        needed ? " (or =0 for -a and --cgroup)" : "");
}

static struct error *explain_file_limit(size_t descriptors) {
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    return error_new("the limit of %llu open files is too low to sample this target; raise it: "
                     "ulimit -n %zu",
                     (unsigned long long)limit.rlim_cur, descriptors + SPARE_DESCRIPTORS);
}

struct error *explain_perf_error(int number, const struct target *target) {
    if (number == EACCES || number == EPERM || number == ENOSYS)
        return explain_permission(number, target);
    if (number == EMFILE)
        return explain_file_limit(4 * (size_t)sysconf(_SC_NPROCESSORS_ONLN));
    struct error *error = error_system(number, "perf_event_open failed");
    if (target && target->kind == TARGET_CGROUP)
        return error_advise(error, "give a cgroup of the hierarchy that has the perf_event "
                                   "controller, on a kernel with CONFIG_CGROUP_PERF; in cgroup v2, "
                                   "some controller must be enabled at the top, as by echo +pids > "
                                   "/sys/fs/cgroup/cgroup.subtree_control");
    return error_advise(error, "if a sandbox stands in for the kernel here, run outside it");
}

static struct error *explain_process(uint32_t pid) {
    uint64_t owner = 0;
    if (proc_read_status_number(pid, "Uid", 10, &owner) && owner != getuid())
        return error_new("pid %u belongs to user %llu, and the collector lacks CAP_SYS_PTRACE; run "
                         "as that user, or as root",
                         pid, (unsigned long long)owner);
    return error_new("pid %u may not be looked into, because it has changed its user, holds "
                     "capabilities or is confined; run as root, with CAP_SYS_PTRACE",
                     pid);
}

struct error *explain_attach_error(int number, const struct target *target, uint32_t pid,
                                   size_t descriptors) {
    if (number == EMFILE && target->attached.count &&
        !target->attached.items[target->attached.count - 1].is_named)
        return error_advise(explain_file_limit(descriptors),
                            "or leave out its descendants with --no-children, or as root use "
                            "--cgroup or -a, which need few");
    if (number == EMFILE)
        return explain_file_limit(descriptors);
    if (number != EACCES && number != EPERM)
        return explain_perf_error(number, target);
    return explain_process(pid);
}

static struct error *explain_tracing(uint32_t pid) {
    if (!pid && host_has_seccomp_filter())
        return error_new("a seccomp filter blocks it or process_vm_readv; allow both in the filter "
                         "(docker run --cap-add SYS_PTRACE, or systemd's SystemCallFilter=ptrace "
                         "process_vm_readv)");
    if (!pid)
        return error_new("this kernel lacks it or process_vm_readv; use one built with "
                         "CONFIG_CROSS_MEMORY_ATTACH");
    long scope = host_read_sysctl("/proc/sys/kernel/yama/ptrace_scope");
    if (scope >= 3)
        return error_new("kernel.yama.ptrace_scope is %ld, which holds until the next boot; set it "
                         "to 1 in /etc/sysctl.d, and reboot",
                         scope);
    /* Yama does not restrict reading this link. If that fails too, the obstacle is the process's
     * owner or privileges. */
    char program[8];
    if (readlink(proc_path(pid, "exe").text, program, sizeof program) < 0)
        return explain_process(pid);
    struct proc_stat status;
    bool is_child = proc_read_stat(pid, &status) && status.parent_pid == (uint32_t)getpid();
    if (scope > is_child && !host_has_capability(CAP_SYS_PTRACE))
        return error_new("kernel.yama.ptrace_scope is %ld and the collector lacks CAP_SYS_PTRACE; "
                         "run as root, or run: sudo sysctl kernel.yama.ptrace_scope=%d",
                         scope, is_child);
    return error_new("a security module blocks it; look for the refusal in the audit log or dmesg, "
                     "and allow ptrace");
}

struct error *explain_ptrace_error(uint32_t pid) {
    return error_context(explain_tracing(pid), "ptrace is denied");
}

struct error *explain_ring_error(int number, size_t bytes, size_t cpus) {
    if (number == EMFILE)
        return explain_file_limit(4 * cpus);
    if (number != EPERM && number != ENOMEM)
        return explain_perf_error(number, NULL);
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_MEMLOCK, &limit);
    return error_numbered(
        number,
        error_new("cannot lock %s for the kernel's buffers: the locked-memory limit is %s, and "
                  "this user's share of kernel.perf_event_mlock_kb is used up; raise the limit: "
                  "ulimit -l %zu",
                  size_phrase(bytes).text, size_phrase(limit.rlim_cur).text, cpus * 4608));
}
