/* The reader of V8, as Node embeds it on x86-64.
 *
 * JavaScript frames lie on the machine's stack, linked by frame pointers. They point to objects
 * that the garbage collector moves, so they are read while the thread stands still.
 *
 *   layout.c     the offsets and constants of one build
 *   objects.c    objects and strings on V8's heap
 *   isolate.c    the instance of V8 that a thread runs
 *   frames.c     the walk over a thread's frames
 *   locations.c  from a frame to its function, line and inlined calls
 *   code.c       compiled code and its tables of positions
 *   deoptimization.c  inlined calls in code that has no such table
 *   scripts.c    the paths of scripts, and their lines */
#pragma once

#include "collect/runtimes/reader/runtime.h"

extern const struct runtime_reader v8_reader;
