/* What every report sums: a number of samples and their weight, in the event's unit. */
#pragma once

#include <stdint.h>

struct amount {
    uint64_t samples;
    uint64_t weight;
};

static inline void amount_add(struct amount *sum, struct amount more) {
    sum->samples += more.samples;
    sum->weight += more.weight;
}
