#include "collect/sampler/ring.h"

#include "collect/counters/perf_event.h"

#include <errno.h>
#include <sys/mman.h>

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

int ring_open(struct ring *ring, int cpu, size_t size, size_t watermark) {
    struct perf_event_attr attributes = idle_event();
    attributes.watermark = 1;
    attributes.wakeup_watermark = (uint32_t)watermark;
    SCOPED(descriptor) int descriptor = perf_event_open(&attributes, 0, cpu, -1, 0);
    if (descriptor < 0)
        return errno;
    void *page = mmap(NULL, page_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (page == MAP_FAILED)
        return errno;
    *ring = (struct ring){.descriptor = descriptor_take(&descriptor), .page = page, .size = size};
    return 0;
}

void ring_cleanup(struct ring *ring) {
    if (ring->page) {
        (void)munmap(ring->page, page_size() + ring->size);
        descriptor_cleanup(&ring->descriptor);
    }
    buffer_cleanup(&ring->joined);
    *ring = (struct ring){0};
}

void ring_refresh(struct ring *ring) {
    ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

struct error *ring_peek(struct ring *ring, struct bytes *record) {
    *record = (struct bytes){0};
    uint64_t tail = ring->page->data_tail;
    if (tail == ring->head)
        return NULL;
    /* Records are multiples of 8 bytes, so a header never wraps. */
    const uint8_t *data = (const uint8_t *)ring->page + ring->page->data_offset;
    size_t start = (size_t)(tail & (ring->size - 1));
    size_t size = (size_t)bytes_load(data + start + offsetof(struct perf_event_header, size), 2);
    if (size < sizeof(struct perf_event_header) || size > ring->head - tail || size % 8)
        return error_new("the kernel's sample buffer is corrupt; try --sampler ptrace");
    *record = (struct bytes){data + start, size};
    size_t before_end = ring->size - start;
    if (size <= before_end)
        return NULL;
    ring->joined.size = 0;
    buffer_put(&ring->joined, data + start, before_end);
    buffer_put(&ring->joined, data, size - before_end);
    *record = buffer_bytes(&ring->joined);
    return buffer_check(&ring->joined);
}

void ring_consume(struct ring *ring, struct bytes record) {
    __atomic_store_n(&ring->page->data_tail, ring->page->data_tail + record.size, __ATOMIC_RELEASE);
}
