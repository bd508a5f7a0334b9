/* A kernel of a lazy program starts in the interpreter. Once the time that it has spent there, and is about to, would
 * have paid for compiling wide code, a thread of its own has that compiled. Each block runs in the best tier that there
 * is when it starts. */
#ifndef GPULINK_DEVICE_CPU_PROMOTION_H
#define GPULINK_DEVICE_CPU_PROMOTION_H

#include "device/cpu/grid.h"
#include "device/cpu/loader.h"

typedef enum Promotion { PROMOTION_NONE, PROMOTION_POSSIBLE, PROMOTION_UNDER_WAY } Promotion;

/* What a BackendKernel is on the CPU. */
typedef struct TieredKernel {
    const CpuKernel *first;
    const LoadedImage *image;
    struct TieredKernel *next_of_image;

    _Atomic(const CpuKernel *) wide;
    LoadedImage wide_image;
    Buffer wide_bytes;

    _Atomic Promotion promotion;
    struct Program *program;
    size_t index;  /* in the program's description */
    uint64_t cost; /* of compiling; this and the next three are nanoseconds */
    atomic_uint_fast64_t spent, longest_cluster, overdue_at;
    uint32_t block_size[3]; /* of the launch that started the compiler */
    pthread_t compiler;
    atomic_bool is_cancelled;
    bool has_compiler; /* that has not been joined */
    struct TieredKernel *next_with_compiler;
} TieredKernel;

/* Says where wide code can be had, and takes it at once if the cache has it. */
void promotion_offer(TieredKernel *kernel, struct Program *program, size_t index, gpulink_log *log);

/* Stops a compilation, and unloads the wide code. */
void promotion_end(TieredKernel *kernel);

/* The best code at present for blocks of this size. */
const CpuKernel *promotion_best(const TieredKernel *kernel, const uint32_t block_size[3]);

/* For a runner that interprets. It calls the first before each cluster, and that returns whether it should go on in
 * wide code instead. It calls the second after each, and now and then within one. */
bool promotion_is_ready(ClusterRunner *runner);
void promotion_count_time(ClusterRunner *runner, bool cluster_has_ended);

#endif
