/* The work that a stream takes at once, or that a graph keeps. */
#ifndef GPULINK_CUDA_DRIVER_WORK_H
#define GPULINK_CUDA_DRIVER_WORK_H

#include "cuda/driver/copy_work.h"

typedef struct KernelWork {
    struct Function *function; /* resolved */
    unsigned long long function_id;
    gpulink_launch launch;
} KernelWork;

typedef struct HostWork {
    CUhostFn function; /* or: */
    CUstreamCallback callback;
    CUstream stream; /* as the callback is to get it */
    void *context;
} HostWork;

typedef struct Work {
    CUgraphNodeType type;
    union {
        KernelWork kernel;
        CopyWork copy;
        FillWork fill;
        HostWork host;
    };
} Work;

/* These check what a program passed, and describe it. The result points at a launch's arguments. */
CUresult work_of_kernel(const CUDA_KERNEL_NODE_PARAMS_v1 *given, Context *context, Work *work);
CUresult work_of_kernel_node(const CUDA_KERNEL_NODE_PARAMS_v2 *given, Work *work);
CUresult work_of_copy(const CUDA_MEMCPY3D *given, Work *work);
CUresult work_of_fill(const CUDA_MEMSET_NODE_PARAMS *given, Work *work);
CUresult work_of_host(const CUDA_HOST_NODE_PARAMS *given, Work *work);

/* Queues the work, or adds it to the graph that the stream is capturing. */
CUresult work_submit(Stream *stream, const Work *work);

/* ---- Work that a graph keeps (graph_work.c) ---- */

/* A copy that owns its arguments, and its end. */
CUresult work_keep(const Work *work, Work *kept);
void work_free(Work *kept);

/* By other work of its type. */
CUresult work_replace(Work *kept, const Work *work);

/* Whether its kernel is still loaded, and its memory still allocated. */
CUresult work_check_kept(const Work *kept);

#endif
