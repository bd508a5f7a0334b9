/* A Patricia tree over the keys. Joining two trees returns every subtree that needs no change as it is, and stops at
 * subtrees that both share. So passing knowledge down a chain of a million blocks costs a path for each, and not a copy
 * of all that came before. */
#include "device/cpu/check/knowledge.h"

#include <stdatomic.h>
#include <stdlib.h>

struct Knowledge {
    atomic_size_t references;
    uint64_t prefix; /* a leaf's key; or the bits above `bit`, which all keys below share */
    uint64_t bit;    /* that tells the two sides apart; 0 for a leaf */
    Knowledge *sides[2];
    uint32_t times[]; /* a leaf's */
};

static Knowledge *retain(Knowledge *node)
{
    if (node)
        atomic_fetch_add_explicit(&node->references, 1, memory_order_relaxed);
    return node;
}

static void release(Knowledge *node)
{
    if (!node || atomic_fetch_sub_explicit(&node->references, 1, memory_order_acq_rel) > 1)
        return;
    release(node->sides[0]);
    release(node->sides[1]);
    free(node);
}

/* If memory is short, the knowledge is lost. */
static Knowledge *new_leaf(uint64_t key, const uint32_t *times)
{
    Knowledge *leaf = malloc(sizeof *leaf + CPU_WARP_LANES * sizeof *times);
    if (leaf) {
        *leaf = (Knowledge){1, key};
        memcpy(leaf->times, times, CPU_WARP_LANES * sizeof *times);
    }
    return leaf;
}

static uint64_t bits_above(uint64_t key, uint64_t bit)
{
    return key & ~(bit | (bit - 1));
}

/* Takes over the references to the sides. */
static Knowledge *new_branch(uint64_t prefix, uint64_t bit, Knowledge *low, Knowledge *high)
{
    Knowledge *branch = low && high ? malloc(sizeof *branch) : NULL;
    if (branch) {
        *branch = (Knowledge){1, bits_above(prefix, bit), bit, {low, high}};
    } else {
        release(low);
        release(high);
    }
    return branch;
}

static Knowledge *join_leaves(Knowledge *a, Knowledge *b)
{
    uint32_t times[CPU_WARP_LANES];
    for (unsigned lane = 0; lane < CPU_WARP_LANES; lane++)
        times[lane] = MAX(a->times[lane], b->times[lane]);
    if (memcmp(times, a->times, sizeof times) == 0)
        return retain(a);
    return memcmp(times, b->times, sizeof times) == 0 ? retain(b) : new_leaf(a->prefix, times);
}

/* A branch like `a` with these sides; `a` or `b` itself if it has them already. */
static Knowledge *with_sides(Knowledge *a, Knowledge *b, Knowledge *low, Knowledge *high)
{
    Knowledge *same = a->sides[0] == low && a->sides[1] == high   ? a
                      : b->sides[0] == low && b->sides[1] == high ? b
                                                                  : NULL;
    if (!same)
        return new_branch(a->prefix, a->bit, low, high);
    release(low);
    release(high);
    return retain(same);
}

/* Returns a new reference. */
static Knowledge *join(Knowledge *a, Knowledge *b)
{
    if (a == b || !a || !b)
        return retain(a ? a : b);
    if (a->bit < b->bit)
        return join(b, a);
    if (a->bit == b->bit && a->prefix == b->prefix)
        return a->bit ? with_sides(a, b, join(a->sides[0], b->sides[0]), join(a->sides[1], b->sides[1]))
                      : join_leaves(a, b);
    if (a->bit > b->bit && bits_above(b->prefix, a->bit) == a->prefix) {
        bool is_high = b->prefix & a->bit;
        return with_sides(a, a, join(a->sides[0], is_high ? NULL : b), join(a->sides[1], is_high ? b : NULL));
    }
    uint64_t bit = 1ull << (63 - __builtin_clzll(a->prefix ^ b->prefix));
    return a->prefix & bit ? new_branch(a->prefix, bit, retain(b), retain(a))
                           : new_branch(a->prefix, bit, retain(a), retain(b));
}

uint32_t knowledge_time(const Knowledge *knowledge, uint64_t key, unsigned lane)
{
    while (knowledge && knowledge->bit)
        knowledge = knowledge->sides[(key & knowledge->bit) != 0];
    return knowledge && knowledge->prefix == key ? knowledge->times[lane] : 0;
}

void knowledge_learn(Knowledge **knowledge, Knowledge *more)
{
    if (!more || more == *knowledge)
        return;
    Knowledge *joined = join(more, *knowledge);
    release(*knowledge);
    *knowledge = joined;
}

void knowledge_add(Knowledge **knowledge, uint64_t key, const uint32_t times[CPU_WARP_LANES])
{
    Knowledge *leaf = new_leaf(key, times);
    knowledge_learn(knowledge, leaf);
    release(leaf);
}

void knowledge_set(Knowledge **knowledge, Knowledge *other)
{
    Knowledge *old = *knowledge;
    if (old == other)
        return;
    *knowledge = retain(other);
    release(old);
}
