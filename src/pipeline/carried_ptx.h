/* A CPU image or object carries the PTX that it was compiled from, so that the checker and later releases can compile
 * it again. The section holds modules, each ended by a NUL, so LLD joins those of several objects. */
#ifndef GPULINK_PIPELINE_CARRIED_PTX_H
#define GPULINK_PIPELINE_CARRIED_PTX_H

#include "pipeline/build.h"

/* Adds the linked program to an ELF file that was compiled from it, if the build is for the CPU. */
gpulink_status carry_ptx(Build *build, Buffer *file);

/* Replaces each CPU image or object with its PTX, if that has all its kernels, and either the build checks accesses or
 * the bytecode is of another version. Where such an image was checked, the build's options then ask for checks. */
void prefer_carried_ptx(Build *build, Pieces *pieces);

#endif
