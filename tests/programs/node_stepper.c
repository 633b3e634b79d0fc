/* node_stepper FILE NODE ARGUMENT... < SYMBOLS
 *
 * Single-steps an x86-64 Node between two SIGUSR2, and runs the collector's reader at each
 * instruction. Prints each run of equal answers as "STEPS STACK", where a frame is NAME:LINE. FILE
 * holds V8, and SYMBOLS has a sorted line "NAME ADDRESS SIZE" for each of its symbols that the
 * reader asks for. */
#include "collect/runtimes/v8/v8.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

enum {
    MAX_NAMES = 1 << 20,
    MAX_SYMBOLS = 1024,
    LINE_SIZE = 8192
};

/* In place of the collector's table. */
static char *functions[MAX_NAMES];
static struct trace_runtime_location locations[MAX_NAMES];
static uint32_t function_count, location_count;

uint32_t runtime_names_add_function(struct runtime_names *names,
                                    struct trace_runtime_function function) {
    (void)names;
    functions[++function_count % MAX_NAMES] = strdup(function.name);
    return function_count % MAX_NAMES;
}

uint32_t runtime_names_add_location(struct runtime_names *names,
                                    struct trace_runtime_location location) {
    (void)names;
    locations[++location_count % MAX_NAMES] = location;
    return location_count % MAX_NAMES;
}

static void print_location(FILE *out, uint64_t id) {
    if (!id)
        return;
    print_location(out, locations[id].inlined_into);
    (void)fprintf(out, ";%s:%u", functions[locations[id].function], (unsigned)locations[id].line);
}

static pid_t node;

static size_t fetch(void *unused, const struct target_range *ranges, size_t count, void *out) {
    size_t done = 0;
    for (const struct target_range *range = ranges; range < ranges + count && !unused; range++) {
        struct iovec local = {(char *)out + done, range->size};
        struct iovec remote = {map_pointer(range->address), range->size};
        if (process_vm_readv(node, &local, 1, &remote, 1, 0) != (ssize_t)range->size)
            break;
        done += range->size;
    }
    return done;
}

static bool reaches_marker(enum __ptrace_request request) {
    int status = 0;
    if (ptrace(request, node, 0, 0) || waitpid(node, &status, 0) < 0 || !WIFSTOPPED(status))
        exit(1);
    return WSTOPSIG(status) == SIGUSR2;
}

/* A file that is not position-independent lies low. Of the others, V8 may map a part again. */
static uint64_t find_bias(const char *path) {
    char line[LINE_SIZE];
    (void)snprintf(line, sizeof line, "/proc/%d/maps", node);
    SCOPED(stream) FILE *maps = fopen(line, "r");
    while (maps && fgets(line, sizeof line, maps)) {
        uint64_t start = strtoull(line, NULL, 16);
        if (strstr(line, path) && strstr(line, " 00000000 "))
            return start > UINT32_MAX ? start : 0;
    }
    exit(1);
}

static void read_at_stop(void *state, struct target_memory *memory, FILE *out) {
    static uint8_t stack[4096];
    static runtime_frame_list frames;
    struct user_regs_struct r;
    ptrace(PTRACE_GETREGS, node, 0, &r);
    struct runtime_thread thread = {
        .tid = (uint32_t)node,
        .pc = r.rip,
        .sp = r.rsp,
        .registers = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10,
                      r.r11, r.r12, r.r13, r.r14, r.r15},
        .register_mask = 0xffff,
        .stack = {stack, fetch(NULL, &(struct target_range){r.rsp, sizeof stack}, 1, stack)}};
    target_memory_begin(memory, (struct memory_source){fetch}, thread.sp, thread.stack);
    frames.count = 0;
    if (v8_reader.read(state, &(struct runtime_read){&thread, memory, NULL, &frames}))
        (void)fprintf(out, "[gap at %llx]", r.rip);
    while (frames.count)
        print_location(out, frames.items[--frames.count].location);
}

static int step_and_read(const struct runtime_image *image) {
    struct target_memory *memory = NULL;
    void *state = NULL;
    char problem[RUNTIME_PROBLEM_SIZE], last[LINE_SIZE] = "";
    if (target_memory_create(&memory))
        return 1;
    target_memory_begin(memory, (struct memory_source){fetch}, 0, (struct bytes){0});
    if (v8_reader.attach(image, memory, &state, problem) != ATTACH_DONE)
        return 1;
    unsigned steps = 0;
    for (; !reaches_marker(PTRACE_SINGLESTEP); steps++) {
        char text[LINE_SIZE] = "";
        FILE *out = fmemopen(text, sizeof text, "w");
        read_at_stop(state, memory, out);
        (void)fclose(out);
        if (steps && strcmp(text, last) != 0) {
            printf("%u %s\n", steps, last);
            steps = 0;
        }
        memcpy(last, text, sizeof last);
    }
    printf("%u %s\n", steps, last);
    return 0;
}

int main(int count, char **words) {
    static struct runtime_symbol symbols[MAX_SYMBOLS];
    struct runtime_image image = {architecture_find("x86_64", false), .symbols = symbols};
    for (char line[LINE_SIZE];
         image.symbol_count < MAX_SYMBOLS && fgets(line, sizeof line, stdin);) {
        char *rest = line + strcspn(line, " ");
        struct runtime_symbol *symbol = &symbols[image.symbol_count++];
        symbol->name = strndup(line, (size_t)(rest - line));
        symbol->address = strtoull(rest, &rest, 16);
        symbol->size = strtoull(rest, NULL, 16);
    }
    if (count < 3)
        return 2;
    if (!(node = fork())) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(words[2], words + 2);
        _exit(1);
    }
    waitpid(node, NULL, 0);
    ptrace(PTRACE_SETOPTIONS, node, 0, PTRACE_O_EXITKILL);
    if (!reaches_marker(PTRACE_CONT))
        return 1;
    image.bias = find_bias(words[1]);
    return step_and_read(&image);
}
