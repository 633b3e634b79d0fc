#include "collect/sampler/denial.h"

#include <errno.h>

struct error *denial_of_events(int number) {
    struct error *error = error_system(number, "the kernel refuses perf_event_open");
    if (number == EMFILE)
        return error_advise(error, "raise the limit on open files (ulimit -n)");
    return error_advise(error, "run as root, or run: sysctl kernel.perf_event_paranoid=2");
}

struct error *denial_of_rings(int number, size_t bytes) {
    if (number != EPERM && number != ENOMEM)
        return denial_of_events(number);
    return error_advise(error_system(number, "cannot lock memory for the kernel's sample buffers"),
                        "raise the limit on locked memory: ulimit -l %zu", bytes / 1024 * 2);
}
