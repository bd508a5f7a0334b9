/* Decides whether a kernel can be widened, notes what it asks of its gangs, and brings it into the form that the
 * widener takes. */
#include "codegen/cpu/simd/plan.h"

enum { MAX_CALL_DEPTH = 200, MAX_LOCAL_BYTES = 512 << 10 };

/* In instructions. A branch brings masks and blends, and an access has several ways to move its lanes. LLVM's time
 * grows with the square of the number of either. */
enum { SIZE_OF_BRANCH = 12, SIZE_OF_ACCESS = 4 };

/* ---- Before inlining ---- */

typedef struct Callee {
    size_t size;
    bool is_measured;
} Callee;

typedef struct CallWalk {
    Arena *arena;
    Map callees;
    const char *objection;
} CallWalk;

static size_t inlined_size_of(CallWalk *walk, Value function, unsigned depth);

static size_t call_size(CallWalk *walk, Value call, unsigned depth)
{
    Value callee = LLVMGetCalledValue(call);
    if (!LLVMIsAFunction(callee) || LLVMGlobalGetValueType(callee) != LLVMGetCalledFunctionType(call))
        walk->objection = "it calls a function with another signature";
    else if (!LLVMIsDeclaration(callee) && cpu_routine_of(callee) < 0)
        return inlined_size_of(walk, callee, depth + 1);
    return 1;
}

static size_t inlined_size_of(CallWalk *walk, Value function, unsigned depth)
{
    Callee *callee = map_get_pointer(&walk->callees, function);
    if (callee && callee->is_measured)
        return callee->size;
    if (callee || depth > MAX_CALL_DEPTH) {
        walk->objection = callee ? "it is recursive" : "its calls nest too deeply";
        return 0;
    }
    callee = ARENA_NEW(walk->arena, Callee);
    map_put_pointer(&walk->callees, walk->arena, function, callee);
    EACH_INSTRUCTION (at, function) {
        if (walk->objection)
            break;
        size_t size = LLVMIsACallInst(at) ? call_size(walk, at, depth) : cpu_accessed_pointer(at) ? SIZE_OF_ACCESS : 1;
        if (LLVMIsATerminatorInst(at) && LLVMGetNumSuccessors(at) > 1)
            size = (size_t)(LLVMGetNumSuccessors(at) - 1) * SIZE_OF_BRANCH;
        callee->size = MIN(callee->size + size, UINT32_MAX);
    }
    callee->is_measured = true;
    return callee->size;
}

const char *simd_check_calls(Arena *arena, Value kernel, size_t *inlined_size)
{
    CallWalk walk = {arena};
    *inlined_size = inlined_size_of(&walk, kernel, 0);
    return walk.objection;
}

/* ---- After inlining ---- */

static bool is_hint(Value instruction)
{
    static const char *const hints[] = {"llvm.assume",     "llvm.lifetime.", "llvm.prefetch",
                                        "llvm.sideeffect", "llvm.donothing", "llvm.experimental.noalias",
                                        "gpulink.line"};
    for (size_t i = 0; i < COUNT_OF(hints); i++)
        if (string_starts_with(simd_callee_name(instruction), hints[i]))
            return true;
    return false;
}

static bool is_arithmetic(Value instruction)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    return opcode == LLVMFAdd || opcode == LLVMFSub || opcode == LLVMFMul || opcode == LLVMFDiv ||
           calls_intrinsic(instruction, "llvm.fma.");
}

/* In the flushing mode, arithmetic reads a subnormal as zero by itself. */
static bool is_needless_flush(Value instruction)
{
    bool is_needless = calls_intrinsic(instruction, "llvm.canonicalize.");
    for (LLVMUseRef use = LLVMGetFirstUse(instruction); is_needless && use; use = LLVMGetNextUse(use))
        is_needless = is_arithmetic(LLVMGetUser(use));
    return is_needless;
}

static void note_special(Scalar *scalar, uint64_t special)
{
    scalar->reads_rows |= special == SPECIAL_THREAD_X + 1 || special == SPECIAL_THREAD_X + 2;
}

static const char *survey_call(Scalar *scalar, Value call)
{
    Placeholder placeholder = placeholder_called_by(call);
    switch (placeholder) {
    case PLACEHOLDER_CLUSTER_ARRIVE:
    case PLACEHOLDER_CLUSTER_WAIT: return "it has a cluster barrier";
    case PLACEHOLDER_SPECIAL:
        if (!LLVMIsAConstantInt(LLVMGetOperand(call, 0)))
            return "it chooses a special register at run time";
        note_special(scalar, special_read_by(call));
        return NULL;
    case PLACEHOLDER_BARRIER_SYNC:
    case PLACEHOLDER_BARRIER_COUNT:
    case PLACEHOLDER_BARRIER_ARRIVE:
        if (placeholder == PLACEHOLDER_BARRIER_ARRIVE || !LLVMIsNull(LLVMGetOperand(call, 0)) ||
            !LLVMIsNull(LLVMGetOperand(call, 1)))
            scalar->plain_barriers = false;
        return NULL;
    case PLACEHOLDER_VPRINTF: scalar->prints = true; return NULL;
    case PLACEHOLDER_NONE: break;
    default: return NULL;
    }
    if (cpu_routine_of(LLVMGetCalledValue(call)) >= 0 || hook_called_by(call) != HOOK_COUNT || simd_tells_checker(call))
        return NULL;
    if (string_starts_with(simd_callee_name(call), "llvm.stack"))
        return "it has alloca";
    bool is_intrinsic = string_starts_with(simd_callee_name(call), "llvm.");
    return is_intrinsic && simd_operand_count(call) <= MAX_OPERANDS ? NULL : "it has a call that was not inlined";
}

static bool follows_its_aggregate(Value extraction)
{
    if (!LLVMIsAExtractValueInst(extraction) || LLVMGetNumIndices(extraction) > 1)
        return false;
    Value aggregate = LLVMGetOperand(extraction, 0), before = LLVMGetPreviousInstruction(extraction);
    return before == aggregate || (LLVMIsAExtractValueInst(before) && LLVMGetOperand(before, 0) == aggregate);
}

static const char *survey_types(Value instruction)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    bool has_vector = LLVMGetTypeKind(LLVMTypeOf(instruction)) == LLVMVectorTypeKind;
    bool moves_aggregate = simd_is_aggregate(instruction) && opcode != LLVMCall && opcode != LLVMAtomicCmpXchg;
    for (unsigned i = 0; i < simd_operand_count(instruction); i++) {
        Value operand = LLVMGetOperand(instruction, i);
        has_vector |= LLVMGetTypeKind(LLVMTypeOf(operand)) == LLVMVectorTypeKind;
        moves_aggregate |= simd_is_aggregate(operand) && !follows_its_aggregate(instruction);
    }
    return has_vector ? "it computes on vectors" : moves_aggregate ? "it moves a structure as a whole" : NULL;
}

static const char *survey(Scalar *scalar, Value instruction)
{
    const char *objection = survey_types(instruction);
    if (objection)
        return objection;
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMCall: return survey_call(scalar, instruction);
    case LLVMAlloca:
        return LLVMIsAConstantInt(LLVMGetOperand(instruction, 0)) &&
                       LLVMGetInstructionParent(instruction) == LLVMGetEntryBasicBlock(scalar->function)
                   ? NULL
                   : "it has alloca";
    case LLVMSwitch:
    case LLVMIndirectBr: return "it has a jump table";
    default: return NULL;
    }
}

const char *simd_prepare(Arena *arena, const Ir *ir, Scalar *scalar)
{
    scalar->size = 0;
    scalar->plain_barriers = true;
    EACH_INSTRUCTION (instruction, scalar->function) {
        if (is_hint(instruction)) {
            LLVMInstructionEraseFromParent(instruction);
            continue;
        }
        if (is_needless_flush(instruction)) {
            replace_call(instruction, LLVMGetOperand(instruction, 0));
            continue;
        }
        const char *objection = survey(scalar, instruction);
        if (objection)
            return objection;
        scalar->size++;
    }
    simd_fuse_products(arena, ir, scalar);
    simd_flatten_pointers(ir, scalar);
    simd_interleave_locals(arena, ir, scalar);
    return scalar->local_bytes > MAX_LOCAL_BYTES ? "it has too much local memory" : NULL;
}
