#include "finalize/unwind/entries.h"

#include <dwarf.h>

uint64_t cfi_read_pointer(const struct cfi_section *section, struct cursor *cursor,
                          uint8_t encoding) {
    uint64_t value = (encoding & 0x70) == DW_EH_PE_pcrel ? section->address + cursor->at : 0;
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        value += cursor_fixed(cursor, section->word_size);
        break;
    case DW_EH_PE_uleb128:
        value += cursor_varint(cursor);
        break;
    case DW_EH_PE_sleb128:
        value += (uint64_t)cursor_signed_varint(cursor);
        break;
    case DW_EH_PE_udata2:
        value += cursor_u16(cursor);
        break;
    case DW_EH_PE_sdata2:
        value += (uint64_t)(int16_t)cursor_u16(cursor);
        break;
    case DW_EH_PE_udata4:
        value += cursor_u32(cursor);
        break;
    case DW_EH_PE_sdata4:
        value += (uint64_t)(int32_t)cursor_u32(cursor);
        break;
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        value += cursor_u64(cursor);
        break;
    default:
        cursor_fail(cursor, "a pointer has an unknown encoding");
    }
    return section->word_size == 4 ? (uint32_t)value : value;
}

/* Gives a cursor that ends with the entry, and the offset of its CIE, or SIZE_MAX if it is one. */
static struct cursor open_entry(const struct cfi_section *section, size_t offset, size_t *common) {
    struct cursor cursor = cursor_over(section->bytes);
    cursor_seek(&cursor, offset);
    uint64_t length = cursor_u32(&cursor);
    bool wide = length == UINT32_MAX;
    if (wide)
        length = cursor_u64(&cursor);
    if (length > cursor_left(&cursor))
        cursor_fail(&cursor, "an entry is too long");
    if (cursor.problem)
        return cursor;
    cursor.size = cursor.at + (size_t)length;
    *common = SIZE_MAX;
    if (!length)
        return cursor;
    size_t id_offset = cursor.at;
    uint64_t id = cursor_fixed(&cursor, wide && !section->is_eh_frame ? 8 : 4);
    if (section->is_eh_frame && id)
        *common = id_offset - (size_t)id;
    if (!section->is_eh_frame && id != (wide ? UINT64_MAX : UINT32_MAX))
        *common = (size_t)id;
    return cursor;
}

static void read_augmentation(const struct cfi_section *section, struct cursor *cursor,
                              const char *letters, struct common_entry *common) {
    common->has_augmentation_data = *letters == 'z';
    if (!common->has_augmentation_data) {
        common->is_signal_frame = !strcmp(letters, "S");
        if (*letters && !common->is_signal_frame)
            cursor_fail(cursor, "an augmentation is unknown");
        return;
    }
    struct cursor data = cursor_over(cursor_sized(cursor));
    /* Other letters, such as aarch64's B and G, have no data. */
    for (letters++; *letters; letters++) {
        if (*letters == 'R')
            common->pointer_encoding = cursor_u8(&data);
        else if (*letters == 'P')
            (void)cfi_read_pointer(section, &data, cursor_u8(&data));
        else if (*letters == 'L')
            (void)cursor_u8(&data);
        common->is_signal_frame |= *letters == 'S';
    }
    if (data.problem || (common->pointer_encoding & 0xf0) > DW_EH_PE_pcrel)
        cursor_fail(cursor, "an augmentation cannot be used");
}

static void read_common(const struct cfi_section *section, size_t offset,
                        struct common_entry *common) {
    *common = (struct common_entry){.offset = offset};
    size_t own_common = 0;
    struct cursor cursor = open_entry(section, offset, &own_common);
    uint8_t version = cursor_u8(&cursor);
    const char *augmentation = cursor_string(&cursor);
    if (version >= 4)
        (void)cursor_u16(&cursor); /* the sizes of an address and of a segment selector */
    common->code_factor = cursor_varint(&cursor);
    common->data_factor = cursor_signed_varint(&cursor);
    common->return_column = version == 1 ? cursor_u8(&cursor) : cursor_varint(&cursor);
    read_augmentation(section, &cursor, augmentation, common);
    common->instructions = cursor;
    common->valid = !cursor.problem && own_common == SIZE_MAX && version >= 1 && version <= 4 &&
                    common->return_column < CFI_COLUMNS;
}

enum entry_kind cfi_read_entry(const struct cfi_section *section, size_t *offset,
                               struct common_entry *common, struct function_entry *function) {
    size_t common_offset = SIZE_MAX;
    struct cursor cursor = open_entry(section, *offset, &common_offset);
    if (cursor.problem)
        return ENTRY_END;
    *offset = cursor.size;
    if (common_offset == SIZE_MAX)
        return ENTRY_OTHER;
    if (!common->valid || common->offset != common_offset)
        read_common(section, common_offset, common);
    function->start = cfi_read_pointer(section, &cursor, common->pointer_encoding);
    function->end =
        function->start + cfi_read_pointer(section, &cursor, common->pointer_encoding & 0x0f);
    if (common->has_augmentation_data)
        (void)cursor_sized(&cursor);
    function->instructions = cursor;
    /* The entries of code that the linker discarded start at 0. */
    bool usable =
        common->valid && !cursor.problem && function->start && function->start < function->end;
    return usable ? ENTRY_FUNCTION : ENTRY_OTHER;
}

static int compare_entries(const void *left_item, const void *right_item) {
    const struct cfi_entry *left = left_item;
    const struct cfi_entry *right = right_item;
    int order = COMPARE(left->start, right->start);
    return order ? order : COMPARE(right->offset, left->offset);
}

struct error *cfi_index(struct cfi *cfi, struct cfi_section section) {
    cfi->section = section;
    struct common_entry common = {0};
    struct function_entry function;
    for (size_t next = 0;;) {
        size_t offset = next;
        enum entry_kind kind = cfi_read_entry(&section, &next, &common, &function);
        if (kind == ENTRY_END)
            break;
        if (kind == ENTRY_FUNCTION)
            TRY(array_push(&cfi->entries,
                           (struct cfi_entry){function.start, function.end, offset}));
    }
    array_sort(&cfi->entries, compare_entries);
    return NULL;
}

void cfi_cleanup(struct cfi *cfi) {
    array_cleanup(&cfi->entries);
}

size_t cfi_rank(const struct cfi *cfi, uint64_t address) {
    return array_rank(&cfi->entries, start, address);
}

const struct cfi_entry *cfi_find(const struct cfi *cfi, uint64_t address) {
    size_t rank = cfi_rank(cfi, address);
    return rank && address < cfi->entries.items[rank - 1].end ? &cfi->entries.items[rank - 1]
                                                              : NULL;
}
