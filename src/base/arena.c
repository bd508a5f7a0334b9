#include "base/arena.h"

#include "base/log.h"
#include "base/parallel.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { SMALLEST_CHUNK = 16 << 10, LARGEST_CHUNK = 8 << 20, HUGE_PAGE = 2 << 20, ALIGNMENT = 8 };

#ifdef __SANITIZE_ADDRESS__
#define HUGE_CHUNK SIZE_MAX
#else
#define HUGE_CHUNK (1 << 20)
#endif

struct ArenaChunk {
    struct ArenaChunk *previous;
    _Alignas(ALIGNMENT) char bytes[];
};

void arena_free(Arena *arena)
{
    while (arena->chunks) {
        struct ArenaChunk *previous = arena->chunks->previous;
        free(arena->chunks);
        arena->chunks = previous;
    }
    *arena = (Arena){.exit = arena->exit};
}

Arena arena_for_thread(size_t expected_bytes)
{
    return (Arena){.reserved = 2 * expected_bytes};
}

void arena_adopt(Arena *arena, Arena *other)
{
    struct ArenaChunk **oldest = &other->chunks;
    while (*oldest)
        oldest = &(*oldest)->previous;
    *oldest = arena->chunks;
    arena->chunks = other->chunks;
    *other = (Arena){0};
}

gpulink_status arena_guard(Arena *arena, gpulink_log *log, gpulink_status (*body)(void *context), void *context)
{
    jmp_buf exit, *outer = arena->exit;
    arena->exit = &exit;
    if (setjmp(exit)) {
        arena->exit = outer;
        return arena->failure == GPULINK_ERROR_OUT_OF_MEMORY ? log_out_of_memory(log) : arena->failure;
    }
    gpulink_status status = body(context);
    arena->exit = outer;
    return status;
}

void arena_fail(Arena *arena, gpulink_status status)
{
    arena->failure = status;
    longjmp(*arena->exit, 1);
}

/* Faulting in small pages would take longer than parsing a large module does, and freeing them is slow too. So a large
 * chunk is made of whole huge pages. What lies before the first of them is never touched. */
static size_t whole_pages(size_t size)
{
    return size < HUGE_CHUNK ? size : align_up(size, HUGE_PAGE);
}

static char *add_chunk(Arena *arena, size_t size)
{
    bool is_huge = size >= HUGE_CHUNK;
    struct ArenaChunk *chunk = calloc(1, sizeof *chunk + whole_pages(size) + (is_huge ? HUGE_PAGE : 0));
    if (!chunk)
        arena_fail(arena, GPULINK_ERROR_OUT_OF_MEMORY);
    chunk->previous = arena->chunks;
    arena->chunks = chunk;
    arena->reserved += size;
    if (!is_huge)
        return chunk->bytes;
    char *start = chunk->bytes + (-(uintptr_t)chunk->bytes & (HUGE_PAGE - 1));
    madvise(start, whole_pages(size), MADV_HUGEPAGE);
    return start;
}

void *arena_alloc(Arena *arena, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > PTRDIFF_MAX / 2)
        arena_fail(arena, GPULINK_ERROR_OUT_OF_MEMORY);
#ifdef __SANITIZE_ADDRESS__
    return add_chunk(arena, total); /* so that the sanitizer sees where each allocation ends */
#endif
    total = align_up(MAX(total, 1), ALIGNMENT);
    if (total > (size_t)(arena->end - arena->next)) {
        size_t chunk_size = whole_pages(MIN(MAX(arena->reserved / 2, SMALLEST_CHUNK), LARGEST_CHUNK));
        /* A large request gets a chunk of its own, so that the current one is not abandoned. */
        if (total > chunk_size / 4)
            return add_chunk(arena, total);
        arena->next = add_chunk(arena, chunk_size);
        arena->end = arena->next + chunk_size;
    }
    arena->next += total;
    return arena->next - total;
}

void *arena_copy(Arena *arena, const void *data, size_t size)
{
    void *copy = arena_alloc(arena, size + 1, 1);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_string(Arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text));
}

char *arena_vprintf(Arena *arena, const char *format, va_list arguments)
{
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    size_t size = (size_t)MAX(length, 0) + 1;
    char *text = arena_alloc(arena, size, 1);
    vsnprintf(text, size, format, arguments);
    return text;
}

char *arena_printf(Arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_grow(Arena *arena, const void *items, size_t *capacity, size_t item_size)
{
    size_t larger = *capacity ? *capacity * 2 : 4;
    void *grown = arena_alloc(arena, larger, item_size);
    if (*capacity)
        memcpy(grown, items, *capacity * item_size);
    *capacity = larger;
    return grown;
}
