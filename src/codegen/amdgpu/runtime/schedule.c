/* The heart of a kernel whose lanes take turns (see scheduler.c). Every lane of the wave comes here together, each with
 * what it waits for, and the operations whose lanes have all come are carried out. */
#include "codegen/amdgpu/runtime/runtime.h"

uint64_t wave_ballot(bool predicate) NAMED(RUNTIME_WAVE_BALLOT);
uint64_t take_turn(Wait wait, uint32_t mask, uint32_t value, uint32_t lane) NAMED(RUNTIME_TAKE_TURN);

static uint32_t own_warp(uint64_t wave)
{
    return (uint32_t)(wave >> (lane_in_wave() & 32));
}

/* The lanes of this warp that wait for the same operation with the same mask. */
static uint32_t companions(Wait wait, uint32_t mask)
{
    uint32_t found = 0;
    for (uint64_t left = wave_ballot(wait >= WAIT_SHUFFLE && wait <= WAIT_WARP); left;) {
        uint32_t first = (uint32_t)__builtin_ctzll(left);
        uint32_t first_wait = __builtin_amdgcn_readlane(wait, first),
                 first_mask = __builtin_amdgcn_readlane(mask, first);
        bool is_alike = wait == first_wait && mask == first_mask;
        uint64_t alike = wave_ballot(is_alike);
        found = is_alike ? own_warp(alike) : found;
        left &= ~alike;
    }
    return found;
}

uint64_t take_turn(Wait wait, uint32_t mask, uint32_t value, uint32_t lane)
{
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
    uint64_t live = wave_ballot(wait != WAIT_EXITED);
    uint32_t missing = mask & own_warp(live) & ~companions(wait, mask);
    uint32_t shuffled = shuffle(~0u, value, lane), votes = own_warp(wave_ballot(value != 0)) & own_warp(live) & mask;
    bool is_ready = wait == WAIT_NOTHING || (wait <= WAIT_WARP && !missing);
    if (live && live == wave_ballot(wait == WAIT_BLOCK)) {
        barrier(0, 0, true);
        is_ready = wait == WAIT_BLOCK;
    }
    return (wait == WAIT_SHUFFLE ? shuffled : votes) | (uint64_t)is_ready << TURN_READY_BIT |
           (uint64_t)(live != 0) << TURN_WAVE_LIVES_BIT;
}
