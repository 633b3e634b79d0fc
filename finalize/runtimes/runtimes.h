/* What finalizing knows of each language runtime: which native frames only run its code, so that
 * its own frames replace them. It goes by the names in the bundled symbol tables, and needs no
 * runtime on this machine. Each runtime has a file of rules here. */
#pragma once

#include "finalize/locate/locate.h"
#include "format/profile/profile.h"

/* How a frame relates to the runtime's frames in its stack. */
enum frame_relation {
    RELATION_NONE,    /* the stack has none, or they may be missing here, or it is the kernel's */
    RELATION_OUTSIDE, /* it is further out than all of them */
    RELATION_BETWEEN,
    RELATION_INSIDE, /* it is further in than all of them */
    /* The rules are not asked about the rest. */
    RELATION_STUB, /* generated code that the runtime listed without a location */
    RELATION_RUNS, /* it runs the runtime's frames that follow it, and is always replaced */
    RELATION_SAME, /* it is one of them */
};

/* One function of a native frame. Each function that is inlined there is asked about too. */
struct native_function {
    const char *name;             /* demangled, without parameters; "" if no symbol names it */
    const char *module;           /* the file's base name */
    bool is_in_interpreter_file;  /* that file defines the rules' interpreter_function */
    enum frame_relation relation; /* RELATION_OUTSIDE, RELATION_BETWEEN or RELATION_INSIDE */
    bool has_start;               /* a symbol or an unwind table tells where it begins */
};

struct runtime_rules {
    const char *module; /* the name of the module that reports show its functions in */
    /* The symbol of the native function that runs heap frames, or NULL. Where their addresses do
     * not tell which call of it runs them, each call gets the frames that share an address, or one
     * frame that has none. */
    const char *interpreter_function;
    /* True for a function that only calls or dispatches the runtime's code. */
    bool (*is_replaced)(const struct native_function *function);
    /* Its generated code may use fp for data, so a step by fp could skip callers. */
    bool omits_frame_pointers;
};

extern const struct runtime_rules python_rules;
extern const struct runtime_rules java_rules;
extern const struct runtime_rules js_rules;

/* NULL for RUNTIME_NONE, and for a later version's runtime. */
const struct runtime_rules *runtime_rules_of(uint64_t runtime);

/* What a thread waits for while it is in a function of a runtime or of its library. */
struct runtime_wait {
    enum wait_kind kind; /* WAIT_OTHER if the function does not tell */
    bool is_final;       /* otherwise its callers may have built another kind of wait from it */
    bool has_no_object;  /* the address that it waits on does not tell what for */
};

struct runtime_wait runtime_wait_in(const char *function, const char *source_file);

/* For the rules. `patterns` ends with NULL. A pattern that ends in * is a prefix. */
bool name_matches_any(const char *name, const char *const *patterns);

struct interpreter_part {
    uint64_t start; /* as the file was linked */
    uint64_t size;
};

/* Where one file has a runtime's interpreter_function, with its cold parts. */
typedef ARRAY(struct interpreter_part) interpreter_code;

/* Replaces `code` with the interpreter functions of all runtimes in these files. */
MUST_USE struct error *interpreter_code_find(const struct module_files *files,
                                             interpreter_code *code);
bool interpreter_code_holds(const interpreter_code *code, uint64_t address);
