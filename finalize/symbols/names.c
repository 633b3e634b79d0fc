#include "finalize/symbols/names.h"

void module_names_cleanup(struct module_names *names) {
    interner_cleanup(&names->strings);
    array_cleanup(&names->functions);
    array_cleanup(&names->frames);
    array_cleanup(&names->first_frames);
    *names = (struct module_names){0};
}
