#include "collect/runtimes/python/method_name.h"

#include <sys/param.h>

enum {
    WORD = sizeof(uint64_t),
    MAX_CELLS = 32,
    MAX_CLASSES = 64,
    MAX_ATTRIBUTES = 2048,
    IS_TYPE_FLAG_BIT = 31,
    /* No installed header has these structs, so whatever they lead to is checked. A dict's keys
     * have a hash table of indexes, and then the entries. */
    KEYS_CAPACITY = 8,
    KEYS_ENTRY_COUNT = 32,
    KEYS_INDEXES = 40,
    /* Where a classmethod or a staticmethod has its function, and a property its getter. The setter
     * and the deleter follow. */
    DESCRIPTOR_FUNCTIONS = 16,
    MAX_DESCRIPTOR_FUNCTIONS = 3,
};

struct dict_entry {
    uint64_t hash;
    uint64_t key;
    uint64_t value;
};

/* An argument that an inner function uses has been moved to a cell. */
static uint64_t first_argument(struct python_heap heap, uint64_t frame, uint64_t code) {
    uint64_t argument = python_word(heap, frame, FRAME_LOCALS);
    uint64_t cell_arguments = argument ? 0 : python_word(heap, code, CODE_CELL_ARGUMENTS);
    for (uint64_t cell = 0; cell_arguments && cell < MAX_CELLS; cell++) {
        if (target_pointer(heap.memory, cell_arguments + cell * WORD))
            continue;
        uint64_t slot = python_number(heap, code, CODE_LOCAL_COUNT, sizeof(uint32_t)) + cell;
        return python_word(heap, python_word(heap, frame + slot * WORD, FRAME_LOCALS),
                           CELL_CONTENT);
    }
    return argument;
}

/* Names of attributes and of code are interned, so their addresses are compared. */
static uint64_t class_attribute(struct python_heap heap, uint64_t class, uint64_t name) {
    uint64_t keys = python_word(heap, python_word(heap, class, TYPE_DICT), DICT_KEYS);
    uint64_t capacity = target_pointer(heap.memory, keys + KEYS_CAPACITY);
    uint64_t count = target_pointer(heap.memory, keys + KEYS_ENTRY_COUNT);
    count = MIN(count, MAX_ATTRIBUTES);
    uint64_t entries = keys + KEYS_INDEXES + capacity * (capacity <= UINT8_MAX ? 1 : 2);
    struct dict_entry entry;
    for (uint64_t i = 0; i < count; i++) {
        if (!target_read(heap.memory, entries + i * sizeof entry, &entry, sizeof entry))
            break;
        if (entry.key == name)
            return entry.value;
    }
    return 0;
}

static bool is_function_of(struct python_heap heap, uint64_t object, uint64_t code) {
    return python_word(heap, object, FUNCTION_CODE) == code &&
           python_has_type(heap, object, "function");
}

static uint64_t function_in_classes(struct python_heap heap, uint64_t class, uint64_t code) {
    uint64_t classes = python_word(heap, class, TYPE_MRO);
    uint64_t count = python_word(heap, classes, OBJECT_SIZE);
    count = MIN(count, MAX_CLASSES);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t attribute =
            class_attribute(heap, python_word(heap, classes + i * WORD, TUPLE_ITEMS),
                            python_word(heap, code, CODE_NAME));
        if (is_function_of(heap, attribute, code))
            return attribute;
        for (uint64_t slot = 0; attribute && slot < MAX_DESCRIPTOR_FUNCTIONS; slot++) {
            uint64_t function =
                target_pointer(heap.memory, attribute + DESCRIPTOR_FUNCTIONS + slot * WORD);
            if (is_function_of(heap, function, code))
                return function;
        }
    }
    return 0;
}

uint64_t python_method_name(struct python_heap heap, uint64_t frame, uint64_t code) {
    uint64_t argument = first_argument(heap, frame, code);
    uint64_t class = python_word(heap, argument, OBJECT_TYPE);
    uint64_t function = function_in_classes(heap, class, code);
    if (!function && python_word(heap, class, TYPE_FLAGS) >> IS_TYPE_FLAG_BIT & 1)
        function = function_in_classes(heap, argument, code);
    return python_word(heap, function, FUNCTION_NAME);
}
