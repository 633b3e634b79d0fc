/* The running kernel and its loadable modules as modules of the trace. Only the symbols that
 * samples hit go into the result, and only as offsets, which do not give KASLR away. */
#pragma once

#include "collect/bundle/modules.h"
#include "collect/output/store.h"

struct kernel_image;

/* Tells the recorder where the kernel lies. All three must outlive the image. */
MUST_USE struct error *kernel_image_create(struct recorder *recorder, struct module_table *modules,
                                           struct store *store, struct kernel_image **image);
/* After the recorder. */
void kernel_image_destroy(struct kernel_image *image);

/* Tells that a sample refers to an offset in one of the image's modules. */
MUST_USE struct error *kernel_image_use(struct kernel_image *image, struct live_module *module,
                                        uint64_t offset);
/* Has the addresses that came since the last call named, in another thread. */
void kernel_image_flush(struct kernel_image *image);
/* Stores the names that are ready; with `wait`, all of them. */
MUST_USE struct error *kernel_image_collect(struct kernel_image *image, bool wait);
bool kernel_image_is_busy(const struct kernel_image *image);
