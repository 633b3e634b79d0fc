#include "collect/output/description.h"

#include "format/support/file.h"
#include "format/support/version.h"

#include <sys/utsname.h>

/* The start of the file is enough, and reading all of it is slow on a large machine. */
static struct error *read_cpu_model(char **model) {
    char text[1024];
    const char *line =
        file_read_line("/proc/cpuinfo", text, sizeof text) ? strstr(text, "\nmodel name") : NULL;
    const char *value = line ? strstr(line, ": ") : NULL;
    return value ? text_format(model, "%.*s", (int)strcspn(value + 2, "\n"), value + 2) : NULL;
}

static struct error *describe_host(struct manifest *manifest) {
    struct utsname system = {0};
    (void)uname(&system);
    TRY(text_copy(&manifest->host.name, system.nodename));
    TRY(text_copy(&manifest->host.kernel, system.release));
    TRY(text_copy(&manifest->host.architecture, system.machine));
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    manifest->host.cpus = cpus > 0 ? (uint64_t)cpus : 1;
    return read_cpu_model(&manifest->host.cpu_model);
}

struct error *description_fill(const struct collect_settings *settings, struct manifest *manifest) {
    TRY(text_copy(&manifest->writer, "prof-collect " PROF_VERSION));
    TRY(text_copy(&manifest->analysis, settings->analysis->name));
    manifest->sampling.call_graph = settings->call_graph;
    manifest->sampling.bundle = settings->bundle;
    manifest->sampling.keep_nanoseconds = settings->keep;
    for (size_t i = 0; i < settings->labels.count; i++) {
        const char *label = settings->labels.items[i];
        size_t length = strcspn(label, "=");
        SCOPED(memory) char *key = NULL;
        TRY(text_format(&key, "%.*s", (int)length, label));
        TRY(manifest_set_label(manifest, key, label + length + 1));
    }
    for (size_t i = 0; i < settings->search_dirs.count; i++) {
        /* A folder that is not here may be meant for the machine that finalizes. */
        SCOPED(memory) char *absolute = realpath(settings->search_dirs.items[i], NULL);
        TRY(text_list_add(&manifest->search_dirs,
                          absolute ? absolute : settings->search_dirs.items[i]));
    }
    return describe_host(manifest);
}
