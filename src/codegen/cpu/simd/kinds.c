/* Questions about single instructions of the scalar code. */
#include "codegen/cpu/simd/plan.h"

const char *simd_callee_name(Value value)
{
    size_t length;
    return LLVMIsACallInst(value) ? LLVMGetValueName2(LLVMGetCalledValue(value), &length) : "";
}

bool simd_touches_memory(Value instruction)
{
    if (LLVMIsACallInst(instruction))
        return !LLVMIsAIntrinsicInst(instruction) || LLVMIsAMemIntrinsic(instruction);
    return cpu_accessed_pointer(instruction) || LLVMIsAFenceInst(instruction);
}

bool simd_only_reads(Value instruction)
{
    Placeholder placeholder = placeholder_called_by(instruction);
    if (placeholder == PLACEHOLDER_SPECIAL || placeholder == PLACEHOLDER_PARAMETERS)
        return true;
    return LLVMIsALoadInst(instruction) ? !cpu_is_observed(instruction) : !simd_touches_memory(instruction);
}

bool simd_accesses_global_memory(Value instruction)
{
    Value pointer = cpu_accessed_pointer(instruction);
    return pointer && (cpu_space_of(pointer) == ADDRESS_GLOBAL || cpu_space_of(pointer) == ADDRESS_GENERIC);
}

bool simd_accesses_shared_memory(Value instruction)
{
    Value pointer = cpu_accessed_pointer(instruction);
    return pointer && cpu_space_of(pointer) == ADDRESS_SHARED;
}

bool simd_tells_checker(Value instruction)
{
    const char *name = simd_callee_name(instruction);
    return string_equal(name, CHECK_ACCESS_NAME) || string_equal(name, CHECK_MEETING_NAME);
}

bool simd_is_self_contained(Value instruction)
{
    switch (placeholder_called_by(instruction)) {
    case PLACEHOLDER_SPECIAL:
    case PLACEHOLDER_PARAMETERS:
    case PLACEHOLDER_SHUFFLE:
    case PLACEHOLDER_BALLOT:
    case PLACEHOLDER_ACTIVE_MASK:
    case PLACEHOLDER_WARP_SYNC:
    case PLACEHOLDER_BARRIER_SYNC: return true;
    default:
        return !LLVMIsACallInst(instruction) || LLVMIsAIntrinsicInst(instruction) || simd_tells_checker(instruction);
    }
}

int64_t simd_parameter_loaded_by(const Ir *ir, Value load, uint32_t parameter_bytes)
{
    int64_t offset, size = ir_type_bits(simd_lane_type(ir, LLVMTypeOf(load))) / 8;
    Value root = simd_root_of(cpu_accessed_pointer(load), &offset);
    bool is_parameter =
        placeholder_called_by(root) == PLACEHOLDER_PARAMETERS && offset >= 0 && offset <= parameter_bytes - size;
    return is_parameter ? offset : -1;
}
