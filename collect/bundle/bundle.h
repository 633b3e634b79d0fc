/* Puts into one result what is needed to unwind and symbolize its samples on another machine: the
 * tables of the files that samples refer to, the names of the sampled kernel and JIT code, and
 * which addresses follow a call.
 *
 * A bundler learns from a recorder's hooks which code is sampled, and does the slow work in other
 * threads. All of its state belongs to the one result. It opens no mapped file itself: see
 * collect/modules/. */
#pragma once

#include "format/manifest/manifest.h"
#include "format/recording/recorder.h"

/* Where the names of kernel and JIT code go, and the return addresses. `put` takes over a buffer of
 * such records. */
struct symbol_output {
    struct error *(*put)(void *context, struct buffer *records);
    void *context;
};

struct bundler;

/* `directory` is the result's. Installs the recorder's hooks. The recorder must outlive the
 * bundler, and its tracker's modules must be those of a module table. */
MUST_USE struct error *bundler_create(struct recorder *recorder, const char *directory,
                                      enum bundle mode, struct symbol_output symbols,
                                      struct bundler **bundler);
/* Tasks that are stuck in the file system are leaked, with the memory that they use. */
void bundler_destroy(struct bundler *bundler);
/* Call it before the first sample, once the recorder has its time 0. `wall_zero` is that time in
 * nanoseconds since 1970. */
void bundler_begin(struct bundler *bundler, uint64_t wall_zero);

/* To be called from the module table's listener: see struct module_listener. */
void bundler_note_identified(struct bundler *bundler, const struct tracked_module *module);
void bundler_note_removed(struct bundler *bundler, const struct tracked_module *module);
/* Tells that a process which has just been forked has inherited JIT code. The ids are those that
 * module_table_fork() gave. */
MUST_USE struct error *bundler_note_jit_fork(struct bundler *bundler,
                                             const struct tracked_process *child,
                                             uint64_t parent_module, uint64_t child_module);

/* Call it after each chunk. Starts to look up the names of the chunk's kernel and JIT code. */
MUST_USE struct error *bundler_flush(struct bundler *bundler);
/* Records the files and stores the names that the other threads have finished. */
MUST_USE struct error *bundler_poll(struct bundler *bundler);
/* Polls until all is finished, or the file system seems to hang. */
MUST_USE struct error *bundler_wait(struct bundler *bundler);
/* Reads the JIT maps of the sampled processes once more, and waits for that. `*has_read` is false
 * if there were none. */
MUST_USE struct error *bundler_reread_jit_maps(struct bundler *bundler, bool *has_read);
/* A very large JIT map is searched for new addresses only now and then, unless names are urgent. */
void bundler_set_names_urgent(struct bundler *bundler, bool urgent);

bool bundler_is_copying(const struct bundler *bundler);
bool bundler_is_finding_names(const struct bundler *bundler);
/* The pid of the next sampled JVM that is running and will write its map when it exits, or 0.
 * `*position` starts at 0. */
uint32_t bundler_next_awaited_jvm(const struct bundler *bundler, size_t *position);
/* The message for the first file that a system error kept out of the result, or NULL. */
const char *bundler_failure(const struct bundler *bundler);
/* The size of the copied files. */
uint64_t bundler_bytes(const struct bundler *bundler);
