/* Proves that a thread has run none of its code since it was sampled, so that its memory is still
 * as it was at the sample. An unchanged stack does not prove that, and neither does a short delay.
 * The proof has two parts, both from the kernel:
 *
 * - The sample woke a reader thread on the same CPU, which then spent no time waiting for that CPU.
 *   So the sampled thread was preempted on its way out of the sample's interrupt.
 * - The thread's last switch record is of that preemption, so it has not run on any CPU since.
 *
 * Under lazy preemption (Linux 6.13) a wakeup that preempts still waits some microseconds. A thread
 * that was not preempted, but calls sched_yield() within that time, cannot be told apart there. */
#pragma once

#include "format/recording/kernel_record.h"
#include "format/support/map.h"

#include <pthread.h>

/* ---- The wakeups of one reader thread */

struct wakeup_meter {
    int descriptor; /* the thread's own schedstat file, or -1 */
    /* What the file had at the last reading. The times are in nanoseconds. */
    uint64_t runtime;
    uint64_t run_delay;
    uint64_t timeslices;
    int zero_lead; /* positive if recent wakeups without delay show that preemption is not lazy */
    bool has_normal_priority; /* so that its wakeups preempt as a rule */
    bool is_real_time;
};

/* How long a woken thread waited for its CPU. */
enum wakeup_delay {
    DELAY_LONG,  /* or unknown */
    DELAY_SMALL, /* it preempted lazily, or the running thread happened to leave the CPU */
    DELAY_NONE,
    DELAY_BLOCKED, /* it does not matter, because the sample was taken as its thread left the CPU */
};

struct wakeup {
    enum wakeup_delay delay;
    uint64_t previous_cost;  /* the CPU time that the thread used for its previous wakeup */
    bool is_brief_real_time; /* the thread has real-time priority, and did not wait for long */
};

/* Both are for the thread that is measured. Read once after each wakeup. */
void wakeup_meter_init(struct wakeup_meter *meter);
struct wakeup wakeup_meter_read(struct wakeup_meter *meter);
void wakeup_meter_cleanup(struct wakeup_meter *meter);
/* The delay that counts for the sample which caused the wakeup. A kernel that is not preemptible
 * makes even a real-time thread wait for the sampled thread's system call. But it then switches
 * before that thread is back in user mode, which is as good as no delay. */
enum wakeup_delay wakeup_delay_at(struct wakeup wakeup, const struct kernel_record *sample);

/* ---- The switch records of sampled threads. Any thread may call these functions. */

/* A thread gets a small ring buffer of its own when it is first asked about, so the others pay
 * nothing at their context switches. */
struct switch_logs {
    pthread_mutex_t lock;
    struct map by_tid; /* tid -> struct switch_log */
};

void switch_logs_init(struct switch_logs *logs);
void switch_logs_cleanup(struct switch_logs *logs);
void switch_logs_forget(struct switch_logs *logs, uint32_t tid);
/* True if the sample's thread has left its CPU once since the sample, and has not been on one
 * again. With DELAY_SMALL the thread must have been preempted, and with DELAY_BLOCKED it must have
 * blocked. It is always false the first time for a thread, whose records only begin then. */
bool switch_logs_stayed_off(struct switch_logs *logs, const struct kernel_record *sample,
                            enum wakeup_delay delay);
