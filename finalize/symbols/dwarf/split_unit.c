#include "finalize/symbols/dwarf/split_unit.h"

#include "finalize/symbols/dwarf/entries.h"
#include "format/support/cursor.h"

static struct bytes section_from(const struct elf_file *file, const char *name, uint64_t offset) {
    struct elf_section section;
    if (!elf_file_find_section(file, name, &section))
        return (struct bytes){0};
    struct cursor cursor = cursor_over(elf_section_bytes(&section));
    cursor_seek(&cursor, offset);
    return cursor_bytes(&cursor, cursor_left(&cursor));
}

struct error *split_unit_open(struct split_files *files, Dwarf_Die *skeleton,
                              struct split_unit **unit) {
    SCOPED(split_unit) struct split_unit *made = NULL;
    TRY_ALLOCATE(made, 1);
    made->skeleton = *skeleton;
    TRY(split_files_open(files, skeleton, &made->file, &made->entry));
    if (dwarf_cu_info(made->entry.cu, &made->version, NULL, NULL, NULL, NULL, &made->address_size,
                      &made->offset_size) ||
        (made->address_size != 4 && made->address_size != 8))
        return error_new("the unit in %s is damaged", made->file.file->path);
    bool is_standard = made->version >= 5;
    made->entries = section_from(made->file.file, ".debug_info.dwo", 0);
    made->addresses =
        section_from(files->referrer, ".debug_addr",
                     entry_number(skeleton, is_standard ? DW_AT_addr_base : DW_AT_GNU_addr_base));
    made->range_lists = is_standard ? section_from(made->file.file, ".debug_rnglists.dwo", 0)
                                    : section_from(files->referrer, ".debug_ranges",
                                                   entry_number(skeleton, DW_AT_GNU_ranges_base));
    *unit = TAKE(made);
    return NULL;
}

void split_unit_destroy(struct split_unit *unit) {
    if (unit)
        dwarf_file_cleanup(&unit->file);
    free(unit);
}

/* Marks `source`, which gave the position, if there is no such address. */
static uint64_t address_at(const struct split_unit *unit, uint64_t position,
                           struct cursor *source) {
    if (position < unit->addresses.size / unit->address_size)
        return bytes_load(unit->addresses.data + position * unit->address_size, unit->address_size);
    cursor_fail(source, "an address is missing");
    return 0;
}

static struct cursor value_of(const struct split_unit *unit, const Dwarf_Attribute *attribute) {
    struct cursor cursor = cursor_over(unit->entries);
    cursor_seek(&cursor, (uintptr_t)attribute->valp - (uintptr_t)unit->entries.data);
    return cursor;
}

/* A constant counts from `base`. */
static struct error *read_address(const struct split_unit *unit, Dwarf_Attribute *attribute,
                                  uint64_t base, uint64_t *address) {
    struct cursor value = value_of(unit, attribute);
    unsigned form = attribute->form;
    Dwarf_Word offset = 0;
    if (form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index)
        *address = address_at(unit, cursor_varint(&value), &value);
    else if (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4)
        *address = address_at(unit, cursor_fixed(&value, form - DW_FORM_addrx1 + 1), &value);
    else if (!dwarf_formudata(attribute, &offset))
        *address = base + offset;
    else
        cursor_fail(&value, "an address has an unknown form");
    return cursor_check(&value);
}

/* These two read one item of a list, and are false at its end. One that only sets the base leaves
 * the range alone. */
static bool read_pair(const struct split_unit *unit, struct cursor *list, uint64_t *base,
                      struct code_range *range) {
    uint64_t start = cursor_fixed(list, unit->address_size);
    uint64_t end = cursor_fixed(list, unit->address_size);
    if (start == (unit->address_size == 4 ? UINT32_MAX : UINT64_MAX))
        *base = end;
    else
        *range = (struct code_range){*base + start, *base + end};
    return start || end;
}

static bool read_item(const struct split_unit *unit, struct cursor *list, uint64_t *base,
                      struct code_range *range) {
    uint8_t kind = cursor_u8(list);
    if (kind == DW_RLE_end_of_list)
        return false;
    uint64_t first = cursor_varint(list);
    if (kind == DW_RLE_base_addressx) {
        *base = address_at(unit, first, list);
        return true;
    }
    uint64_t second = cursor_varint(list);
    range->start = kind == DW_RLE_offset_pair ? *base + first : address_at(unit, first, list);
    if (kind == DW_RLE_offset_pair)
        range->end = *base + second;
    else if (kind == DW_RLE_startx_length)
        range->end = range->start + second;
    else if (kind == DW_RLE_startx_endx)
        range->end = address_at(unit, second, list);
    else
        cursor_fail(list, "a range is of a kind that needs relocation");
    return true;
}

static struct error *find_list(const struct split_unit *unit, const Dwarf_Attribute *attribute,
                               struct cursor *list) {
    struct cursor value = value_of(unit, attribute);
    *list = cursor_over(unit->range_lists);
    if (attribute->form == DW_FORM_rnglistx) {
        uint64_t header_size = unit->offset_size == 8 ? 20 : 12;
        cursor_seek(list, header_size + cursor_bounded(&value, UINT32_MAX) * unit->offset_size);
        cursor_seek(list, header_size + cursor_fixed(list, unit->offset_size));
    } else {
        cursor_seek(list, cursor_fixed(&value, unit->offset_size));
    }
    return cursor_check(&value);
}

static struct error *read_list(struct split_unit *unit, const Dwarf_Attribute *attribute,
                               code_range_list *ranges) {
    struct cursor list;
    TRY(find_list(unit, attribute, &list));
    Dwarf_Addr base = 0;
    (void)dwarf_lowpc(&unit->skeleton, &base);
    for (;;) {
        struct code_range range = {0};
        if (!(unit->version >= 5 ? read_item : read_pair)(unit, &list, &base, &range) ||
            list.problem)
            return error_context(cursor_check(&list), "a list of ranges");
        TRY(array_push(ranges, range));
    }
}

struct error *split_unit_ranges(struct split_unit *unit, Dwarf_Die *entry,
                                code_range_list *ranges) {
    Dwarf_Attribute list;
    if (dwarf_attr(entry, DW_AT_ranges, &list))
        return read_list(unit, &list, ranges);
    Dwarf_Attribute low;
    Dwarf_Attribute high;
    if (!dwarf_attr(entry, DW_AT_low_pc, &low) || !dwarf_attr(entry, DW_AT_high_pc, &high))
        return NULL;
    struct code_range range = {0};
    TRY(read_address(unit, &low, 0, &range.start));
    TRY(read_address(unit, &high, range.start, &range.end));
    return array_push(ranges, range);
}
