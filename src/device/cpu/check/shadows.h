/* What the checker keeps for each piece of memory: who has accessed it, and which bytes are written. */
#ifndef GPULINK_DEVICE_CPU_CHECK_SHADOWS_H
#define GPULINK_DEVICE_CPU_CHECK_SHADOWS_H

#include "base/buffer.h"
#include "device/cpu/check/stamps.h"
#include "device/cpu/heap.h"

enum { LINE_SHIFT = 7, LINE_BYTES = 1 << LINE_SHIFT, WORD_SHIFT = 2, KEPT_ACCESSES = 3 };

/* The last write, and two accesses since. */
typedef struct Cell {
    Stamp stamps[KEPT_ACCESSES];
    AccessSite sites[KEPT_ACCESSES];
    uint32_t readers; /* warps that have made the same read as the latest, in its block and since a barrier */
} Cell;

/* The shadow of 128 bytes. While only whole warps have accessed it, with as many words for each lane in order,
 * one cell stands for all words: the stamps of lane N's are its own plus N. Otherwise each word has a cell, or each
 * half or byte. */
typedef struct ShadowLine {
    Cell whole;
    Cell *cells;
    uint32_t user;      /* the launch, or for shared memory the cluster, that it describes; to any other it is empty */
    uint8_t cell_count; /* 0 while `whole` serves */
    uint8_t lane_shift; /* the logarithm of a lane's words, for `whole` */
    uint8_t cell_capacity; /* kept from one user to the next */
    atomic_bool is_locked;
} ShadowLine;

/* Added to the user of a line that also has stamps of other launches. */
#define SEVERAL_USERS (1u << 31)

/* Reads of one allocation that some host threads have put off recording. */
typedef struct ReadLog {
    _Alignas(64) atomic_bool is_locked;
    uint32_t launch_id;
    size_t room; /* in that launch */
    Buffer entries;
    size_t measured_bytes;
    uintptr_t start, end; /* of what so many bytes of entries have read */
} ReadLog;

enum { READ_LOGS = 16 };

/* The shadow of an allocation, or of a block's shared memory. Offsets count from its start, rounded down to a line. */
typedef struct Shadow {
    Range range;
    _Atomic(ShadowLine *) lines;  /* made when a kernel first comes */
    uint64_t *written;            /* a bit for each byte; NULL if all count as initialised */
    atomic_size_t written_prefix; /* all bytes below this offset are written */
    ReadLog *read_logs;           /* made with the lines, for global memory */
    /* The last launch to write here, and the last that has also recorded all reads from before. */
    atomic_uint_least32_t writer, settled_writer;
    atomic_uint_fast64_t freed_at; /* the number in the order of launches of a free in a stream, or 0 */
    size_t line_capacity;
    bool is_shared;
    atomic_bool has_cells;
    struct Shadow *next_retired;
} Shadow;

static inline size_t shadow_offset(const Shadow *shadow, uintptr_t address)
{
    return address - (shadow->range.start & -(uintptr_t)LINE_BYTES);
}

/* Fits a block's shadow to its memory, none of which is initialised. False if memory is short. */
bool shadow_reset_shared(Shadow *shadow, const void *start, size_t size);
void shadow_extend_prefix(Shadow *shadow);

enum { BITMAP_WORD_BITS = 64 };

/* The bits of that word of a bitmap which stand for the offsets from `first` up to `end`. It has some of them. */
static inline uint64_t bits_of_span(size_t word, size_t first, size_t end)
{
    uint64_t bits = word * BITMAP_WORD_BITS < first ? UINT64_MAX << first % BITMAP_WORD_BITS : UINT64_MAX;
    return (word + 1) * BITMAP_WORD_BITS > end ? bits & UINT64_MAX >> -end % BITMAP_WORD_BITS : bits;
}

/* Marks some bytes of one word of the bitmap, or the bytes between two offsets. */
void shadow_mark_bits(const Shadow *shadow, size_t word, uint64_t bits, bool is_written);
void shadow_mark_written(const Shadow *shadow, size_t first, size_t end);
void shadow_free_contents(Shadow *shadow);

#endif
