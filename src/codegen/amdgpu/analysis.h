/* What the AMD back end needs of LLVM beyond its C API. */
#ifndef GPULINK_CODEGEN_AMDGPU_ANALYSIS_H
#define GPULINK_CODEGEN_AMDGPU_ANALYSIS_H

#include <llvm-c/TargetMachine.h>
#include <stdbool.h>

/* Says for each of some blocks whether the lanes of a wave may leave it in different directions. */
void llvm_find_divergent_branches(LLVMTargetMachineRef machine, const LLVMBasicBlockRef *blocks, size_t count,
                                  bool *is_divergent);

/* At most so many bits of an integer operand differ from its sign, the sign included. */
unsigned llvm_significant_bits(LLVMValueRef instruction, unsigned operand);

/* The bits of an operand of 64 bits that are always set. */
uint64_t llvm_known_ones(LLVMValueRef instruction, unsigned operand);

/* Whether a chain of direct calls leads from the function back to it. */
bool llvm_is_recursive(LLVMValueRef function);

bool llvm_has_irreducible_cycle(LLVMModuleRef module);

/* Makes each i1 phi at an entry of a cycle an i32. The function has a body. */
void llvm_widen_carried_predicates(LLVMValueRef function);

/* The new block starts at the instruction, and the old one jumps to it. */
LLVMBasicBlockRef llvm_split_block(LLVMValueRef instruction);

/* Mends SSA form after new edges: moves each value that no longer dominates its uses to an alloca. */
void llvm_demote_undominated(LLVMValueRef function);

/* What the stack pointer counts for one byte of each lane: 1, or the size of a wave. */
unsigned llvm_stack_pointer_unit(LLVMTargetMachineRef machine, LLVMValueRef function);

#endif
