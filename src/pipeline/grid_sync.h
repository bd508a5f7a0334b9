/* NVIDIA's libcudadevrt.a leaves the grid barrier to two functions of NVIDIA's driver. This is their PTX, for the other
 * targets. numba-cuda's grid.sync() goes this way; the one of CUDA C++ is inline. */
#ifndef GPULINK_PIPELINE_GRID_SYNC_H
#define GPULINK_PIPELINE_GRID_SYNC_H

#define GRID_SYNC_FUNCTION "__cuda_syscall_CGS_sync"

extern const char grid_sync_ptx[];

#endif
