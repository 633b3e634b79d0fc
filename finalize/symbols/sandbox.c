#include "finalize/symbols/sandbox.h"

#include "finalize/symbols/names_codec.h"
#include "format/support/console.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum {
    READ_SIZE = 1 << 16,
    /* Many times what sound debug info takes, which is read at some 50 MB a second. */
    LEAST_CPU_SECONDS = 20,
    BYTES_PER_CPU_SECOND = 1 << 20,
    WALL_FACTOR = 15, /* for a child that blocks, and a machine that is busy */
};

/* What a try may use. */
enum extent {
    WITH_EVERYTHING,
    WITHOUT_DEBUG_INFO,
    WITHOUT_FILES,
};

struct child {
    const struct naming_task *task; /* NULL in a free slot */
    enum extent extent;
    const char *failure; /* what became of the try before, or NULL */
    pid_t pid;
    int answer;
    struct buffer received;
};

struct sandbox {
    struct child *children;
    struct pollfd *watched;
    size_t slots;
};

static struct error *resolve(const struct child *child) {
    const struct naming_task *task = child->task;
    struct module_files files = *task->files;
    if (child->extent >= WITHOUT_DEBUG_INFO)
        files.debug_info = NULL;
    if (child->extent == WITHOUT_FILES)
        files = (struct module_files){0};
    return names_resolve(&files, task->queries, task->count, task->names);
}

_Noreturn static void run_child(const struct child *child, int answer) {
    const struct elf_file *debug = child->task->files->debug_info;
    rlim_t seconds = LEAST_CPU_SECONDS + (debug ? debug->bytes.size / BYTES_PER_CPU_SECOND : 0);
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    (void)setrlimit(RLIMIT_CPU, &(struct rlimit){seconds, seconds + 1});
    (void)alarm((unsigned)seconds * WALL_FACTOR);
    struct buffer out = {0};
    if (resolve(child))
        _exit(EXIT_FAILURE);
    module_names_encode(child->task->names, &out);
    _exit(buffer_check(&out) || file_write_all(answer, "a pipe", buffer_bytes(&out)));
}

static struct error *conclude(struct child *child) {
    const struct naming_task *task = TAKE(child->task);
    if (!child->failure)
        return NULL;
    const struct elf_file *file =
        child->extent == WITHOUT_DEBUG_INFO ? task->files->debug_info : NULL;
    SCOPED(memory) char *text = NULL;
    TRY(text_format(&text, "reading %s %s, so it was done without",
                    file ? file->path : "its symbols", child->failure));
    if (child->extent == WITHOUT_FILES)
        task->names->status = MODULE_UNNAMED;
    return interner_add(&task->names->strings, bytes_of_text(text), &task->names->problem);
}

/* Where no process can be started, the work is done here, unguarded. */
static struct error *start(struct child *child) {
    int ends[2] = {-1, -1};
    bool guarded = child->extent != WITHOUT_FILES && child->task->files->owned.count &&
                   !pipe2(ends, O_CLOEXEC);
    SCOPED(descriptor) int ours = ends[0];
    SCOPED(descriptor) int theirs = ends[1];
    child->pid = guarded ? fork() : -1;
    if (!child->pid)
        run_child(child, theirs);
    if (child->pid > 0) {
        child->answer = descriptor_take(&ours);
        return NULL;
    }
    TRY(resolve(child));
    return conclude(child);
}

static int reap(struct child *child) {
    int status = 0;
    descriptor_cleanup(&child->answer);
    (void)TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
    child->pid = -1;
    return status;
}

/* Only a whole answer counts, however the child ended. */
static struct error *finish(struct child *child) {
    int status = reap(child);
    const struct naming_task *task = child->task;
    SCOPED(error)
    struct error *error =
        module_names_decode(buffer_bytes(&child->received), task->count, task->names);
    buffer_cleanup(&child->received);
    if (error_is_no_memory(error))
        return TAKE(error);
    if (!error)
        return conclude(child);
    module_names_cleanup(task->names);
    *task->names = (struct module_names){0};
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    child->failure = number == SIGXCPU || number == SIGALRM ? "did not end"
                     : !number || number == SIGKILL         ? "took too much memory"
                                                            : "crashed";
    child->extent = child->extent == WITH_EVERYTHING && task->files->debug_info ? WITHOUT_DEBUG_INFO
                                                                                : WITHOUT_FILES;
    return start(child);
}

static struct error *receive(struct child *child) {
    uint8_t *room = buffer_extend(&child->received, READ_SIZE);
    TRY(buffer_check(&child->received));
    ssize_t count = TEMP_FAILURE_RETRY(read(child->answer, room, READ_SIZE));
    child->received.size -= READ_SIZE - (size_t)(count > 0 ? count : 0);
    return count > 0 ? NULL : finish(child);
}

static void sandbox_cleanup(struct sandbox *sandbox) {
    for (size_t i = 0; sandbox->children && i < sandbox->slots; i++) {
        struct child *child = &sandbox->children[i];
        if (child->pid > 0) {
            (void)kill(child->pid, SIGKILL);
            reap(child);
        }
        buffer_cleanup(&child->received);
    }
    free(sandbox->children);
    free(sandbox->watched);
}

struct error *sandbox_resolve(const struct naming_task *tasks, size_t count, unsigned jobs) {
    SCOPED(sandbox) struct sandbox sandbox = {.slots = jobs};
    TRY_ALLOCATE(sandbox.children, jobs);
    TRY_ALLOCATE(sandbox.watched, jobs);
    for (size_t next = 0;;) {
        const struct naming_task *oldest = NULL;
        size_t busy = 0;
        for (size_t i = 0; i < jobs; i++) {
            struct child *child = &sandbox.children[i];
            while (!child->task && next < count) {
                console_progress("naming", tasks[next].name, next, count);
                *child = (struct child){.task = &tasks[next++]};
                TRY(start(child));
            }
            sandbox.watched[i] = (struct pollfd){child->task ? child->answer : -1, POLLIN, 0};
            busy += child->task != NULL;
            if (child->task && (!oldest || child->task < oldest))
                oldest = child->task;
        }
        if (!oldest)
            return NULL;
        console_progress("naming", oldest->name, next - busy, count);
        if (poll(sandbox.watched, jobs, -1) < 0 && errno != EINTR)
            return error_system(errno, "cannot wait for the naming of %s", oldest->name);
        for (size_t i = 0; i < jobs; i++)
            if (sandbox.watched[i].revents)
                TRY(receive(&sandbox.children[i]));
    }
}
