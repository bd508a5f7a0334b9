/* The CPU benchmark: workloads, and the ways to run them. Any failure ends the program with a message. */
#ifndef GPULINK_BENCH_CPU_BENCH_H
#define GPULINK_BENCH_CPU_BENCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_ARGUMENTS = 8 };

typedef enum Content {
    CONTENT_NONE,
    CONTENT_SCALAR,
    CONTENT_ZEROS,
    CONTENT_WORDS,
    CONTENT_FLOATS,
    CONTENT_HALVES
} Content;

typedef struct Argument {
    Content content;
    size_t bytes;    /* of a buffer */
    float low, high; /* of its random reals */
    union {
        int32_t integer;
        float real;
    } scalar;
    void *before, *after; /* a buffer around the first launch */
} Argument;

typedef struct Workload {
    const char *name, *folder; /* the kernel is in FOLDER/NAME.ptx */
    int size;
    uint32_t grid[2], block[2], shared_bytes;
    bool (*is_right)(const struct Workload *workload);
    double bytes, flops; /* whichever bounds it; the other is 0 */
    Argument arguments[MAX_ARGUMENTS];
} Workload;

enum { CLASSIC_COUNT = 10, LARGE_COUNT = 3, TRITON_COUNT = 2 };

/* The ten of bench/kernels; three of those at sizes that fill many cores; and the Triton kernels. */
Workload workload_classic(size_t index);
Workload workload_large(size_t index);
Workload workload_triton(size_t index);

void workload_allocate(Workload *workload);
void workload_free(Workload *workload);

/* Each checks the result of the first launch, and returns the best time of a launch in milliseconds. */
double run_on_gpulink(Workload *workload, const char *cpu_path);
double run_on_pocl(Workload *workload);

/* The two are close, and depend on what the cache holds, so they take turns on the same buffers. */
double run_saxpy_beside_c(Workload *workload, int threads, double *c_milliseconds);

/* What the machine can do with so many threads, in plain C. */
double machine_saxpy_milliseconds(int threads, float *x, float *y, size_t count);
double machine_bytes_per_second(int threads);
double machine_flops(int threads);

double now_in_milliseconds(void);

/* The best of as many calls as fit into a few tenths of a second. */
double best_milliseconds(void (*work)(void *context), void *context);

void *allocate_or_fail(size_t bytes);
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);

#endif
