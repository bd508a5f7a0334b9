/* What loading a program must know: its kernels and variables, and the slice of each. The cache keeps it, so that a
 * program that was seen before is loaded without parsing. Call what takes an arena under its guard. */
#ifndef GPULINK_PIPELINE_PROGRAM_INDEX_H
#define GPULINK_PIPELINE_PROGRAM_INDEX_H

#include "container/description.h"
#include "link/detach.h"
#include "link/slice.h"

typedef VECTOR(size_t) Numbers;

/* Where a variable's one instance is: at an offset in a region, or with NO_REGION, in a slice's image. */
typedef struct VariablePlace {
    size_t region, offset, slice;
} VariablePlace;

typedef struct ProgramIndex {
    Description description;
    size_t slice_count;
    Regions regions;
    VECTOR(VariablePlace) variable_places;
    Numbers kernel_slices;
} ProgramIndex;

/* The index does not point into the link. */
ProgramIndex program_index_of_slices(Arena *arena, const Link *link, const Detached *detached, const Slicing *slicing);

/* One slice with everything that a finished image holds. */
gpulink_status program_index_of_image(Arena *arena, Bytes image, gpulink_log *log, ProgramIndex *index);

void program_index_write(const ProgramIndex *index, Buffer *bytes);
bool program_index_read(Arena *arena, Bytes bytes, ProgramIndex *index);

#endif
