/* The frames of a language runtime, as a sample holds them beside its native stack. The collector
 * reads them from the target. The finalizer places them among the native frames by their stack
 * addresses. */
#pragma once

#include "format/support/array.h"

#include <stdint.h>

/* The values of the enums in this file are stored. */
enum runtime_id {
    RUNTIME_NONE,
    RUNTIME_PYTHON,
    RUNTIME_JAVA,
    RUNTIME_JS,
    RUNTIME_COUNT,
};

enum runtime_frame_kind {
    /* The frame is not on the machine's stack, and is run by a native frame of an interpreter. `sp`
     * is any address within that native frame, or 0 if none is known. `cfa` is 0. */
    RUNTIME_FRAME_HEAP,
    /* The frame is on the machine's stack, and ends with a frame record: the caller's fp is at
     * cfa - 16, and the return address at cfa - 8. It counts only if unwinding arrives at it: at
     * its `sp`, or, if that is 0, with fp at its frame record. */
    RUNTIME_FRAME_MACHINE,
    /* Likewise, but it has no frame record, as in a prologue, so fp is still the caller's. The
     * return address is in the link register if there is one, and otherwise at cfa - 8. */
    RUNTIME_FRAME_NO_RECORD,
};

struct runtime_frame {
    /* The id of the innermost location. It is 0 for a machine frame that only has to be unwound
     * through, such as an adapter's. */
    uint32_t location;
    uint32_t kind; /* enum runtime_frame_kind */
    uint64_t sp;   /* sampled, or else the address just above the callee's frame */
    uint64_t cfa;  /* the address just above this frame */
};

typedef ARRAY(struct runtime_frame) runtime_frame_list;

enum {
    MAX_RUNTIME_FRAMES = 1 << 13,
    /* Unless the innermost frame has the sampled sp, so many of the innermost frames may be stale:
     * they have returned, and native frames lie where they were. No other frame may be, because the
     * recorder drops the words from a machine frame's `sp` up. */
    MAX_STALE_FRAMES = 2,
};

/* Machine frames that follow each other like this are a run. Within one the unwinder needs no
 * word of the stack, so only the last frame needs to have its return address in place. */
static inline bool runtime_frame_calls(const struct runtime_frame *caller,
                                       const struct runtime_frame *callee) {
    return caller->kind != RUNTIME_FRAME_HEAP && caller->sp && caller->sp == callee->cfa;
}

/* Why a sample of a process that has a runtime lacks some or all of the runtime's frames. */
enum runtime_gap {
    RUNTIME_GAP_NONE,
    RUNTIME_GAP_DENIED,       /* the collector may not read the process's memory */
    RUNTIME_GAP_LATE,         /* the thread may have run before the read ended */
    RUNTIME_GAP_INCONSISTENT, /* the runtime's data failed a check, or could not be read */
    RUNTIME_GAP_TOO_DEEP,     /* a limit on frames or reads was reached */
};

/* The state records that name the frames. Each is stored once for a result. */
struct trace_runtime_function {
    uint64_t id;
    uint64_t runtime; /* enum runtime_id */
    const char *name; /* qualified, as reports show it */
    /* With what tells namesakes apart, such as parameter types; or "". It may end in
     * SOURCE_FILE:LINE:COLUMN. */
    const char *full_name;
    const char *source_file;
    uint64_t line; /* of its definition; 0 if unknown */
};

struct trace_runtime_location {
    uint64_t id;
    uint64_t function;
    uint64_t line;         /* 0 if unknown */
    uint64_t inlined_into; /* the id of a location, which is lower than this one's; or 0 */
};
