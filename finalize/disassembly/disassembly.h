/* The part of annotating that reads a module's files, and so runs in the child that named it: the
 * instructions of the wanted functions with their blocks and frames, and the sources' checksums. */
#pragma once

#include "finalize/resolver/sandbox.h"

/* From an encoded code_request to an encoded module_code. */
MUST_USE sandbox_sequel disassembly_answer;
