/* Unwinds JIT code in which the frame pointer would not do: by the rows that the collector stored
 * from a jitdump file, and through the trampolines of python -X perf. The rule of JIT code is
 * always a RULE_NONE, and its `jit_step` tells whether one of these applies. */
#pragma once

#include "finalize/symbolize/symbol_map.h"
#include "finalize/unwind/registers.h"
#include "finalize/unwind/rule_cache.h"

/* One frame in JIT code. */
struct jit_rule_query {
    const struct symbol_map *symbols;
    const struct architecture *architecture;
    struct frame_address address;
    uint64_t time; /* of the sample */
    uint64_t key;  /* for the cache */
};

/* `*rule` lives as long as the cache. Sets `*depends_on_time` if it may not hold for other samples.
 */
MUST_USE struct error *jit_rule_find(struct rule_cache *cache, struct jit_rule_query query,
                                     const struct unwind_rule **rule, bool *depends_on_time);
/* For a rule whose `jit_step` is not JIT_STEP_BY_FP. It changes the walk only if it succeeds. */
enum step_outcome jit_rule_step(struct walk *walk, const struct unwind_rule *rule);
