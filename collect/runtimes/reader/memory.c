#include "collect/runtimes/reader/memory.h"

#include <sys/param.h>

enum {
    BLOCK_SIZE = 512, /* divides every page size, so a block is readable as a whole or not at all */
    MAX_BLOCKS = 255,
    SLOT_BITS = 9,
    MAX_SMALL_READ = 2 * BLOCK_SIZE,
    MAX_ANNOUNCED_SIZE = 16 * BLOCK_SIZE, /* of one range; the rest of it is fetched when read */

    /* For one sample. Each of them takes some ten milliseconds to reach. */
    MAX_READS = 1 << 20,
    MAX_FETCHES = 1 << 13,
    MAX_FETCHED_BYTES = 32 << 20,
};

struct block {
    uint64_t address;
    bool is_used; /* by this sample */
    bool is_announced;
};

struct block_set {
    size_t count;
    uint64_t addresses[MAX_FETCHED_RANGES]; /* ascending */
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
    struct block_set announced; /* and used, in the sample before that of `blocks` */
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

/* The index at which the set has the address, or would have it. */
static size_t position_in(const struct block_set *set, uint64_t address) {
    size_t at = set->count;
    while (at && set->addresses[at - 1] >= address)
        at--;
    return at;
}

static bool set_has(const struct block_set *set, uint64_t address) {
    size_t at = position_in(set, address);
    return at < set->count && set->addresses[at] == address;
}

/* A full set stays as it is. */
static void set_add(struct block_set *set, uint64_t address) {
    if (set->count == MAX_FETCHED_RANGES || set_has(set, address))
        return;
    size_t at = position_in(set, address);
    memmove(&set->addresses[at + 1], &set->addresses[at], (set->count++ - at) * sizeof address);
    set->addresses[at] = address;
}

/* Fetches the blocks in one call, up to the first that cannot be read. The kernel's cost is mostly
 * for each range, so neighbours are joined. */
static void fetch_blocks(struct target_memory *memory, const struct block_set *set) {
    size_t count = MIN(set->count, MAX_BLOCKS - memory->block_count);
    struct target_range ranges[MAX_FETCHED_RANGES];
    size_t range_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i && set->addresses[i] == set->addresses[i - 1] + BLOCK_SIZE)
            ranges[range_count - 1].size += BLOCK_SIZE;
        else
            ranges[range_count++] = (struct target_range){set->addresses[i], BLOCK_SIZE};
    }
    size_t fetched =
        count ? fetch(memory, ranges, range_count, memory->contents[memory->block_count]) : 0;
    for (size_t i = 0; i < MIN(fetched / BLOCK_SIZE, count); i++)
        add_block(memory, (struct block){set->addresses[i]});
}

/* At a sample's first read, fetches the blocks that the previous sample used. One that the reader
 * announces costs no call of its own if it is left out, so it must have been used twice in a row.
 */
static void fetch_previous_blocks(struct target_memory *memory) {
    if (memory->has_prefetched)
        return;
    struct block_set likely = {0}, announced = {0};
    for (const struct block *block = memory->blocks; block < memory->blocks + memory->block_count;
         block++) {
        if (block->is_used && block->is_announced)
            set_add(&announced, block->address);
        if (block->is_used && (!block->is_announced || set_has(&memory->announced, block->address)))
            set_add(&likely, block->address);
    }
    memory->announced = announced;
    forget_blocks(memory);
    memory->has_prefetched = true;
    fetch_blocks(memory, &likely);
}

void target_announce(struct target_memory *memory, const struct target_range *ranges,
                     size_t count) {
    fetch_previous_blocks(memory);
    struct block_set wanted = {0}, missing = {0};
    for (const struct target_range *range = ranges; range < ranges + count; range++) {
        size_t offset = range->address % BLOCK_SIZE;
        for (size_t at = 0; at < offset + MIN(range->size, (size_t)MAX_ANNOUNCED_SIZE);
             at += BLOCK_SIZE)
            set_add(&wanted, range->address - offset + at);
    }
    for (size_t i = 0; i < wanted.count; i++)
        if (!*find_slot(memory, wanted.addresses[i]))
            missing.addresses[missing.count++] = wanted.addresses[i];
    fetch_blocks(memory, &missing);
    for (size_t i = 0; i < wanted.count; i++) {
        size_t number = *find_slot(memory, wanted.addresses[i]);
        if (number)
            memory->blocks[number - 1].is_announced = true;
    }
}

/* NULL if the block cannot be read. */
static const uint8_t *find_block(struct target_memory *memory, uint64_t address) {
    fetch_previous_blocks(memory);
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
