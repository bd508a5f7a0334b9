/* The routines that do a matrix instruction for a whole warp on the SIMD path. Their numbers, formats and operands are
 * part of the CPU's ABI. Only code for a level with FMA may call them. */
#ifndef GPULINK_TARGET_ABI_CPU_WARP_ROUTINES_H
#define GPULINK_TARGET_ABI_CPU_WARP_ROUTINES_H

#include <stdint.h>

typedef enum WarpRoutine {
    /* (form, C's four registers, then for each step A's two and B's one): the four of A * B + C, as in mma.m16n8. */
    WARP_ROUTINE_MULTIPLY,
    /* (form, address): a register for each matrix, as in ldmatrix. */
    WARP_ROUTINE_LOAD,
    /* (form, address, a register for each matrix), as in stmatrix. */
    WARP_ROUTINE_STORE,
    WARP_ROUTINE_COUNT
} WarpRoutine;

enum { WARP_MAX_CHAIN_STEPS = 8, WARP_MAX_B_REGISTERS = 64 };

/* All steps that add to one C, whose result is four registers. A's and C's registers are numbers of operands. */
typedef struct WarpChain {
    uint8_t c[4];
    uint8_t step_count;
    uint8_t a[WARP_MAX_CHAIN_STEPS][2];
    uint8_t b[WARP_MAX_CHAIN_STEPS]; /* places in WarpProducts.b */
} WarpChain;

/* A run of products in one call, with the same bits. The results are the chains', in order. Chains with the same A
 * should be neighbours. */
typedef struct WarpProducts {
    uint8_t a_format, b_format;
    uint8_t b_count, chain_count;
    uint8_t b[WARP_MAX_B_REGISTERS]; /* numbers of operands */
    WarpChain chains[];
} WarpProducts;

/* The sums are floats, or 32-bit integers for the last two. */
typedef enum WarpFormat {
    WARP_FORMAT_F16,
    WARP_FORMAT_BF16,
    WARP_FORMAT_TF32,
    WARP_FORMAT_E4M3,
    WARP_FORMAT_E5M2,
    WARP_FORMAT_S8,
    WARP_FORMAT_U8,
    WARP_FORMAT_NONE
} WarpFormat;

/* A form is the same in every lane. Its lowest byte counts steps or matrices, from 1 to 4. */
enum { WARP_FORM_COUNT_MASK = 0xff, WARP_FORM_A_SHIFT = 8, WARP_FORM_B_SHIFT = 16, WARP_FORM_TRANSPOSED = 1 << 24 };

#endif
