/* The modules that the target and the kernel have mapped: files, the vDSO, JIT code and the
 * kernel's own code. A file is opened and identified as soon as it is seen mapped, because it may
 * be deleted a moment later. That happens in other threads, so a module's record is completed some
 * time after it is made. A module that nothing refers to any more is removed, and its file is
 * closed.
 *
 * Like the tracker, the table holds nothing that belongs to one result, and writes nothing. Copying
 * files into a result is the job of collect/bundle/. */
#pragma once

#include "collect/runtimes/runtimes.h"
#include "format/elf/reader.h"
#include "format/recording/tracker.h"

/* Both functions are called in the thread that owns the table. */
struct module_listener {
    /* The module's record now has its identity, or the reason why it has none. */
    void (*on_identified)(void *context, struct tracked_module *module);
    /* The module is about to be freed. */
    void (*on_removed)(void *context, const struct tracked_module *module);
    void *context;
};

struct module_table;

MUST_USE struct error *module_table_create(struct module_listener listener,
                                           struct module_table **table);
/* Call it after cleaning up whatever refers to its modules. A module that still has references, or
 * a table that is still busy, is stuck in the file system and is leaked. */
void module_table_destroy(struct module_table *table);

/* From now on, each file is searched for a runtime when it is opened: see module_runtime(). */
void module_table_find_runtimes(struct module_table *table);
/* Adds the running kernel and its loadable modules, and fills in `kernel`. */
MUST_USE struct error *module_table_add_kernel(struct module_table *table,
                                               struct kernel_space *kernel);
/* Adds a mapping that thread `tid` made to its process. `wall_time` is when it did so, in
 * nanoseconds since 1970, or 0 if that is not known. */
MUST_USE struct error *module_table_map(struct module_table *table, struct tracked_process *process,
                                        uint32_t tid, const struct raw_mapping *mapping,
                                        uint64_t wall_time);
/* Adds memory that holds a copy of the file which `descriptor` is open for, and stays the caller's.
 */
MUST_USE struct error *module_table_map_copy(struct module_table *table,
                                             struct tracked_process *process,
                                             const struct raw_mapping *mapping, int descriptor);
/* Gives the JIT mappings of a process that has just been forked a module of their own, since the
 * code can change in either process. Gives the ids of the parent's and the child's JIT module, or 0
 * if there are none. */
MUST_USE struct error *module_table_fork(struct module_table *table, struct tracked_process *child,
                                         uint64_t *parent_module, uint64_t *child_module);
/* Removes the modules that have had no references since the previous call. */
void module_table_sweep(struct module_table *table);

/* Completes the records of the modules whose files have been opened since the last call. */
MUST_USE struct error *module_table_poll(struct module_table *table);
/* Polls until all files are open, or the file system seems to hang. */
MUST_USE struct error *module_table_wait(struct module_table *table);
/* Polls until the files that are expected to hold a runtime are open, for about a second at most.
 */
MUST_USE struct error *module_table_await_runtimes(struct module_table *table);
/* True while a file is being opened. */
bool module_table_is_busy(const struct module_table *table);

/* ---- One module, which must belong to a module table */

struct address_range {
    uint64_t start; /* [start, end) */
    uint64_t end;
};

/* True if the address is in anonymous memory of the process. [vsyscall] is the kernel's. */
bool module_is_jit_code(const struct tracked_module *module, uint64_t address);
/* True until its file has been opened, or could not be. */
bool module_is_opening(const struct tracked_module *module);
/* True for anonymous memory, and for a file that has turned out to have no identity. */
bool module_may_hold_copies(const struct tracked_module *module);
/* True for a file without a name, such as a memfd, that has turned out to hold generated code: it
 * is no ELF file, or it cannot be opened and is mapped as no loader would map one. */
bool module_is_generated(const struct tracked_module *module);
/* True if module_table_map_copy() made the module. */
bool module_is_of_copies(const struct tracked_module *module);
/* The reverse of mapping_onto(), for a file. The path belongs to the module. */
struct raw_mapping module_raw_mapping(const struct mapping *mapping);
/* The runtime that the module's file holds; NULL if it has none, or is still being opened. */
struct runtime_file *module_runtime(const struct tracked_module *module);
/* The runtime that a file which is still being opened probably holds; otherwise RUNTIME_NONE. */
enum runtime_id module_expected_runtime(const struct tracked_module *module);
/* The pid of the process that a JIT module belongs to. */
uint32_t module_jit_pid(const struct tracked_module *module);
/* False while a module's file is being opened. Then gives its descriptor, which lives as long as
 * the module, or -1. The file need not be an ELF file. */
bool module_get_descriptor(const struct tracked_module *module, int *descriptor);
/* Reads the ELF image of a file or vDSO whose record has an identity. Any thread may call this. */
MUST_USE struct error *module_open_image(const struct tracked_module *module,
                                         struct elf_reader *reader);
/* Reads from a file that is not being opened, or from the process that JIT code belongs to. False
 * unless all was read. Any thread may call this. */
bool module_read_code(const struct tracked_module *module, uint64_t offset, uint8_t *out,
                      size_t size);
/* The addresses that the symbols of the kernel or a kernel module can cover. The start is 0 if the
 * kernel hides its addresses. */
struct address_range module_kernel_range(const struct tracked_module *module);

/* ---- Copies of a file's code, which a process has put in the place of the original */

struct suspected_range {
    uint64_t start; /* [start, end) */
    uint64_t end;
    struct raw_mapping replaced; /* what was mapped there; its path is NULL if that is not known */
    /* The search sets these if bytes differ from a file's, and are zero or are not. */
    bool has_unwritten_code;
    bool has_other_code;
};

/* Pages of one range that are equal to a file's code. */
struct code_copy {
    struct raw_mapping mapping; /* as if they were mapped from the file */
    int descriptor;             /* of the file */
    size_t range;               /* an index into the search's ranges */
};

struct copy_search {
    uint32_t pid;
    uint32_t tid; /* any living thread */
    ARRAY(struct suspected_range) ranges;

    /* What was found. */
    ARRAY(struct code_copy) copies;
    text_list paths;   /* that the copies point to */
    char *unread_path; /* a file whose code belongs in a range that could not be read, or NULL */
    int unread_errno;
};

/* Reads the process's memory and files, so it may block. */
MUST_USE struct error *copy_search_run(struct copy_search *search);
/* Empties its lists, and keeps its pid. */
void copy_search_cleanup(struct copy_search *search);

/* ---- Files */

/* Turns an O_PATH descriptor of a regular file into one for reading; -1 and errno if it cannot. */
int reopen_for_reading(int handle);
