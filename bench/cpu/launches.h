/* Short forms for the tables of workloads. */
#ifndef GPULINK_BENCH_CPU_LAUNCHES_H
#define GPULINK_BENCH_CPU_LAUNCHES_H

#include "bench.h"

enum { M = 1 << 20 };

#define REALS(count, low, high) {CONTENT_FLOATS, (size_t)(count) * 4, low, high}
#define FLOATS(count) REALS(count, 0, 1)
#define HALVES(count, bound) {CONTENT_HALVES, (size_t)(count) * 2, -(bound), bound}
#define WORDS(count) {CONTENT_WORDS, (size_t)(count) * 4}
#define ZEROS(count) {CONTENT_ZEROS, (size_t)(count) * 4}
#define INTEGER(value) {CONTENT_SCALAR, .scalar.integer = (value)}
#define REAL(value) {CONTENT_SCALAR, .scalar.real = (value)}

#endif
