/* Scripts: the path to show for each, and the line of an offset in its source. The source is read
 * to find its line breaks, and only their offsets are kept. */
#pragma once

#include "collect/runtimes/v8/isolate.h"
#include "format/support/map.h"

/* A zeroed one is empty. */
struct v8_scripts {
    struct map by_id; /* (the isolate's number, the script's id) -> its lines */
    size_t line_count;
};

enum {
    V8_PATH_SIZE = 1024
};

struct v8_place {
    uint32_t line, column; /* from 1; 0 if unknown */
};

void v8_scripts_cleanup(struct v8_scripts *scripts);

/* `script` is an object. A negative offset gives an unknown place. */
bool v8_script_place(const struct v8_heap *heap, struct v8_scripts *scripts,
                     const struct v8_isolate *isolate, uint64_t script, int32_t offset,
                     struct v8_place *place);
/* The script's name, without the parts of a URL that can hold source text or secrets. */
bool v8_script_path(const struct v8_heap *heap, uint64_t script, char path[V8_PATH_SIZE]);
