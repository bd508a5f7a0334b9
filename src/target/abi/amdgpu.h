/* The contract between AMD code objects and the HIP device. Users store code objects, so any change but a new field
 * at the end of AmdgpuRuntime needs a new version and a new symbol beside this one. The device runtime includes this
 * file too. */
#ifndef GPULINK_TARGET_ABI_AMDGPU_H
#define GPULINK_TARGET_ABI_AMDGPU_H

#include <stdint.h>

/* A 64-bit variable of a code object that uses printf, assert, trap, malloc, free or a grid barrier. The device writes
 * the address of its AmdgpuRuntime there after loading. A plain HIP program leaves it 0: then printf goes through HIP's
 * own buffer, malloc returns NULL, and an assert or trap is the hardware's trap. */
#define AMDGPU_RUNTIME_SYMBOL "__gpulink_runtime_1"

typedef enum AmdgpuFault { AMDGPU_NO_FAULT, AMDGPU_FAULT_TRAP, AMDGPU_FAULT_ASSERT, AMDGPU_FAULT_STACK } AmdgpuFault;

/* In device memory, one for a device. The host reads and resets it while no kernel runs. */
typedef struct AmdgpuRuntime {
    uint32_t fault;      /* the first AmdgpuFault; the wave that set it has ended */
    uint32_t fault_line; /* of a trap, in the slice's PTX */
    uint32_t fault_block[3], fault_thread[3];

    uint64_t log,
        log_capacity;  /* a run of AmdgpuRecord in the host's memory, which starts as zeros and is aligned to 8 */
    uint64_t log_used; /* past the capacity, records were lost; the last one that fits ends in zeros */

    uint64_t heap,
        heap_bytes; /* aligned to 256; its first heap_bytes / AMDGPU_HEAP_BITMAP_RATIO bytes start as zeros */
    uint64_t heap_cursor;

    uint64_t grid_barrier; /* starts as 0 */
    uint64_t fault_notice; /* 32 bits of the host's memory, which become 1 at a fault */
    uint64_t stack_bytes;  /* how far a lane's stack may grow; 0 for no check */
} AmdgpuRuntime;

enum {
    AMDGPU_HEAP_BITMAP_RATIO = 256,
    AMDGPU_STACK_RESERVE = 2048 /* lies past stack_bytes, for the registers that a call saves before it can check */
};

/* One call of printf, or a failed assert. The packed arguments follow, then the format and other strings. In the
 * arguments, a string's address that is not 0 has become its offset from the record's start. */
typedef struct AmdgpuRecord {
    uint32_t size; /* of it all, a multiple of 8; written last, so 0 ends the log */
    uint32_t argument_bytes;
    uint32_t format_offset; /* from the record's start */
    uint32_t is_assert;     /* its text belongs in the fault's message */
} AmdgpuRecord;

#endif
