/* Most allocations are cut from pools. A large one is mapped on its own, between guards, and there can be only a few
 * thousand of those before the memory is used up. */
#include "device/cpu/heap.h"

#include "device/cpu/capacity.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <utlist.h>

enum {
    KERNEL_ALIGNMENT = 16, /* these three are CUDA's */
    HOST_ALIGNMENT = 512,
    DEFAULT_KERNEL_LIMIT = 8 << 20,
    LARGEST_SMALL_BYTES = 64 << 10,
    MOST_OWN_MAPPINGS = 4096,
    PADDING_BYTES = 256,
    MOST_FREED = 1024, /* that are kept from being used again */
    MOST_FREED_BYTES = 64 << 20
};

typedef struct HeapEntry {
    Range range;
    HeapOwner owner;
    HeapMemory memory;             /* none for what was adopted */
    struct HeapEntry *prev, *next; /* among the freed */
} HeapEntry;

void heap_open(Heap *heap, bool padded)
{
    *heap = (Heap){.lock = PTHREAD_MUTEX_INITIALIZER,
                   .padding = padded ? PADDING_BYTES : 0,
                   .kernel_limit = DEFAULT_KERNEL_LIMIT,
                   .pools = {[POOL_KERNEL] = {KERNEL_ALIGNMENT, PAGES_SPARSE},
                             [POOL_SMALL] = {HOST_ALIGNMENT, PAGES_SPARSE},
                             [POOL_LARGE] = {PAGE_BYTES, PAGES_DENSE},
                             [POOL_HIDDEN] = {HOST_ALIGNMENT, PAGES_SPARSE},
                             [POOL_IMAGES] = {PAGE_BYTES, PAGES_SPARSE}}};
}

static bool take_memory(Heap *heap, HeapPool pool, size_t size, bool needs_own_mapping, HeapMemory *memory)
{
    Extents *extents = &heap->pools[pool];
    *memory = (HeapMemory){.size = align_up(size, extents->granule), .pool = pool};
    if (!capacity_take(memory->size))
        return false;
    if (needs_own_mapping || size >= MAX(HUGE_PAGE_BYTES, capacity_total() / MOST_OWN_MAPPINGS))
        memory->data = pages_ensure(&memory->pages, size, extents->use) ? memory->pages.data : NULL;
    else if ((memory->extent = extents_take(extents, size)))
        memory->data = memory->extent->start;
    if (!memory->data)
        capacity_give_back(memory->size);
    return memory->data;
}

static void give_back_memory(Heap *heap, HeapMemory *memory)
{
    if (memory->extent)
        extents_give_back(&heap->pools[memory->pool], memory->extent);
    pages_free(&memory->pages);
    capacity_give_back(memory->size);
    *memory = (HeapMemory){0};
}

static void retire(Heap *heap, HeapEntry *entry)
{
    give_back_memory(heap, &entry->memory);
    free(entry);
}

static void retire_oldest_freed(Heap *heap)
{
    HeapEntry *entry = heap->freed;
    DL_DELETE(heap->freed, entry);
    heap->freed_count--;
    heap->freed_bytes -= entry->range.size;
    retire(heap, entry);
}

/* The memory counts as free at once. Only its addresses are held back. */
static void hold_back(Heap *heap, HeapEntry *entry)
{
    capacity_give_back(entry->memory.size);
    entry->memory.size = 0;
    pages_discard(entry->memory.data, entry->range.size);
    DL_APPEND(heap->freed, entry);
    heap->freed_count++;
    heap->freed_bytes += entry->range.size;
    while (heap->freed_count > MOST_FREED || (heap->freed_count > 1 && heap->freed_bytes > MOST_FREED_BYTES))
        retire_oldest_freed(heap);
}

void heap_close(Heap *heap)
{
    while (heap->freed)
        retire_oldest_freed(heap);
    for (Range *range; (range = ranges_any(&heap->ranges));) {
        ranges_remove(&heap->ranges, range);
        retire(heap, (HeapEntry *)range);
    }
    for (HeapPool pool = 0; pool < POOL_COUNT; pool++)
        extents_free(&heap->pools[pool]);
}

static HeapEntry *new_entry(Heap *heap, HeapOwner owner, size_t size)
{
    HeapPool pool = owner == HEAP_KERNEL         ? POOL_KERNEL
                    : owner == HEAP_HIDDEN       ? POOL_HIDDEN
                    : size < LARGEST_SMALL_BYTES ? POOL_SMALL
                                                 : POOL_LARGE;
    HeapEntry *entry = malloc(sizeof *entry);
    if (!entry || !take_memory(heap, pool, size + heap->padding, false, &entry->memory)) {
        free(entry);
        return NULL;
    }
    entry->range.start = (uintptr_t)entry->memory.data;
    return entry;
}

static size_t charge(HeapOwner owner, size_t size)
{
    return owner == HEAP_KERNEL ? align_up(size, KERNEL_ALIGNMENT) : 0;
}

static void *record(Heap *heap, HeapEntry *entry, HeapOwner owner, size_t size)
{
    if (!entry)
        return NULL;
    entry->owner = owner;
    entry->range.size = size;
    if (!ranges_add(&heap->ranges, &entry->range)) {
        retire(heap, entry);
        return NULL;
    }
    heap->kernel_bytes += charge(owner, size);
    if (owner == HEAP_KERNEL)
        heap->has_served_kernels = true;
    return (void *)entry->range.start;
}

void *heap_allocate(Heap *heap, HeapOwner owner, size_t size)
{
    if (size == 0 || size > SIZE_MAX / 2)
        return NULL;
    pthread_mutex_lock(&heap->lock);
    bool allowed = owner != HEAP_KERNEL || heap->kernel_bytes + charge(owner, size) <= heap->kernel_limit;
    void *address = allowed ? record(heap, new_entry(heap, owner, size), owner, size) : NULL;
    pthread_mutex_unlock(&heap->lock);
    return address;
}

bool heap_adopt(Heap *heap, void *address, size_t size)
{
    HeapEntry *entry = malloc(sizeof *entry);
    if (entry)
        *entry = (HeapEntry){.range.start = (uintptr_t)address};
    pthread_mutex_lock(&heap->lock);
    bool added = record(heap, entry, HEAP_ADOPTED, size);
    pthread_mutex_unlock(&heap->lock);
    return added;
}

bool heap_release(Heap *heap, HeapOwner owner, void *address)
{
    pthread_mutex_lock(&heap->lock);
    HeapEntry *entry = (HeapEntry *)ranges_find(&heap->ranges, (uintptr_t)address, 1);
    bool matches = entry && entry->range.start == (uintptr_t)address && entry->owner == owner;
    if (matches) {
        heap->releases++;
        heap->kernel_bytes -= charge(owner, entry->range.size);
        ranges_remove(&heap->ranges, &entry->range);
        if (heap->on_release)
            heap->on_release(heap->watcher, entry->range.start);
        (heap->padding && owner != HEAP_ADOPTED ? hold_back : retire)(heap, entry);
    }
    pthread_mutex_unlock(&heap->lock);
    return matches;
}

bool heap_take_image_pages(Heap *heap, size_t size, size_t alignment, HeapMemory *memory)
{
    pthread_mutex_lock(&heap->lock);
    bool is_taken = take_memory(heap, POOL_IMAGES, size, alignment > PAGE_BYTES, memory);
    pthread_mutex_unlock(&heap->lock);
    if (memory->extent)
        pages_clear(memory->data, memory->size);
    return is_taken;
}

void heap_give_back_image_pages(Heap *heap, HeapMemory *memory)
{
    if (memory->extent && mprotect(memory->data, memory->size, PROT_READ | PROT_WRITE) != 0)
        memory->extent = NULL; /* the pool cannot use it again */
    pthread_mutex_lock(&heap->lock);
    give_back_memory(heap, memory);
    pthread_mutex_unlock(&heap->lock);
}

bool heap_find_freed(Heap *heap, uintptr_t address, Range *found)
{
    pthread_mutex_lock(&heap->lock);
    const HeapEntry *entry = heap->freed;
    while (entry && address - entry->range.start >= entry->range.size)
        entry = entry->next;
    if (entry)
        *found = entry->range;
    pthread_mutex_unlock(&heap->lock);
    return entry;
}

bool heap_find(Heap *heap, uintptr_t start, size_t size, Range *found)
{
    pthread_mutex_lock(&heap->lock);
    const Range *range = ranges_find(&heap->ranges, start, size);
    if (range)
        *found = *range;
    pthread_mutex_unlock(&heap->lock);
    return range;
}
