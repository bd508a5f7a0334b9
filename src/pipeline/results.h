/* The cache in front of all steps. It is searched by the bytes of the inputs, so a hit parses nothing. Whole and lazy
 * builds share it. The second search, by each slice's own text, is in compile.c. */
#ifndef GPULINK_PIPELINE_RESULTS_H
#define GPULINK_PIPELINE_RESULTS_H

#include "pipeline/build.h"

typedef enum ResultKind {
    RESULT_WHOLE,      /* its number is the Emit */
    RESULT_INDEX,      /* of a lazy program; it does not depend on the compiler */
    RESULT_SLICE,      /* the image of a lazy program's slice */
    RESULT_WIDE_KERNEL /* that of one of its kernels in the second tier */
} ResultKind;

typedef struct Result {
    ResultKind kind;
    size_t number;
} Result;

/* Makes the key of the inputs, the options and the target, which the other two need. It leaves out the inputs' names.
 */
void results_open(Build *build);

/* `compiler` is what toolchain_identify gave. */
bool results_find(const Build *build, Result result, CacheKey compiler, Buffer *bytes);

/* The result of a build that warned is not stored, so that the warning is given again. False then. */
bool results_store(const Build *build, Result result, Bytes bytes);

#endif
