/* A JIT compiler in small: it runs "first" and then "second" at one address, and announces each. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    PAGE = 4096
};

/* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const unsigned char loop[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
                                     0xcf, 0x75, 0xfb, 0x5d, 0xc3};

/* Its frame shows which of the two really ran. */
#define DEFINE_CALLER(name)                                                                        \
    __attribute__((noinline)) static int call_##name(FILE *map, void *code) {                      \
        if (fprintf(map, "%lx %zx " #name "\n", (unsigned long)code, sizeof loop) < 0 ||           \
            fflush(map))                                                                           \
            return 1;                                                                              \
        for (clock_t end = clock() + 5 * CLOCKS_PER_SEC / 2; clock() < end;)                       \
            ((void (*)(long))code)(10000000);                                                      \
        return 0;                                                                                  \
    }

DEFINE_CALLER(first)
DEFINE_CALLER(second)

int main(void) {
    char path[64];
    (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    void *code =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!map || code == MAP_FAILED)
        return 1;
    memcpy(code, loop, sizeof loop);
    int failed = call_first(map, code) || call_second(map, code);
    return fclose(map) || failed;
}
