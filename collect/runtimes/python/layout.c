#include "collect/runtimes/python/layout.h"

#include <sys/param.h>

enum {
    RELEASE_CANDIDATE = 0xc, /* in a version's number; the layout is final from there on */
    /* The first words of _Py_DebugOffsets, which is the start of _PyRuntime. */
    COOKIE_WORD = 0,
    VERSION_WORD = 1,
    FREE_THREADED_WORD = 2,
    /* The offsets of tp_name with and without the GIL. tp_basicsize follows it. */
    USUAL_TYPE_NAME = 24,
    WIDE_TYPE_NAME = 40,
    MAX_CHARACTERS = PYTHON_TEXT_SIZE / 4 - 1,
};

static bool points_to_name(struct target_memory *memory, uint64_t pointer, const char *name) {
    char found[16];
    size_t size = strlen(name) + 1;
    return size <= sizeof found &&
           target_read(memory, target_pointer(memory, pointer), found, size) &&
           !memcmp(found, name, size);
}

/* ---- The version and the build */

/* As PY_VERSION_HEX, or 0 for a version before 3.9. Those before 3.11 are told apart by the
 * functions that they added. */
static uint32_t find_version(const struct runtime_image *image, struct target_memory *memory) {
    uint64_t stated = runtime_image_address(image, "Py_Version");
    if (stated)
        return (uint32_t)target_number(memory, stated, sizeof(uint32_t));
    if (runtime_image_symbol(image, "PyIter_Send"))
        return 0x030a00f0;
    return runtime_image_symbol(image, "PyCMethod_New") ? 0x030900f0 : 0;
}

static bool read_debug_offsets(struct target_memory *memory, uint32_t version,
                               struct python_layout *layout) {
    uint64_t words[128];
    if (!target_read(memory, layout->runtime, words, sizeof words) ||
        memcmp(&words[COOKIE_WORD], "xdebugpy", sizeof *words) != 0 ||
        words[VERSION_WORD] != version)
        return false;
    layout->is_free_threaded = words[FREE_THREADED_WORD];
    for (size_t field = 0; field < PYTHON_FIELDS; field++) {
        uint64_t offset = layout->offsets[field] ? words[layout->offsets[field]] : 0;
        if (offset > UINT16_MAX)
            return false;
        layout->offsets[field] = (uint16_t)offset;
    }
    return true;
}

static bool is_plausible(const struct python_layout *layout) {
    const uint16_t *at = layout->offsets;
    for (size_t field = FRAME_PREVIOUS; field <= FRAME_COPY_INDEX; field++)
        if (at[field] > MAX_PYTHON_FRAME_OFFSET)
            return false;
    return at[CODE_FIRST_LINE] < at[CODE_FILE] && at[CODE_FILE] < at[CODE_NAME] &&
           at[CODE_NAME] < at[CODE_LINE_TABLE] && at[CODE_LINE_TABLE] <= MAX_PYTHON_CODE_OFFSET;
}

static bool learn_offsets(struct target_memory *memory, uint32_t version, uint64_t code_type,
                          struct python_layout *layout) {
    for (size_t field = 0; field < PYTHON_FIELDS; field++)
        layout->offsets[field] = python_offsets[field][layout->minor - OLDEST_PYTHON];
    bool has_debug_offsets = layout->minor >= FIRST_WITH_DEBUG_OFFSETS;
    if (!layout->runtime || (has_debug_offsets && !read_debug_offsets(memory, version, layout)))
        return false;
    uint64_t name = code_type + layout->offsets[TYPE_NAME];
    return is_plausible(layout) && points_to_name(memory, name, "code") &&
           (has_debug_offsets ||
            target_pointer(memory, name + sizeof(uint64_t)) == layout->offsets[CODE_BASIC_SIZE]);
}

enum attach_outcome python_layout_learn(const struct runtime_image *image,
                                        struct target_memory *memory, struct python_layout *layout,
                                        char problem[RUNTIME_PROBLEM_SIZE]) {
    /* Until the dynamic linker has mapped and relocated the file, its data tells nothing. */
    uint64_t code_type = runtime_image_address(image, "PyCode_Type");
    if (code_type && !points_to_name(memory, code_type + USUAL_TYPE_NAME, "code") &&
        !points_to_name(memory, code_type + WIDE_TYPE_NAME, "code"))
        return ATTACH_LATER;

    uint32_t version = find_version(image, memory);
    unsigned major = version >> 24, minor = version >> 16 & 0xff;
    *layout = (struct python_layout){.minor = minor,
                                     .runtime = runtime_image_address(image, "_PyRuntime")};
    layout->evaluator = runtime_image_address(image, "_PyEval_EvalFrameDefault");
    const char *cause;
    if (major != 3 || minor < OLDEST_PYTHON || minor > NEWEST_PYTHON)
        cause = "an unknown version";
    else if ((version >> 4 & 0xf) < RELEASE_CANDIDATE)
        cause = "an alpha or beta version";
    else if (runtime_image_symbol(image, "_Py_NegativeRefcount"))
        cause = "a debug build";
    else if (!learn_offsets(memory, version, code_type, layout))
        cause = "a build with an unknown layout";
    else
        return ATTACH_DONE;
    (void)snprintf(
        problem, RUNTIME_PROBLEM_SIZE,
        "Python %s%u.%u is %s; use a release build of CPython 3.%d to 3.%d%s",
        version ? "" : "before ", version ? major : 3, version ? minor : OLDEST_PYTHON, cause,
        OLDEST_PYTHON, NEWEST_PYTHON,
        version >> 16 > 0x300 + NEWEST_PYTHON ? " or a newer prof, or run it with -X perf" : "");
    return ATTACH_REFUSED;
}

/* ---- Objects */

bool python_has_type(struct python_heap heap, uint64_t object, const char *name) {
    uint64_t type = python_word(heap, object, OBJECT_TYPE);
    return type && points_to_name(heap.memory, type + heap.layout->offsets[TYPE_NAME], name);
}

/* Gives the end of what it wrote, which is at most 4 bytes. */
static char *put_character(char *out, uint32_t point) {
    bool is_undecoded_byte = point >= 0xdc80 && point <= 0xdcff;
    if (point < 0x80 || is_undecoded_byte) {
        *out++ = (char)point;
        return out;
    }
    unsigned rest = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    *out++ = (char)(0xff80U >> rest | point >> 6 * rest);
    while (rest--)
        *out++ = (char)(0x80 | (point >> 6 * rest & 0x3f));
    return out;
}

bool python_read_text(struct python_heap heap, uint64_t string, char text[PYTHON_TEXT_SIZE],
                      struct target_range *contents) {
    const struct python_layout *layout = heap.layout;
    /* The state's bit fields follow `interned`, which has 2 bits or else a byte of its own. */
    uint64_t state = python_number(heap, string, STRING_STATE, sizeof(uint32_t)) >>
                     (layout->is_free_threaded && layout->minor >= 14 ? 8 : 2);
    size_t width = state & 7;
    bool is_compact = state & 8, is_ascii = state & 16;
    if (width != 1 && width != 2 && width != 4)
        return false;

    /* All but compact ASCII strings have a longer header: for a copy in UTF-8, and until 3.11 for
     * one in wchar_t. An instance of a subclass has a pointer in place of the characters. */
    uint64_t address = string + layout->offsets[STRING_ASCII_DATA];
    if (!is_compact || !is_ascii)
        address += layout->minor >= 12 ? 16 : 24;
    if (!is_compact)
        address = target_pointer(heap.memory, address);
    size_t length = python_word(heap, string, STRING_LENGTH);
    length = MIN(length, MAX_CHARACTERS);
    *contents = (struct target_range){address, (length + 1) * width};

    uint8_t characters[PYTHON_TEXT_SIZE];
    if (!target_read(heap.memory, address, characters, contents->size))
        return false;
    for (size_t i = 0; i < length; i++)
        text = put_character(text, (uint32_t)bytes_load(characters + i * width, width));
    *text = '\0';
    return true;
}
