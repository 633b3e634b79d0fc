#include "report/page/assets.h"

/* Defines a string that holds some files, one after another. */
#define EMBED(symbol, suffix, names)                                                               \
    __asm__(".pushsection .rodata\n"                                                               \
            ".globl " #symbol "\n" #symbol ":\n"                                                   \
            ".irp name, " names "\n"                                                               \
            ".incbin \"report/page/\\name\\()" suffix "\"\n"                                       \
            ".endr\n"                                                                              \
            ".byte 0\n"                                                                            \
            ".popsection")

EMBED(page_markup, ".html", "page");
EMBED(page_style, ".css", "page, tables, timeline, theme");
EMBED(page_script, ".js",
      "dom, words, profile, calls, tally, lanes, store, spread, branches, rows, grid, columns, "
      "tooltip, hotspots, tree, flame_paint, flame, track_paint, time_range, timeline, code, "
      "command, search, summary, tabs, theme, main");
