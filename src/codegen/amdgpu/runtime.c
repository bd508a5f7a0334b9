/* Brings in the device runtime of runtime/, and sends to it the barriers that the hardware lacks. */
#include "codegen/amdgpu/amdgpu.h"
#include "codegen/lower/flow.h"
#include "target/abi/amdgpu.h"

static const uint8_t barrier_bitcode[] = {
#include "amdgpu_runtime/barrier.inc"
};
static const uint8_t schedule_bitcode[] = {
#include "amdgpu_runtime/schedule.inc"
};
static const uint8_t grid_bitcode[] = {
#include "amdgpu_runtime/grid.inc"
};
static const uint8_t heap_bitcode[] = {
#include "amdgpu_runtime/heap.inc"
};
static const uint8_t log_bitcode[] = {
#include "amdgpu_runtime/log.inc"
};

static const struct {
    JobInput input;
    const char *functions[6];
} parts[] = {
    [RUNTIME_BARRIERS] = {{"barrier.c", {barrier_bitcode, sizeof barrier_bitcode}}, {RUNTIME_CLEAR_BARRIERS}},
    [RUNTIME_SCHEDULE] = {{"schedule.c", {schedule_bitcode, sizeof schedule_bitcode}}, {RUNTIME_TAKE_TURN}},
    [RUNTIME_GRID] = {{"grid.c", {grid_bitcode, sizeof grid_bitcode}}, {RUNTIME_GRID_BARRIER}},
    [RUNTIME_HEAP] = {{"heap.c", {heap_bitcode, sizeof heap_bitcode}}, {"gpulink.malloc", "gpulink.free"}},
    [RUNTIME_LOG] = {{"log.c", {log_bitcode, sizeof log_bitcode}},
                     {"gpulink.vprintf", "gpulink.__assertfail", RUNTIME_TRAP, RUNTIME_CHECK_STACK,
                      RUNTIME_STOP_AT_FAULT, RUNTIME_STOP_AT_EARLIER_FAULT}},
};

/* Weak, so that the objects of several slices share one. */
static void define_runtime_pointer(const Ir *ir)
{
    Value pointer = LLVMGetNamedGlobal(ir->module, AMDGPU_RUNTIME_SYMBOL);
    if (!pointer)
        return;
    LLVMSetInitializer(pointer, LLVMConstNull(LLVMGlobalGetValueType(pointer)));
    LLVMSetLinkage(pointer, LLVMWeakODRLinkage);
    LLVMSetVisibility(pointer, LLVMProtectedVisibility);
    LLVMSetExternallyInitialized(pointer, true);
}

bool amdgpu_link_runtime(Amdgpu *gpu, RuntimePart part)
{
    const char *const *names = parts[part].functions;
    bool is_called = false;
    for (size_t i = 0; i < COUNT_OF(parts[part].functions) && names[i]; i++)
        is_called |= calls_of(gpu, LLVMGetNamedFunction(gpu->ir->module, names[i])).count > 0;
    if (!is_called)
        return false;
    LLVMModuleRef runtime = codegen_parse_module(gpu->codegen, parts[part].input, false);
    unsigned noinline = LLVMGetEnumAttributeKindForName("noinline", strlen("noinline"));
    for (Value function = LLVMGetFirstFunction(runtime); function; function = LLVMGetNextFunction(function)) {
        if (LLVMIsDeclaration(function))
            continue;
        ir_add_attribute(function, "null_pointer_is_valid");
        if (!LLVMGetEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, noinline))
            ir_add_attribute(function, "alwaysinline");
    }
    codegen_link_needed(gpu->codegen, gpu->ir->module, runtime);
    define_runtime_pointer(gpu->ir);
    return true;
}

/* The text is a format, in which the % that a name may start with is doubled. */
static const char *trap_text(Amdgpu *gpu, Value function)
{
    if (gpu->lowered.description.kernels.count == 1)
        function = gpu->lowered.kernels[0].function;
    const char *name = ptx_name_of(function);
    return arena_printf(gpu->arena, "trap in %s '%s%s'", kernel_of(gpu, function) ? "kernel" : "function",
                        *name == '%' ? "%" : "", name);
}

void amdgpu_name_traps(Amdgpu *gpu)
{
    const Ir *ir = gpu->ir;
    Values calls = calls_of(gpu, placeholder_function(ir->module, PLACEHOLDER_TRAP));
    Map texts = {0};
    VECTOR_EACH (call, calls) {
        Value function = function_holding(*call), global = map_get_pointer(&texts, function);
        if (!global) {
            const char *text = trap_text(gpu, function);
            Value bytes = LLVMConstStringInContext2(ir->context, text, strlen(text), true);
            global = LLVMAddGlobalInAddressSpace(ir->module, LLVMTypeOf(bytes), "gpulink.trap.text", ADDRESS_CONSTANT);
            LLVMSetInitializer(global, bytes);
            LLVMSetGlobalConstant(global, true);
            LLVMSetLinkage(global, LLVMPrivateLinkage);
            map_put_pointer(&texts, gpu->arena, function, global);
        }
        Value text = LLVMConstAddrSpaceCast(global, ir_pointer_type(ir, ADDRESS_GENERIC));
        Value length = ir_i32(ir, (int64_t)LLVMGetArrayLength2(LLVMGlobalGetValueType(global)));
        LLVMPositionBuilderBefore(ir->builder, *call);
        ir_call(ir, RUNTIME_TRAP, ir->none, VALUES(LLVMGetOperand(*call, 0), text, length));
        replace_call(*call, NULL);
    }
}

static void survey_barrier(Amdgpu *gpu, const Instruction *instruction)
{
    bool reduces = instruction_has_modifier(instruction, "red");
    bool has_count = instruction->operand_count == (reduces ? 4 : 2);
    if (has_count) {
        const Operand *number = &instruction->operands[reduces];
        gpu->counted_barriers |= number->kind == OPERAND_INTEGER ? 1u << number->bits % BARRIER_COUNT : ~0u;
    }
    gpu->has_counters |= reduces || has_count;
}

/* Before the lowering, which must leave room for the counters. */
void amdgpu_survey_barriers(Amdgpu *gpu)
{
    VECTOR_EACH (symbol, gpu->slice->symbols) {
        if ((*symbol)->kind == SYMBOL_VARIABLE)
            continue;
        VECTOR_EACH (statement, (*symbol)->function->body) {
            Opcode opcode =
                statement->kind == STATEMENT_INSTRUCTION ? statement->instruction.mnemonic->opcode : OP_UNKNOWN;
            if (opcode == OP_BAR || opcode == OP_BARRIER)
                survey_barrier(gpu, &statement->instruction);
        }
    }
}

static Value counters(const Ir *ir)
{
    return ir_to_pointer(ir, ir_i32(ir, 0), ir_pointer_type(ir, ADDRESS_SHARED));
}

/* A barrier for the whole block is the hardware's, which knows about waves that have exited. Only where it may meet a
 * bar.arrive must it use that one's counter. */
static bool needs_counter(Amdgpu *gpu, Value call, bool has_arrivals)
{
    Value number = LLVMGetOperand(call, 0), threads = LLVMGetOperand(call, 1);
    uint32_t numbers = LLVMIsAConstantInt(number) ? 1u << LLVMConstIntGetZExtValue(number) : ~0u;
    return !LLVMIsNull(threads) || (has_arrivals && (numbers & gpu->counted_barriers));
}

static void redirect_barriers(Amdgpu *gpu, Placeholder placeholder, bool has_arrivals)
{
    const Ir *ir = gpu->ir;
    Values calls = calls_of(gpu, placeholder_function(ir->module, placeholder));
    VECTOR_EACH (call, calls) {
        bool counts = placeholder == PLACEHOLDER_BARRIER_COUNT;
        Value number = LLVMGetOperand(*call, 0), threads = LLVMGetOperand(*call, 1), aligned = LLVMGetOperand(*call, 2);
        Value waits = ir_constant(ir->i1, placeholder != PLACEHOLDER_BARRIER_ARRIVE);
        Value vote = counts ? LLVMGetOperand(*call, 3) : ir_constant(ir->i1, 0);
        LLVMPositionBuilderBefore(ir->builder, *call);
        if (placeholder == PLACEHOLDER_BARRIER_ARRIVE || needs_counter(gpu, *call, has_arrivals))
            replace_call(*call,
                         ir_call(ir, RUNTIME_BARRIER, ir->i32, VALUES(counters(ir), number, threads, waits, vote)));
        else if (counts)
            replace_call(*call, ir_call(ir, RUNTIME_COUNT_BLOCK, ir->i32, VALUES(counters(ir), aligned, vote)));
    }
}

void amdgpu_call_barrier_runtime(Amdgpu *gpu)
{
    const Ir *ir = gpu->ir;
    if (!gpu->has_counters)
        return;
    bool has_arrivals = placeholder_function(ir->module, PLACEHOLDER_BARRIER_ARRIVE);
    redirect_barriers(gpu, PLACEHOLDER_BARRIER_SYNC, has_arrivals);
    redirect_barriers(gpu, PLACEHOLDER_BARRIER_ARRIVE, has_arrivals);
    redirect_barriers(gpu, PLACEHOLDER_BARRIER_COUNT, has_arrivals);
    for (size_t i = 0; i < gpu->lowered.description.kernels.count; i++) {
        LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(gpu->lowered.kernels[i].function);
        LLVMPositionBuilderBefore(ir->builder, LLVMGetLastInstruction(entry));
        ir_call(ir, RUNTIME_CLEAR_BARRIERS, ir->none, VALUES(counters(ir)));
    }
}
