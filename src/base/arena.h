/* Memory that is freed all at once. Allocation never returns NULL: it leaves the running arena_guard instead, so code
 * under a guard keeps all its state in the arena or in an object that the guard's caller frees, and holds no lock
 * while it allocates. One thread uses an arena at a time. */
#ifndef GPULINK_BASE_ARENA_H
#define GPULINK_BASE_ARENA_H

#include "base/common.h"

#include <setjmp.h>
#include <stdarg.h>

/* Zero is an empty arena. */
typedef struct Arena {
    struct ArenaChunk *chunks;
    char *next, *end;
    size_t reserved;
    jmp_buf *exit;
    gpulink_status failure;
} Arena;

void arena_free(Arena *arena);

/* Returns what `body` returns, or the status given to arena_fail. Guards nest. Want of memory is logged. */
gpulink_status arena_guard(Arena *arena, gpulink_log *log, gpulink_status (*body)(void *context), void *context);

/* Leaves the innermost guard. */
__attribute__((noreturn)) void arena_fail(Arena *arena, gpulink_status status);

/* Zeroed, and aligned to 8. */
__attribute__((returns_nonnull)) void *arena_alloc(Arena *arena, size_t count, size_t size);
#define ARENA_NEW(arena, Type) ((Type *)arena_alloc(arena, 1, sizeof(Type)))
#define ARENA_ARRAY(arena, Type, count) ((Type *)arena_alloc(arena, count, sizeof(Type)))

/* The copy is followed by a NUL, so this also makes strings. */
__attribute__((returns_nonnull)) void *arena_copy(Arena *arena, const void *data, size_t size);
char *arena_string(Arena *arena, const char *text);
char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2);
char *arena_vprintf(Arena *arena, const char *format, va_list arguments);

/* A growing array in an arena; zero is empty. A push may move the items, and evaluates its arguments twice. */
#define VECTOR(Type)                                                                                                   \
    struct {                                                                                                           \
        Type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }
#define VECTOR_PUSH(arena, vector, ...)                                                                                \
    do {                                                                                                               \
        if ((vector).count == (vector).capacity)                                                                       \
            (vector).items = (__typeof__((vector).items))arena_grow(arena, (vector).items, &(vector).capacity,         \
                                                                    sizeof *(vector).items);                           \
        (vector).items[(vector).count] = (__VA_ARGS__);                                                                \
        (vector).count++;                                                                                              \
    } while (0)
/* `item` points at each element in turn. */
#define VECTOR_EACH(item, vector)                                                                                      \
    for (__typeof__(*(vector).items) *item = (vector).items; item && item != (vector).items + (vector).count; item++)

void *arena_grow(Arena *arena, const void *items, size_t *capacity, size_t item_size);

#endif
