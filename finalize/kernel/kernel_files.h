/* A vmlinux or a .ko file, made ready for naming. The trace has offsets that do not change with the
 * place to which the kernel was moved at boot, and the profile keeps them: they become the file's
 * addresses only while it is being asked. */
#pragma once

#include "finalize/resolver/task.h"

/* A zeroed one names nothing. */
struct kernel_files {
    struct module_files placed;        /* of a module: the copies that are asked */
    const struct module_files *usable; /* or NULL, if no offset can be found in the files */
    uint64_t base;                     /* the address in them of offset 0 */
    uint64_t limit;                    /* of the offsets that they can name */
    struct name_query *queries;
};

/* The symbol from which the kernel's offsets count, or "" if they are addresses of that boot. */
const char *kernel_base_symbol(const struct trace_module *module);

/* `found` must outlive `kernel`, and neither may move. */
MUST_USE struct error *kernel_files_load(struct kernel_files *kernel,
                                         const struct trace_module *module,
                                         const struct module_files *found);
void kernel_files_cleanup(struct kernel_files *kernel);

/* Turns a task that has offsets into one for the usable files. */
MUST_USE struct error *kernel_files_ask(struct kernel_files *kernel, struct naming_task *task);
/* Turns the addresses in its answer back into offsets. */
void kernel_files_answer(const struct kernel_files *kernel, struct module_names *names);
