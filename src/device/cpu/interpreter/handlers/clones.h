/* The handlers in this folder are loops over 32 lanes, which the compiler turns into vector code. The build compiles
 * them once for each clone of host/lanes.h, with CLONE set to its number, and never with sanitizers: like wide code,
 * they make a kernel's own accesses, wild and racing ones too. */
#ifndef GPULINK_DEVICE_CPU_INTERPRETER_HANDLERS_CLONES_H
#define GPULINK_DEVICE_CPU_INTERPRETER_HANDLERS_CLONES_H

#include "device/cpu/interpreter/warps.h"
#include "host/lanes.h"

#ifndef CLONE
#define CLONE 0
#endif

#define X(bits)                                                                                                        \
    void install_arithmetic_##bits(HandlerTable *table);                                                               \
    void install_control_##bits(HandlerTable *table);                                                                  \
    void install_memory_##bits(HandlerTable *table);                                                                   \
    void install_surveys_##bits(HandlerTable *table);                                                                  \
    void install_turns_##bits(HandlerTable *table);                                                                    \
    void install_atomics_##bits(HandlerTable *table);
X(0)
HOST_CLONES(X)
#undef X

#define JOIN_NAME(name, bits) name##_##bits
#define CLONE_NAME(name, bits) JOIN_NAME(name, bits)
#define CLONED(name) CLONE_NAME(name, CLONE)

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define ROW(Type, offset) ((const Type *)__builtin_assume_aligned(frame + (offset), 64))
#define RESULT(Type) ((Type *)__builtin_assume_aligned(result, 64))

/* A result may be the same row as an operand, but overlaps none otherwise. */
#ifdef __clang__
#define ALL_LANES(lane) _Pragma("clang loop vectorize(assume_safety)") EACH_LANE (lane)
#else
#define ALL_LANES(lane) _Pragma("GCC ivdep") EACH_LANE (lane)
#endif

/* A tail call, which the flags of this folder make a jump. So each handler predicts what follows it by itself. */
ALWAYS_INLINE const Op *go_to(const Op *op, uint8_t *frame, InterpretedWarp *warp, const Dispatch *next)
{
    return next->handlers[op->manner << 8 | op->code](op, frame, frame + op->d, warp, next);
}
#define GO_TO(op) go_to(op, frame, warp, next)

/* A row is written in the clone's widest vectors, since a load stalls if it takes its bytes from several recent stores.
 */
enum { EIGHTS = CPU_WARP_LANES / 8, VECTOR_LANES = CLONE == 512 ? 16 : 8, VECTORS = CPU_WARP_LANES / VECTOR_LANES };
typedef uint32_t Words __attribute__((vector_size(VECTOR_LANES * sizeof(uint32_t)), may_alias));
typedef uint64_t WideWords __attribute__((vector_size(sizeof(Words)), may_alias));

#define EACH_VECTOR(index, count) _Pragma("GCC unroll 8") for (unsigned index = 0; index < (count); index++)

/* Whether the lane is in the mask, in a form that becomes vector code. */
ALWAYS_INLINE bool has_lane(uint32_t mask, unsigned lane)
{
#define FOUR_BITS(first) 1u << (first), 2u << (first), 4u << (first), 8u << (first)
    static const uint32_t bits[CPU_WARP_LANES] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
                                                  FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};
#undef FOUR_BITS
    return mask & bits[lane];
}

/* Ends the launch for the lane's access. */
ALWAYS_INLINE void fault_misaligned(InterpretedWarp *warp, const Op *op, unsigned lane, uint64_t address,
                                    unsigned alignment)
{
    LANE_FAULT(warp, op, lane, GPULINK_FAULT_ALIGNMENT, "misaligned access: the address 0x%llx is no multiple of %u",
               (unsigned long long)address, alignment);
}

#endif
