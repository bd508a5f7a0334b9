/* Small allocations are cut from chunks, one size class to a chunk; large ones are mapped on their own. */
#include "device/cpu/heap.h"

#include "device/cpu/pages.h"

#include <stdlib.h>

enum {
    SMALLEST_BYTES = 16,
    HOST_ALIGNMENT = 256,
    CHUNK_BYTES = 1 << 20,
    PADDING_BYTES = 256,
    DEFAULT_KERNEL_LIMIT = 8 << 20 /* as CUDA's */
};

typedef struct Piece {
    Range range;
    HeapOwner owner;
    unsigned size_class; /* HEAP_SIZE_CLASSES if it is in no chunk */
    Pages pages;
    struct Piece *next_spare;
} Piece;

typedef struct Chunk {
    Pages pages;
    size_t used;
    struct Chunk *next;
} Chunk;

void heap_open(Heap *heap, bool padded)
{
    *heap = (Heap){
        .lock = PTHREAD_MUTEX_INITIALIZER, .padding = padded ? PADDING_BYTES : 0, .kernel_limit = DEFAULT_KERNEL_LIMIT};
}

static void retire(Heap *heap, Piece *piece)
{
    if (piece->size_class < HEAP_SIZE_CLASSES) {
        piece->next_spare = heap->spare[piece->size_class];
        heap->spare[piece->size_class] = piece;
    } else {
        pages_free(&piece->pages);
        free(piece);
    }
}

void heap_close(Heap *heap)
{
    for (Range *range; (range = ranges_any(&heap->ranges));) {
        ranges_remove(&heap->ranges, range);
        retire(heap, (Piece *)range);
    }
    for (unsigned i = 0; i < HEAP_SIZE_CLASSES; i++) {
        for (Piece *piece; (piece = heap->spare[i]); free(piece))
            heap->spare[i] = piece->next_spare;
        for (Chunk *chunk; (chunk = heap->chunks[i]); free(chunk)) {
            heap->chunks[i] = chunk->next;
            pages_free(&chunk->pages);
        }
    }
}

static void *cut_from_chunk(Heap *heap, unsigned size_class)
{
    Chunk *chunk = heap->chunks[size_class];
    if (!chunk || chunk->used == chunk->pages.size) {
        size_t size = chunk ? MIN(2 * chunk->pages.size, 64 * CHUNK_BYTES) : CHUNK_BYTES;
        chunk = calloc(1, sizeof *chunk);
        if (!chunk || !pages_ensure(&chunk->pages, size, PAGES_DENSE)) {
            free(chunk);
            return NULL;
        }
        chunk->next = heap->chunks[size_class];
        heap->chunks[size_class] = chunk;
    }
    void *address = chunk->pages.data + chunk->used;
    chunk->used += (size_t)SMALLEST_BYTES << size_class;
    return address;
}

static Piece *take_piece(Heap *heap, size_t size)
{
    unsigned size_class = 0;
    while (size_class < HEAP_SIZE_CLASSES && (size_t)SMALLEST_BYTES << size_class < size)
        size_class++;
    bool is_small = size_class < HEAP_SIZE_CLASSES;
    Piece *piece = is_small ? heap->spare[size_class] : NULL;
    if (piece) {
        heap->spare[size_class] = piece->next_spare;
        return piece;
    }
    if (!(piece = calloc(1, sizeof *piece)))
        return NULL;
    piece->size_class = size_class;
    if (is_small)
        piece->range.start = (uintptr_t)cut_from_chunk(heap, size_class);
    else if (pages_ensure(&piece->pages, size, PAGES_DENSE))
        piece->range.start = (uintptr_t)piece->pages.data;
    if (piece->range.start)
        return piece;
    free(piece);
    return NULL;
}

static size_t charge(HeapOwner owner, size_t size)
{
    return owner == HEAP_KERNEL ? align_up(size, SMALLEST_BYTES) : 0;
}

static void *record(Heap *heap, Piece *piece, HeapOwner owner, size_t size)
{
    if (!piece)
        return NULL;
    piece->owner = owner;
    piece->range.size = size;
    if (!ranges_add(&heap->ranges, &piece->range)) {
        retire(heap, piece);
        return NULL;
    }
    heap->kernel_bytes += charge(owner, size);
    return (void *)piece->range.start;
}

void *heap_allocate(Heap *heap, HeapOwner owner, size_t size)
{
    if (size == 0 || size > SIZE_MAX / 2)
        return NULL;
    size_t room = MAX(size + heap->padding, owner == HEAP_HOST ? HOST_ALIGNMENT : 0);
    pthread_mutex_lock(&heap->lock);
    bool allowed = owner != HEAP_KERNEL || heap->kernel_bytes + charge(owner, size) <= heap->kernel_limit;
    void *address = allowed ? record(heap, take_piece(heap, room), owner, size) : NULL;
    pthread_mutex_unlock(&heap->lock);
    return address;
}

bool heap_adopt(Heap *heap, void *address, size_t size)
{
    Piece *piece = malloc(sizeof *piece);
    if (piece)
        *piece = (Piece){.range.start = (uintptr_t)address, .size_class = HEAP_SIZE_CLASSES};
    pthread_mutex_lock(&heap->lock);
    bool added = record(heap, piece, HEAP_ADOPTED, size);
    pthread_mutex_unlock(&heap->lock);
    return added;
}

bool heap_release(Heap *heap, HeapOwner owner, void *address)
{
    pthread_mutex_lock(&heap->lock);
    Piece *piece = (Piece *)ranges_find(&heap->ranges, (uintptr_t)address, 1);
    bool matches = piece && piece->range.start == (uintptr_t)address && piece->owner == owner;
    if (matches) {
        heap->releases++;
        heap->kernel_bytes -= charge(owner, piece->range.size);
        ranges_remove(&heap->ranges, &piece->range);
        retire(heap, piece);
    }
    pthread_mutex_unlock(&heap->lock);
    return matches;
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
