#include "collect/counters/ranges.h"

#include <stdlib.h>

bool ranges_next(char **at, long *first, long *last) {
    if (**at < '0' || **at > '9')
        return false;
    *first = strtol(*at, at, 10);
    *last = **at == '-' ? strtol(*at + 1, at, 10) : *first;
    *at += **at == ',';
    return true;
}
