/* Fills in what a manifest says of the machine and of the command line. */
#pragma once

#include "collect/settings.h"

MUST_USE struct error *description_fill(const struct collect_settings *settings,
                                        struct manifest *manifest);
