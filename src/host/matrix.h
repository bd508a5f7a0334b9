/* What each architecture's matrix.c gives to the runtime of wide code. SimdRuntime says what these do. */
#ifndef GPULINK_HOST_MATRIX_H
#define GPULINK_HOST_MATRIX_H

#include "target/abi/cpu_simd.h"
#include "target/abi/cpu_warp_routines.h"

extern const SimdWarpRoutine simd_warp_routines[WARP_ROUTINE_COUNT];

void simd_multiply_run(const SimdRowBases *bases, const SimdPlace *operands, const SimdPlace *results,
                       const WarpProducts *products);
void simd_load_matrices(const SimdRowBases *bases, const int32_t *offsets, const SimdPlace *results,
                        const uint8_t *shared, uint32_t form);

#endif
