/* crowd KIND COUNT: has COUNT threads, processes, mappings or modules at once, and works a little
 * for each. The modules are ./crowd-0.so and so on, which are copies of this as a library. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    TASK_MICROSECONDS = 1500,
    MAPPING_MICROSECONDS = 40
};

static int done[2];  /* a task writes a byte when it has worked */
static int leave[2]; /* and stays until this is closed */

static long cpu_microseconds(void) {
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void spin(long microseconds);
void spin(long microseconds) {
    for (long end = cpu_microseconds() + microseconds; cpu_microseconds() < end;)
        for (volatile int i = 0; i < 5000; i++)
            continue;
}

static void *task(void *unused) {
    char byte = 0;
    spin(TASK_MICROSECONDS);
    if (write(done[1], &byte, 1) != 1 || read(leave[0], &byte, 1))
        abort();
    return unused;
}

static bool await_task(void) {
    char byte = 0;
    return read(done[0], &byte, 1) == 1;
}

static bool add_thread(long number) {
    (void)number;
    pthread_t thread;
    return !pthread_create(&thread, NULL, task, NULL) && await_task();
}

static bool add_process(long number) {
    (void)number;
    pid_t child = fork();
    if (child)
        return child > 0 && await_task();
    (void)close(leave[1]);
    task(NULL);
    _exit(0);
}

static bool add_mapping(long number) {
    (void)number;
    spin(MAPPING_MICROSECONDS);
    int file = open("/proc/self/exe", O_RDONLY);
    return mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) != MAP_FAILED && !close(file);
}

static bool add_module(long number) {
    char path[64];
    (void)snprintf(path, sizeof path, "./crowd-%ld.so", number);
    void *library = dlopen(path, RTLD_NOW);
    void (*its_spin)(long) = library ? dlsym(library, "spin") : NULL;
    if (its_spin)
        its_spin(TASK_MICROSECONDS);
    return its_spin;
}

static const struct {
    const char *name;
    bool (*add)(long number);
} kinds[] = {{"threads", add_thread},
             {"processes", add_process},
             {"mappings", add_mapping},
             {"modules", add_module}};

int main(int count, char **arguments) {
    if (count != 3 || pipe(done) || pipe(leave))
        return 2;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(kinds[i].name, arguments[1]) != 0)
            continue;
        for (long number = strtol(arguments[2], NULL, 10); number--;)
            if (!kinds[i].add(number))
                return 1;
        (void)close(leave[1]);
        while (wait(NULL) > 0)
            continue;
        return 0;
    }
    return 2;
}
