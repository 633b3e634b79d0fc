/* Takes page faults in four x86-64 functions that have no unwind tables. Code with tables and
 * generated code each call one, and enter another by pushing a label and jumping. It says when it
 * is ready, begins after a line of input, says when it is done, and ends when its input does. */
#include "burn.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {
    PAGE = 4096,
    FAULTS = 5
};

typedef void toucher(char *page);
typedef void enterer(char *page, toucher *touch);
toucher called, jumped_to, called_from_jit, jumped_to_from_jit;
enterer calls, jumps;
extern const char enterers_end[];

#define FUNCTION(name, body)                                                                       \
    ".type " #name ", @function\n" #name ":\n" body "\n.size " #name ", . - " #name "\n"
#define TOUCHER(name) ".p2align 5\n" FUNCTION(name, "movb $1, (%rdi)\nret") ".skip 16, 0xcc\n"
#define FRAMED(body)                                                                               \
    ".cfi_startproc\npush %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset rbp, -16\nmov %rsp, %rbp\n"    \
    ".cfi_def_cfa_register rbp\n" body "\npop %rbp\n.cfi_def_cfa rsp, 8\nret\n.cfi_endproc"

/* clang-format off */
__asm__(".text\n"
    TOUCHER(called) TOUCHER(jumped_to) TOUCHER(called_from_jit) TOUCHER(jumped_to_from_jit)
    FUNCTION(calls, FRAMED("call *%rsi"))
    FUNCTION(jumps, FRAMED("lea 1f(%rip), %rax\npush %rax\njmp *%rsi\n.skip 8, 0xcc\n1:"))
    "enterers_end:");
/* clang-format on */

APART static void take_faults(enterer *enter, toucher *touch) {
    for (int i = 0; i < FAULTS; i++) {
        enter(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), touch);
        KEEP_FRAME();
    }
}

int main(void) {
    const char *original = (const char *)calls;
    char *copy =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, original, (size_t)(enterers_end - original));
    puts("ready");
    (void)fflush(stdout);
    (void)getchar();
    take_faults(calls, called);
    take_faults(jumps, jumped_to);
    take_faults((enterer *)copy, called_from_jit);
    take_faults((enterer *)(copy + ((const char *)jumps - original)), jumped_to_from_jit);
    puts("done");
    (void)fflush(stdout);
    return getchar() != EOF;
}
