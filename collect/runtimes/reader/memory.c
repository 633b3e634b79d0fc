#include "collect/runtimes/reader/memory.h"

#include <sys/param.h>

enum {
    BLOCK_SIZE = 512, /* divides every page size, so a block is readable as a whole or not at all */
    MAX_BLOCKS = 255,
    SLOT_BITS = 9,
    MAX_SMALL_READ = 2 * BLOCK_SIZE,

    /* For one sample. Each of them takes some ten milliseconds to reach. */
    MAX_READS = 1 << 20,
    MAX_FETCHES = 1 << 13,
    MAX_FETCHED_BYTES = 32 << 20,
};

struct block {
    uint64_t address;
    bool is_used; /* by this sample */
};

struct target_memory {
    struct memory_source source;
    uint64_t sp;
    struct bytes stack;
    unsigned reads;
    unsigned fetches;
    size_t fetched_bytes;
    unsigned failures;

    /* False while `blocks` still describes the previous sample, and has no valid contents. */
    bool has_prefetched;
    size_t block_count;
    struct block blocks[MAX_BLOCKS];
    uint8_t slots[1 << SLOT_BITS]; /* a hash table of 1 + the index of each block; 0 is free */
    uint8_t contents[MAX_BLOCKS][BLOCK_SIZE];
};

struct error *target_memory_create(struct target_memory **memory) {
    TRY_ALLOCATE(*memory, 1);
    return NULL;
}

void target_memory_destroy(struct target_memory *memory) {
    free(memory);
}

void target_memory_begin(struct target_memory *memory, struct memory_source source, uint64_t sp,
                         struct bytes stack) {
    memory->source = source;
    memory->sp = sp;
    memory->stack = stack;
    memory->reads = memory->fetches = memory->failures = 0;
    memory->fetched_bytes = 0;
    memory->has_prefetched = false;
}

size_t target_memory_fetched(const struct target_memory *memory) {
    return memory->fetched_bytes;
}

bool target_memory_is_exhausted(const struct target_memory *memory) {
    return memory->reads > MAX_READS || memory->fetches > MAX_FETCHES ||
           memory->fetched_bytes > MAX_FETCHED_BYTES;
}

unsigned target_failures(const struct target_memory *memory) {
    return memory->failures;
}

/* ---- Blocks */

static size_t fetch(struct target_memory *memory, const struct target_range *ranges, size_t count,
                    void *out) {
    memory->fetches++;
    for (size_t i = 0; i < count; i++)
        memory->fetched_bytes += MIN(ranges[i].size, (size_t)MAX_FETCHED_BYTES + 1);
    return target_memory_is_exhausted(memory)
               ? 0
               : memory->source.fetch(memory->source.context, ranges, count, out);
}

/* The slot that has the block at this address, or else the free slot where it belongs. */
static uint8_t *find_slot(struct target_memory *memory, uint64_t address) {
    size_t at = (size_t)(address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS));
    while (memory->slots[at] && memory->blocks[memory->slots[at] - 1].address != address)
        at = (at + 1) % sizeof memory->slots;
    return &memory->slots[at];
}

static void forget_blocks(struct target_memory *memory) {
    memory->block_count = 0;
    memset(memory->slots, 0, sizeof memory->slots);
}

static void add_block(struct target_memory *memory, struct block block) {
    memory->blocks[memory->block_count++] = block;
    *find_slot(memory, block.address) = (uint8_t)memory->block_count;
}

/* Fetches, in one call, the blocks that the previous sample used. The kernel's cost is mostly for
 * each range, so neighbours are joined. A sample that fetched very many says little of the next. */
static void prefetch(struct target_memory *memory) {
    uint64_t addresses[MAX_FETCHED_RANGES];
    size_t count = 0;
    for (size_t i = 0; i < memory->block_count && count < MAX_FETCHED_RANGES; i++) {
        if (!memory->blocks[i].is_used)
            continue;
        size_t at = count++;
        for (; at && addresses[at - 1] > memory->blocks[i].address; at--)
            addresses[at] = addresses[at - 1];
        addresses[at] = memory->blocks[i].address;
    }
    struct target_range ranges[MAX_FETCHED_RANGES];
    size_t range_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i && addresses[i] == addresses[i - 1] + BLOCK_SIZE)
            ranges[range_count - 1].size += BLOCK_SIZE;
        else
            ranges[range_count++] = (struct target_range){addresses[i], BLOCK_SIZE};
    }
    forget_blocks(memory);
    memory->has_prefetched = true;
    size_t fetched = count ? fetch(memory, ranges, range_count, memory->contents) / BLOCK_SIZE : 0;
    for (size_t i = 0; i < MIN(fetched, count); i++)
        add_block(memory, (struct block){addresses[i]});
}

/* NULL if the block cannot be read. */
static const uint8_t *find_block(struct target_memory *memory, uint64_t address) {
    if (!memory->has_prefetched)
        prefetch(memory);
    size_t number = *find_slot(memory, address);
    if (!number) {
        if (memory->block_count == MAX_BLOCKS)
            forget_blocks(memory);
        if (fetch(memory, &(struct target_range){address, BLOCK_SIZE}, 1,
                  memory->contents[memory->block_count]) != BLOCK_SIZE)
            return NULL;
        add_block(memory, (struct block){address});
        number = memory->block_count;
    }
    memory->blocks[number - 1].is_used = true;
    return memory->contents[number - 1];
}

/* ---- Reads */

static bool read_part(struct target_memory *memory, uint64_t address, uint8_t *out, size_t size) {
    if (size > MAX_SMALL_READ)
        return fetch(memory, &(struct target_range){address, size}, 1, out) == size;
    for (size_t done = 0; done < size;) {
        size_t offset = (size_t)((address + done) % BLOCK_SIZE);
        size_t part = MIN(size - done, BLOCK_SIZE - offset);
        const uint8_t *block = find_block(memory, address + done - offset);
        if (!block)
            return false;
        memcpy(out + done, block + offset, part);
        done += part;
    }
    return true;
}

bool target_read(struct target_memory *memory, uint64_t address, void *out, size_t size) {
    if (!size)
        return true;
    memory->reads += !target_memory_is_exhausted(memory);
    uint64_t offset = address - memory->sp;
    bool is_read = address && address + size > address && !target_memory_is_exhausted(memory);
    if (is_read && offset < memory->stack.size && size <= memory->stack.size - offset)
        memcpy(out, memory->stack.data + offset, size);
    else if (is_read)
        is_read = read_part(memory, address, out, size);
    if (!is_read) {
        memset(out, 0, size);
        memory->failures++;
    }
    return is_read;
}

uint64_t target_number(struct target_memory *memory, uint64_t address, size_t size) {
    uint8_t bytes[sizeof(uint64_t)] = {0};
    (void)target_read(memory, address, bytes, MIN(size, sizeof bytes));
    return bytes_load(bytes, sizeof bytes);
}

bool target_string(struct target_memory *memory, uint64_t address, char *out, size_t capacity) {
    for (size_t done = 0, part; done < capacity; done += part) {
        part = MIN(capacity - done, BLOCK_SIZE - (size_t)((address + done) % BLOCK_SIZE));
        if (!target_read(memory, address + done, out + done, part))
            break;
        if (memchr(out + done, 0, part))
            return true;
    }
    memset(out, 0, capacity);
    return false;
}
