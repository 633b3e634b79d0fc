#include "finalize/finalization.h"

void finalization_cleanup(struct finalization *work) {
    for (size_t i = 0; i < work->modules.count; i++) {
        struct module *module = &work->modules.items[i];
        free(module->locations);
        array_cleanup(&module->queries);
        recorded_symbols_cleanup(&module->symbols);
        free(module->name);
    }
    array_cleanup(&work->modules);
    map_cleanup(&work->module_of_id);
    array_cleanup(&work->frames);
    interner_cleanup(&work->wait_sites);
    map_cleanup(&work->annotated);
    profile_cleanup(&work->profile);
    warning_list_cleanup(&work->warnings);
    earlier_cleanup(&work->earlier);
    scaling_cleanup(&work->scaling);
    trace_cleanup(&work->trace);
}
