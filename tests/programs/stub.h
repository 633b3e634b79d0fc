/* Spends CPU time in the PLT stub of a function. Some CPUs next to never take a sample on a stub's
 * one jump, so on x86-64 the stub is made to jump to itself until a timer lets it go on. */
#pragma once

#include "burn.h"

#ifdef __x86_64__

#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

static const char *volatile *stub_slot;
static const char *stub_target;

static inline void release_stub(int number) {
    (void)number;
    *stub_slot = stub_target;
}

static inline void hold_stub(const char *stub, double length) {
    const char *jump = stub;
    while (jump[0] != '\xff' || jump[1] != '\x25') /* jmp *distance(%rip) */
        jump++;
    int32_t distance = 0;
    memcpy(&distance, jump + 2, sizeof distance);
    char *slot = (char *)jump + 6 + distance;
    long microseconds = (long)(length * 1e6);
    struct itimerval timer = {{0, 0}, {microseconds / 1000000, microseconds % 1000000}};
    if (mprotect(slot - (uintptr_t)slot % 4096, 4096, PROT_READ | PROT_WRITE) ||
        signal(SIGPROF, release_stub) == SIG_ERR)
        abort();
    stub_slot = (const char *volatile *)slot;
    stub_target = *stub_slot;
    *stub_slot = stub;
    if (setitimer(ITIMER_PROF, &timer, NULL))
        abort();
}

/* The statement calls the function. */
#define STAY_IN_STUB(seconds, function, statement)                                                 \
    {                                                                                              \
        const char *stub = NULL;                                                                   \
        __asm__("lea " #function "@PLT(%%rip), %0" : "=r"(stub));                                  \
        hold_stub(stub, seconds);                                                                  \
        statement;                                                                                 \
    }

#else
#define STAY_IN_STUB(seconds, function, statement) REPEAT_FOR(seconds, statement)
#endif
