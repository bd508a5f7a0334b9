/* What a machine does better than the portable lowering. Any hook may be NULL, or return NULL having built nothing;
 * the portable form is then used. */
#ifndef GPULINK_CODEGEN_LOWER_NATIVE_H
#define GPULINK_CODEGEN_LOWER_NATIVE_H

#include "codegen/lower/lowered.h"

typedef enum Approximation {
    APPROXIMATE_RCP,
    APPROXIMATE_SQRT,
    APPROXIMATE_RSQRT,
    APPROXIMATE_EX2,
    APPROXIMATE_LG2,
    APPROXIMATE_SIN,
    APPROXIMATE_COS
} Approximation;

typedef enum Arithmetic {
    ARITHMETIC_ADD,
    ARITHMETIC_MUL,
    ARITHMETIC_FMA,
    ARITHMETIC_DIV,
    ARITHMETIC_SQRT,
} Arithmetic;

struct Tile;
struct TileOperands;

typedef struct NativeForms {
    /* The .ftz form on a float: subnormal sources and results are zeros. */
    Value (*approximate)(const Ir *ir, Approximation function, Value x);

    /* An add, mul or fma, rounded to nearest, on halves or on pairs of them in i32s. */
    Value (*half_arithmetic)(const Ir *ir, Arithmetic operation, Value *sources);

    /* The quotient of two i32s, which exists and fits. */
    Value (*divide)(const Ir *ir, Value dividend, Value divisor, bool is_signed);

    /* Each byte of `choices`, from 0 to 7, picks a byte of high:low. */
    Value (*permute_bytes)(const Ir *ir, Value low, Value high, Value choices);

    /* sum + the dot product of the four bytes of a and of b. */
    Value (*dot_bytes)(const Ir *ir, const Machine *machine, Value a, bool a_is_signed, Value b, bool b_is_signed,
                       Value sum);

    /* An i1 that says whether multiply_tile may run at this moment, or NULL if it never may. See tile.h. */
    Value (*can_multiply_tile)(const Ir *ir, const Machine *machine, const struct Tile *tile);
    void (*multiply_tile)(const Ir *ir, const Machine *machine, const struct Tile *tile,
                          const struct TileOperands *operands, Value *sums);

    /* Whether the routines of target/abi/cpu_warp_routines.h may be called. */
    bool has_warp_routines;
} NativeForms;

#define NATIVE_FORM(machine, hook, ...)                                                                                \
    ((machine)->native && (machine)->native->hook ? (machine)->native->hook(__VA_ARGS__) : NULL)

/* The CPU's are for the levels that have FMA. */
extern const NativeForms amdgpu_native_forms, cpu_native_forms;

#endif
