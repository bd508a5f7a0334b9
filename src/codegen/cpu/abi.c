/* Generated code's view of the structures of target/abi/cpu.h. */
#include "codegen/cpu/cpu.h"

_Static_assert((int)CPU_WINDOW_STRIDE == (int)CLUSTER_WINDOW_STRIDE && (int)CPU_WARP_LANES == (int)WARP_SIZE &&
                   (int)CPU_BARRIERS == (int)BARRIER_COUNT,
               "the ABI and the lowering agree");

void cpu_use_native_layout(const CpuModule *cpu)
{
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(cpu->machine);
    LLVMSetModuleDataLayout(cpu->ir.module, layout);
    LLVMDisposeTargetData(layout);
}

Value cpu_load_fixed(const Ir *ir, LLVMTypeRef type, Value structure, size_t offset)
{
    Value value = LLVMBuildLoad2(ir->builder, type, ir_offset(ir, structure, ir_i64(ir, (int64_t)offset)), "");
    ir_mark(ir, value, "invariant.load");
    return value;
}

size_t cpu_special_offset(Special special)
{
    static const struct {
        Special first;
        unsigned count;
        size_t offset;
    } fields[] = {
        {SPECIAL_BLOCK_SIZE_X, 3, offsetof(CpuBlock, launch.block_size)},
        {SPECIAL_BLOCK_X, 3, offsetof(CpuBlock, index)},
        {SPECIAL_GRID_SIZE_X, 3, offsetof(CpuBlock, launch.grid_size)},
        {SPECIAL_CLUSTER_SIZE_X, 3, offsetof(CpuBlock, launch.cluster_size)},
        {SPECIAL_GRID_BARRIER_HIGH, 2, offsetof(CpuBlock, launch.grid_barrier)},
        {SPECIAL_LAUNCH_LOW, 2, offsetof(CpuBlock, launch_number)},
        {SPECIAL_PROCESSOR, 1, offsetof(CpuBlock, processor)},
        {SPECIAL_PROCESSOR_COUNT, 1, offsetof(CpuBlock, launch.processor_count)},
        {SPECIAL_DYNAMIC_SHARED_BYTES, 1, offsetof(CpuBlock, launch.dynamic_shared_bytes)},
        {SPECIAL_EXPLICIT_CLUSTER, 1, offsetof(CpuBlock, launch.explicit_cluster)},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        unsigned axis = special - fields[i].first;
        if (axis < fields[i].count)
            return fields[i].offset + axis * sizeof(uint32_t);
    }
    return 0;
}

Value cpu_block_special(const Ir *ir, Value block, Special special)
{
    size_t offset = cpu_special_offset(special);
    return offset ? cpu_load_fixed(ir, ir->i32, block, offset) : NULL;
}

Value cpu_call_runtime(const Ir *ir, Value block, size_t member, LLVMTypeRef result, Value *arguments, unsigned count)
{
    LLVMTypeRef pointer = ir_pointer_type(ir, ADDRESS_GENERIC), parameters[8];
    for (unsigned i = 0; i < count; i++)
        parameters[i] = LLVMTypeOf(arguments[i]);
    Value runtime = cpu_load_fixed(ir, pointer, block, offsetof(CpuBlock, launch.runtime));
    return LLVMBuildCall2(ir->builder, LLVMFunctionType(result, parameters, count, false),
                          cpu_load_fixed(ir, pointer, runtime, member), arguments, count, "");
}
