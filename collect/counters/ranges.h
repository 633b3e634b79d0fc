/* The lists in which sysfs gives CPUs and bits, such as "0-7,32". It reads no file. */
#pragma once

#include <stdbool.h>

/* Takes the next range, which includes `*last`, off the text at `*at`; false after the last. */
bool ranges_next(char **at, long *first, long *last);
