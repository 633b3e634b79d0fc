/* The page's markup, style and script, as the assembler took them from the files beside this one.
 * The parts of the script share one scope. Nothing is minified. */
#pragma once

/* With @STYLE@, @PROFILE@ and @SCRIPT@, in that order, where those belong. */
extern const char page_markup[];
extern const char page_style[];
extern const char page_script[];
