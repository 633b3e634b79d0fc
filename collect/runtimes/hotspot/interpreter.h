/* The code of HotSpot's template interpreter, which the JVM generates as it starts. It has a piece,
 * or codelet, for each bytecode and for each way to enter a method. */
#pragma once

#include "collect/runtimes/hotspot/jvm.h"

/* A zeroed one has not been read. */
struct interpreter {
    uint64_t start;
    uint64_t end;
    ARRAY(struct entry_codelet) entries;
};

enum interpreter_state {
    /* The method has a frame, at fp. While that is being filled, the method is in rbx. */
    INTERPRETER_RUNNING,
    /* It has none yet, or will never have. The method is in rbx, and the caller's sp in r13. */
    INTERPRETER_ENTERING,
    /* It has removed its frame. */
    INTERPRETER_LEAVING,
};

/* Where an interpreter that is leaving has its caller. Registers go by their DWARF numbers. */
struct interpreter_exit {
    uint8_t sp_register;
    uint8_t pc_register; /* NO_REGISTER if the return address is still on top of the stack */
};

/* Reads the codelets anew. */
void interpreter_read(struct interpreter *interpreter, const struct jvm *jvm);
void interpreter_cleanup(struct interpreter *interpreter);

static inline bool interpreter_holds(const struct interpreter *interpreter, uint64_t pc) {
    return pc >= interpreter->start && pc < interpreter->end;
}

/* True once an adapter to an interpreted method is in the state INTERPRETER_ENTERING. That part is
 * the last of its code, which begins at `start`. */
bool adapter_is_entering(const struct jvm *jvm, uint64_t start, uint64_t pc);
/* `exit` is set with INTERPRETER_LEAVING. */
enum interpreter_state interpreter_state_at(const struct interpreter *interpreter,
                                            const struct jvm *jvm, uint64_t pc,
                                            struct interpreter_exit *exit);
