/* The shadows of allocations. Their arrays come from calloc, whose pages take memory only where kernels touch them. */
#include "device/cpu/check/state.h"

#include <limits.h>
#include <stdlib.h>

static size_t line_count(Range range)
{
    return howmany(range.start % LINE_BYTES + range.size, LINE_BYTES);
}

static uint64_t *new_bitmap(Range range)
{
    return calloc(line_count(range) + 1, LINE_BYTES / CHAR_BIT);
}

void shadow_free_contents(Shadow *shadow)
{
    ShadowLine *lines = shadow->lines;
    for (size_t i = 0; lines && shadow->has_cells && i < shadow->line_capacity; i++)
        free(lines[i].cells);
    for (size_t i = 0; shadow->read_logs && i < READ_LOGS; i++)
        buffer_free(&shadow->read_logs[i].entries);
    free(shadow->read_logs);
    free(lines);
    free(shadow->written);
    *shadow = (Shadow){0};
}

bool shadow_reset_shared(Shadow *shadow, const void *start, size_t size)
{
    Range range = {(uintptr_t)start, size};
    if (shadow->line_capacity <= line_count(range)) {
        shadow_free_contents(shadow);
        shadow->lines = calloc(line_count(range) + 1, sizeof(ShadowLine));
        shadow->written = new_bitmap(range);
        shadow->line_capacity = shadow->lines && shadow->written ? line_count(range) + 1 : 0;
    }
    shadow->range = range;
    shadow->is_shared = true;
    atomic_store_explicit(&shadow->written_prefix, 0, memory_order_relaxed);
    if (shadow->line_capacity)
        memset(shadow->written, 0, (line_count(range) + 1) * LINE_BYTES / CHAR_BIT);
    return shadow->line_capacity;
}

static size_t end_offset(const Shadow *shadow)
{
    return shadow->range.size + shadow->range.start % LINE_BYTES;
}

static size_t longest_prefix(const Shadow *shadow)
{
    size_t prefix = atomic_load_explicit(&shadow->written_prefix, memory_order_relaxed);
    if (prefix >= end_offset(shadow))
        return prefix;
    size_t word = prefix / BITMAP_WORD_BITS;
    uint64_t bits; /* the bitmap ends with a word that stays zero */
    while ((bits = __atomic_load_n(&shadow->written[word], __ATOMIC_RELAXED)) == UINT64_MAX)
        word++;
    return word * BITMAP_WORD_BITS + __builtin_ctzll(~bits);
}

void shadow_extend_prefix(Shadow *shadow)
{
    atomic_store_explicit(&shadow->written_prefix, longest_prefix(shadow), memory_order_relaxed);
}

void shadow_mark_bits(const Shadow *shadow, size_t word, uint64_t bits, bool is_written)
{
    uint64_t *place = &shadow->written[word], old = __atomic_load_n(place, __ATOMIC_RELAXED);
    uint64_t wanted = is_written ? old | bits : old & ~bits;
    if (wanted == old)
        return;
    if (shadow->is_shared || bits == UINT64_MAX)
        __atomic_store_n(place, wanted, __ATOMIC_RELAXED);
    else if (is_written)
        __atomic_fetch_or(place, bits, __ATOMIC_RELAXED);
    else
        __atomic_fetch_and(place, ~bits, __ATOMIC_RELAXED);
}

void shadow_mark_written(const Shadow *shadow, size_t first, size_t end)
{
    for (size_t word = first / BITMAP_WORD_BITS; word * BITMAP_WORD_BITS < end; word++)
        shadow_mark_bits(shadow, word, bits_of_span(word, first, end), true);
}

/* ---- Global memory. The caller of the static functions holds the checker's lock. ---- */

static Shadow *add_shadow(Checker *checker, Range range, bool is_fresh)
{
    Shadow *shadow = calloc(1, sizeof *shadow);
    if (!shadow)
        return NULL;
    shadow->range = range;
    shadow->written_prefix = is_fresh ? 0 : SIZE_MAX;
    shadow->written = is_fresh ? new_bitmap(range) : NULL;
    if ((shadow->written || !is_fresh) && ranges_add(&checker->shadows, &shadow->range))
        return shadow;
    free(shadow->written);
    free(shadow);
    return NULL;
}

void shadows_free_retired(Checker *checker)
{
    for (Shadow *shadow; !checker->running && (shadow = checker->retired); free(shadow)) {
        checker->retired = shadow->next_retired;
        shadow_free_contents(shadow);
    }
}

void shadows_retire(void *context, uintptr_t start)
{
    Checker *checker = context;
    pthread_mutex_lock(&checker->lock);
    Shadow *shadow = (Shadow *)ranges_find(&checker->shadows, start, 1);
    if (shadow) {
        ranges_remove(&checker->shadows, &shadow->range);
        shadow->next_retired = checker->retired;
        checker->retired = shadow;
        checker->retirements++;
    }
    shadows_free_retired(checker);
    pthread_mutex_unlock(&checker->lock);
}

bool checker_note_fresh(Checker *checker, void *address, size_t size)
{
    pthread_mutex_lock(&checker->lock);
    bool is_added = add_shadow(checker, (Range){(uintptr_t)address, size}, true);
    pthread_mutex_unlock(&checker->lock);
    return is_added;
}

bool shadows_show_all_written(Checker *checker, Range allocation, bool remembers)
{
    pthread_mutex_lock(&checker->lock);
    Shadow *shadow = (Shadow *)ranges_find(&checker->shadows, allocation.start, 1);
    if (shadow && remembers && checker->running == 1)
        shadow_extend_prefix(shadow);
    bool is_written = !shadow || longest_prefix(shadow) >= end_offset(shadow);
    pthread_mutex_unlock(&checker->lock);
    return is_written;
}

/* The bits for the 64 bytes from this offset on. */
static uint64_t written_from(const Shadow *shadow, size_t offset)
{
    const uint64_t *word = &shadow->written[offset / BITMAP_WORD_BITS];
    unsigned shift = offset % BITMAP_WORD_BITS;
    uint64_t low = __atomic_load_n(word, __ATOMIC_RELAXED), high = __atomic_load_n(word + 1, __ATOMIC_RELAXED);
    return shift ? low >> shift | high << (BITMAP_WORD_BITS - shift) : low;
}

static void copy_bitmap(Checker *checker, Shadow *to, size_t first, size_t end, const Shadow *from, size_t source)
{
    for (size_t word = first / BITMAP_WORD_BITS; word * BITMAP_WORD_BITS < end; word++) {
        size_t start = MAX(first, word * BITMAP_WORD_BITS);
        uint64_t span = bits_of_span(word, first, end);
        uint64_t written = written_from(from, source + start - first) << start % BITMAP_WORD_BITS;
        shadow_mark_bits(to, word, span & written, true);
        shadow_mark_bits(to, word, span & ~written, false);
        if (span & ~written) {
            to->written_prefix = MIN(to->written_prefix, start);
            checker->has_copied_unwritten = true;
        }
    }
}

static size_t bytes_from(const Shadow *shadow, uintptr_t address)
{
    return shadow->range.start + shadow->range.size - address;
}

void shadows_copy_written(Checker *checker, uintptr_t destination, uintptr_t source, size_t size)
{
    pthread_mutex_lock(&checker->lock);
    Shadow *to = (Shadow *)ranges_find(&checker->shadows, destination, 1);
    const Shadow *from = (const Shadow *)ranges_find(&checker->shadows, source, 1);
    if (to && to->written) {
        size_t first = shadow_offset(to, destination), end = first + MIN(size, bytes_from(to, destination));
        bool overlaps = destination - source < size;
        if (from && from->written && size <= bytes_from(from, source) && !overlaps)
            copy_bitmap(checker, to, first, end, from, shadow_offset(from, source));
        else
            shadow_mark_written(to, first, end);
        shadow_extend_prefix(to);
    }
    pthread_mutex_unlock(&checker->lock);
}

static bool is_freed_for(const Shadow *shadow, const Actor *actor)
{
    return shadow && shadow->freed_at && shadow->freed_at < actor->cluster->launch->record.order.number;
}

bool is_freed_in_stream(const Actor *actor, uintptr_t address, Range *allocation)
{
    Checker *checker = actor->cluster->launch->checker;
    pthread_mutex_lock(&checker->lock);
    const Shadow *shadow = (const Shadow *)ranges_find(&checker->shadows, address, 1);
    bool is_freed = is_freed_for(shadow, actor);
    if (is_freed)
        *allocation = shadow->range;
    pthread_mutex_unlock(&checker->lock);
    return is_freed;
}

static Shadow *find_shadow(const Actor *actor, uintptr_t address)
{
    Checker *checker = actor->cluster->launch->checker;
    Range range;
    if (!heap_find(checker->heap, address, 1, &range))
        return NULL;
    pthread_mutex_lock(&checker->lock);
    Shadow *shadow = (Shadow *)ranges_find(&checker->shadows, address, 1);
    shadow = shadow ? shadow : add_shadow(checker, range, false);
    if (shadow && !shadow->read_logs &&
        (shadow->read_logs = aligned_alloc(_Alignof(ReadLog), READ_LOGS * sizeof(ReadLog))))
        memset(shadow->read_logs, 0, READ_LOGS * sizeof(ReadLog));
    if (shadow && shadow->read_logs && !shadow->lines) {
        shadow->line_capacity = line_count(shadow->range);
        shadow->lines = calloc(shadow->line_capacity, sizeof(ShadowLine));
    }
    pthread_mutex_unlock(&checker->lock);
    if (!shadow || !shadow->lines)
        actor_lacks_memory(actor);
    return is_freed_for(shadow, actor) ? NULL : shadow;
}

void forget_retired_shadows(CheckedCluster *cluster)
{
    uint64_t retirements = atomic_load_explicit(&cluster->launch->checker->retirements, memory_order_relaxed);
    if (cluster->shadows_as_of != retirements)
        memset((void *)cluster->shadows, 0, sizeof cluster->shadows);
    cluster->shadows_as_of = retirements;
}

Shadow *shadow_of_global(const Actor *actor, uintptr_t address)
{
    CheckedCluster *cluster = actor->cluster;
    forget_retired_shadows(cluster);
    Shadow *shadow = cached_shadow(cluster, address);
    if (!shadow && (shadow = find_shadow(actor, address))) {
        memmove((void *)(cluster->shadows + 1), (void *)cluster->shadows, sizeof cluster->shadows - sizeof(Shadow *));
        cluster->shadows[0] = shadow;
    }
    return shadow;
}
