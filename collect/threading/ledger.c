#include "collect/threading/ledger.h"

#include "collect/intake.h"

#include <sys/param.h>

enum {
    SHORTEST_POOL_BITS = 13, /* the first pool is of waits up to 16 microseconds */
    LAST_SHORT_POOL = 8,     /* 256 microseconds */
    NEIGHBOURS = 2,          /* pools on each side that a wait may take from */
    NEGLECT = 100000000,     /* after a look, only if nothing has taken from them for so long */
    /* Samples at switches come in bursts, so each takes only a part of its pool. */
    BURST_PARTS = 16,
    LEAST_READY_TIME = 500000, /* that is worth a sample before the thread ends */
};

void debt_add(struct debt *debt, uint64_t since, uint64_t time) {
    if (!debt->time)
        debt->since = since;
    debt->time += time;
}

/* There are two pools for each doubling of the length. */
static int pool_of(uint64_t length) {
    int bits = 63 - __builtin_clzll(length >> SHORTEST_POOL_BITS | 1);
    int half = (int)(length >> (SHORTEST_POOL_BITS + bits - 1) & 1);
    return bits ? MIN(2 * bits - 1 + half, POOL_COUNT - 1) : 0;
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

static void take_share(struct debt *pool, uint64_t parts, uint64_t now, struct debt *taken) {
    uint64_t count = (pool->count + parts - 1) / parts;
    uint64_t time = count < pool->count ? pool->time / pool->count * count : pool->time;
    *pool = (struct debt){now, pool->time - time, pool->count - count};
    taken->time += time;
    taken->count += count;
}

/* A look is likelier to meet a longer wait, so what it sees stands for its own length alone. A
 * sample at a switch meets all alike, but taking it makes a short wait longer. */
static struct debt take_shares(struct ledger *ledger, int own) {
    bool looked = ledger->portrait.wait.flags & WAIT_LOOKED_AT;
    uint64_t now = ledger->wait.since;
    struct debt taken = {0};
    for (int i = !looked && own <= LAST_SHORT_POOL ? 0 : MAX(own - NEIGHBOURS, 0);
         i <= own + NEIGHBOURS && i < POOL_COUNT; i++)
        if (i == own || !looked || ledger->pools[i].since + NEGLECT < now)
            take_share(&ledger->pools[i], looked ? 1 : BURST_PARTS, now, &taken);
    return taken;
}

struct error *ledger_end_wait(const struct bookkeeper *keeper, struct ledger *ledger,
                              uint64_t clock) {
    int own = pool_of(ledger->wait_length);
    struct debt *pool = &ledger->pools[own];
    struct debt wait = ledger->wait;
    bool seen = portrait_fit(&ledger->portrait, clock);
    if (wait.time && seen) {
        TRY(record_seen(keeper, ledger, take_shares(ledger, own)));
    } else if (wait.time) {
        debt_add(pool, wait.since, wait.time);
        pool->count += wait.count;
    }
    ledger->wait = (struct debt){0};
    ledger->wait_length = 0;
    ledger->portrait.present &= !seen;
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
