#include "collect/target/target.h"

#include <sched.h>

struct error *target_open(const struct settings *settings, struct target *target) {
    target->kind = settings->target;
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

struct error *target_describe(const struct target *target, struct manifest *manifest) {
    manifest->target.kind = target->kind;
    cpu_set_t allowed;
    manifest->host.available_cpus = sched_getaffinity(target->launch.pid, sizeof allowed, &allowed)
                                        ? manifest->host.cpus
                                        : (uint64_t)CPU_COUNT(&allowed);
    return describe_command(target->launch.command, &manifest->target.command);
}

bool target_has_ended(struct target *target) {
    return launch_has_ended(&target->launch);
}

void target_cleanup(struct target *target) {
    launch_cleanup(&target->launch);
}
