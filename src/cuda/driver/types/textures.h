/* CUDA's types and constants for arrays, textures and surfaces. */
#ifndef GPULINK_CUDA_DRIVER_TYPES_TEXTURES_H
#define GPULINK_CUDA_DRIVER_TYPES_TEXTURES_H

#include "cuda/driver/types.h"

#endif
