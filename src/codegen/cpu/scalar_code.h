/* What both paths ask of the scalar code. */
#ifndef GPULINK_CODEGEN_CPU_SCALAR_CODE_H
#define GPULINK_CODEGEN_CPU_SCALAR_CODE_H

#include "codegen/lower/lowered.h"
#include "target/abi/cpu_check.h"

#include <stdlib.h>

#define SIMPLIFYING_PASSES "sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg"

static inline Value cpu_first_instruction(LLVMBasicBlockRef block)
{
    return block ? LLVMGetFirstInstruction(block) : NULL;
}

static inline Value cpu_next_instruction(Value instruction)
{
    Value next = instruction ? LLVMGetNextInstruction(instruction) : NULL;
    return next || !instruction ? next
                                : cpu_first_instruction(LLVMGetNextBasicBlock(LLVMGetInstructionParent(instruction)));
}

/* The body may erase the instruction, and put others before it. */
#define EACH_INSTRUCTION(instruction, function)                                                                        \
    for (Value instruction = cpu_first_instruction(LLVMGetFirstBasicBlock(function)), instruction##_next;              \
         (instruction##_next = cpu_next_instruction(instruction), instruction); (instruction) = instruction##_next)

/* The pointer of a load, a store or an atomic operation; otherwise NULL. */
static inline Value cpu_accessed_pointer(Value instruction)
{
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMLoad:
    case LLVMAtomicRMW:
    case LLVMAtomicCmpXchg: return LLVMGetOperand(instruction, 0);
    case LLVMStore: return LLVMGetOperand(instruction, 1);
    default: return NULL;
    }
}

static inline LLVMTypeRef cpu_moved_type(Value access)
{
    return LLVMTypeOf(LLVMIsALoadInst(access) ? access : LLVMGetOperand(access, LLVMIsAStoreInst(access) ? 0 : 1));
}

static inline unsigned cpu_space_of(Value pointer)
{
    return LLVMGetPointerAddressSpace(LLVMTypeOf(pointer));
}

static inline LLVMAtomicOrdering cpu_ordering_of(Value access)
{
    return LLVMIsAAtomicCmpXchgInst(access) ? LLVMGetCmpXchgSuccessOrdering(access) : LLVMGetOrdering(access);
}

/* An access that other threads may watch, or that watches them. */
static inline bool cpu_is_observed(Value access)
{
    return LLVMGetVolatile(access) || cpu_ordering_of(access) != LLVMAtomicOrderingNotAtomic;
}

/* A load of what nothing writes while the kernel runs. */
static inline bool cpu_is_invariant(const Ir *ir, Value access)
{
    return LLVMGetMetadata(access, LLVMGetMDKindIDInContext(ir->context, "invariant.load", strlen("invariant.load")));
}

/* For a call of PLACEHOLDER_SPECIAL. */
static inline Special special_read_by(Value call)
{
    return LLVMConstIntGetZExtValue(LLVMGetOperand(call, 0));
}

/* The checker's hook that a value is a call of, or HOOK_COUNT. */
static inline HookNumber hook_called_by(Value value)
{
    size_t length;
    const char *name = LLVMIsACallInst(value) ? LLVMGetValueName2(LLVMGetCalledValue(value), &length) : "";
    return string_starts_with(name, HOOK_PREFIX) ? (HookNumber)strtol(name + strlen(HOOK_PREFIX), NULL, 10)
                                                 : HOOK_COUNT;
}

/* The WarpRoutine that can stand for a function, or -1. */
static inline int cpu_routine_of(Value function)
{
    static const char name[] = "gpulink-warp-routine";
    LLVMAttributeRef attribute =
        LLVMIsAFunction(function)
            ? LLVMGetStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, name, sizeof name - 1)
            : NULL;
    unsigned length;
    return attribute ? (int)strtol(LLVMGetStringAttributeValue(attribute, &length), NULL, 10) : -1;
}

#endif
