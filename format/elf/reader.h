/* An ELF file behind a descriptor or in memory, and checked reads of its bytes. The collector reads
 * through a descriptor, because a mapped file that shrinks would kill it. It parses no tables. */
#pragma once

#include "format/support/file.h"

#include <libelf.h>

#define PROBLEM_NOT_ELF "it is not an ELF file"

struct elf_reader {
    Elf *elf;
    int descriptor; /* not owned; -1 if the bytes are in memory */
    uint8_t *memory;
    uint64_t size;
    /* These are 0 unless the file is embedded in another: see elf_reader_open_at(). */
    uint64_t start;
    struct mapped_file headers;
};

MUST_USE struct error *elf_reader_open(struct elf_reader *reader, int descriptor);
/* Opens the ELF file that begins `start` bytes into the descriptor's file. All offsets count from
 * there. Of an embedded file, libelf sees only the headers, the sections' names and the dynamic
 * section, and the size is what the headers say. */
MUST_USE struct error *elf_reader_open_at(struct elf_reader *reader, int descriptor,
                                          uint64_t start);
/* libelf may write to `memory`, which must outlive the reader. */
MUST_USE struct error *elf_reader_open_memory(struct elf_reader *reader, uint8_t *memory,
                                              size_t size);
MUST_USE struct error *elf_reader_read(const struct elf_reader *reader, uint64_t offset,
                                       uint8_t *out, size_t size);
/* Returns false, and sets `*number` to 0, if the offset is beyond the file. */
bool elf_reader_u32(const struct elf_reader *reader, uint64_t offset, uint32_t *number);
void elf_reader_cleanup(struct elf_reader *reader);

/* The number of program headers; 0 if they cannot be counted. */
size_t elf_segment_count(Elf *elf);
