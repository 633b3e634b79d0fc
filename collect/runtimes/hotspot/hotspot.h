/* Reads the Java frames of a HotSpot JVM on x86-64. They are all on the machine's stack, so the
 * sample's registers and its copy of the stack tell where they are. Only what describes the code is
 * read from the target, later and while the thread runs on.
 *
 *   layout.h        where the JVM's fields are
 *   unloading.h     whether the JVM may have reused memory since the sample
 *   methods.h       the name and the lines of a method, in the words of names.h
 *   code_cache.h    which blob of generated code holds an address
 *   scopes.h        the inlined methods at an address of compiled code, with control_flow.h
 *   frame_rule.h    where the frame of generated code ends, from its instructions
 *   sites.h         all that is known of one code address, cached
 *   walk.h          the walk up the stack, by step.h and interpreter.h */
#pragma once

#include "collect/runtimes/reader/runtime.h"

extern const struct runtime_reader hotspot_reader;
