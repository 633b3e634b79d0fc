/* Finds the files of a module. A file is used only if its identity is the recorded one: names,
 * paths and dates merely say where to look. It reads no symbols and no unwind rules. */
#pragma once

#include "finalize/locate/module_files.h"
#include "format/result/result.h"
#include "format/trace/records.h"

struct locator_settings {
    text_list search_dirs;
    const char *sysroot; /* or NULL */
};

struct locator;

/* `settings` must outlive the locator, which may serve many results. */
MUST_USE struct error *locator_create(const struct locator_settings *settings,
                                      struct locator **locator);
void locator_destroy(struct locator *locator);
DEFINE_SCOPED(locator)

/* Whether a debuginfod server might have something that `files` lack. */
bool locator_could_download(const struct trace_module *module, const struct module_files *files);
/* Finding nothing is no error. Safe in any thread, unless it may download. */
MUST_USE struct error *locator_find(struct locator *locator, const struct result *result,
                                    const struct trace_module *module, bool may_download,
                                    struct module_files *files);
