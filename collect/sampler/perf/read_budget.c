#include "collect/sampler/perf/read_budget.h"

#include "collect/system/clock.h"

#include <sys/param.h>

enum {
    /* The shares are 1/CPU_DIVISOR and 1/PROCESS_DIVISOR. What is left of 5% covers the interrupts.
     * Each budget can be saved up to a limit. */
    CPU_DIVISOR = 30,
    PROCESS_DIVISOR = 32,
    FIRST_CREDIT = 1000000,
    MAX_CREDIT = 5000000,
    /* A debt is repaid in about so many gaps. If reading resumed as soon as it was repaid, it would
     * favor the first deep sample after shallow ones. */
    GAPS_PER_DEBT = 6,
    /* A pause ends with a wakeup of its own, so a shorter one would save too little. */
    MIN_PAUSE = 500000,
    MIN_PAUSED_SAMPLES = 3,
    SOLE_RUN_LENGTH = 8, /* a process with so many samples in a row has the CPU to itself */
    /* A wakeup is charged at most this, and a little for each byte that it read. The thread's CPU
     * time may include long stretches that a hypervisor took away. */
    MAX_BASE_COST = 1000000,
    MAX_COST_PER_STACK_BYTE = 1,
    MAX_COST_PER_RUNTIME_BYTE = 4,
    /* For each byte of stack, the target loses about this much beyond the reader's CPU time. It is
     * set so that `make bench ROWS=reading` stays within 5%. */
    BYTES_PER_INDIRECT_NANOSECOND = 8,
};

static uint64_t cost_of(struct read_work work, uint64_t cpu_time) {
    uint64_t max_time = MAX_BASE_COST + work.stack_bytes * MAX_COST_PER_STACK_BYTE +
                        work.runtime_bytes * MAX_COST_PER_RUNTIME_BYTE;
    return MIN(cpu_time, max_time) + work.stack_bytes / BYTES_PER_INDIRECT_NANOSECOND;
}

/* The time for which to read nothing, with a budget that earns 1/`divisor` of the time. Its
 * distribution is close to geometric, so each sample has the same chance to be the next that is
 * read, however long ago the last one was. */
static uint64_t draw_gap(struct cpu_budget *random, int64_t credit, unsigned divisor) {
    const double steps = 8; /* on average */
    double count = erand48(random->random_state);
    while (erand48(random->random_state) * steps >= 1)
        count++;
    return (uint64_t)((double)MAX(-credit, 0) * divisor / GAPS_PER_DEBT * count / steps);
}

/* ---- CPUs */

void cpu_budget_init(struct cpu_budget *budget, int cpu) {
    uint64_t now = clock_now();
    *budget = (struct cpu_budget){FIRST_CREDIT, now,
                                  .random_state = {(unsigned short)now, (unsigned short)cpu}};
}

static bool is_sole_process(const struct cpu_budget *cpu, uint32_t pid) {
    return cpu->last_pid == pid && cpu->run_length == SOLE_RUN_LENGTH;
}

/* ---- Processes */

struct process_budget {
    int64_t credit;
    bool is_denied;
};

void process_budgets_cleanup(struct process_budgets *budgets) {
    size_t position = 0;
    for (struct process_budget *budget; (budget = map_next_pointer(&budgets->by_pid, &position));)
        free(budget);
    map_cleanup(&budgets->by_pid);
}

void process_budgets_forget(struct process_budgets *budgets, uint32_t pid) {
    free(map_get_pointer(&budgets->by_pid, pid, 0));
    map_remove(&budgets->by_pid, pid, 0);
}

/* NULL without memory. */
static struct process_budget *add_budget(struct process_budgets *budgets, uint32_t pid) {
    SCOPED(memory) struct process_budget *budget = calloc(1, sizeof *budget);
    if (!budget)
        return NULL;
    budget->credit = FIRST_CREDIT;
    SCOPED(error) struct error *error = map_put_pointer(&budgets->by_pid, pid, 0, budget);
    return error ? NULL : TAKE(budget);
}

enum read_permission process_budgets_ask(struct process_budgets *budgets, uint32_t pid,
                                         struct cpu_budget *cpu) {
    struct process_budget *budget = map_get_pointer(&budgets->by_pid, pid, 0);
    if (!budget && !(budget = add_budget(budgets, pid)))
        return MAY_NOT_AFFORD;
    if (budget->is_denied)
        return MAY_NOT_ACCESS;
    if (is_sole_process(cpu, pid))
        return MAY_READ;
    return draw_gap(cpu, budget->credit, PROCESS_DIVISOR) > budgets->interval ? MAY_NOT_AFFORD
                                                                              : MAY_READ;
}

void process_budgets_note_denial(struct process_budgets *budgets, uint32_t pid) {
    struct process_budget *budget = map_get_pointer(&budgets->by_pid, pid, 0);
    if (budget)
        budget->is_denied = true;
}

static void add_credit(struct process_budgets *budgets, uint32_t pid, int64_t amount) {
    struct process_budget *budget = map_get_pointer(&budgets->by_pid, pid, 0);
    if (budget)
        budget->credit = MIN(budget->credit + amount, (int64_t)MAX_CREDIT);
}

void process_budgets_earn(struct process_budgets *budgets, uint32_t pid) {
    add_credit(budgets, pid, (int64_t)(budgets->interval / PROCESS_DIVISOR));
}

/* ---- Both */

void budgets_charge(struct process_budgets *processes, struct cpu_budget *cpu,
                    struct read_work work, uint64_t cpu_time) {
    uint64_t cost = cost_of(work, cpu_time);
    uint64_t now = clock_now();
    cpu->credit += (int64_t)((now - cpu->credited_until) / CPU_DIVISOR) - (int64_t)cost;
    cpu->credit = MIN(cpu->credit, (int64_t)MAX_CREDIT);
    cpu->credited_until = now;
    if (!work.pid)
        return;
    cpu->run_length =
        work.pid == cpu->last_pid ? MIN(cpu->run_length + 1, (unsigned)SOLE_RUN_LENGTH) : 1;
    cpu->last_pid = work.pid;
    /* Where no pause repays a process's debt, a wakeup that reads nothing must cost it less than
     * the sample earns it, or it would never be read again. */
    if (!work.has_read && !is_sole_process(cpu, work.pid))
        cost = MIN(cost, processes->interval / PROCESS_DIVISOR / 2);
    add_credit(processes, work.pid, -(int64_t)cost);
}

uint64_t budgets_draw_pause(const struct process_budgets *processes, struct cpu_budget *cpu) {
    const struct process_budget *sole = is_sole_process(cpu, cpu->last_pid)
                                            ? map_get_pointer(&processes->by_pid, cpu->last_pid, 0)
                                            : NULL;
    uint64_t gap = sole && sole->credit < cpu->credit ? draw_gap(cpu, sole->credit, PROCESS_DIVISOR)
                                                      : draw_gap(cpu, cpu->credit, CPU_DIVISOR);
    return gap < MAX(MIN_PAUSED_SAMPLES * processes->interval, (uint64_t)MIN_PAUSE) ? 0 : gap;
}
