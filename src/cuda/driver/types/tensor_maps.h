/* CUDA's types and constants for tensor maps. */
#ifndef GPULINK_CUDA_DRIVER_TYPES_TENSOR_MAPS_H
#define GPULINK_CUDA_DRIVER_TYPES_TENSOR_MAPS_H

#include "cuda/driver/types.h"

#endif
