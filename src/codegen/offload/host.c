/* Compiles host IR into a CPU image. It is an ordinary shared object, which dlopen and libomptarget can load. Each of
 * its kernels also gets an entry for gpulink's CPU device, which calls the function once for each thread. */
#include "codegen/offload/user_module.h"
#include "target/abi/cpu.h"

#include <llvm-c/Target.h>

enum { SPILL_AND_CALL_BYTES = 32 << 10, LARGEST_STACK_BYTES = 8 << 20 };

/* Without recursion, no chain of calls holds more than every variable of the module. */
static uint32_t bound_stack(LLVMModuleRef module)
{
    uint64_t bytes = SPILL_AND_CALL_BYTES;
    FOR_EACH_FUNCTION (function, module) {
        Value instruction =
            LLVMIsDeclaration(function) ? NULL : LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function));
        for (; instruction && bytes < LARGEST_STACK_BYTES; instruction = LLVMGetNextInstruction(instruction)) {
            Value count = LLVMIsAAllocaInst(instruction) ? LLVMIsAConstantInt(LLVMGetOperand(instruction, 0)) : NULL;
            if (count)
                bytes += LLVMConstIntGetZExtValue(count) *
                         LLVMABISizeOfType(LLVMGetModuleDataLayout(module), LLVMGetAllocatedType(instruction));
        }
    }
    return (uint32_t)MIN(bytes, LARGEST_STACK_BYTES);
}

static Value load_pointer(const Ir *ir, Value structure, size_t offset)
{
    return ir_load(ir, ir_pointer_type(ir, 0), ir_offset(ir, structure, ir_i64(ir, (int64_t)offset)), sizeof(void *));
}

/* byval, signext and the like are part of the calling convention. */
static void copy_parameter_attributes(Codegen *codegen, Value function, Value call)
{
    for (unsigned index = 1; index <= LLVMCountParams(function); index++) {
        unsigned count = LLVMGetAttributeCountAtIndex(function, index);
        LLVMAttributeRef *attributes = ARENA_ARRAY(codegen->arena, LLVMAttributeRef, count);
        LLVMGetAttributesAtIndex(function, index, attributes);
        for (unsigned i = 0; i < count; i++)
            LLVMAddCallSiteAttribute(call, index, attributes[i]);
    }
}

static Value add_entry(Codegen *codegen, const Ir *ir, const gpulink_kernel_info *kernel)
{
    Value function = LLVMGetNamedFunction(ir->module, kernel->name);
    LLVMTypeRef pointer = ir_pointer_type(ir, 0);
    Value entry = LLVMAddFunction(ir->module, "gpulink.entry", LLVMFunctionType(ir->none, &pointer, 1, false));
    LLVMSetLinkage(entry, LLVMInternalLinkage);
    LLVMPositionBuilderAtEnd(ir->builder, LLVMAppendBasicBlockInContext(ir->context, entry, ""));
    Value block = load_pointer(ir, LLVMGetParam(entry, 0), offsetof(CpuThread, block));
    Value parameters = load_pointer(ir, block, offsetof(CpuBlock, launch.parameters));
    Value *arguments = ARENA_ARRAY(codegen->arena, Value, kernel->parameter_count);
    for (unsigned i = 0; i < kernel->parameter_count; i++) {
        ParameterShape shape = parameter_shape(function, i);
        Value address = ir_offset(ir, parameters, ir_i64(ir, kernel->parameters[i].offset));
        arguments[i] = shape.is_indirect ? address : ir_load(ir, shape.type, address, 1);
    }
    Value call = ir_call_function(ir, function, arguments, kernel->parameter_count);
    LLVMSetInstructionCallConv(call, LLVMGetFunctionCallConv(function));
    copy_parameter_attributes(codegen, function, call);
    LLVMBuildRetVoid(ir->builder);
    return entry;
}

static void export_kernel(Codegen *codegen, const Ir *ir, const gpulink_kernel_info *kernel, uint32_t stack_bytes)
{
    CpuKernel record = {.abi_version = CPU_ABI_VERSION, .path = CPU_PATH_THREADS, .stack_bytes = stack_bytes};
    const char *bytes = (const char *)&record;
    size_t entry_end = offsetof(CpuKernel, entry) + sizeof record.entry;
    Value fields[] = {LLVMConstStringInContext2(ir->context, bytes, offsetof(CpuKernel, entry), true),
                      add_entry(codegen, ir, kernel),
                      LLVMConstStringInContext2(ir->context, bytes + entry_end, sizeof record - entry_end, true)};
    Value contents = LLVMConstStructInContext(ir->context, fields, COUNT_OF(fields), false);
    Value global = LLVMAddGlobal(ir->module, LLVMTypeOf(contents),
                                 arena_printf(codegen->arena, CPU_KERNEL_PREFIX "%s", kernel->name));
    LLVMSetInitializer(global, contents);
    LLVMSetGlobalConstant(global, true);
}

Bytes host_compile_module(Codegen *codegen, LLVMModuleRef module)
{
    const char *target = codegen_option(codegen, "target", NULL);
    LLVMTargetMachineRef machine = codegen_machine(codegen, user_module_machine_spec(codegen, target));
    /* An executable's compiler takes its own symbols to be near, which in a shared object only protected ones are. */
    Globals globals = user_module_globals(codegen, module);
    VECTOR_EACH (global, globals) {
        if (global_is_exported(*global) && LLVMGetVisibility(*global) == LLVMDefaultVisibility)
            LLVMSetVisibility(*global, LLVMProtectedVisibility);
    }
    user_module_optimize(codegen, module, machine);
    user_module_check_intrinsics(codegen, module);
    Description description = user_module_describe(codegen, module);
    description.target = target;
    Ir ir = ir_open(module, codegen_builder(codegen));
    uint32_t stack_bytes = bound_stack(module);
    VECTOR_EACH (kernel, description.kernels)
        export_kernel(codegen, &ir, kernel, stack_bytes);
    Buffer *record = codegen_buffer(codegen);
    description_write(&description, record);
    codegen_add_section(codegen, module, DESCRIPTION_SECTION, codegen_buffer_bytes(codegen, record), sizeof(uint64_t));
    codegen_verify(codegen, module);
    return codegen_emit(codegen, module, machine, codegen_emit_option(codegen));
}
