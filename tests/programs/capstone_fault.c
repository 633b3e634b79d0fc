/* Preloaded into prof-finalize, this crashes as a fault in capstone would. */
#include <capstone/capstone.h>
#include <stdlib.h>

cs_insn *cs_malloc(csh handle) {
    (void)handle;
    abort();
}
