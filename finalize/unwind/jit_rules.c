#include "finalize/unwind/jit_rules.h"

/* ---- Rules */

static void read_row(struct bytes row, struct jit_rule_query query, struct unwind_rule *rule) {
    const struct architecture *architecture = query.architecture;
    struct cursor cursor = cursor_over(row);
    uint64_t kind = cursor_varint(&cursor);
    rule->cfa.kind = RECOVER_REGISTER;
    rule->cfa.base = (uint8_t)cursor_bounded(&cursor, architecture->register_count - 1U);
    rule->cfa.offset = (int64_t)cursor_zigzag(&cursor);
    rule->return_address.offset = (int64_t)cursor_zigzag(&cursor);
    rule->return_address.kind = rule->return_address.offset ? RECOVER_AT_OFFSET : RECOVER_REGISTER;
    rule->return_address.base = architecture->link;
    while (cursor_left(&cursor) && rule->restored_count < MAX_REGISTERS) {
        struct restored_register *restored = &rule->restored[rule->restored_count++];
        restored->number = (uint8_t)cursor_bounded(&cursor, architecture->register_count - 1U);
        restored->recovery.kind = RECOVER_AT_OFFSET;
        restored->recovery.offset = (int64_t)cursor_zigzag(&cursor);
    }
    bool applies = kind == SYMBOL_ROW_ANY_FRAME ||
                   (kind == SYMBOL_ROW_INTERRUPTED && !query.address.is_return);
    rule->jit_step = applies && !cursor.problem ? JIT_STEP_BY_ROW : JIT_STEP_BY_FP;
}

struct error *jit_rule_find(struct rule_cache *cache, struct jit_rule_query query,
                            const struct unwind_rule **rule, bool *depends_on_time) {
    static const struct unwind_rule by_fp = {.kind = RULE_NONE};
    *rule = &by_fp;
    *depends_on_time = false;
    if (!query.symbols->has_unwinding || query.architecture->word_size != 8)
        return NULL;
    uint64_t address = frame_address_lookup(query.address);
    if ((*depends_on_time = symbol_map_is_ambiguous(query.symbols, address)))
        address = symbol_map_tag(query.symbols, address, query.time);
    if ((*rule = rule_cache_find(cache, query.key, address)))
        return NULL;
    struct unwind_rule *made = calloc(1, sizeof *made + MAX_REGISTERS * sizeof made->restored[0]);
    if (!made)
        return error_no_memory();
    made->kind = RULE_NONE;
    const struct trace_symbol *symbol = symbol_map_find(query.symbols, address);
    if (symbol && jit_name_is_python_trampoline(symbol->name))
        made->jit_step = JIT_STEP_PYTHON_TRAMPOLINE;
    else if (symbol)
        read_row(symbol->row, query, made);
    return rule_cache_add(cache, query.key, address, made, rule);
}

/* ---- Python's trampolines. Each has a frame of two words around one call. On aarch64 that is a
 * frame record. On x86-64 it is one only in some versions, and in the others fp is left alone. */

/* True if the sampled trampoline has its frame. Until its call, the link register is as it stored
 * it, and after the call it points to the next instruction, which removes the frame. */
static bool has_stored_link(const struct walk *walk, uint64_t sp) {
    uint64_t link = 0;
    uint64_t stored = 0;
    return walk_register(walk, walk->architecture->link, &link) &&
           (link == (VALUE_CODE | walk->frame.pc) ||
            (walk_word(walk, sp + 8, &stored) == STEP_DONE && stored == link));
}

static enum step_outcome step_out_of_trampoline(struct walk *walk) {
    const struct architecture *architecture = walk->architecture;
    bool has_link = architecture->link != NO_REGISTER;
    uint64_t sp = 0;
    uint64_t fp = 0;
    bool has_fp = walk_register(walk, architecture->fp, &fp);
    if (!walk_register(walk, architecture->sp, &sp)) {
        if (!has_link || !has_fp)
            return STEP_STUCK;
        sp = fp;
    }
    /* On x86-64, sp is a multiple of 16 only while the frame is there. */
    bool has_frame =
        has_link ? !walk->frame.interrupted || has_stored_link(walk, sp) : sp % 16 == 0;
    if (!has_frame)
        return walk_step_out_of_leaf(walk, 0);
    union {
        struct unwind_rule rule;
        uint8_t room[sizeof(struct unwind_rule) + sizeof(struct restored_register)];
    } made = {.room = {0}};
    made.rule.return_address = (struct recovery){RECOVER_AT_OFFSET, .offset = -8};
    made.rule.restored_count = has_link || (has_fp && fp == sp);
    made.rule.restored[0] =
        (struct restored_register){architecture->fp, {RECOVER_AT_OFFSET, .offset = -16}};
    return walk_step_from_cfa(walk, &made.rule, &(uint64_t){sp + 16});
}

enum step_outcome jit_rule_step(struct walk *walk, const struct unwind_rule *rule) {
    return rule->jit_step == JIT_STEP_BY_ROW ? walk_step_by_rule(walk, rule)
                                             : step_out_of_trampoline(walk);
}
