/* PTX's special registers. */
#ifndef GPULINK_PTX_SPECIAL_H
#define GPULINK_PTX_SPECIAL_H

#include "ptx/types.h"

typedef struct Special {
    const char *name; /* a '#' stands for a digit or two */
    Type type;
    bool is_vector;
    bool was_narrower;   /* old code reads it into fewer bits */
    uint8_t count;       /* of the numbers that '#' stands for */
    uint8_t version, sm; /* the oldest that have it */
} Special;

/* NULL for any other name. */
const Special *special_find(const char *name, size_t length);

#endif
