/* x86-64 functions with unwind tables, for built stacks. They never run. */
.macro function name, callee
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    push %rbp
    mov %rsp, %rbp
    .cfi_def_cfa %rbp, 16
    .cfi_offset %rbp, -16
    .ifc \name, _start
    .cfi_undefined %rip
    .endif
    call \callee
    hlt
    .cfi_endproc
    .size \name, . - \name
.endm

function _start, _PyEval_EvalFrameDefault
function _PyEval_EvalFrameDefault, dispatch
function dispatch, dispatch
