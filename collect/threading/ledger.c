#include "collect/threading/ledger.h"

#include "collect/intake.h"

#include <sys/param.h>

enum {
    SHORTEST_POOL_BITS = 12, /* the first pool is of waits up to 16 microseconds */
    /* Samples at switches come in bursts, so each takes only a part of its pool. */
    BURST_PARTS = 16,
    LEAST_READY_TIME = 500000, /* that is worth a sample before the thread ends */
};

void debt_add(struct debt *debt, uint64_t since, uint64_t time) {
    if (!debt->time)
        debt->since = since;
    debt->time += time;
}

/* Each pool's waits are up to four times as long as the last one's. */
static struct debt *pool_of(struct ledger *ledger) {
    int bits = 63 - __builtin_clzll(ledger->wait_length >> SHORTEST_POOL_BITS | 1);
    return &ledger->pools[MIN(bits / 2, POOL_COUNT - 1)];
}

static struct error *record(const struct bookkeeper *keeper, const struct ledger *ledger,
                            uint64_t event, struct debt debt, struct trace_wait wait,
                            struct raw_sample sample) {
    wait.count = MIN(debt.count, (uint64_t)UINT32_MAX);
    sample.weight = debt.time;
    return intake_add_sample(keeper->recording, ledger->pid, ledger->tid,
                             (struct sample_origin){debt.since, ledger->cpu, event, &wait},
                             &sample);
}

static struct error *record_unseen(const struct bookkeeper *keeper, const struct ledger *ledger,
                                   uint64_t event, struct debt *debt, uint64_t now) {
    struct debt taken = *debt;
    *debt = (struct debt){0};
    struct trace_wait wait = {.span = now - MIN(now, taken.since), .call = ""};
    return record(keeper, ledger, event, taken, wait, (struct raw_sample){0});
}

static struct error *record_seen(const struct bookkeeper *keeper, struct ledger *ledger,
                                 struct debt more) {
    struct trace_wait wait = ledger->portrait.wait;
    struct debt debt = {ledger->wait.since, ledger->wait.time + more.time,
                        ledger->wait.count + more.count};
    wait.span = ledger->wait.time;
    wait.flags |= more.time ? WAIT_ESTIMATED : 0;
    ledger->wait = (struct debt){0};
    return record(keeper, ledger, keeper->events.wait, debt, wait, ledger->portrait.sample);
}

static struct debt take_share(struct debt *pool, uint64_t parts, uint64_t now) {
    struct debt share = {.time = pool->time, .count = (pool->count + parts - 1) / parts};
    if (share.count < pool->count)
        share.time = pool->time / pool->count * share.count;
    *pool = (struct debt){now, pool->time - share.time, pool->count - share.count};
    return share;
}

struct error *ledger_end_wait(const struct bookkeeper *keeper, struct ledger *ledger) {
    struct debt *pool = pool_of(ledger);
    struct debt wait = ledger->wait;
    if (wait.time && ledger->portrait.present) {
        uint64_t parts = ledger->portrait.wait.flags & WAIT_LOOKED_AT ? 1 : BURST_PARTS;
        TRY(record_seen(keeper, ledger, take_share(pool, parts, wait.since)));
    } else if (wait.time) {
        debt_add(pool, wait.since, wait.time);
        pool->count += wait.count;
    }
    ledger->wait = (struct debt){0};
    ledger->wait_length = 0;
    ledger->portrait.present = false;
    return NULL;
}

struct error *ledger_pay_ready_time(const struct bookkeeper *keeper, struct ledger *ledger,
                                    uint64_t now, const struct raw_sample *sample) {
    if (ledger->ready.time < LEAST_READY_TIME)
        return NULL;
    struct debt debt = ledger->ready;
    ledger->ready = (struct debt){0};
    struct trace_wait wait = {.span = now - MIN(now, debt.since), .call = ""};
    return record(keeper, ledger, keeper->events.ready, debt, wait, *sample);
}

struct error *ledger_settle(const struct bookkeeper *keeper, struct ledger *ledger, uint64_t now,
                            uint64_t overdue) {
    if (ledger->wait.time && ledger->portrait.present)
        TRY(record_seen(keeper, ledger, (struct debt){0}));
    if (ledger->wait.time && ledger->wait.since < overdue)
        TRY(record_unseen(keeper, ledger, keeper->events.wait, &ledger->wait, now));
    struct debt unseen = {now};
    for (struct debt *pool = ledger->pools; pool < ledger->pools + POOL_COUNT; pool++) {
        if (!pool->time || pool->since >= overdue)
            continue;
        unseen = (struct debt){MIN(unseen.since, pool->since), unseen.time + pool->time,
                               unseen.count + pool->count};
        *pool = (struct debt){0};
    }
    if (unseen.time)
        TRY(record_unseen(keeper, ledger, keeper->events.wait, &unseen, now));
    if (ledger->ready.time && ledger->ready.since < overdue)
        TRY(record_unseen(keeper, ledger, keeper->events.ready, &ledger->ready, now));
    return NULL;
}
