/* Waits in known ways, and times that itself. argv[1] picks the scene, and argv[2] is its length in
 * seconds. It prints lines of "NAME SECONDS COUNT". */
#include "burn.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    char before[0x40];
    pthread_mutex_t lock;
    char between[0x18];
    pthread_rwlock_t table;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .table = PTHREAD_RWLOCK_INITIALIZER};
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;
static sem_t tickets;
static pthread_spinlock_t gate;
static pthread_mutex_t *heap_lock;
static int pipes[2][2];
static int sockets[2];
static volatile bool done;
static double length;

static double wall_seconds(void) {
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void check(bool holds) {
    if (!holds)
        abort();
}

static pthread_t spawn(void *(*run)(void *)) {
    pthread_t thread = 0;
    check(!pthread_create(&thread, NULL, run, NULL));
    return thread;
}

static void nap(double seconds) {
    (void)usleep((unsigned)(seconds * 1e6));
}

/* A thread that runs one statement under its own name, and prints how long that took. */
#define THREAD(name, ...)                                                                          \
    APART static void *name(void *unused) {                                                        \
        (void)pthread_setname_np(pthread_self(), #name);                                           \
        double began = wall_seconds();                                                             \
        __VA_ARGS__;                                                                               \
        printf(#name " %f 1\n", wall_seconds() - began);                                           \
        return unused;                                                                             \
    }

static void await_work(void) {
    pthread_mutex_lock(&queue_lock);
    while (!done)
        pthread_cond_wait(&work_ready, &queue_lock);
    pthread_mutex_unlock(&queue_lock);
}

static void end_work(void) {
    pthread_mutex_lock(&queue_lock);
    done = true;
    pthread_cond_broadcast(&work_ready);
    pthread_mutex_unlock(&queue_lock);
}

static char byte;
THREAD(on_member, pthread_mutex_lock(&state.lock))
THREAD(on_heap, pthread_mutex_lock(heap_lock))
THREAD(on_rwlock, pthread_rwlock_rdlock(&state.table))
THREAD(on_condition, await_work())
THREAD(on_semaphore, sem_wait(&tickets))
THREAD(on_sleep, nap(length))
THREAD(on_join, pthread_join(spawn(on_sleep), NULL))
THREAD(on_pipe, check(read(pipes[0][0], &byte, 1) == 1))
THREAD(on_socket, check(recv(sockets[0], &byte, 1, MSG_PEEK) == 1))
THREAD(on_poll, poll(&(struct pollfd){sockets[0], POLLIN, 0}, 1, -1))
THREAD(on_file, check(!flock(open("lockfile", O_RDONLY), LOCK_EX)))

static void wait_in_every_way(void) {
    void *(*const ways[])(void *) = {on_member, on_heap, on_rwlock, on_condition, on_semaphore,
                                     on_join,   on_pipe, on_socket, on_poll,      on_file};
    pthread_t threads[sizeof ways / sizeof *ways];
    int file = open("lockfile", O_RDWR | O_CREAT, 0600);
    heap_lock = calloc(1, sizeof(pthread_mutex_t));
    check(heap_lock && !flock(file, LOCK_EX) && !sem_init(&tickets, 0, 0) &&
          !socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    printf("%p 0 0\n", (void *)heap_lock);
    pthread_mutex_lock(heap_lock);
    pthread_mutex_lock(&state.lock);
    pthread_rwlock_wrlock(&state.table);
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        threads[i] = spawn(ways[i]);
    (void)fflush(stdout);
    nap(length);
    pthread_mutex_unlock(heap_lock);
    pthread_mutex_unlock(&state.lock);
    pthread_rwlock_unlock(&state.table);
    end_work();
    check(!sem_post(&tickets) && !close(file) && write(pipes[0][1], "x", 1) == 1 &&
          write(sockets[1], "x", 1) == 1);
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        pthread_join(threads[i], NULL);
}

/* It sleeps with the lock, so that those who wait for it do not also wait for a CPU. */
APART static double post_entry(double hold) {
    double began = wall_seconds();
    pthread_mutex_lock(&ledger_lock);
    double waited = wall_seconds() - began;
    nap(hold);
    pthread_mutex_unlock(&ledger_lock);
    return waited;
}

static void *post_entries(void *unused) {
    double waited = 0;
    int count = 0;
    for (double end = wall_seconds() + length; wall_seconds() < end; nap(0.0003))
        waited += post_entry(0.0002 * (1 + count++ % 7));
    printf("post_entry %f %d\n", waited, count);
    return unused;
}

static void contend(void) {
    pthread_t threads[11];
    for (int i = 0; i < 11; i++)
        threads[i] = spawn(i < 3 ? post_entries : on_condition);
    for (int i = 0; i < 11; i++) {
        if (i == 3)
            end_work();
        pthread_join(threads[i], NULL);
    }
}

/* Each of these threads lives from before it is made until it prints. */
static void *live(void *birth) {
    for (int i = 0; i < 10; i++) {
        BURN(length / 40);
        nap(length / 20);
    }
    printf("%d %f %f\n", gettid(), wall_seconds() - *(double *)birth, thread_seconds());
    return NULL;
}

static void share_one_cpu(void) {
    cpu_set_t cpus;
    pthread_t threads[4];
    double births[4];
    CPU_ZERO(&cpus);
    CPU_SET((size_t)sched_getcpu(), &cpus);
    check(!sched_setaffinity(0, sizeof cpus, &cpus));
    for (int i = 0; i < 4; i++) {
        births[i] = wall_seconds();
        check(!pthread_create(&threads[i], NULL, live, &births[i]));
    }
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

/* Runs on the Nth of its CPUs, and tells whether there is one. */
static bool settle_on(int nth) {
    cpu_set_t cpus;
    check(!sched_getaffinity(0, sizeof cpus, &cpus));
    size_t cpu = 0;
    while (cpu < CPU_SETSIZE && (!CPU_ISSET(cpu, &cpus) || nth--))
        cpu++;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    return !sched_setaffinity(0, sizeof cpus, &cpus);
}

THREAD(spinner, check(settle_on(1)); pthread_spin_lock(&gate))

/* One thread for a third of the time, none for a third, and then two, of which one spins. */
static void run_in_phases(void) {
    check(!pthread_spin_init(&gate, 0) && !pthread_spin_lock(&gate));
    BURN(length / 3);
    nap(length / 3);
    pthread_t thread = spawn(spinner);
    settle_on(0);
    BURN(length / 3);
    pthread_spin_unlock(&gate);
    pthread_join(thread, NULL);
}

APART static void *echo(void *unused) {
    char got = 0;
    while (read(pipes[0][0], &got, 1) == 1 && got)
        check(write(pipes[1][1], &got, 1) == 1);
    return unused;
}

APART static void play_ping_pong(void) {
    settle_on(0);
    pthread_t thread = spawn(echo);
    long rounds = 0;
    for (double end = wall_seconds() + length; wall_seconds() < end; rounds++)
        check(write(pipes[0][1], "x", 1) == 1 && read(pipes[1][0], &byte, 1) == 1);
    check(write(pipes[0][1], "", 1) == 1);
    pthread_join(thread, NULL);
    printf("rounds %f %ld\n", length, rounds);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"kinds", wait_in_every_way},
                  {"contend", contend},
                  {"lives", share_one_cpu},
                  {"phases", run_in_phases},
                  {"storm", play_ping_pong}};
    check(argc == 3 && !pipe(pipes[0]) && !pipe(pipes[1]));
    length = strtod(argv[2], NULL);
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        if (!strcmp(scenes[i].name, argv[1]))
            scenes[i].play();
    return 0;
}
