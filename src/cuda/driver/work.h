/* The work that a stream takes at once, or that a graph keeps. */
#ifndef GPULINK_CUDA_DRIVER_WORK_H
#define GPULINK_CUDA_DRIVER_WORK_H

#include "cuda/driver/copy_work.h"

typedef struct KernelWork {
    struct Function *function; /* resolved */
    unsigned long long function_id;
    gpulink_launch launch;
    CUfunction given; /* as the program named it */
    /* The function's. Queued work uses these, since they last until the device is idle. */
    gpulink_kernel *compiled;
    Context *context;
} KernelWork;

typedef struct HostWork {
    CUhostFn function; /* or: */
    CUstreamCallback callback;
    CUstream stream; /* as the callback is to get it */
    void *context;
} HostWork;

typedef struct EventWork {
    CUevent event;
    unsigned long long event_id;
} EventWork;

/* Of a node that allocates or frees; or the value that a conditional node reads. */
typedef struct MemoryWork {
    struct GraphMemory *block;
    size_t size;                            /* as it was asked for */
    CUgraphConditionalNodeType conditional; /* what the value decides */
} MemoryWork;

typedef struct Work {
    CUgraphNodeType type;
    union {
        KernelWork kernel;
        CopyWork copy;
        FillWork fill;
        HostWork host;
        EventWork event;
        MemoryWork memory;
        CUDA_BATCH_MEM_OP_NODE_PARAMS values;
    };
} Work;

/* These check what a program passed, and describe it. The result points at a launch's arguments, and at the values. */
CUresult work_of_kernel(const CUDA_KERNEL_NODE_PARAMS_v1 *given, Context *context, Work *work);
CUresult work_of_kernel_node(const CUDA_KERNEL_NODE_PARAMS_v2 *given, Work *work);
CUresult work_of_copy(const CUDA_MEMCPY3D *given, Work *work);
CUresult work_of_fill(const CUDA_MEMSET_NODE_PARAMS *given, Work *work);
CUresult work_of_host(const CUDA_HOST_NODE_PARAMS *given, Work *work);
CUresult work_of_record(CUevent given, Work *work);
CUresult work_of_wait(CUevent given, Work *work);
CUresult work_of_values(const CUDA_BATCH_MEM_OP_NODE_PARAMS *given, Work *work);

/* Those that do not shape a launch are hints. */
CUresult work_apply_attribute(KernelWork *work, CUlaunchAttributeID id, const CUlaunchAttributeValue *value);

/* Queues the work, or adds it to the graph that the stream is capturing. */
CUresult work_submit(Stream *stream, const Work *work);

/* Queues a call that may block its stream, and that runs even after a fault. It is freed unless it is queued. */
CUresult work_queue_call(Stream *stream, void (*function)(void *allocated), void *allocated);

/* For work_submit, after stream_before_work. */
CUresult queue_values(Stream *stream, const CUDA_BATCH_MEM_OP_NODE_PARAMS *values);

/* ---- Work that a graph keeps (graph_work.c) ---- */

/* A copy that owns its arguments, and its end. */
CUresult work_keep(const Work *work, Work *kept);
void work_free(Work *kept);

/* By other work of its type. A kernel keeps its attributes. */
CUresult work_replace(Work *kept, const Work *work);

/* Whether its kernel is still loaded, and its memory and its event are still there. */
CUresult work_check_kept(const Work *kept);

/* A pointer to each argument of a kept kernel. */
void **work_arguments(const KernelWork *kept);

#endif
