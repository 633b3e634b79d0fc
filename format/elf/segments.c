#include "format/elf/segments.h"

#include "format/support/cursor.h"

#include <gelf.h>

struct error *segments_encode(Elf *elf, struct buffer *out) {
    for (size_t i = 0, count = elf_segment_count(elf); i < count; i++) {
        GElf_Phdr header;
        if (!gelf_getphdr(elf, (int)i, &header))
            return error_new("its program headers are damaged");
        if (header.p_type != PT_LOAD)
            continue;
        buffer_put_varint(out, header.p_offset);
        buffer_put_varint(out, header.p_filesz);
        buffer_put_varint(out, header.p_vaddr);
        buffer_put_varint(out, header.p_memsz);
        buffer_put_varint(out, header.p_flags);
    }
    return buffer_check(out);
}

static bool next_segment(struct cursor *cursor, GElf_Phdr *segment) {
    if (!cursor_left(cursor))
        return false;
    segment->p_offset = cursor_varint(cursor);
    segment->p_filesz = cursor_varint(cursor);
    segment->p_vaddr = cursor_varint(cursor);
    segment->p_memsz = cursor_varint(cursor);
    segment->p_flags = (uint32_t)cursor_varint(cursor);
    return !cursor->problem;
}

/* An executable segment wins, and takes the offset just past its end too: a return address. */
bool segments_translate(struct bytes segments, uint64_t offset, uint64_t *address) {
    bool found = false;
    GElf_Phdr segment;
    for (struct cursor cursor = cursor_over(segments); next_segment(&cursor, &segment);) {
        uint64_t distance = offset - segment.p_offset;
        bool executable = segment.p_flags & PF_X;
        if (distance > segment.p_filesz || (!executable && (found || distance == segment.p_filesz)))
            continue;
        *address = segment.p_vaddr + distance;
        found = true;
        if (executable && distance < segment.p_filesz)
            break;
    }
    return found;
}

bool segments_find_variable(struct bytes segments, uint64_t offset, uint64_t distance,
                            uint64_t *address) {
    struct cursor cursor = cursor_over(segments);
    GElf_Phdr segment;
    do {
        if (!next_segment(&cursor, &segment))
            return false;
    } while (!(segment.p_flags & PF_X) || segment.p_offset + segment.p_filesz <= offset);
    *address = segment.p_vaddr - segment.p_offset + offset + distance;
    while (next_segment(&cursor, &segment))
        if ((segment.p_flags & (PF_W | PF_X)) == PF_W &&
            *address - segment.p_vaddr < segment.p_memsz)
            return true;
    return false;
}
