/* Copies and fills that have been checked, as a stream takes them and a graph keeps them. */
#ifndef GPULINK_CUDA_DRIVER_COPY_WORK_H
#define GPULINK_CUDA_DRIVER_COPY_WORK_H

#include "cuda/driver/stream.h"

/* One side of a copy, or a fill's only one. */
typedef struct Rows {
    uintptr_t address;
    size_t pitch, slice_pitch;
    size_t extent;  /* from the first byte to past the last; 0 where there is nothing to do */
    Context *owner; /* NULL for the host's ordinary memory; only compared */
    CUarray array;  /* that the rows lie in, or NULL */
    unsigned long long array_id;
    size_t corner[3]; /* within the array, with x in bytes; on NVIDIA an array has no address */
} Rows;

typedef struct CopyWork {
    Rows destination, source;
    size_t width, height, depth; /* the width is in bytes */
    bool is_node;
} CopyWork;

typedef struct FillWork {
    Rows destination;
    size_t width, height; /* the width is in elements */
    unsigned value, element_size;
} FillWork;

/* Both come after stream_before_work. */
CUresult queue_copy(Stream *stream, CopyWork copy);
CUresult queue_fill(Stream *stream, const FillWork *fill);

/* Whether the memory is still there. */
CUresult copy_check_kept(const CopyWork *copy);
CUresult fill_check_kept(const FillWork *fill);

#endif
