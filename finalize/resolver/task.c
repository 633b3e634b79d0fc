#include "finalize/resolver/task.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

void task_confine_child(void) {
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
}
