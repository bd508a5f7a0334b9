/* The launches of the kernels of programs/ that Triton, Inductor, CUB and nvcc made, each with a model in doubles. All
 * work on 4,096 rows of 1,024 floats. */
#include "launches.h"

#include <math.h>

enum { ROWS = 4096, COLUMNS = 1024, ITEMS = ROWS * COLUMNS, CHECKED_ROW_STEP = 13, ROUNDS = 250, MEETING_BLOCKS = 16 };

/* The inputs of one row, and what is known of the first. */
typedef struct Row {
    const float *x, *y;
    double sum, squares, exponentials;
    double running; /* the sum up to the current column */
} Row;

static Row row_of(const Workload *workload, int input, size_t number)
{
    Row row = {INPUT(float, input) + number * COLUMNS};
    if (workload->arguments[1].bytes == ITEMS * sizeof(float))
        row.y = INPUT(float, 1) + number * COLUMNS;
    for (int i = 0; i < COLUMNS; i++) {
        row.sum += row.x[i];
        row.squares += (double)row.x[i] * row.x[i];
        row.exponentials += exp((double)row.x[i]);
    }
    return row;
}

/* Defines NAME_is_right, for a result of `width` in each row. `wanted` may use row, i and x. */
#define MODEL(name, input, output, width, wanted)                                                                      \
    static bool name##_is_right(const Workload *workload)                                                              \
    {                                                                                                                  \
        bool right = true;                                                                                             \
        for (size_t number = 0; number < ROWS; number += CHECKED_ROW_STEP) {                                           \
            Row row = row_of(workload, input, number);                                                                 \
            for (size_t i = 0; i < (width); i++) {                                                                     \
                double x = row.x[i];                                                                                   \
                row.running += x;                                                                                      \
                right &= is_near(BUFFER(float, output)[number * (width) + i], wanted, 1e-5);                           \
            }                                                                                                          \
        }                                                                                                              \
        return right;                                                                                                  \
    }

static double normalised(Row row, double x)
{
    double mean = row.sum / COLUMNS;
    return (x - mean) / sqrt(row.squares / COLUMNS - mean * mean + 1e-5);
}

MODEL(add, 0, 2, COLUMNS, x + row.y[i])
MODEL(swiglu, 0, 2, COLUMNS, x / (1 + exp(-x)) * row.y[i])
MODEL(rmsnorm, 0, 2, COLUMNS, x / sqrt(row.squares / COLUMNS + 1e-5) * INPUT(float, 1)[i])
MODEL(cumsum, 0, 1, COLUMNS, row.running)
MODEL(bias_relu, 0, 2, COLUMNS, fmax(x + INPUT(float, 1)[i], 0))
MODEL(gelu, 0, 1, COLUMNS, x / 2 * (1 + erf(x / M_SQRT2)))
MODEL(row_mean, 1, 0, 1, row.sum / COLUMNS)
MODEL(cub_reduce, 0, 1, 1, row.sum)
MODEL(softmax, 0, 1, COLUMNS, exp(x) / row.exponentials)
MODEL(layernorm, 0, 3, COLUMNS, normalised(row, x) * INPUT(float, 1)[i] + INPUT(float, 2)[i])

static bool dot_is_right(const Workload *workload)
{
    double sum = 0;
    for (int i = 0; i < ITEMS; i++)
        sum += (double)INPUT(float, 0)[i] * INPUT(float, 1)[i];
    return is_near(*BUFFER(float, 2), sum, 0);
}

static bool meet_is_right(const Workload *workload)
{
    bool right = true;
    for (uint32_t i = 0; i < MEETING_BLOCKS * THREADS; i++) {
        uint32_t t = i % THREADS, partner = t ^ (THREADS - 1), own = t, other = partner;
        for (int round = 0; round < ROUNDS; round++) {
            uint32_t next = own + other / 2 + t;
            other += own / 2 + partner;
            own = next;
        }
        right &= BUFFER(uint32_t, 0)[i] == own;
    }
    return right;
}

#define JOB(id) .is_right = id##_is_right, .in_c = id##_in_c
#define TRITON(id)                                                                                                     \
    .name = #id, .file = "bench/cpu/programs/" #id, .size = COLUMNS, .grid = {ROWS, 1}, .block = {128, 1},             \
    .shared_bytes = 32, JOB(id)
#define NVCC(id, blocks) .name = #id, .file = "bench/cpu/programs/from_nvcc", .size = COLUMNS, .grid = {blocks, 1}
#define SIGNED(count) REALS(count, -3, 3)

const Workload *framework_workloads(void)
{
    static const Workload all[] = {
        {TRITON(add), .arguments = {SIGNED(ITEMS), SIGNED(ITEMS), ZEROS(ITEMS), INTEGER(ITEMS)}},
        {TRITON(swiglu), .arguments = {SIGNED(ITEMS), SIGNED(ITEMS), ZEROS(ITEMS), INTEGER(ITEMS)}},
        {TRITON(rmsnorm), .arguments = {SIGNED(ITEMS), SIGNED(COLUMNS), ZEROS(ITEMS), INTEGER(COLUMNS)}},
        {TRITON(cumsum), .arguments = {FLOATS(ITEMS), ZEROS(ITEMS), INTEGER(COLUMNS)}},
        {TRITON(bias_relu), .arguments = {SIGNED(ITEMS), SIGNED(COLUMNS), ZEROS(ITEMS), INTEGER(ITEMS)}},
        {TRITON(gelu), .arguments = {SIGNED(ITEMS), ZEROS(ITEMS), INTEGER(ITEMS)}},
        {TRITON(row_mean), .arguments = {ZEROS(ROWS), FLOATS(ITEMS), INTEGER(ROWS), INTEGER(COLUMNS)}},
        {NVCC(cub_reduce, ROWS), .block = {THREADS, 1}, JOB(cub_reduce), .arguments = {FLOATS(ITEMS), ZEROS(ROWS)}},
        {NVCC(cub_scan, ROWS), .block = {THREADS, 1}, JOB(cumsum), .arguments = {FLOATS(ITEMS), ZEROS(ITEMS)}},
        {NVCC(dot, 1024), .block = {THREADS, 1}, JOB(dot),
         .arguments = {FLOATS(ITEMS), FLOATS(ITEMS), ZEROS(1), INTEGER(ITEMS)}},
        {NVCC(softmax, ROWS), .block = {THREADS, 1}, JOB(softmax),
         .arguments = {SIGNED(ITEMS), ZEROS(ITEMS), INTEGER(COLUMNS)}},
        {NVCC(layernorm, ROWS), .block = {THREADS, 1}, JOB(layernorm),
         .arguments = {SIGNED(ITEMS), SIGNED(COLUMNS), SIGNED(COLUMNS), ZEROS(ITEMS), INTEGER(COLUMNS)}},
        {0},
    };
    return all;
}

#define MEET(x, y)                                                                                                     \
    {                                                                                                                  \
        NVCC(meet, MEETING_BLOCKS), .block = {x, y}, .is_right = meet_is_right, .arguments = {                         \
            ZEROS(MEETING_BLOCKS * THREADS),                                                                           \
            INTEGER(ROUNDS)                                                                                            \
        }                                                                                                              \
    }

const Workload *barrier_workloads(void)
{
    static const Workload all[] = {MEET(32, 8), MEET(16, 16), MEET(8, 32), {0}};
    return all;
}
