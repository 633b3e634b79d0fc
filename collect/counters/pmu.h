/* What sysfs says of the machine's performance monitoring units: their numbers, their CPUs, the
 * events that they name, and how terms such as umask=1 become bits. Nothing is opened here. */
#pragma once

#include "format/support/text.h"

#define PMU_ROOT "/sys/bus/event_source/devices"

enum {
    PMU_LINE_SIZE = 4096,
    CONFIG_WORDS = 3 /* config, config1 and config2 */
};

struct pmu {
    char *name;
    char *path;
    uint32_t type;
    bool is_core; /* it counts what a CPU executes; a hybrid machine has several such */
    char *cpus;   /* as the kernel lists them, or NULL for all */
    text_list events;
};

typedef ARRAY(struct pmu) pmu_list;

/* Sorted by name. A root that cannot be read has none. */
MUST_USE struct error *pmu_list_load(const char *root, pmu_list *pmus);
void pmu_list_cleanup(pmu_list *pmus);
size_t pmu_list_count_cores(const pmu_list *pmus);

/* Reads the file FOLDER/NAME of a PMU; false if there is none. */
bool pmu_read(const struct pmu *pmu, const char *folder, const char *name,
              char line[PMU_LINE_SIZE]);
/* The event's name as the PMU spells it, whatever the case of `name`; or NULL. */
const char *pmu_find_event(const struct pmu *pmu, const char *name);
/* Puts a term's value into the bits that the PMU's format gives it. `pmu` may be NULL, and then
 * only the config words themselves are terms. */
MUST_USE struct error *pmu_set_term(const struct pmu *pmu, const char *term, uint64_t value,
                                    uint64_t config[CONFIG_WORDS]);
/* A NULL `pmu` covers every CPU. */
bool pmu_covers(const struct pmu *pmu, int cpu);
/* Or -1 if it covers all. */
int pmu_first_cpu(const struct pmu *pmu);
