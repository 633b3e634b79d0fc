/* How a cell that is present and is no text is spelt. Nothing depends on a locale. */
#pragma once

#include "format/support/values.h"
#include "report/table.h"

/* As programs read it. */
struct phrase exact_number(enum cell_type type, struct cell cell);
/* As people do: shorter, with its unit, and a change with its sign. */
struct phrase rounded_number(enum cell_type type, struct cell cell);
