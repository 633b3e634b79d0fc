/* Where CPython's structs have the members that are read. tests/system/test_python_layout.py checks
 * the table against each version's headers. */
#pragma once

#include <stdint.h>

enum {
    OLDEST_PYTHON = 9,
    FIRST_WITH_DEBUG_OFFSETS = 13,
    NEWEST_PYTHON = 15,
    PYTHON_VERSIONS = NEWEST_PYTHON - OLDEST_PYTHON + 1,
};

/* The members of each struct. A comment gives the versions of one that not all have. */
enum python_field {
    RUNTIME_INTERPRETERS, /* the newest; the main interpreter is last */
    INTERPRETER_NEXT,
    INTERPRETER_THREADS, /* the newest thread state */

    THREAD_NEXT,
    THREAD_INTERPRETER,
    THREAD_PTHREAD,
    THREAD_NATIVE_ID,   /* from 3.11 */
    THREAD_FRAME,       /* all but 3.11 and 3.12 */
    THREAD_CFRAME,      /* 3.10 to 3.12 */
    THREAD_ROOT_CFRAME, /* 3.10 to 3.12: the last of the list, which is no native frame's */
    THREAD_FRAME_CHUNK, /* from 3.11; the start and the end of its unused part follow */
    CFRAME_PREVIOUS,    /* 3.10 to 3.12 */
    CFRAME_FRAME,       /* 3.11 and 3.12 */

    FRAME_PREVIOUS,
    FRAME_CODE,
    FRAME_INSTRUCTION,  /* a 32-bit index until 3.10, and then a pointer */
    FRAME_IS_ENTRY,     /* 3.11 */
    FRAME_OWNER,        /* from 3.11 */
    FRAME_COPY_INDEX,   /* free-threaded, from 3.14: which thread's copy of the bytecode runs */
    FRAME_LOCALS,       /* until 3.10 */
    FRAME_STATE_BEFORE, /* 3.11: how far a generator's state lies before its frame */

    CODE_FIRST_LINE,
    CODE_FILE,
    CODE_NAME, /* qualified from 3.11 */
    CODE_LINE_TABLE,
    CODE_BYTECODE,       /* from 3.11 */
    CODE_COPIES,         /* free-threaded, from 3.14 */
    CODE_LOCAL_COUNT,    /* until 3.10 */
    CODE_CELL_ARGUMENTS, /* until 3.10 */

    OBJECT_TYPE,
    OBJECT_SIZE,
    BYTES_DATA,
    STRING_LENGTH,
    STRING_STATE,
    STRING_ASCII_DATA,
    TYPE_NAME,

    /* Until 3.10. */
    TYPE_FLAGS,
    TYPE_DICT,
    TYPE_MRO,
    TUPLE_ITEMS,
    DICT_KEYS,
    CELL_CONTENT,
    FUNCTION_CODE,
    FUNCTION_NAME,

    CODE_BASIC_SIZE, /* until 3.12: the tp_basicsize by which a build is checked */
    PYTHON_FIELDS
};

/* Until 3.12 an entry is an offset in bytes. From 3.13 on, it is the index of the word of
 * _Py_DebugOffsets that holds the offset, or 0. */
extern const uint16_t python_offsets[PYTHON_FIELDS][PYTHON_VERSIONS];
