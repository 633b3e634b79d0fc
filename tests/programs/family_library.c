/* What family.c loads. */
#include "burn.h"

void in_library(double seconds) {
    BURN(seconds)
}
