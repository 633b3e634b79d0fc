/* What tells one ELF file from every other, and how its file offsets become addresses. Paths,
 * sizes and dates play no part. An identity is text, the first of these that the file has:
 *
 *     8f3c...     its GNU build ID in hexadecimal, of any length
 *     go:a/b/c/d  its Go build ID
 *     hash:1f0e.. a hash of its read-only loaded bytes
 *
 * A separate debug file has the same identity as its binary, except in the last form. */
#pragma once

#include "format/support/buffer.h"

#include <libelf.h>

#define IDENTITY_GO "go:"
#define IDENTITY_HASH "hash:"

/* An ELF file behind a descriptor or in memory. The collector reads through a descriptor, because
 * a mapped file that shrinks would kill it. */
struct elf_source {
    Elf *elf;
    int descriptor; /* not owned; -1 if the bytes are in memory */
    uint8_t *memory;
    uint64_t size;
};

MUST_USE struct error *elf_source_open(struct elf_source *source, int descriptor);
/* libelf may write to `memory`, which must outlive the source. */
MUST_USE struct error *elf_source_open_memory(struct elf_source *source, uint8_t *memory,
                                              size_t size);
MUST_USE struct error *elf_source_read(const struct elf_source *source, uint64_t offset,
                                       uint8_t *out, size_t size);
void elf_source_cleanup(struct elf_source *source);

MUST_USE struct error *identity_of(const struct elf_source *source, char **identity);
/* The GNU build ID among these notes, such as the kernel's; "" if there is none. */
MUST_USE struct error *identity_of_notes(struct bytes notes, char **identity);
/* FNV-1a in 64 bits. `hash` is that of what came before, or IDENTITY_HASH_START. */
uint64_t identity_hash(uint64_t hash, struct bytes bytes);
#define IDENTITY_HASH_START UINT64_C(0xcbf29ce484222325)

/* Appends the loadable program headers as a module record holds them. */
MUST_USE struct error *segments_encode(Elf *elf, struct buffer *out);
/* The address, as the module was linked, of the code at a file offset. */
bool segments_translate(struct bytes segments, uint64_t offset, uint64_t *address);
/* The address, as the module was linked, of the variable at `distance` from the start of a mapping
 * of its code from `offset` on. False unless that lies in its writable memory. */
bool segments_find_variable(struct bytes segments, uint64_t offset, uint64_t distance,
                            uint64_t *address);
