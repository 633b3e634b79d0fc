#include "collect/runtimes/reader/runtime.h"

static int compare_name(const void *name, const void *symbol) {
    return strcmp(name, ((const struct runtime_symbol *)symbol)->name);
}

const struct runtime_symbol *runtime_image_symbol(const struct runtime_image *image,
                                                  const char *name) {
    return image->symbol_count ? bsearch(name, image->symbols, image->symbol_count,
                                         sizeof *image->symbols, compare_name)
                               : NULL;
}

uint64_t runtime_image_address(const struct runtime_image *image, const char *name) {
    const struct runtime_symbol *symbol = runtime_image_symbol(image, name);
    return symbol ? symbol->address + image->bias : 0;
}

bool runtime_read_add(const struct runtime_read *read, struct runtime_frame frame) {
    if (read->frames->count >= MAX_RUNTIME_FRAMES)
        return false;
    SCOPED(error) struct error *error = array_push(read->frames, frame);
    return !error;
}
