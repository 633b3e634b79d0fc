/* What the files that are now on this machine can tell about a recording that was made here: the
 * identity of a mapped file, and the names of JIT code. A file is trusted only if its inode and its
 * times show that it is the one that perf saw. */
#pragma once

#include "format/manifest/manifest.h"
#include "format/recording/recorder.h"
#include "format/support/values.h"

/* When perf ran. Wall times are nanoseconds since 1970. */
struct recording_times {
    uint64_t wall_offset; /* added to a record's time, it gives a wall time that is not too early */
    uint64_t first_sample; /* on perf's clock */
    uint64_t written;      /* the wall time by which perf had finished */
};

/* How long after its last record perf is taken to have finished, at most. A wall time that is
 * derived from wall_offset can be too late by so much. */
#define MAX_FINISHING_TIME (60 * NANOSECONDS_PER_SECOND)

enum local_file_kind {
    LOCAL_FILE_UNKNOWN,
    LOCAL_FILE_AS_MAPPED,   /* it is the mapped file, unchanged */
    LOCAL_FILE_REPLACEMENT, /* it replaced the mapped file before perf had finished */
};

struct local_file {
    enum local_file_kind kind;
    /* These two are set unless the kind is unknown. */
    char *identity;
    struct buffer segments;
    /* These two are set if the mapping is of an embedded image. */
    uint64_t image_start;
    char *embedded_path;
};

/* True if the recording has this machine's name and kernel release. */
bool was_recorded_here(const struct manifest *manifest);
/* Examines the file that is now at the mapping's path. `time` is that of the mapping's record. A
 * file that cannot be read is of unknown kind. */
MUST_USE struct error *local_file_examine(struct local_file *file, const struct manifest *manifest,
                                          const struct recording_times *times,
                                          const struct raw_mapping *mapping, uint64_t time);
void local_file_cleanup(struct local_file *file);

/* The JIT code of one process. */
struct sampled_jit_code {
    uint64_t module;
    uint32_t pid;
    uint64_t first_mapped; /* on perf's clock; 0 if that was before perf began */
    ARRAY(uint64_t) addresses;
};

/* Adds a symbol with the time `seen` for each line of /tmp/perf-PID.map that covers one of the
 * addresses. There must be at least one address; they get sorted. A map that cannot be read, or
 * that may be another process's, adds none. Nothing dates the lines, so an address with two names
 * gets none in the profile. */
MUST_USE struct error *jit_map_import(struct sampled_jit_code *code,
                                      const struct recording_times *times, uint64_t seen,
                                      struct recorder *recorder);
/* Adds the symbols of the addresses from the jitdump file that the process has mapped, if that is
 * still in place. The file's timestamps count only if perf's clock `is_monotonic`. */
MUST_USE struct error *jitdump_import(const struct sampled_jit_code *code,
                                      const struct raw_mapping *mapping, bool is_monotonic,
                                      const struct recording_times *times,
                                      struct recorder *recorder);
