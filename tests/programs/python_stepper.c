/* python_stepper SYMBOL=ADDRESS... -- PYTHON ARGUMENT...
 *
 * Single-steps an x86-64 Python between two SIGUSR1, and runs the collector's reader at each
 * instruction. Prints each run of equal answers as "STEPS STACK". The symbols come sorted, and are
 * of the executable. */
#include "collect/runtimes/python/python.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

enum {
    MAX_NAMES = 4096,
    MAX_SYMBOLS = 32,
    GENERAL_REGISTERS = 15,
    STACK_TEXT_SIZE = 4096
};

/* In place of the collector's table. A location is its function. */
static char *functions[MAX_NAMES];
static uint32_t name_count;

uint32_t runtime_names_add_function(struct runtime_names *names,
                                    struct trace_runtime_function function) {
    (void)names;
    if (name_count + 1 == MAX_NAMES)
        return 0;
    functions[++name_count] = strdup(function.name);
    return name_count;
}

uint32_t runtime_names_add_location(struct runtime_names *names,
                                    struct trace_runtime_location location) {
    (void)names;
    return (uint32_t)location.function;
}

static size_t fetch(void *pid, const struct target_range *ranges, size_t count, void *out) {
    struct iovec remote[MAX_FETCHED_RANGES], local = {out, 0};
    for (size_t i = 0; i < count; i++) {
        remote[i] = (struct iovec){map_pointer(ranges[i].address), ranges[i].size};
        local.iov_len += ranges[i].size;
    }
    ssize_t done = process_vm_readv(*(pid_t *)pid, &local, 1, remote, count, 0);
    return done < 0 ? 0 : (size_t)done;
}

static bool stops_at_marker(pid_t pid, enum __ptrace_request request) {
    int status;
    if (ptrace(request, pid, 0, 0) || waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status))
        exit(1);
    return WSTOPSIG(status) == SIGUSR1;
}

/* The executable is the first mapping. One that is not position-independent lies low. */
static uint64_t find_bias(pid_t pid) {
    char text[64] = "";
    (void)snprintf(text, sizeof text, "/proc/%d/maps", pid);
    SCOPED(descriptor) int maps = open(text, O_RDONLY);
    uint64_t start = read(maps, text, sizeof text - 1) > 0 ? strtoull(text, NULL, 16) : 0;
    return start > UINT32_MAX ? start : 0;
}

static void describe(enum runtime_gap gap, const runtime_frame_list *frames, char *text) {
    char *end = stpcpy(text, gap ? "[gap]" : "");
    for (size_t i = frames->count; i-- && end < text + STACK_TEXT_SIZE / 2;)
        end = stpcpy(stpcpy(end, ";"), functions[frames->items[i].location]);
}

static void step_and_read(pid_t pid, const struct runtime_image *image) {
    struct target_memory *memory;
    void *state;
    char problem[RUNTIME_PROBLEM_SIZE], text[STACK_TEXT_SIZE], last[STACK_TEXT_SIZE] = "";
    struct memory_source source = {fetch, &pid};
    if (target_memory_create(&memory))
        exit(1);
    target_memory_begin(memory, source, 0, (struct bytes){0});
    if (python_reader.attach(image, memory, &state, problem) != ATTACH_DONE)
        exit(1);
    runtime_frame_list frames = {0};
    unsigned steps = 0;
    for (; !stops_at_marker(pid, PTRACE_SINGLESTEP); steps++) {
        struct user_regs_struct registers;
        ptrace(PTRACE_GETREGS, pid, 0, &registers);
        struct runtime_thread thread = {.tid = (uint32_t)pid,
                                        .namespace_tid = (uint32_t)pid,
                                        .is_main = true,
                                        .pc = registers.rip,
                                        .sp = registers.rsp};
        /* The general registers come first. The reader does not mind their order. */
        memcpy(thread.registers, &registers, GENERAL_REGISTERS * sizeof(uint64_t));
        thread.register_mask = (1U << GENERAL_REGISTERS) - 1;
        target_memory_begin(memory, source, 0, (struct bytes){0});
        frames.count = 0;
        describe(python_reader.read(state, &(struct runtime_read){&thread, memory, NULL, &frames}),
                 &frames, text);
        if (steps && strcmp(text, last) != 0) {
            printf("%u %s\n", steps, last);
            steps = 0;
        }
        memcpy(last, text, sizeof last);
    }
    printf("%u %s\n", steps, last);
}

int main(int count, char **words) {
    struct runtime_symbol symbols[MAX_SYMBOLS];
    struct runtime_image image = {architecture_find("x86_64", false), .symbols = symbols};
    int at = 1;
    for (char *sign; at < count && at < MAX_SYMBOLS && (sign = strchr(words[at], '=')); at++) {
        *sign = '\0';
        symbols[image.symbol_count++] =
            (struct runtime_symbol){words[at], strtoull(sign + 1, NULL, 16)};
    }
    if (at + 1 >= count)
        return 2;
    pid_t pid = fork();
    if (!pid) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(words[at + 1], words + at + 1);
        _exit(1);
    }
    waitpid(pid, NULL, 0);
    image.bias = find_bias(pid);
    if (!stops_at_marker(pid, PTRACE_CONT))
        return 1;
    step_and_read(pid, &image);
    return kill(pid, SIGKILL) != 0;
}
