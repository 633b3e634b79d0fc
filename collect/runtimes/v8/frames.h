/* Lists the frames of V8's code on a thread's stack: those of functions with their locations, and
 * the others so that they can be unwound through. */
#pragma once

#include "collect/runtimes/v8/locations.h"

enum runtime_gap v8_frames_read(const struct v8_sample *sample);
