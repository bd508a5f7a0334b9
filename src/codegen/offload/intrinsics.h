/* Intrinsics that LLVM's back ends for GPUs lack. */
#ifndef GPULINK_CODEGEN_OFFLOAD_INTRINSICS_H
#define GPULINK_CODEGEN_OFFLOAD_INTRINSICS_H

#include "codegen/offload/user_module.h"

/* ---- math_intrinsics.c ---- */

/* Turns llvm.sin and its kin into calls of libdevice or ocml, as far as `available` has their names. Those that
 * only round are spelled out. */
void math_call_library(Codegen *codegen, LLVMModuleRef module, Family family, const Map *available);

/* After optimisation: reports those that are left, and that the back end would refuse or only approximate. */
void math_refuse_rest(Codegen *codegen, LLVMModuleRef module, Family family);

/* ---- nvvm_intrinsics.c ---- */

/* The intrinsics that only NVIDIA's NVVM IR has. Call the first before optimisation, and the second after it. */
void nvvm_protect_intrinsics(LLVMModuleRef module);
void nvvm_expand_intrinsics(Codegen *codegen, LLVMModuleRef module);

/* Whether a module uses clusters of blocks, which came with sm_90. */
bool nvvm_uses_clusters(Codegen *codegen, LLVMModuleRef module);

#endif
