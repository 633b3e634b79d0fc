#include "collect/bundle/return_addresses.h"

#include "collect/modules/modules.h"
#include "collect/system/clock.h"
#include "collect/system/priority.h"
#include "format/support/values.h"

#include <elf.h>

enum {
    BLOCK_SIZE = 4096,       /* the addresses in one such block are checked with one read */
    JIT_INTERVAL = 20000000, /* the minimum nanoseconds between two checks of JIT code */
    TIMEOUT_SECONDS = 5,
};

/* The task that checks some offsets of one module. It holds a reference to the module. */
struct check {
    struct pool_task task;
    struct return_addresses *returns;
    struct tracked_module *module;
    ARRAY(struct checked_offset {
        uint64_t offset;
        bool follows_call;
    }) offsets;
};

struct checked_module {
    struct map seen;    /* (offset / 64, 0) -> a bit for each offset that needs no further check */
    struct check *next; /* the one that is being gathered, or NULL */
};

struct return_addresses {
    struct symbol_output output;
    uint16_t machine;
    struct map modules;                     /* id -> struct checked_module */
    ARRAY(struct checked_module *) waiting; /* those that have a `next` */
    struct buffer records;                  /* not yet stored */
    bool is_flushing;
    uint64_t next_jit_check; /* on clock_now() */
    struct thread_pool *pool;
};

/* ---- In the pool's thread */

/* The size of an x86 instruction that has a one-byte opcode, then these ModRM and SIB bytes, and no
 * immediate. */
static size_t x86_size(uint8_t modrm, uint8_t sib) {
    unsigned mode = modrm >> 6;
    bool has_sib = mode != 3 && (modrm & 7) == 4;
    bool is_far = mode == 2 || (mode == 0 && ((has_sib ? sib : modrm) & 7) == 5);
    return (size_t)2 + has_sib + (is_far ? 4 : mode == 1);
}

/* A call to the next instruction only reads the pc. */
static bool ends_with_x86_call(const uint8_t *end) {
    if (end[-5] == 0xe8 && bytes_load(end - 4, 4))
        return true;
    for (size_t size = 2; size < MAX_CALL_SIZE; size++) {
        const uint8_t *start = end - size;
        if (start[0] == 0xff && (start[1] >> 3 & 7) == 2 &&
            x86_size(start[1], size > 2 ? start[2] : 0) == size)
            return true;
    }
    return false;
}

bool code_ends_with_call(uint16_t machine, const uint8_t code[MAX_CALL_SIZE]) {
    if (machine != EM_AARCH64)
        return ends_with_x86_call(code + MAX_CALL_SIZE);
    uint64_t word = bytes_load(code + MAX_CALL_SIZE - 4, 4);
    return (word & 0xfc000000) == 0x94000000 || /* bl */
           (word & 0xfefff000) == 0xd63f0000;   /* blr, also with pointer authentication */
}

/* `offsets` lie in (start, start + BLOCK_SIZE]. The block before may not be mapped. */
static void check_block(const struct check *check, uint64_t start, struct checked_offset *offsets,
                        size_t count) {
    uint8_t code[MAX_CALL_SIZE + BLOCK_SIZE];
    size_t first = (size_t)(offsets->offset - start);
    size_t from = first > MAX_CALL_SIZE ? first - MAX_CALL_SIZE : 0;
    size_t size = (size_t)(offsets[count - 1].offset - start) - from;
    if (!module_read_code(check->module, start + from, code + MAX_CALL_SIZE + from, size))
        return;
    if (first < MAX_CALL_SIZE &&
        !module_read_code(check->module, start - MAX_CALL_SIZE, code, MAX_CALL_SIZE))
        memset(code, 0, MAX_CALL_SIZE);
    for (size_t i = 0; i < count; i++)
        offsets[i].follows_call =
            code_ends_with_call(check->returns->machine, code + (offsets[i].offset - start));
}

static int compare_offsets(const void *left, const void *right) {
    return COMPARE(((const struct checked_offset *)left)->offset,
                   ((const struct checked_offset *)right)->offset);
}

static void run_check(struct pool_task *task) {
    struct check *check = (struct check *)task;
    array_sort(&check->offsets, compare_offsets);
    struct checked_offset *offsets = check->offsets.items;
    for (size_t first = 0, end = 0; first < check->offsets.count; first = end) {
        uint64_t start = (offsets[first].offset - 1) / BLOCK_SIZE * BLOCK_SIZE;
        while (end < check->offsets.count && offsets[end].offset - start <= BLOCK_SIZE)
            end++;
        check_block(check, start, offsets + first, end - first);
    }
}

/* ---- Gathering offsets, and storing the outcome */

static void destroy_check(struct check *check) {
    if (!check)
        return;
    check->module->references--;
    array_cleanup(&check->offsets);
    free(check);
}

static struct error *set_seen(struct checked_module *checked, uint64_t offset, bool is_seen) {
    uint64_t bit = UINT64_C(1) << offset % 64;
    uint64_t bits = (map_get(&checked->seen, offset / 64, 0) & ~bit) | (is_seen ? bit : 0);
    if (!bits)
        map_remove(&checked->seen, offset / 64, 0);
    return bits ? map_put(&checked->seen, offset / 64, 0, bits) : NULL;
}

/* JIT code gets replaced, so an address that fails there is checked again when it is next used. */
static struct error *take_outcome(const struct check *check) {
    const struct trace_module *module = &check->module->record;
    struct checked_module *checked = map_get_pointer(&check->returns->modules, module->id, 0);
    SCOPED(buffer) struct buffer passed = {0};
    uint64_t last = 0;
    for (size_t i = 0; i < check->offsets.count; i++) {
        struct checked_offset item = check->offsets.items[i];
        if (item.follows_call) {
            buffer_put_varint(&passed, item.offset - last);
            last = item.offset;
        } else if (module->kind == MODULE_JIT) {
            TRY(set_seen(checked, item.offset, false));
        }
    }
    TRY(buffer_check(&passed));
    if (passed.size)
        record_put(&check->returns->records, RECORD_RETURN_ADDRESSES,
                   &(struct trace_return_addresses){module->id, buffer_bytes(&passed)});
    return buffer_check(&check->returns->records);
}

static struct error *finish_check(struct pool_task *task) {
    struct error *error = take_outcome((struct check *)task);
    destroy_check((struct check *)task);
    return error;
}

struct error *return_addresses_use(struct return_addresses *returns, struct tracked_module *module,
                                   uint64_t offset) {
    struct checked_module *checked = map_get_pointer(&returns->modules, module->record.id, 0);
    if (!checked) {
        SCOPED(memory) struct checked_module *added = NULL;
        TRY_ALLOCATE(added, 1);
        TRY(map_put_pointer(&returns->modules, module->record.id, 0, added));
        checked = TAKE(added);
    }
    if (!offset || map_get(&checked->seen, offset / 64, 0) >> offset % 64 & 1)
        return NULL;
    TRY(set_seen(checked, offset, true));
    if (!checked->next) {
        TRY(array_reserve(&returns->waiting, 1));
        TRY_ALLOCATE(checked->next, 1);
        *checked->next =
            (struct check){{.run = run_check, .finish = finish_check}, returns, module};
        module->references++;
        returns->waiting.items[returns->waiting.count++] = checked;
    }
    return array_push(&checked->next->offsets, (struct checked_offset){offset});
}

static void start_checks(struct return_addresses *returns, bool only_jit) {
    size_t kept = 0;
    for (size_t i = 0; i < returns->waiting.count; i++) {
        struct checked_module *checked = returns->waiting.items[i];
        const struct tracked_module *module = checked->next->module;
        if (module->record.kind != MODULE_JIT && (only_jit || module_is_opening(module)))
            returns->waiting.items[kept++] = checked;
        else
            thread_pool_submit(returns->pool, &TAKE(checked->next)->task);
    }
    returns->waiting.count = kept;
}

void return_addresses_flush(struct return_addresses *returns) {
    start_checks(returns, false);
    returns->is_flushing = true;
}

struct error *return_addresses_poll(struct return_addresses *returns, bool wait) {
    if (wait)
        return_addresses_flush(returns);
    TRY(wait ? thread_pool_wait(returns->pool, TIMEOUT_SECONDS * NANOSECONDS_PER_SECOND)
             : thread_pool_poll(returns->pool));
    if (thread_pool_pending(returns->pool) && !wait)
        return NULL;
    if (returns->is_flushing) {
        returns->is_flushing = false;
        SCOPED(buffer) struct buffer records = returns->records;
        returns->records = (struct buffer){0};
        TRY(returns->output.put(returns->output.context, &records));
    }
    if (returns->waiting.count && clock_now() >= returns->next_jit_check) {
        returns->next_jit_check = clock_now() + JIT_INTERVAL;
        start_checks(returns, true);
    }
    return NULL;
}

bool return_addresses_are_busy(const struct return_addresses *returns) {
    return returns->is_flushing;
}

/* ---- Creating and destroying */

struct error *return_addresses_create(struct symbol_output output, uint16_t machine,
                                      struct return_addresses **returns) {
    TRY_ALLOCATE(*returns, 1);
    **returns = (struct return_addresses){output, machine};
    return file_thread_pool_create(1, &(*returns)->pool);
}

static void destroy_module(struct checked_module *checked) {
    if (!checked)
        return;
    destroy_check(checked->next);
    map_cleanup(&checked->seen);
    free(checked);
}

void return_addresses_forget(struct return_addresses *returns,
                             const struct tracked_module *module) {
    destroy_module(map_get_pointer(&returns->modules, module->record.id, 0));
    map_remove(&returns->modules, module->record.id, 0);
}

void return_addresses_destroy(struct return_addresses *returns) {
    if (!returns || thread_pool_pending(returns->pool))
        return;
    thread_pool_destroy(returns->pool);
    size_t position = 0;
    for (struct checked_module *checked;
         (checked = map_next_pointer(&returns->modules, &position));)
        destroy_module(checked);
    map_cleanup(&returns->modules);
    array_cleanup(&returns->waiting);
    buffer_cleanup(&returns->records);
    free(returns);
}
