/* Picks the inline trees of a Go program out of the data that they lie among. It writes no file. */
#pragma once

#include "format/go/place.h"

/* Fills an empty buffer so that each tree is at its old offset, with zeros between them. */
MUST_USE struct error *go_trees_extract(const struct elf_source *source,
                                        const struct go_place *place, struct buffer *trees);
