/* The back ends. Each lowers a slice for the job's option "target", and returns what its option "emit" asks for. */
#ifndef GPULINK_CODEGEN_BACKENDS_H
#define GPULINK_CODEGEN_BACKENDS_H

#include "codegen/codegen.h"
#include "ptx/ast.h"

Bytes amdgpu_compile(Codegen *codegen, const Module *slice);
Bytes cpu_compile(Codegen *codegen, const Module *slice);

/* Once in a process. */
void amdgpu_turn_off_faulty_steps(void);

/* The last step before machine code is generated, from PTX or from IR. */
void amdgpu_avoid_llvm_faults(Codegen *codegen, LLVMModuleRef module, LLVMTargetMachineRef machine);
void cpu_avoid_llvm_faults(Codegen *codegen, LLVMModuleRef module);

#endif
