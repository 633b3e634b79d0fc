/* Spends SECONDS of CPU time on a stack of the SHAPE named: stacks SHAPE SECONDS. */
#include "burn.h"
#include "stub.h"

#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum {
    SPARE_STACK = 1 << 16,
    LARGE_BUFFER = 40 << 10,
    DEEP_LEVELS = 100
};

static double seconds;
static char spare_stack[SPARE_STACK];
/* Read at run time, so that nothing is folded away. */
static volatile size_t small = 40;

APART static void spin(void){BURN(seconds)}

APART static void plain(void) {
    spin();
    KEEP_FRAME();
}

static void handler(int number) {
    (void)number;
    spin();
    KEEP_FRAME();
}

APART static void interrupted(int flags) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    stack_t stack = {.ss_sp = spare_stack, .ss_size = sizeof spare_stack};
    if (sigaltstack(&stack, NULL) || sigaction(SIGUSR1, &action, NULL) || raise(SIGUSR1))
        abort();
}

static void in_handler(void) {
    interrupted(0);
}
static void on_other_stack(void) {
    interrupted(SA_ONSTACK);
}

static void in_vdso(void) {
    struct timespec now;
    REPEAT_FOR(seconds, (void)clock_gettime(CLOCK_MONOTONIC_COARSE, &now))
}

APART static size_t tiny(size_t value) {
    return value + small;
}

/* Its values outlive calls, so it is mostly pushes and pops. */
APART static size_t pusher(size_t a, size_t b, size_t c, size_t d) {
    size_t (*volatile call)(size_t) = tiny;
    return call(a) + a * b + (c ^ d) * call(b) + c * d;
}

static void in_prologues(void) {
    REPEAT_FOR(seconds, small = pusher(small, small, small, small) & 1)
}

static void in_stubs(void) {
    const char *volatile text = "";
    STAY_IN_STUB(seconds, strlen, small = strlen(text))
}

/* Both at once make the compiler find the frame through an expression. */
APART static void realigned(void) {
    _Alignas(256) char aligned[64];
    char *sized = alloca(small);
    ESCAPE(aligned);
    ESCAPE(sized);
    spin();
    KEEP_FRAME();
}

static void with_alloca(void) {
    char *sized = alloca(small);
    ESCAPE(sized);
    realigned();
    KEEP_FRAME();
}

/* The probes leave out the frame's last page, where the kernel's copy begins; a call touches it. */
APART static void large_frame(void) {
    char buffer[LARGE_BUFFER];
    small = tiny(0);
    ESCAPE(buffer);
}

static void in_probes(void) {
    REPEAT_FOR(seconds, large_frame())
}

static void in_fiber(void) {
    ucontext_t home;
    ucontext_t fiber;
    if (getcontext(&fiber))
        abort();
    fiber.uc_stack = (stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack};
    fiber.uc_link = &home;
    makecontext(&fiber, plain, 0);
    if (swapcontext(&home, &fiber))
        abort();
}

APART static void descend(int levels) {
    char used[1024];
    memset(used, 1, sizeof used);
    if (levels > 1)
        descend(levels - 1);
    else
        spin();
    ESCAPE(used);
}

static void deep(void) {
    descend(DEEP_LEVELS);
    KEEP_FRAME();
}

static void under_untouched_buffer(void) {
    char buffer[LARGE_BUFFER];
    spin();
    ESCAPE(buffer);
}

static const struct {
    const char *name;
    void (*run)(void);
} shapes[] = {
    {"plain", plain},
    {"signal", in_handler},
    {"sigaltstack", on_other_stack},
    {"vdso", in_vdso},
    {"prologues", in_prologues},
    {"stubs", in_stubs},
    {"alloca", with_alloca},
    {"probes", in_probes},
    {"fiber", in_fiber},
    {"deep", deep},
    {"untouched", under_untouched_buffer},
};

int main(int argc, char **argv) {
    for (size_t i = 0; argc == 3 && i < sizeof shapes / sizeof *shapes; i++) {
        if (!strcmp(argv[1], shapes[i].name)) {
            seconds = strtod(argv[2], NULL);
            shapes[i].run();
            return 0;
        }
    }
    return 2;
}
