#include "collect/runtimes/python/line_table.h"

#include "format/support/cursor.h"

enum {
    NO_LINE_IN_3_10 = -128,
    /* From 3.11 on, only the first byte of an entry has the top bit. It also has the entry's form,
     * and the number of code units that it covers. */
    ENTRY_START = 0x80,
    FIRST_FORM_WITH_DELTA = 10, /* this form and the next two add 0, 1 and 2 to the line */
    FIRST_FORM_WITH_VARINT = 13,
    FORM_WITHOUT_LINE = 15,
};

/* Pairs of the distance to the start of the next line, and of that line's difference. */
static int64_t line_in_3_9(struct cursor table, int64_t line, uint64_t offset) {
    for (uint64_t start = 0; cursor_left(&table);) {
        start += cursor_u8(&table);
        if (start > offset)
            break;
        line += (int8_t)cursor_u8(&table);
    }
    return line;
}

/* Pairs of the size of a range, and of its line's difference. */
static int64_t line_in_3_10(struct cursor table, int64_t line, uint64_t offset) {
    for (uint64_t end = 0; cursor_left(&table);) {
        end += cursor_u8(&table);
        int8_t delta = (int8_t)cursor_u8(&table);
        line += delta == NO_LINE_IN_3_10 ? 0 : delta;
        if (offset < end)
            return delta == NO_LINE_IN_3_10 && offset ? 0 : line;
    }
    return 0;
}

/* Groups of 6 bits, from the lowest on. The lowest bit of all is the sign. */
static int64_t signed_varint(struct cursor *table) {
    uint32_t value = 0;
    for (unsigned shift = 0, byte = 0x40; byte & 0x40 && shift < 32; shift += 6) {
        byte = cursor_u8(table);
        value |= (byte & 0x3f) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : value >> 1;
}

static int64_t line_from_3_11(struct cursor table, int64_t line, uint64_t offset) {
    bool is_in_prologue = true;
    for (uint64_t end = 0; cursor_left(&table);) {
        unsigned byte = cursor_u8(&table), form = byte >> 3 & 0xf;
        if (!(byte & ENTRY_START))
            continue;
        if (form != FORM_WITHOUT_LINE) {
            is_in_prologue = false;
            if (form >= FIRST_FORM_WITH_VARINT)
                line += signed_varint(&table);
            else if (form >= FIRST_FORM_WITH_DELTA)
                line += form - FIRST_FORM_WITH_DELTA;
        }
        end += sizeof(uint16_t) * ((byte & 7) + 1);
        if (offset < end)
            return form != FORM_WITHOUT_LINE || is_in_prologue ? line : 0;
    }
    return 0;
}

uint32_t python_line_at(unsigned minor, struct bytes table, uint32_t first_line, uint64_t offset) {
    int64_t line = minor == 9    ? line_in_3_9(cursor_over(table), first_line, offset)
                   : minor == 10 ? line_in_3_10(cursor_over(table), first_line, offset)
                                 : line_from_3_11(cursor_over(table), first_line, offset);
    return line < 0 || line > INT32_MAX ? 0 : (uint32_t)line;
}
