/* What the paths and the text of Python, Java and JavaScript sources tell. A runtime records no
 * checksum of a source file, and one program is deployed under many paths. */
#pragma once

#include "format/sources/source_text.h"

enum source_origin {
    ORIGIN_PROGRAM,
    ORIGIN_PACKAGE,  /* installed by pip, a distribution or npm */
    ORIGIN_LANGUAGE, /* the standard library */
};

/* It goes by the path alone, which may be that of a native library too. */
enum source_origin runtime_source_origin(const char *path);

/* How many names at their ends two paths share, if they can be one file in two places; else 0. */
size_t runtime_source_likeness(const char *left, const char *right);

/* True if the path ends as a source file of one of the runtimes' languages does. */
bool runtime_source_has_extension(const char *path);

/* True for a name such as <lambda> or (anonymous), which is not in the source. */
bool runtime_name_is_anonymous(const char *name);

/* Lines of a file, from 1. */
struct line_range {
    uint32_t first;
    uint32_t last; /* 0 if the text does not tell */
};

/* Finds a runtime's function near the line that was recorded for it, which may be that of a
 * decorator or of its first statement. Returns false if the text plainly lacks it there. */
bool runtime_source_find_function(const struct source_text *text, const struct profile *profile,
                                  const struct profile_function *function,
                                  struct line_range *lines);
