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
    void *before; /* what a buffer holds at first */
    void *buffer; /* which all contestants work in */
} Argument;

typedef struct Workload {
    const char *name; /* the kernel's */
    const char *file; /* its PTX, without the extension; the same with .cu is its OpenCL source, if it is portable */
    bool is_portable;
    int size;
    uint32_t grid[2], block[2], shared_bytes;
    bool (*is_right)(const struct Workload *workload);
    void (*in_c)(const struct Workload *workload);      /* the same job, by any algorithm; or NULL */
    void (*in_onednn)(const struct Workload *workload); /* or NULL */
    Argument arguments[MAX_ARGUMENTS];
} Workload;

#define INPUT(Type, index) ((const Type *)workload->arguments[index].before)
#define BUFFER(Type, index) ((Type *)workload->arguments[index].buffer)

enum { THREADS = 256, HEADS = 4, HEAD_SIZE = 64 };

/* Workloads that share a table. The last has no name. */
const Workload *classic_workloads(void);
const Workload *framework_workloads(void);
const Workload *matrix_workloads(void);
const Workload *barrier_workloads(void);

/* Fills each argument's `before`. */
void workload_fill(Workload *workload);
void workload_free(Workload *workload);

bool is_near(double value, double wanted, double absolute);

/* ---- Contestants. Each uses as many threads as the process may run on. ---- */

/* It also gives the workload its buffers, which go when it stops. */
typedef struct GpulinkRun GpulinkRun;
GpulinkRun *on_gpulink_start(Workload *workload);
typedef enum Tier { TIER_SIMD, TIER_INTERPRETER } Tier; /* the second only for a portable workload */
void on_gpulink_launch(GpulinkRun *run, Tier tier);
void on_gpulink_stop(GpulinkRun *run);

/* NULL if no OpenCL runtime for the CPU is installed. */
typedef struct OpenclRun OpenclRun;
OpenclRun *on_opencl_start(const Workload *workload);
void on_opencl_launch(OpenclRun *run);
void on_opencl_stop(OpenclRun *run);

/* False if the library is not installed. It makes the f32 copies of the inputs that oneDNN is given. */
bool on_onednn_start(const Workload *workload);
void matmul_in_onednn(const Workload *workload);
void attention_in_onednn(const Workload *workload);

// clang-format off
#define JOBS_IN_C(X) \
    X(saxpy) X(stencil) X(transpose) X(sgemm) X(reduce) X(scan) X(histogram) X(nbody) X(mandelbrot) X(blackscholes) \
    X(add) X(swiglu) X(rmsnorm) X(cumsum) X(bias_relu) X(gelu) X(row_mean) X(cub_reduce) X(dot) X(softmax) X(layernorm)
// clang-format on
#define X(name) void name##_in_c(const Workload *workload);
JOBS_IN_C(X)
#undef X

void softmax_of_row(const float *in, float *out, int count);

void *allocate_or_fail(size_t bytes);
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);

#endif
