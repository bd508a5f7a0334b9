/* Barriers that AMD's one hardware barrier cannot express: those for some of a block's warps, and those that count. */
#include "codegen/amdgpu/runtime/runtime.h"

typedef struct Barrier {
    uint8_t warps, unused;
    uint16_t votes;  /* so far */
    uint16_t result; /* the votes of the last round */
    uint16_t round;
} Barrier;

typedef struct Counters {
    uint64_t barriers[RUNTIME_NAMED_BARRIERS];
    uint32_t block_votes;
} Counters;

void clear_barriers(SHARED Counters *counters) NAMED(RUNTIME_CLEAR_BARRIERS);
uint32_t named_barrier(SHARED Counters *counters, uint32_t number, uint32_t threads, bool waits, bool vote)
    NAMED(RUNTIME_BARRIER);
uint32_t count_block(SHARED Counters *counters, bool aligned, bool vote) NAMED(RUNTIME_COUNT_BLOCK);

static bool leads(uint32_t members)
{
    return lane_in_wave() % 32 == (uint32_t)__builtin_ctz(members);
}

void clear_barriers(SHARED Counters *counters)
{
    if (lane_in_wave() == 0) {
#pragma unroll
        for (int i = 0; i < RUNTIME_NAMED_BARRIERS; i++)
            counters->barriers[i] = 0;
        counters->block_votes = 0;
    }
    barrier(0, 0, true);
}

/* Returns the round that the warp has joined. */
static uint32_t arrive(SHARED uint64_t *word, uint32_t warps, uint32_t votes)
{
    uint64_t old = __scoped_atomic_load_n(word, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP), new;
    do {
        Barrier state = __builtin_bit_cast(Barrier, old);
        state.warps++;
        state.votes += votes;
        if (state.warps >= warps)
            state = (Barrier){.result = state.votes, .round = state.round + 1};
        new = __builtin_bit_cast(uint64_t, state);
    } while (!__scoped_atomic_compare_exchange_n(word, &old, new, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                                 __MEMORY_SCOPE_WRKGRP));
    return __builtin_bit_cast(Barrier, old).round;
}

/* From the hidden arguments. clang's built-ins for this ask a device library which version of them there is. */
static uint32_t block_threads(void)
{
    enum { HIDDEN_GROUP_SIZE = 12 };
    const __attribute__((address_space(4))) uint16_t *size = __builtin_amdgcn_implicitarg_ptr() + HIDDEN_GROUP_SIZE;
    return (uint32_t)size[0] * size[1] * size[2];
}

uint32_t named_barrier(SHARED Counters *counters, uint32_t number, uint32_t threads, bool waits, bool vote)
{
    SHARED uint64_t *word = &counters->barriers[number];
    if (threads == 0)
        threads = block_threads();
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    uint32_t members = ballot(~0u, true), votes = (uint32_t)__builtin_popcount(ballot(~0u, vote)), round = 0;
    if (leads(members))
        round = arrive(word, (threads + 31) / 32, votes);
    if (!waits)
        return 0;
    round = shuffle(~0u, round, (uint32_t)__builtin_ctz(members));
    Barrier state;
    do {
        __builtin_amdgcn_s_sleep(1);
        state = __builtin_bit_cast(Barrier, __scoped_atomic_load_n(word, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP));
    } while (ballot(~0u, state.round == round));
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
    return state.result;
}

/* Each warp takes its votes out again, which spares a third barrier. */
uint32_t count_block(SHARED Counters *counters, bool aligned, bool vote)
{
    uint32_t voters = ballot(~0u, vote), votes = (uint32_t)__builtin_popcount(voters);
    bool reports = voters && leads(voters);
    if (reports)
        __scoped_atomic_fetch_add(&counters->block_votes, votes, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP);
    barrier(0, 0, aligned);
    uint32_t total = counters->block_votes;
    barrier(0, 0, aligned);
    if (reports)
        __scoped_atomic_fetch_sub(&counters->block_votes, votes, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP);
    return total;
}
