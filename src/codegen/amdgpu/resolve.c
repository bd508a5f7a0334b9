/* Resolves the placeholders that concern one thread, and fits atomics to the hardware. */
#include "codegen/amdgpu/amdgpu.h"
#include "codegen/lower/bits.h"
#include "codegen/lower/lower.h"

/* Offsets in the hidden kernel arguments of code object 5, and in HSA's dispatch packet. */
enum { HIDDEN_BLOCK_COUNT = 0, HIDDEN_GROUP_SIZE = 12, DISPATCH_GROUP_SEGMENT_SIZE = 28 };

/* The steady counter runs at 100 MHz. RDNA's own cycle counter wraps within a millisecond, so %clock scales this one.
 */
enum { NANOSECONDS_A_TICK = 10, CYCLES_A_TICK = 20 };

/* Nothing depends on which unit runs a block, so %smid is only a number that differs among neighbours. */
enum { NOMINAL_PROCESSORS = 128 };

static Value load_launch_fact(const Ir *ir, const char *base, unsigned offset, LLVMTypeRef type)
{
    Value pointer = pointer_plus(ir, ir_call(ir, base, ir_pointer_type(ir, ADDRESS_CONSTANT), NULL, 0), offset);
    Value fact = ir_load(ir, type, pointer, ir_type_bits(type) / 8);
    ir_mark(ir, fact, "invariant.load");
    return ir_resize(ir, fact, ir->i32, false);
}

static Value axis_fact(Amdgpu *gpu, Special x, unsigned axis)
{
    static const char hidden[] = "llvm.amdgcn.implicitarg.ptr";
    const Ir *ir = gpu->ir;
    if (x == SPECIAL_THREAD_X || x == SPECIAL_BLOCK_X) {
        const char *kind = x == SPECIAL_THREAD_X ? "workitem" : "workgroup";
        return ir_call(ir, arena_printf(gpu->arena, "llvm.amdgcn.%s.id.%c", kind, "xyz"[axis]), ir->i32, NULL, 0);
    }
    if (x == SPECIAL_GRID_SIZE_X)
        return load_launch_fact(ir, hidden, HIDDEN_BLOCK_COUNT + 4 * axis, ir->i32);
    if (x == SPECIAL_CLUSTER_SIZE_X)
        return ir_i32(ir, 1);
    const LoweredKernel *kernel = kernel_of(gpu, ir_current_function(ir));
    uint32_t required =
        kernel ? gpu->lowered.description.kernels.items[kernel - gpu->lowered.kernels].required_block[axis] : 0;
    return required ? ir_i32(ir, required) : load_launch_fact(ir, hidden, HIDDEN_GROUP_SIZE + 2 * axis, ir->i16);
}

static Value warp_in_block(Amdgpu *gpu)
{
    const Ir *ir = gpu->ir;
    Value thread = axis_fact(gpu, SPECIAL_THREAD_X, 2);
    for (unsigned axis = 2; axis-- > 0;) {
        thread = ir_mul(ir, thread, axis_fact(gpu, SPECIAL_BLOCK_SIZE_X, axis));
        thread = ir_add(ir, thread, axis_fact(gpu, SPECIAL_THREAD_X, axis));
    }
    return ir_udiv_by(ir, thread, WARP_SIZE);
}

static Value dynamic_shared_bytes(Amdgpu *gpu)
{
    const Ir *ir = gpu->ir;
    Value function = ir_current_function(ir);
    const LoweredKernel *kernel =
        gpu->lowered.description.kernels.count == 1 ? gpu->lowered.kernels : kernel_of(gpu, function);
    if (!kernel)
        report_error(gpu->codegen->reporter, GPULINK_ERROR_UNSUPPORTED, place_of(gpu, function),
                     "on %s, %%dynamic_smem_size cannot be read in a recursive or indirectly called function that "
                     "several kernels share",
                     gpu->name);
    Value total = load_launch_fact(ir, "llvm.amdgcn.dispatch.ptr", DISPATCH_GROUP_SEGMENT_SIZE, ir->i32);
    return ir_sub_by(ir, total, kernel ? kernel->dynamic_shared_offset : 0);
}

/* NULL for the lane, which shuffles still look for. */
static Value resolve_special(Amdgpu *gpu, Special special)
{
    const Ir *ir = gpu->ir;
    if (special < SPECIAL_LANE)
        return axis_fact(gpu, (Special)(special / 3 * 3), special % 3);
    switch (special) {
    case SPECIAL_LANE: return NULL;
    case SPECIAL_WARP: return warp_in_block(gpu);
    case SPECIAL_PROCESSOR: return ir_urem_by(ir, axis_fact(gpu, SPECIAL_BLOCK_X, 0), NOMINAL_PROCESSORS);
    case SPECIAL_PROCESSOR_COUNT: return ir_i32(ir, NOMINAL_PROCESSORS);
    case SPECIAL_DYNAMIC_SHARED_BYTES: return dynamic_shared_bytes(gpu);
    case SPECIAL_GRID_BARRIER_HIGH:
    case SPECIAL_GRID_BARRIER_LOW:
        return bits_part(ir, ir_call(ir, RUNTIME_GRID_BARRIER, ir->i64, NULL, 0), special == SPECIAL_GRID_BARRIER_HIGH,
                         32);
    case SPECIAL_LAUNCH_LOW:
    case SPECIAL_LAUNCH_HIGH:
        return bits_part(ir, ir_call(ir, "llvm.amdgcn.dispatch.id", ir->i64, NULL, 0), special == SPECIAL_LAUNCH_HIGH,
                         32);
    default: return ir_i32(ir, 0); /* no launch is of clusters */
    }
}

static Value resolve_fact(Amdgpu *gpu, Placeholder placeholder, Value call)
{
    const Ir *ir = gpu->ir;
    Value argument = LLVMGetOperand(call, 0);
    switch (placeholder) {
    case PLACEHOLDER_SPECIAL: return resolve_special(gpu, (Special)LLVMConstIntGetZExtValue(argument));
    case PLACEHOLDER_PARAMETERS: return ir_call(ir, "llvm.amdgcn.kernarg.segment.ptr", LLVMTypeOf(call), NULL, 0);
    case PLACEHOLDER_IS_SHARED: return ir_call(ir, "llvm.amdgcn.is.shared", ir->i1, VALUES(argument));
    case PLACEHOLDER_IS_LOCAL: return ir_call(ir, "llvm.amdgcn.is.private", ir->i1, VALUES(argument));
    case PLACEHOLDER_SLEEP: return ir_call(ir, "llvm.amdgcn.s.sleep", ir->none, VALUES(ir_i32(ir, 1)));
    default:
        return ir_mul_by(ir, ir_call(ir, "llvm.readsteadycounter", ir->i64, NULL, 0),
                         placeholder == PLACEHOLDER_CLOCK ? CYCLES_A_TICK : NANOSECONDS_A_TICK);
    }
}

void amdgpu_resolve_launch_facts(Amdgpu *gpu)
{
    static const Placeholder facts[] = {PLACEHOLDER_SPECIAL,  PLACEHOLDER_PARAMETERS, PLACEHOLDER_IS_SHARED,
                                        PLACEHOLDER_IS_LOCAL, PLACEHOLDER_CLOCK,      PLACEHOLDER_NANOSECONDS,
                                        PLACEHOLDER_SLEEP};
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        Values calls = calls_of(gpu, placeholder_function(gpu->ir->module, facts[i]));
        VECTOR_EACH (call, calls) {
            LLVMPositionBuilderBefore(gpu->ir->builder, *call);
            Value value = resolve_fact(gpu, facts[i], *call);
            if (value)
                replace_call(*call, value);
        }
    }
}

static void fence_like(const Ir *ir, Value access, LLVMAtomicOrdering order)
{
    if (LLVMGetOrdering(access) == order)
        LLVMBuildFenceSyncScope(ir->builder, order, LLVMGetAtomicSyncScopeID(access), "");
}

/* LLVM has no atomic access this wide. One volatile instruction goes past the caches just as well. */
static void adapt_wide_access(const Ir *ir, Value access)
{
    LLVMTypeRef words = LLVMVectorType(ir->i32, 4);
    LLVMPositionBuilderBefore(ir->builder, access);
    fence_like(ir, access, LLVMAtomicOrderingRelease);
    Value first = LLVMGetOperand(access, 0);
    Value moved = LLVMIsALoadInst(access) ? ir_load(ir, words, first, 16)
                                          : ir_store(ir, ir_bitcast(ir, first, words), LLVMGetOperand(access, 1), 16);
    LLVMSetVolatile(moved, true);
    fence_like(ir, access, LLVMAtomicOrderingAcquire);
    replace_call(access, LLVMIsALoadInst(access) ? ir_bitcast(ir, moved, ir->i128) : NULL);
}

static void adapt_atomic(const Ir *ir, Value instruction)
{
    if (LLVMIsAAtomicRMWInst(instruction)) {
        /* The lowering keeps subnormals away from it in global memory. Nothing is promised about the kind of memory:
         * it may be managed or pinned, so LLVM makes a loop of each atomic that the GPU would get wrong there. */
        ir_mark(ir, instruction, "amdgpu.ignore.denormal.mode");
    } else if (LLVMIsALoadInst(instruction) || LLVMIsAStoreInst(instruction)) {
        Value moved = LLVMIsALoadInst(instruction) ? instruction : LLVMGetOperand(instruction, 0);
        if (LLVMTypeOf(moved) == ir->i128 && LLVMIsAtomic(instruction))
            adapt_wide_access(ir, instruction);
    }
}

void amdgpu_adapt_atomics(Amdgpu *gpu)
{
    for (Value function = LLVMGetFirstFunction(gpu->ir->module); function; function = LLVMGetNextFunction(function)) {
        Values instructions = instructions_of(gpu, function);
        VECTOR_EACH (instruction, instructions)
            adapt_atomic(gpu->ir, *instruction);
    }
}
