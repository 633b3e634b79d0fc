/* Decides which samples are left unread, so that reading slows the target by at most 5%.
 *
 * Two budgets apply, since a CPU's wakeups serve all processes. A reader thread sleeps through
 * samples in order to stay within a share of its CPU. A process is read for a share of its own CPU
 * time: while it has a CPU to itself, the thread sleeps for that budget too, since even a wakeup
 * that reads nothing is costly. A debt is repaid by leaving out samples at random. Times are in
 * nanoseconds, and `interval` is the usual time between two samples of a busy CPU. */
#pragma once

#include "format/support/map.h"

/* What a reader thread did at one wakeup. */
struct read_work {
    uint32_t pid; /* whose budget pays for it; or 0 */
    bool has_read;
    size_t stack_bytes;   /* that it read, and that the collector has yet to filter */
    size_t runtime_bytes; /* that a runtime's reader read */
};

/* ---- For one reader thread alone */

struct cpu_budget {
    int64_t credit;
    uint64_t credited_until; /* on clock_now() */
    uint32_t last_pid;       /* of the last sample that the thread woke for */
    unsigned run_length;     /* how many in a row were of that process, up to a limit */
    unsigned short random_state[3];
};

void cpu_budget_init(struct cpu_budget *budget, int cpu);

/* ---- The processes that have needed a read. The caller serializes these calls. */

struct process_budgets {
    uint64_t interval;
    struct map by_pid; /* -> struct process_budget */
};

enum read_permission {
    MAY_READ,
    MAY_NOT_AFFORD,
    MAY_NOT_ACCESS, /* an earlier read of the process was denied */
};

void process_budgets_cleanup(struct process_budgets *budgets);
void process_budgets_forget(struct process_budgets *budgets, uint32_t pid);
/* Asks whether to read one sample. The random numbers come from `cpu`. */
enum read_permission process_budgets_ask(struct process_budgets *budgets, uint32_t pid,
                                         struct cpu_budget *cpu);
void process_budgets_note_denial(struct process_budgets *budgets, uint32_t pid);
/* Each sample of a process earns it credit, whether it was read or not. */
void process_budgets_earn(struct process_budgets *budgets, uint32_t pid);

/* ---- Both budgets. The caller serializes these calls with those above. */

/* Charges for work that took the reader thread so much CPU time. */
void budgets_charge(struct process_budgets *processes, struct cpu_budget *cpu,
                    struct read_work work, uint64_t cpu_time);
/* For how long the thread is to sleep through samples now; as a rule 0. */
uint64_t budgets_draw_pause(const struct process_budgets *processes, struct cpu_budget *cpu);
