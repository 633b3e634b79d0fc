#include "collect/sample_copy.h"

#include "format/support/array.h"

size_t sample_copy_size(const struct raw_sample *sample) {
    return sample->registers.size + sample->call_chain.size + sample->stack.size;
}

void sample_copy_to(struct raw_sample *sample, uint8_t *room) {
    struct bytes *parts[] = {&sample->registers, &sample->call_chain, &sample->stack};
    for (size_t i = 0, at = 0; i < COUNT_OF(parts); at += parts[i++]->size)
        parts[i]->data = parts[i]->size ? memcpy(room + at, parts[i]->data, parts[i]->size) : NULL;
}
