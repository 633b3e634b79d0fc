/* Walks the Java frames in a sample's copy of the stack.
 *
 * They come in runs, each of which begins at the call stub, through which C++ calls a method.
 * Between the runs lie native frames, which are not unwound here. Where native code was called, a
 * run is found by its return address instead. That can be a stale one, so the frames of all
 * candidates are listed, and the finalizer takes those at which its unwinding arrives. */
#pragma once

#include "collect/runtimes/hotspot/sites.h"

enum runtime_gap walk_stack(struct site_cache *cache, const struct jvm *jvm,
                            const struct runtime_read *read);
