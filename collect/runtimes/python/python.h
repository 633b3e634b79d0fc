/* The reader of CPython 3.9 to 3.15. Python's frames are on the heap, and are read while the thread
 * stands still. */
#pragma once

#include "collect/runtimes/reader/runtime.h"

extern const struct runtime_reader python_reader;
