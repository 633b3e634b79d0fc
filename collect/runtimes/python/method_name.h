/* Before 3.11 only a function has a qualified name, and a frame knows only its code. But a method's
 * function can be found in the classes of its first argument. */
#pragma once

#include "collect/runtimes/python/layout.h"

/* The string that is the __qualname__ of the method whose code the frame runs. It is 0 for other
 * functions, and for a method that its class holds only inside a decorator's wrapper. */
uint64_t python_method_name(struct python_heap heap, uint64_t frame, uint64_t code);
