#include "format/jitdump/details.h"

#include "format/support/text.h"

#include <elf.h>
#include <sys/param.h>

/* What lies beyond these sizes of a record is not read. */
enum {
    MAX_LOAD_SIZE = 1 << 20,
    MAX_LINES_SIZE = 4 << 20,
    MAX_UNWINDING_SIZE = 64 << 10,
    MAX_TEXT_LENGTH = 4096, /* of a name or a path */
};

void code_details_cleanup(struct code_details *details) {
    buffer_cleanup(&details->load);
    buffer_cleanup(&details->lines_body);
    buffer_cleanup(&details->unwinding_body);
    array_cleanup(&details->positions);
    cfi_cleanup(&details->cfi);
    buffer_cleanup(&details->row);
}

/* ---- Reading the records */

/* Cuts a longer text short, in `body`, which the cursor is over. */
static const char *read_text(struct cursor *cursor, struct buffer *body) {
    size_t start = cursor->at;
    const char *text = cursor_string(cursor);
    if (strlen(text) > MAX_TEXT_LENGTH)
        body->data[start + MAX_TEXT_LENGTH] = 0;
    return text;
}

/* The file may have been written over since the load was seen. */
static void read_load(struct code_details *details, const struct jitdump_code *load) {
    struct cursor cursor = cursor_over(buffer_bytes(&details->load));
    cursor_seek(&cursor, 16); /* past the pid, the tid and vma */
    bool is_same = cursor_u64(&cursor) == load->start;
    is_same &= cursor_u64(&cursor) == load->size;
    is_same &= cursor_u64(&cursor) == load->index;
    const char *name = read_text(&cursor, &details->load);
    details->name = is_same ? name : "";
    details->code = cursor_bytes(&cursor, MIN(load->size, cursor_left(&cursor)));
}

/* Julia writes most loads before it has put their code in place, so the file has zeros. */
static void fill_in_code(struct code_details *details, const struct jitdump_process *process,
                         uint64_t start) {
    struct bytes *code = &details->code;
    if (code->size < 4 || bytes_load(code->data, 4))
        return;
    uint8_t *room = details->load.data + (code->data - details->load.data);
    if (!process->read_memory || !process->read_memory(process->context, start, room, code->size))
        code->size = 0;
}

static bool is_path(const char *text) {
    uint32_t code_point = 0;
    for (size_t size = 0; *text; text += size)
        if (!(size = text_decode(text, &code_point)) || code_point < ' ')
            return false;
    return true;
}

/* A record counts only as a whole. Node.js 20 writes other memory in place of the files' names, and
 * a zero byte in that would shift all further entries. */
static struct error *read_positions(struct code_details *details, uint64_t first_address) {
    struct cursor cursor = cursor_over(buffer_bytes(&details->lines_body));
    (void)cursor_u64(&cursor); /* the code's address */
    struct source_position last = {.file = ""};
    for (uint64_t count = cursor_u64(&cursor); count && !cursor.problem; count--) {
        struct source_position next = {cursor_u64(&cursor) - first_address};
        next.line = cursor_u32(&cursor);
        (void)cursor_u32(&cursor); /* the column */
        next.file = read_text(&cursor, &details->lines_body);
        if (!strcmp(next.file, "\xff"))
            next.file = last.file;
        else if (!*next.file || !is_path(next.file))
            cursor_fail(&cursor, "a file has no name");
        if (next.offset < last.offset)
            cursor_fail(&cursor, "the entries are out of order");
        TRY(array_push(&details->positions, last = next));
    }
    while (cursor_left(&cursor))
        (void)cursor_bounded(&cursor, 0); /* padding */
    if (cursor.problem)
        details->positions.count = 0;
    return NULL;
}

/* As in perf inject, .eh_frame comes before its header, and follows the code at a multiple of 8
 * bytes. An entry that does not begin with the code then shows that the writer meant otherwise. */
static struct error *read_cfi(struct code_details *details) {
    struct cursor cursor = cursor_over(buffer_bytes(&details->unwinding_body));
    uint64_t size = cursor_u64(&cursor);
    size -= cursor_u64(&cursor);
    (void)cursor_u64(&cursor); /* how much of it is mapped */
    struct cfi_section section = {cursor_bytes(&cursor, size),
                                  details->cfi_start + roundup(details->size, UINT64_C(8)), 8,
                                  true};
    return cfi_index(&details->cfi, section);
}

struct error *code_details_read(struct code_details *details, const struct jitdump_process *process,
                                const struct jitdump_file *file, const struct jitdump_code *load) {
    details->architecture = architecture_find(file->machine == EM_X86_64    ? "x86_64"
                                              : file->machine == EM_AARCH64 ? "aarch64"
                                                                            : "",
                                              false);
    details->size = load->size;
    details->cfi_start = load->start;
    details->positions.count = details->cfi.entries.count = 0;
    TRY(jitdump_file_body(file, load->record, MAX_LOAD_SIZE, &details->load));
    TRY(jitdump_file_body(file, load->lines_record, MAX_LINES_SIZE, &details->lines_body));
    TRY(jitdump_file_body(file, load->unwinding_record, MAX_UNWINDING_SIZE,
                          &details->unwinding_body));
    read_load(details, load);
    fill_in_code(details, process, load->start);
    TRY(read_positions(details, load->start + (file->has_exact_lines ? 0 : JITDUMP_LINE_SHIFT)));
    return read_cfi(details);
}

/* ---- Unwind rows */

/* A stored row has only a CFA of a register plus a constant, and registers saved relative to it. */
static bool put_row(struct code_details *details, enum symbol_row_kind kind,
                    const struct cfi_row *row) {
    const struct architecture *architecture = details->architecture;
    const struct recovery *return_address = &row->registers[row->return_column];
    bool is_in_link =
        return_address->kind == RECOVER_SAME && row->return_column == architecture->link;
    if (row->cfa.kind != RECOVER_REGISTER || row->is_signal_frame ||
        (!is_in_link && return_address->kind != RECOVER_AT_OFFSET))
        return false;
    BUFFER_PUT_VARINTS(&details->row, kind, row->cfa.base);
    buffer_put_zigzag(&details->row, (uint64_t)row->cfa.offset);
    buffer_put_zigzag(&details->row, is_in_link ? 0 : (uint64_t)return_address->offset);
    for (unsigned i = 0; i < architecture->register_count; i++) {
        if (row->registers[i].kind == RECOVER_AT_OFFSET && architecture->callee_saved >> i & 1) {
            buffer_put_varint(&details->row, i);
            buffer_put_zigzag(&details->row, (uint64_t)row->registers[i].offset);
        }
    }
    return true;
}

static bool put_row_of_cfi(struct code_details *details, uint64_t offset) {
    uint64_t address = details->cfi_start + offset;
    const struct cfi_entry *entry = cfi_find(&details->cfi, address);
    struct cfi_row row;
    return entry && entry->start == details->cfi_start &&
           cfi_row_at(&details->cfi, entry, address, &row) &&
           put_row(details, SYMBOL_ROW_ANY_FRAME, &row);
}

static bool take_bytes(struct cursor *code, const char *bytes) {
    size_t size = strlen(bytes);
    bool is_there = cursor_left(code) >= size && !memcmp(code->data + code->at, bytes, size);
    code->at += is_there ? size : 0;
    return is_there;
}

/* Follows an x86-64 prologue that begins by pushing rbp, up to an offset. False if that lies beyond
 * the instruction which sets rbp. */
static bool follow_prologue(struct cursor code, uint64_t offset, struct cfi_row *row) {
    /* The DWARF numbers of the registers, by their numbers in an instruction. */
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    (void)take_bytes(&code, "\xf3\x0f\x1e\xfa"); /* endbr64 */
    if (!cursor_left(&code) || code.data[code.at] != 0x55)
        return false;
    for (unsigned count = 0; code.at < offset; count++) {
        if (count == COUNT_OF(numbers) || code.problem)
            return false;
        if (take_bytes(&code, "\x48\x83\xec")) { /* sub rsp */
            row->cfa.offset += (int8_t)cursor_u8(&code);
        } else if (take_bytes(&code, "\x48\x81\xec")) {
            row->cfa.offset += (int32_t)cursor_u32(&code);
        } else if (!take_bytes(&code, "\xc5\xf8\x77")) { /* vzeroupper */
            unsigned high = take_bytes(&code, "\x41") ? 8 : 0;
            unsigned pushed = cursor_u8(&code) - 0x50U;
            if (pushed >= 8)
                return false;
            row->cfa.offset += 8;
            row->registers[numbers[high + pushed]] =
                (struct recovery){RECOVER_AT_OFFSET, .offset = -row->cfa.offset};
        }
    }
    return !code.problem && (code.at == offset || !offset);
}

/* In a prologue and at a return instruction, the frame pointer is the caller's, and following it
 * would skip that caller. */
static void put_row_of_code(struct code_details *details, uint64_t offset) {
    const struct architecture *architecture = details->architecture;
    if (architecture->elf_machine != EM_X86_64 || offset >= details->code.size)
        return;
    struct cfi_row row = {{RECOVER_REGISTER, architecture->sp, .offset = 8},
                          .return_column = architecture->pc};
    row.registers[row.return_column] = (struct recovery){RECOVER_AT_OFFSET, .offset = -8};
    bool is_return = (details->code.data[offset] | 1) == 0xc3;
    if (is_return || follow_prologue(cursor_over(details->code), offset, &row))
        (void)put_row(details, SYMBOL_ROW_INTERRUPTED, &row);
}

struct error *code_details_describe(struct code_details *details, uint64_t offset,
                                    struct trace_symbol *symbol) {
    symbol->name = details->name;
    const struct source_position *positions = details->positions.items;
    if (details->positions.count) {
        symbol->function_file = positions->file;
        symbol->function_line = positions->line;
    }
    size_t rank = array_count_up_to(&details->positions, offset, offset);
    if (rank && positions[rank - 1].line) {
        symbol->source_file = positions[rank - 1].file;
        symbol->line = positions[rank - 1].line;
    }
    details->row.size = 0;
    if (details->architecture && !put_row_of_cfi(details, offset))
        put_row_of_code(details, offset);
    symbol->row = buffer_bytes(&details->row);
    return buffer_check(&details->row);
}
