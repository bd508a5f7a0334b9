/* A CPU image or object carries the PTX that it was compiled from, so that the checker and later releases can compile
 * it again. The section holds modules, each ended by a NUL, so LLD joins those of several objects. */
#ifndef GPULINK_PIPELINE_CARRIED_PTX_H
#define GPULINK_PIPELINE_CARRIED_PTX_H

#include "pipeline/build.h"

/* Adds the linked program to an ELF file that was compiled from it, if the build is for the CPU. */
gpulink_status carry_ptx(Build *build, Buffer *file);

/* For a build that checks accesses: replaces each CPU image or object with its PTX, if that has all its kernels. */
void prefer_carried_ptx(Build *build, Pieces *pieces);

#endif
