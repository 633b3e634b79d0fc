#include "collect/target/target.h"

#include "collect/target/cgroup.h"

#include <sched.h>

struct error *target_open(const struct collect_settings *settings, struct target *target) {
    target->kind = settings->target;
    for (size_t i = 0; i < settings->pids.count; i++)
        TRY(attach_by_pid(&target->attached, settings->pids.items[i]));
    for (size_t i = 0; i < settings->process_names.count; i++)
        TRY(attach_by_name(&target->attached, settings->process_names.items[i]));
    if (target->kind == TARGET_CGROUP)
        return cgroup_open(settings->cgroup, &target->cgroup, &target->cgroup_descriptor);
    if (target->kind != TARGET_LAUNCH)
        return NULL;
    bool piped = settings->result_name && !strcmp(settings->result_name, "-");
    return launch_hold(&target->launch, settings->command, settings->working_dir, piped);
}

/* What `env NAME=VALUE` puts into the target's environment is as private as the rest of that. */
static struct error *describe_command(char **command, text_list *words) {
    bool after_env = false;
    for (; *command; command++) {
        const char *word = *command;
        size_t name = strcspn(word, "=");
        SCOPED(memory) char *shortened = NULL;
        if (after_env && word[name] && word[0] != '-')
            TRY(text_format(&shortened, "%.*s=...", (int)name, word));
        TRY(text_list_add(words, shortened ? shortened : word));
        after_env |= !strcmp(text_base_name(word), "env");
    }
    return NULL;
}

static struct error *describe_attached(const attached_list *attached, char **subject) {
    SCOPED(buffer) struct buffer text = {0};
    for (size_t i = 0; i < attached->count; i++)
        buffer_printf(&text, "%s%u (%s)", i ? ", " : "", attached->items[i].pid,
                      attached->items[i].first.name);
    return buffer_take_text(&text, subject);
}

struct error *target_describe(const struct target *target, struct manifest *manifest) {
    manifest->target.kind = target->kind;
    pid_t first =
        target->attached.count ? (pid_t)target->attached.items[0].pid : target->launch.pid;
    cpu_set_t allowed;
    manifest->host.available_cpus = !first || sched_getaffinity(first, sizeof allowed, &allowed)
                                        ? manifest->host.cpus
                                        : (uint64_t)CPU_COUNT(&allowed);
    if (target->kind == TARGET_LAUNCH)
        return describe_command(target->launch.command, &manifest->target.command);
    if (target->kind == TARGET_ATTACH)
        return describe_attached(&target->attached, &manifest->target.subject);
    return text_copy(&manifest->target.subject, target->cgroup);
}

bool target_is_processes(const struct target *target) {
    return target->kind == TARGET_LAUNCH || target->kind == TARGET_ATTACH;
}

struct error *target_list_processes(const struct target *target, pid_list *pids) {
    for (size_t i = 0; i < target->attached.count; i++)
        TRY(array_push(pids, target->attached.items[i].pid));
    if (target->kind == TARGET_CGROUP)
        return cgroup_list_processes(target->cgroup, pids);
    return target->kind == TARGET_SYSTEM ? proc_list_processes(pids) : NULL;
}

bool target_has_ended(struct target *target) {
    if (target->kind == TARGET_LAUNCH)
        return launch_has_ended(&target->launch);
    if (target->kind == TARGET_CGROUP) {
        cgroup_read_cpu_time(target->cgroup_descriptor, &target->cgroup_time);
        return cgroup_is_removed(target->cgroup_descriptor);
    }
    bool ended = target->kind == TARGET_ATTACH;
    for (size_t i = 0; i < target->attached.count; i++) {
        attached_refresh(&target->attached.items[i]);
        ended &= target->attached.items[i].ended;
    }
    return ended;
}

void target_cleanup(struct target *target) {
    launch_cleanup(&target->launch);
    array_cleanup(&target->attached);
    if (target->cgroup)
        descriptor_cleanup(&target->cgroup_descriptor);
    free(TAKE(target->cgroup));
}
