/* Keeps a raw sample for longer than the ring or the buffer that it points into. It allocates
 * nothing. */
#pragma once

#include "format/recording/kernel_record.h"

size_t sample_copy_size(const struct raw_sample *sample);
/* Copies the sample's bytes to `room`, which has that size, and points the sample there. */
void sample_copy_to(struct raw_sample *sample, uint8_t *room);
