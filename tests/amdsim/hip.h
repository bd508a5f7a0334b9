/* What the interpreter's library exports. */
#ifndef AMDSIM_HIP_H
#define AMDSIM_HIP_H

#include "device/hip/hip_api.h"

#include <stdint.h>

typedef struct Dimensions {
    uint32_t x, y, z;
} Dimensions;

#pragma GCC visibility push(default)

#define DECLARE_CALL(name, parameters) HipError name parameters;
HIP_CALLS(DECLARE_CALL)
const char *hipGetErrorName(HipError error);

/* What a host object with embedded HIP code calls. */
void **__hipRegisterFatBinary(const void *wrapper);
void __hipUnregisterFatBinary(void **binary);
void __hipRegisterFunction(void **binary, const void *stub, char *name, const char *name_again, unsigned thread_limit,
                           void *thread, void *block, Dimensions *block_size, Dimensions *grid_size, int *warp_size);
void __hipRegisterVar(void **binary, void *shadow, char *name, char *name_again, int is_extern, size_t size,
                      int is_constant, int is_global);
void __hipRegisterManagedVar(void **binary, void **pointer, void *initial, const char *name, size_t size,
                             unsigned alignment);
HipError hipLaunchKernel(const void *stub, Dimensions grid, Dimensions block, void **arguments, size_t shared_bytes,
                         HipStream stream);
HipError hipGetSymbolAddress(void **address, const void *shadow);

/* Not HIP's. How many instructions the waves of this process have executed, for benchmarks. */
uint64_t amdsimInstructionsExecuted(void);

/* Not HIP's. While this is on, every stream counts as held up by a long kernel, though events that were recorded are
 * reached. It returns how many calls would have waited for that kernel so far. */
unsigned amdsimPretendBusy(int is_busy);

#pragma GCC visibility pop

#endif
