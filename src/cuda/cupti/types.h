/* The part of CUPTI's binary interface that the stand-in offers, as NVIDIA's manual of CUPTI describes it. */
#ifndef GPULINK_CUDA_CUPTI_TYPES_H
#define GPULINK_CUDA_CUPTI_TYPES_H

#include "cuda/driver/types.h"

#include <stddef.h>
#include <stdint.h>

typedef enum CUptiResult {
    CUPTI_SUCCESS = 0,
    CUPTI_ERROR_INVALID_PARAMETER = 1,
    CUPTI_ERROR_INVALID_OPERATION = 7,
    CUPTI_ERROR_MAX_LIMIT_REACHED = 12,
    CUPTI_ERROR_NOT_SUPPORTED = 27,
    CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39
} CUptiResult;

enum { CUPTI_CB_DOMAIN_DRIVER_API = 1, CUPTI_CB_DOMAIN_NVTX = 5 };
enum { CUPTI_CBID_LAUNCH_KERNEL = 307, CUPTI_CBID_RANGE_PUSH = 8, CUPTI_CBID_RANGE_POP = 11 };
enum { CUPTI_API_ENTER, CUPTI_API_EXIT };
enum { CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL = 10 };

typedef void (*CuptiCallback)(void *context, unsigned domain, uint32_t id, const void *data);
typedef void (*CuptiBufferRequest)(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void (*CuptiBufferReturn)(CUcontext context, uint32_t stream_id, uint8_t *buffer, size_t size, size_t used);

/* CUpti_CallbackData */
typedef struct CuptiCallData {
    unsigned site;
    const char *function_name;
    const void *parameters;
    void *result;
    const char *kernel_name;
    CUcontext context;
    uint32_t context_id;
    uint64_t *subscribers_word; /* lasts from the entry to the exit */
    uint32_t correlation_id;
} CuptiCallData;

/* CUpti_NvtxData */
typedef struct CuptiRangeData {
    const char *function_name;
    const void *parameters, *result;
} CuptiRangeData;

/* CUpti_ActivityKernel5. Each later version of the record only adds fields, for which the end leaves zeros. */
typedef struct CuptiKernelRecord {
    uint32_t kind;
    uint32_t caches_and_registers[3];
    uint64_t start, end, completed; /* in nanoseconds of CLOCK_REALTIME */
    uint32_t device_id, context_id, stream_id;
    uint32_t grid[3], block[3];
    uint32_t static_shared_bytes, dynamic_shared_bytes, local_bytes_per_thread, local_bytes;
    uint32_t correlation_id;
    int64_t grid_id;
    const char *name;
    uint8_t later_fields[144];
} CuptiKernelRecord;

#endif
