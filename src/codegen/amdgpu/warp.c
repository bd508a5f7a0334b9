/* Warp operations and the block's barrier, for lanes that run together. A wave of 64 lanes holds two warps. */
#include "codegen/amdgpu/amdgpu.h"

enum { ROW = 16, DPP_ROW_XOR = 0x160, MAX_EXPRESSION_DEPTH = 12 };

static Value lane_in_wave(const Amdgpu *gpu)
{
    const Ir *ir = gpu->ir;
    Value low = ir_call(ir, "llvm.amdgcn.mbcnt.lo", ir->i32, VALUES(ir_i32(ir, -1), ir_i32(ir, 0)));
    return gpu->wave_size == 32 ? low : ir_call(ir, "llvm.amdgcn.mbcnt.hi", ir->i32, VALUES(ir_i32(ir, -1), low));
}

static Value first_lane_of_warp(const Amdgpu *gpu)
{
    return gpu->wave_size == 32 ? ir_i32(gpu->ir, 0) : ir_and_by(gpu->ir, lane_in_wave(gpu), WARP_SIZE);
}

static Value wave_ballot(const Amdgpu *gpu, Value predicate)
{
    const Ir *ir = gpu->ir;
    if (gpu->wave_size == 32)
        return ir_call(ir, "llvm.amdgcn.ballot.i32", ir->i32, VALUES(predicate));
    return ir_call(ir, "llvm.amdgcn.ballot.i64", ir->i64, VALUES(predicate));
}

static Value warp_ballot(const Amdgpu *gpu, Value predicate)
{
    const Ir *ir = gpu->ir;
    Value wave = wave_ballot(gpu, predicate);
    Value shift = ir_resize(ir, first_lane_of_warp(gpu), LLVMTypeOf(wave), false);
    return ir_resize(ir, ir_lshr(ir, wave, shift), ir->i32, false);
}

/* ---- Shuffles ---- */

static bool evaluate_comparison(LLVMIntPredicate predicate, int32_t a, int32_t b, int32_t *result)
{
    *result = predicate == LLVMIntSGE ? a >= b : a <= b;
    return predicate == LLVMIntSGE || predicate == LLVMIntSLE;
}

/* The value in one lane of an expression such as the lowering writes for a source lane, if that is all it depends on.
 */
static bool evaluate(Value value, int32_t lane, unsigned depth, int32_t *result)
{
    if (LLVMIsAConstantInt(value)) {
        *result = (int32_t)LLVMConstIntGetZExtValue(value);
        return true;
    }
    if (placeholder_called_by(value) == PLACEHOLDER_SPECIAL) {
        *result = lane; /* the only one that is still unresolved */
        return true;
    }
    if (depth == MAX_EXPRESSION_DEPTH ||
        !(LLVMIsABinaryOperator(value) || LLVMIsAICmpInst(value) || LLVMIsASelectInst(value)))
        return false;
    int32_t a, b;
    if (!evaluate(LLVMGetOperand(value, 0), lane, depth + 1, &a))
        return false;
    LLVMOpcode opcode = LLVMGetInstructionOpcode(value);
    if (opcode == LLVMSelect)
        return evaluate(LLVMGetOperand(value, a ? 1 : 2), lane, depth + 1, result);
    if (ir_type_bits(LLVMTypeOf(LLVMGetOperand(value, 0))) != 32 ||
        !evaluate(LLVMGetOperand(value, 1), lane, depth + 1, &b))
        return false;
    switch (opcode) {
    case LLVMAdd: *result = (int32_t)((uint32_t)a + (uint32_t)b); return true;
    case LLVMSub: *result = (int32_t)((uint32_t)a - (uint32_t)b); return true;
    case LLVMAnd: *result = a & b; return true;
    case LLVMOr: *result = a | b; return true;
    case LLVMXor: *result = a ^ b; return true;
    case LLVMICmp: return evaluate_comparison(LLVMGetICmpPredicate(value), a, b, result);
    default: return false;
    }
}

/* A source lane of the form ((lane & keep) | set) ^ flip, which is all that ds_swizzle can do. */
typedef struct Swizzle {
    int32_t keep, set, flip;
} Swizzle;

static bool find_swizzle(Value source, Swizzle *swizzle)
{
    int32_t sources[WARP_SIZE];
    for (int32_t lane = 0; lane < WARP_SIZE; lane++) {
        if (!evaluate(source, lane, 0, &sources[lane]))
            return false;
    }
    int32_t keep = (sources[0] ^ sources[WARP_SIZE - 1]) & (WARP_SIZE - 1);
    *swizzle = (Swizzle){keep, sources[0] & ~keep, sources[0] & keep};
    for (int32_t lane = 0; lane < WARP_SIZE; lane++) {
        if (sources[lane] != (((lane & keep) | swizzle->set) ^ swizzle->flip))
            return false;
    }
    return true;
}

static Value move_by_dpp(const Ir *ir, Value value, int control)
{
    Value all = ir_i32(ir, 0xf), zero_if_inactive = ir_constant(ir->i1, 1);
    return ir_intrinsic(ir, "llvm.amdgcn.update.dpp",
                        VALUES(LLVMGetPoison(ir->i32), value, ir_i32(ir, control), all, all, zero_if_inactive));
}

static Value swizzle_lanes(const Amdgpu *gpu, Value value, Swizzle swizzle)
{
    const Ir *ir = gpu->ir;
    bool only_flips = swizzle.keep == WARP_SIZE - 1;
    if ((swizzle.keep | 3) == WARP_SIZE - 1 && swizzle.flip < 4) {
        int quad = 0;
        for (int lane = 0; lane < 4; lane++)
            quad |= (((lane & swizzle.keep) | swizzle.set) ^ swizzle.flip) << 2 * lane;
        return move_by_dpp(ir, value, quad);
    }
    if (gpu->generation >= 10 && only_flips && swizzle.flip < ROW)
        return move_by_dpp(ir, value, DPP_ROW_XOR | swizzle.flip);
    if (gpu->generation >= 10 && only_flips && swizzle.flip == ROW) {
        Value no = ir_constant(ir->i1, 0), low_lanes = ir_i32(ir, 0x76543210), high_lanes = ir_i32(ir, 0xfedcba98);
        return ir_intrinsic(ir, "llvm.amdgcn.permlanex16", VALUES(value, value, low_lanes, high_lanes, no, no));
    }
    if (gpu->wave_size == 32 && swizzle.keep == 0)
        return ir_intrinsic(ir, "llvm.amdgcn.readlane", VALUES(value, ir_i32(ir, swizzle.set)));
    Value pattern = ir_i32(ir, swizzle.keep | swizzle.set << 5 | swizzle.flip << 10);
    return ir_call(ir, "llvm.amdgcn.ds.swizzle", ir->i32, VALUES(value, pattern));
}

static Value shuffle(const Amdgpu *gpu, Value value, Value source)
{
    const Ir *ir = gpu->ir;
    Swizzle swizzle;
    if (find_swizzle(source, &swizzle))
        return swizzle_lanes(gpu, value, swizzle);
    Value address = ir_shl_by(ir, ir_or(ir, source, first_lane_of_warp(gpu)), 2);
    return ir_call(ir, "llvm.amdgcn.ds.bpermute", ir->i32, VALUES(address, value));
}

/* ---- The rest ---- */

static void synchronise(const Ir *ir, const char *scope_name, const char *barrier)
{
    unsigned scope = LLVMGetSyncScopeID(ir->context, scope_name, strlen(scope_name));
    LLVMBuildFenceSyncScope(ir->builder, LLVMAtomicOrderingRelease, scope, "");
    ir_call(ir, barrier, ir->none, NULL, 0);
    LLVMBuildFenceSyncScope(ir->builder, LLVMAtomicOrderingAcquire, scope, "");
}

static Value resolve(const Amdgpu *gpu, Placeholder placeholder, Value call)
{
    const Ir *ir = gpu->ir;
    switch (placeholder) {
    case PLACEHOLDER_SHUFFLE: return shuffle(gpu, LLVMGetOperand(call, 1), LLVMGetOperand(call, 2));
    case PLACEHOLDER_BALLOT: return ir_and(ir, warp_ballot(gpu, LLVMGetOperand(call, 1)), LLVMGetOperand(call, 0));
    case PLACEHOLDER_ACTIVE_MASK: return warp_ballot(gpu, ir_constant(ir->i1, 1));
    case PLACEHOLDER_SPECIAL: return ir_and_by(ir, lane_in_wave(gpu), WARP_SIZE - 1);
    case PLACEHOLDER_WARP_SYNC: synchronise(ir, "wavefront", "llvm.amdgcn.wave.barrier"); return NULL;
    default: synchronise(ir, "workgroup", "llvm.amdgcn.s.barrier"); return NULL;
    }
}

void amdgpu_resolve_warp_operations(Amdgpu *gpu)
{
    static const Placeholder operations[] = {PLACEHOLDER_SHUFFLE, PLACEHOLDER_BALLOT,    PLACEHOLDER_ACTIVE_MASK,
                                             PLACEHOLDER_SPECIAL, PLACEHOLDER_WARP_SYNC, PLACEHOLDER_BARRIER_SYNC};
    const Ir *ir = gpu->ir;
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        Values calls = calls_of(gpu, placeholder_function(ir->module, operations[i]));
        VECTOR_EACH (call, calls) {
            LLVMPositionBuilderBefore(ir->builder, *call);
            replace_call(*call, resolve(gpu, operations[i], *call));
        }
    }
    Values ballots = calls_of(gpu, LLVMGetNamedFunction(ir->module, RUNTIME_WAVE_BALLOT));
    VECTOR_EACH (call, ballots) {
        LLVMPositionBuilderBefore(ir->builder, *call);
        replace_call(*call, ir_resize(ir, wave_ballot(gpu, LLVMGetOperand(*call, 0)), ir->i64, false));
    }
}
