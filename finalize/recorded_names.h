/* Names addresses from the symbols that the collector stored in the trace, for modules that have
 * no file. The answer has the form of names_resolve()'s. */
#pragma once

#include "finalize/symbols/names.h"
#include "format/trace/trace.h"

MUST_USE struct error *recorded_names_resolve(const struct trace *trace, uint64_t module,
                                              const struct name_query *queries, size_t count,
                                              struct module_names *names);
