#include "finalize/unwind/stack_effect.h"

#include <ctype.h>
#include <elf.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* The first shape that fits counts. */
struct shape {
    const char *pattern; /* for fnmatch() */
    enum effect_kind kind;
    int32_t amount; /* times the instruction's first number, if `has_number` */
    bool has_number;
};

/* To any part of either register: GCC aligns sp to 256 bytes with "mov spl, 0". */
#define X86_OTHER_WRITE                                                                            \
    "@(leave|enter *|+([a-z0-9]) ?([re])[sb]p?(l)?(,*)|xchg *, ?([re])[sb]p?(l))"

static const struct shape x86_64_shapes[] = {
    {"mov rbp, rsp", EFFECT_SET},
    {"sub rsp, [-0-9]*", EFFECT_GROW, 1, true},
    {"add rsp, [-0-9]*", EFFECT_GROW, -1, true},
    {"lea r11, ?rsp - [0-9]*", EFFECT_SET_LIMIT, 1, true},
    {"mov r11, rsp", EFFECT_SET_LIMIT},
    {"sub r11, [0-9]*", EFFECT_GROW_LIMIT, 1, true},
    {"cmp rsp, r11", EFFECT_TEST_LIMIT},
    {"pop r[sb]p", EFFECT_LOSE},
    {"push*", EFFECT_GROW, 8},
    {"pop@( *|fq)", EFFECT_GROW, -8},
    {"@(cmp|test|call) *", EFFECT_NONE},
    {X86_OTHER_WRITE, EFFECT_LOSE},
    {0},
};

static const struct shape x86_32_shapes[] = {
    {"mov ebp, esp", EFFECT_SET},
    {"sub esp, [-0-9]*", EFFECT_GROW, 1, true},
    {"add esp, [-0-9]*", EFFECT_GROW, -1, true},
    {"@(pop e[sb]p|pusha*|popa*)", EFFECT_LOSE},
    {"push*", EFFECT_GROW, 4},
    {"pop@( *|fd)", EFFECT_GROW, -4},
    {"@(cmp|test|call) *", EFFECT_NONE},
    {X86_OTHER_WRITE, EFFECT_LOSE},
    {0},
};

static const struct shape aarch64_shapes[] = {
    {"mov @(x29|fp), sp", EFFECT_SET},
    {"sub sp, sp, #*, lsl #12", EFFECT_GROW, 1 << 12, true},
    {"add sp, sp, #*, lsl #12", EFFECT_GROW, -(1 << 12), true},
    {"sub sp, sp, #*", EFFECT_GROW, 1, true},
    {"add sp, sp, #*", EFFECT_GROW, -1, true},
    {"add @(x29|fp), sp, #+([0-9a-fx])", EFFECT_SET, 1, true},
    {"@(*[[]sp*!|*[[]sp], *)", EFFECT_LOSE},
    {"@(cmp|st[pr]|stur) *", EFFECT_NONE},
    {"@(+([a-z0-9]) @(?(w)sp|[wx]29|fp),*|ldp *, @([wx]29|fp), *)", EFFECT_LOSE},
    {0},
};

/* The first operand that is a number. A 32-bit one may be written without its sign. */
static int32_t first_number(const char *text) {
    for (; *text; text++)
        if (strchr(" #", *text) && isdigit((unsigned char)text[1 + (text[1] == '-')]))
            return (int32_t)strtoull(text + 1, NULL, 0);
    return 0;
}

struct stack_effect stack_effect_of(uint16_t machine, const char *text) {
    const struct shape *shape = machine == EM_X86_64 ? x86_64_shapes : x86_32_shapes;
    if (machine == EM_AARCH64)
        shape = aarch64_shapes;
    while (shape->pattern && fnmatch(shape->pattern, text, FNM_EXTMATCH) != 0)
        shape++;
    return (struct stack_effect){shape->kind, (int64_t)shape->amount *
                                                  (shape->has_number ? first_number(text) : 1)};
}
