#include "format/jitdump/records.h"

#include "format/support/cursor.h"

#include <sys/param.h>
#include <sys/stat.h>

enum record_id {
    CODE_LOAD,
    CODE_MOVE,
    CODE_DEBUG_INFO,
    CODE_CLOSE,
    CODE_UNWINDING_INFO,
};

enum {
    MAGIC = 0x4a695444,
    RECORD_HEADER_SIZE = 16,
    MAX_FIXED_SIZE = 64,   /* of a record's header and fixed fields */
    BLOCK_SIZE = 64 << 10, /* bytes read at a time, and searched for a record after damage */
    STDIO_BUFFER_SIZE = 4096,
    MAX_PENDING_LINES = 1 << 16,
    /* A record of an unknown kind is skipped only if its timestamp is within about a day of the
     * last one's. Otherwise its bytes are taken for damage. */
    PLAUSIBLE_TIME_BITS = 46,
};

/* A file is read only up to this size, since a sparse one can have any size. */
static const uint64_t max_file_size = UINT64_C(4) << 30;

void jitdump_file_cleanup(struct jitdump_file *file) {
    map_cleanup(&file->pending_lines);
}

static void forget_pending(struct jitdump_file *file) {
    map_cleanup(&file->pending_lines);
    file->pending_unwinding = 0;
}

void jitdump_file_rewind(struct jitdump_file *file) {
    file->position = bytes_load(file->header + 8, 4);
    file->last_timestamp = 0;
    forget_pending(file);
}

bool jitdump_file_poll(struct jitdump_file *file) {
    struct stat status;
    uint8_t header[JITDUMP_HEADER_SIZE];
    bool is_valid = pread(file->descriptor, header, sizeof header, 0) == sizeof header &&
                    bytes_load(header, 4) == MAGIC && bytes_load(header + 8, 4) >= sizeof header &&
                    !fstat(file->descriptor, &status);
    uint64_t size = is_valid ? MIN((uint64_t)status.st_size, max_file_size) : 0;
    bool is_rewritten =
        file->size && (size < file->size || memcmp(header, file->header, sizeof header) != 0);
    if (size && (is_rewritten || !file->size)) {
        memcpy(file->header, header, sizeof header);
        file->machine = (uint32_t)bytes_load(header + 12, 4);
        file->pid = (uint32_t)bytes_load(header + 20, 4);
        file->has_cycle_counts = header[32] & 1;
        jitdump_file_rewind(file);
    }
    file->size = size;
    return is_rewritten;
}

bool jitdump_file_may_lag(const struct jitdump_file *file) {
    return file->position != file->size || file->size % STDIO_BUFFER_SIZE == 0;
}

struct record {
    uint32_t id;
    uint32_t size;
    struct jitdump_code code; /* the fields that its kind has */
    uint64_t first_line;      /* the address of the first line of a CODE_DEBUG_INFO */
};

enum record_state {
    RECORD_SOUND,
    RECORD_CUT, /* its fixed fields, or the name of a load, are not all there yet */
    RECORD_DAMAGED,
};

/* False if the fields contradict each other. */
static bool read_fields(const struct jitdump_file *file, struct cursor *cursor,
                        struct record *record) {
    struct jitdump_code *code = &record->code;
    switch (record->id) {
    case CODE_LOAD:
    case CODE_MOVE: {
        code->pid = cursor_u32(cursor);
        (void)cursor_u32(cursor); /* tid */
        uint64_t vma = cursor_u64(cursor);
        code->old_start = record->id == CODE_MOVE ? cursor_u64(cursor) : 0;
        code->start = cursor_u64(cursor);
        code->size = cursor_u64(cursor);
        code->index = cursor_u64(cursor);
        if (record->id == CODE_LOAD)
            (void)cursor_string(cursor);
        /* Older versions of LLVM leave vma 0. */
        return (vma == code->start || !vma) && (record->id == CODE_LOAD || code->old_start) &&
               code->start + code->size >= code->start;
    }
    case CODE_DEBUG_INFO:
        code->start = cursor_u64(cursor);
        record->first_line = cursor_u64(cursor) ? cursor_u64(cursor) : UINT64_MAX;
        return true;
    case CODE_CLOSE:
        return true;
    case CODE_UNWINDING_INFO:
        return cursor_u64(cursor) < record->size;
    default:
        return !file->last_timestamp ||
               !((code->timestamp - file->last_timestamp) >> PLAUSIBLE_TIME_BITS);
    }
}

static enum record_state parse_record(const struct jitdump_file *file, struct bytes bytes,
                                      struct record *record) {
    struct cursor cursor = cursor_over(bytes);
    *record = (struct record){.id = cursor_u32(&cursor)};
    record->size = cursor_u32(&cursor);
    record->code.timestamp = cursor_u64(&cursor);
    if (cursor.problem)
        return RECORD_CUT;
    if (record->size < RECORD_HEADER_SIZE)
        return RECORD_DAMAGED;
    cursor.size = MIN(cursor.size, record->size);
    bool is_consistent = read_fields(file, &cursor, record);
    if (cursor.problem && record->size > bytes.size && bytes.size < BLOCK_SIZE)
        return RECORD_CUT;
    return is_consistent && !cursor.problem ? RECORD_SOUND : RECORD_DAMAGED;
}

/* The distance to the next load by the file's own process, or 0. A forked child that closes the
 * file writes its parent's buffer once more, which leaves the end of a record between two others.
 */
static size_t distance_to_load(const struct jitdump_file *file, struct bytes bytes) {
    struct record record;
    for (size_t at = 1; at + MAX_FIXED_SIZE <= bytes.size; at++)
        if (bytes_load(bytes.data + at, 4) == CODE_LOAD &&
            bytes_load(bytes.data + at + RECORD_HEADER_SIZE, 4) == file->pid &&
            parse_record(file, (struct bytes){bytes.data + at, bytes.size - at}, &record) ==
                RECORD_SOUND)
            return at;
    return 0;
}

static struct error *take_record(struct jitdump_file *file, struct record *record,
                                 jitdump_visitor *visit, void *context) {
    struct jitdump_code *code = &record->code;
    code->record = file->position;
    file->position += record->size;
    file->last_timestamp = code->timestamp;
    if (record->id == CODE_UNWINDING_INFO)
        file->pending_unwinding = code->record;
    if (record->id == CODE_DEBUG_INFO) {
        file->has_exact_lines |= record->first_line - code->start < JITDUMP_LINE_SHIFT;
        if (file->pending_lines.count == MAX_PENDING_LINES)
            forget_pending(file);
        return map_put(&file->pending_lines, code->start, 0, code->record);
    }
    if (record->id == CODE_LOAD) {
        code->lines_record = map_get(&file->pending_lines, code->start, 0);
        code->unwinding_record = file->pending_unwinding;
        map_remove(&file->pending_lines, code->start, 0);
        file->pending_unwinding = 0;
    }
    return code->size ? visit(context, code) : NULL;
}

struct error *jitdump_file_read(struct jitdump_file *file, jitdump_visitor *visit, void *context) {
    uint8_t block[BLOCK_SIZE];
    for (uint64_t start = 0; start < file->position && file->position < file->size;) {
        start = file->position;
        ssize_t count = pread(file->descriptor, block,
                              (size_t)MIN(file->size - start, sizeof block), (off_t)start);
        for (size_t at = 0; count > 0 && file->position - start < (size_t)count;) {
            at = (size_t)(file->position - start);
            struct bytes rest = {block + at, (size_t)count - at};
            struct record record;
            enum record_state state = parse_record(file, rest, &record);
            size_t skipped = state == RECORD_DAMAGED ? distance_to_load(file, rest) : 0;
            if (state == RECORD_SOUND)
                TRY(take_record(file, &record, visit, context));
            else if (!skipped)
                break;
            else
                forget_pending(file);
            file->position += skipped;
        }
    }
    return NULL;
}

struct error *jitdump_file_body(const struct jitdump_file *file, uint64_t position, size_t max_size,
                                struct buffer *out) {
    uint8_t header[RECORD_HEADER_SIZE];
    out->size = 0;
    if (!position ||
        pread(file->descriptor, header, sizeof header, (off_t)position) != sizeof header)
        return NULL;
    uint64_t size = bytes_load(header + 4, 4);
    size = MIN(size - MIN(size, sizeof header), max_size);
    uint8_t *room = buffer_extend(out, (size_t)size);
    TRY(buffer_check(out));
    ssize_t count = pread(file->descriptor, room, out->size, (off_t)(position + sizeof header));
    out->size = count > 0 ? (size_t)count : 0;
    return NULL;
}
