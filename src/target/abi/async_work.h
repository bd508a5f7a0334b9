/* The kinds of asynchronous work in PTX. gpulink does such work on the spot, so only the checker tells them apart. */
#ifndef GPULINK_TARGET_ABI_ASYNC_WORK_H
#define GPULINK_TARGET_ABI_ASYNC_WORK_H

typedef enum AsyncWork {
    ASYNC_NONE,
    ASYNC_COPY,        /* cp.async */
    ASYNC_BULK,        /* bulk and tensor copies that complete in a bulk group */
    ASYNC_BULK_READS,  /* their sources alone, for wait_group.read */
    ASYNC_WGMMA,       /* its reads of shared memory */
    ASYNC_TENSOR_CORE, /* tcgen05's, which tcgen05.commit completes */
    ASYNC_ON_MBARRIER  /* copies and stores with .mbarrier::complete_tx::bytes */
} AsyncWork;

#endif
