/* The state of a running kernel: its dispatch, work-groups and waves. */
#ifndef AMDSIM_WAVE_H
#define AMDSIM_WAVE_H

#include "code_object.h"
#include "instruction.h"
#include "memory.h"

#include <setjmp.h>

typedef enum Fault { FAULT_NONE, FAULT_ADDRESS, FAULT_INSTRUCTION, FAULT_TRAP } Fault;

typedef enum WaveState { WAVE_RUNNING, WAVE_YIELDED, WAVE_AT_BARRIER, WAVE_ENDED } WaveState;

/* How far a wave is between signalling the barrier and getting past its wait. */
typedef enum BarrierState { BARRIER_IDLE, BARRIER_SIGNALLED, BARRIER_COMPLETE } BarrierState;

/* Fields of the MODE register. Rounding and denormals have two bits for f32, then two for f16 and f64. */
enum { MODE_ROUNDING_SHIFT = 0, MODE_DENORMAL_SHIFT = 4, MODE_DX10_CLAMP = 1 << 8, MODE_IEEE = 1 << 9 };
enum { DENORMAL_KEEP_INPUT = 1, DENORMAL_KEEP_OUTPUT = 2 };

typedef struct Dispatch {
    const Gpu *gpu;
    const Kernel *kernel;
    unsigned sgprs, vgprs, agprs;  /* what the descriptor allocates to a wave */
    size_t lds_size, scratch_size; /* of a work-group; of a lane */
    uint64_t executed, slept;      /* instructions and cycles, since the process began */
    Fault fault;
    jmp_buf on_fault;
} Dispatch;

typedef struct WorkGroup {
    uint32_t id[3];
    uint8_t *lds;
    Wave *waves;
    unsigned wave_count;
} WorkGroup;

struct Wave {
    Dispatch *dispatch;
    WorkGroup *group;
    WaveState state;
    BarrierState barrier;
    unsigned lanes;
    uint64_t pc; /* of the next instruction */
    const Instruction *current;
    uint32_t scalars[FIRST_VGPR];
    uint32_t *vectors;
    uint8_t *scratch;
    uint32_t scratch_offset; /* from SCRATCH_BASE */
    bool scc, indexing;
    uint32_t mode;
    Region recent; /* of global memory */
    /* Loads take effect at once. Each also stamps its registers with its number in its counter, and they
       may not be used until s_waitcnt has shown that this number is complete. */
    uint32_t issued[COUNTER_COUNT], complete[COUNTER_COUNT], last_load[COUNTER_COUNT];
    uint32_t stamps[COUNTER_COUNT][REGISTER_COUNT];
};

/* Runs until the wave stops of its own accord, or for at most `limit` instructions. */
void wave_run(Wave *wave, unsigned limit);

/* Prints what happened and where, and ends the dispatch. */
__attribute__((format(printf, 3, 4))) _Noreturn void wave_fail(Wave *wave, Fault fault, const char *format, ...);

/* Executes a copy of an instruction in which the operands whose bit is set in `which` lie `offset`
   registers further on. */
void wave_execute_indexed(Wave *wave, const Instruction *instruction, Execute *execute, unsigned which,
                          unsigned offset);

/* For hints, and for caches, which are not modelled. */
void wave_do_nothing(Wave *wave, const Instruction *instruction);

/* What s_waitcnt does: at most `allowed` operations of the counter remain outstanding. */
void wave_wait(Wave *wave, Counter counter, unsigned allowed);

/* The bits of a scalar operand or a constant. */
uint64_t wave_read_scalar(const Wave *wave, const Operand *operand);
void wave_write_scalar(Wave *wave, const Operand *operand, uint64_t value);

/* The lanes of one of an operand's vector registers. */
static inline uint32_t *wave_vector(const Wave *wave, const Operand *operand, unsigned index)
{
    unsigned first = operand->first;
    unsigned row = first >= FIRST_AGPR ? first - FIRST_AGPR + wave->dispatch->vgprs : first - FIRST_VGPR;
    return wave->vectors + (size_t)(row + index) * wave->lanes;
}

static inline uint64_t wave_mask(const Wave *wave, unsigned first)
{
    return wave->scalars[first] | (wave->lanes == 64 ? (uint64_t)wave->scalars[first + 1] << 32 : 0);
}

static inline uint64_t wave_exec(const Wave *wave)
{
    return wave_mask(wave, REGISTER_EXEC);
}

static inline void wave_set_exec(Wave *wave, uint64_t mask)
{
    wave->scalars[REGISTER_EXEC] = (uint32_t)mask;
    if (wave->lanes == 64)
        wave->scalars[REGISTER_EXEC + 1] = (uint32_t)(mask >> 32);
}

/* The buffer resource by which a kernel reaches scratch memory: its address, swizzling in words, any size, and an index
   that is the lane's number. */
static inline void scratch_resource(const Wave *wave, uint64_t address, uint32_t words[4])
{
    words[0] = (uint32_t)address;
    words[1] = (uint32_t)(address >> 32) | 1U << 31;
    words[2] = UINT32_MAX;
    words[3] = 1U << 23 | (wave->lanes == 64 ? 3U : 2U) << 21;
}

static inline unsigned wave_mode_field(const Wave *wave, unsigned shift, Type type)
{
    return wave->mode >> (shift + (type == TYPE_F32 ? 0 : 2)) & 3;
}

#define FOR_EACH_LANE_IN(lane, mask)                                                                                   \
    for (uint64_t rest = (mask), lane; rest && ((lane) = (uint64_t)__builtin_ctzll(rest), true); rest &= rest - 1)

#endif
