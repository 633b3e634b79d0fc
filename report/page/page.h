/* --format=html: one file that holds the profile and all that shows it. It refers to no other. */
#pragma once

#include "report/output/printout.h"

MUST_USE struct error *page_print(const struct printout *printout, struct sink *sink);
