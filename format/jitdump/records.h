/* Reads the records of one jitdump file, whose format tools/perf/Documentation/ of Linux specifies.
 * The file is untrusted, and may be growing. Only positions in it are kept in memory. */
#pragma once

#include "format/support/buffer.h"
#include "format/support/map.h"

enum {
    JITDUMP_HEADER_SIZE = 40,
    /* V8 and LLVM add this to the addresses of their lines, to suit perf inject's ELF files. */
    JITDUMP_LINE_SHIFT = 0x40,
};

/* A piece of code that the runtime has loaded or moved. */
struct jitdump_code {
    uint64_t start;
    uint64_t size;      /* not 0, and start + size does not overflow */
    uint64_t old_start; /* from where it was moved; 0 for a load */
    uint64_t timestamp;
    uint64_t index; /* by which a move refers to its load */
    uint32_t pid;   /* in the writer's namespace */
    /* Positions in the file of its own record, and of those of its lines and its unwinding
     * information, which are 0 if there is none and for a move. */
    uint64_t record;
    uint64_t lines_record;
    uint64_t unwinding_record;
};

/* Set `descriptor`, which stays the caller's, and zero the rest. */
struct jitdump_file {
    int descriptor;
    uint64_t size; /* at the last jitdump_file_poll(); 0 until there is a valid header */
    uint8_t header[JITDUMP_HEADER_SIZE];
    uint32_t pid;          /* of the process that made the file, in its own namespace */
    uint32_t machine;      /* as e_machine */
    bool has_cycle_counts; /* its timestamps are those of the CPU's counter */
    bool has_exact_lines;  /* some line shows that the writer does not add JITDUMP_LINE_SHIFT */

    uint64_t position;       /* of the next record; it lies beyond `size` if the last one is cut */
    uint64_t last_timestamp; /* of the records before `position` */
    /* The records that wait for their code's load. */
    struct map pending_lines; /* the code's address -> position */
    uint64_t pending_unwinding;
};

void jitdump_file_cleanup(struct jitdump_file *file);
/* Notes the present size. If the file has been cut or written over, it rewinds and returns true. */
bool jitdump_file_poll(struct jitdump_file *file);
void jitdump_file_rewind(struct jitdump_file *file);
/* True if the file ends as one does whose writer has further records in a buffer. */
bool jitdump_file_may_lag(const struct jitdump_file *file);

typedef struct error *jitdump_visitor(void *context, const struct jitdump_code *code);
/* Visits the loads and moves from `position` on, as of the last poll. */
MUST_USE struct error *jitdump_file_read(struct jitdump_file *file, jitdump_visitor *visit,
                                         void *context);

/* Replaces the contents of `out` with what follows the header of the record at `position`, up to
 * `max_size` bytes of it. */
MUST_USE struct error *jitdump_file_body(const struct jitdump_file *file, uint64_t position,
                                         size_t max_size, struct buffer *out);
