#include "format/elf/eh_frame.h"

#include <dwarf.h>
#include <gelf.h>

static bool find_by_section(Elf *elf, struct eh_frame_place *place) {
    size_t names = 0;
    if (elf_getshdrstrndx(elf, &names))
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (name && !strcmp(name, ".eh_frame") && header.sh_type != SHT_NOBITS && header.sh_size) {
            *place = (struct eh_frame_place){header.sh_offset, header.sh_size, header.sh_addr};
            return true;
        }
    }
    return false;
}

/* .eh_frame_hdr points to the entries, which lie in its segment and end with an empty one. */
static bool find_by_segment(const struct elf_source *source, struct eh_frame_place *place) {
    GElf_Phdr header = {0};
    for (int i = 0; header.p_type != PT_GNU_EH_FRAME; i++)
        if (!gelf_getphdr(source->elf, i, &header))
            return false;
    uint32_t encodings = 0;
    uint32_t distance = 0;
    if (!elf_source_u32(source, header.p_offset, &encodings) ||
        (encodings & 0xffff) != (1 | (DW_EH_PE_pcrel | DW_EH_PE_sdata4) << 8) ||
        !elf_source_u32(source, header.p_offset + 4, &distance))
        return false;
    uint64_t step = 4 + (uint64_t)(int64_t)(int32_t)distance;
    *place = (struct eh_frame_place){header.p_offset + step, 0, header.p_vaddr + step};
    for (uint32_t length = 0; elf_source_u32(source, place->offset + place->size, &length) &&
                              length && length <= source->size - place->offset - place->size - 4;)
        place->size += 4 + (uint64_t)length;
    return place->size;
}

bool eh_frame_find(const struct elf_source *source, struct eh_frame_place *place) {
    size_t sections = 0;
    bool has_sections = !elf_getshdrnum(source->elf, &sections) && sections > 1;
    return (has_sections ? find_by_section(source->elf, place) : find_by_segment(source, place)) &&
           place->offset <= source->size && place->size <= source->size - place->offset;
}
