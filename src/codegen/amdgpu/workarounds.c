/* Steers any module for an AMD GPU round the faults of LLVM 22's code generator that give wrong code in silence. */
#include "codegen/amdgpu/amdgpu.h"
#include "codegen/amdgpu/analysis.h"
#include "codegen/amdgpu/effort.h"
#include "codegen/amdgpu/switches.h"
#include "codegen/backends.h"
#include "codegen/llvm/extras.h"

/* Empty assembly, since llvm.arithmetic.fence cannot be selected for a value that all lanes share. */
static Value hide_in_register(const Ir *ir, Value value, const char *constraints)
{
    LLVMTypeRef type = LLVMTypeOf(value), signature = LLVMFunctionType(type, &type, 1, false);
    Value nothing = LLVMGetInlineAsm(signature, "", 0, constraints, strlen(constraints), false, false,
                                     LLVMInlineAsmDialectATT, false);
    Value hidden = LLVMBuildCall2(ir->builder, signature, nothing, &value, 1, "");
    LLVMAddCallSiteAttribute(hidden, LLVMAttributeFunctionIndex, ir_attribute(ir->context, "memory", 0)); /* none */
    return hidden;
}

Value amdgpu_hide_value(const Ir *ir, Value value)
{
    return hide_in_register(ir, value, "=v,0");
}

static bool has_place_in_frame(Value value)
{
    if (!LLVMIsAAllocaInst(value) || !LLVMIsAConstantInt(LLVMGetOperand(value, 0)))
        return false;
    LLVMBasicBlockRef block = LLVMGetInstructionParent(value);
    return block == LLVMGetEntryBasicBlock(LLVMGetBasicBlockParent(block));
}

/* A place in the frame becomes an operand of whatever uses it, and the stack pointer is added late, without regard to
 * SCC. That loses the carry of a 64-bit sum, and the condition of a select (LLVM pull request 193498). */
static void isolate_places_in_frame(const Ir *ir, Value instruction)
{
    if (!LLVMIsACastInst(instruction) && !LLVMIsASelectInst(instruction))
        return;
    LLVMPositionBuilderBefore(ir->builder, instruction);
    for (unsigned i = 0; i < (unsigned)LLVMGetNumOperands(instruction); i++) {
        if (has_place_in_frame(LLVMGetOperand(instruction, i)))
            LLVMSetOperand(instruction, i, hide_in_register(ir, LLVMGetOperand(instruction, i), "=s,0"));
    }
}

/* A product that is rounded to f16 would become v_fma_mix with +0 for the addend, which turns -0 into +0. */
static void isolate_rounding_to_half(const Ir *ir, Value instruction)
{
    if (!LLVMIsAFPTruncInst(instruction))
        return;
    Value wide = LLVMGetOperand(instruction, 0);
    LLVMTypeRef type = LLVMTypeOf(wide), narrow = LLVMTypeOf(instruction);
    if (!(type == ir->f32 && narrow == ir->f16) &&
        !(type == LLVMVectorType(ir->f32, 2) && narrow == LLVMVectorType(ir->f16, 2)))
        return;
    LLVMPositionBuilderBefore(ir->builder, instruction);
    LLVMSetOperand(instruction, 0, amdgpu_hide_value(ir, wide));
}

static bool is_zero(Value value)
{
    LLVMBool is_inexact;
    return value && LLVMIsAConstantFP(value) && LLVMConstRealGetDouble(value, &is_inexact) == 0;
}

static Value with_zeros_hidden(const Ir *ir, Value value)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    if (!LLVMIsConstant(value))
        return value;
    if (LLVMGetTypeKind(type) != LLVMVectorTypeKind)
        return is_zero(value) ? amdgpu_hide_value(ir, value) : value;
    Value hidden = value;
    for (unsigned i = 0; i < LLVMGetVectorSize(type); i++) {
        Value lane = LLVMGetAggregateElement(value, i);
        if (is_zero(lane))
            hidden = LLVMBuildInsertElement(ir->builder, hidden, amdgpu_hide_value(ir, lane), ir_i32(ir, i), "");
    }
    return hidden;
}

/* 0 - x would become the source modifier -x, which is -0 for +0. So might -x + 0. And a pair of halves would get +0
 * for -0. */
static void isolate_signed_zeros(const Ir *ir, Value instruction)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    bool packs_halves = opcode == LLVMInsertElement && LLVMTypeOf(LLVMGetOperand(instruction, 1)) == ir->f16;
    if (opcode != LLVMFSub && opcode != LLVMFAdd && !packs_halves)
        return;
    LLVMPositionBuilderBefore(ir->builder, instruction);
    for (unsigned i = 0; i < 2; i++)
        LLVMSetOperand(instruction, i, with_zeros_hidden(ir, LLVMGetOperand(instruction, i)));
}

/* The hardware's minimum and maximum give NaN for a signalling NaN. LLVM makes the operands quiet first, but forgets to
 * when it fuses two into one of three operands. It drops this again for values that are known to be quiet. */
static void quiet_operands_of_extreme(const Ir *ir, Value instruction)
{
    if (!calls_intrinsic(instruction, "llvm.minimumnum.") && !calls_intrinsic(instruction, "llvm.maximumnum."))
        return;
    LLVMPositionBuilderBefore(ir->builder, instruction);
    for (unsigned i = 0; i < 2; i++)
        LLVMSetOperand(instruction, i, ir_intrinsic(ir, "llvm.canonicalize", VALUES(LLVMGetOperand(instruction, i))));
}

/* A dividend that is known to fit a float is divided as one, and near 2^24 the quotient can be one too large (LLVM pull
 * request 202753). */
static void isolate_dividend_of_24_bits(const Ir *ir, Value instruction)
{
    enum { SAFE_BITS = 22, FLOAT_BITS = 25 }; /* with the sign */
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    if ((opcode != LLVMUDiv && opcode != LLVMSDiv && opcode != LLVMURem && opcode != LLVMSRem) ||
        LLVMIsConstant(LLVMGetOperand(instruction, 1)))
        return;
    unsigned bits = llvm_significant_bits(instruction, 0);
    if (bits <= SAFE_BITS || bits > FLOAT_BITS)
        return;
    LLVMPositionBuilderBefore(ir->builder, instruction);
    LLVMSetOperand(instruction, 0, amdgpu_hide_value(ir, LLVMGetOperand(instruction, 0)));
}

static bool bytes_may_be_merged(Value value, unsigned steps)
{
    for (LLVMUseRef use = LLVMGetFirstUse(value); use && steps; use = LLVMGetNextUse(use)) {
        Value user = LLVMGetUser(use);
        LLVMOpcode opcode = LLVMGetInstructionOpcode(user);
        bool moves_bytes = opcode == LLVMAnd || opcode == LLVMShl || opcode == LLVMLShr || opcode == LLVMAShr ||
                           LLVMIsACastInst(user) || calls_intrinsic(user, "llvm.bswap.") ||
                           calls_intrinsic(user, "llvm.amdgcn.perm");
        if (opcode == LLVMOr || opcode == LLVMInsertElement || calls_intrinsic(user, "llvm.fsh") ||
            (moves_bytes && bytes_may_be_merged(user, steps - 1)))
            return true;
    }
    return false;
}

/* The search for a v_perm_b32 takes the sign bytes of a shift for zeros (LLVM pull request 198708). */
static void isolate_signed_shift(const Ir *ir, Value instruction)
{
    enum { SEARCH_DEPTH = 6 };
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    LLVMTypeRef type = LLVMTypeOf(instruction);
    if ((opcode != LLVMAShr && opcode != LLVMSDiv) || (type != ir->i16 && type != ir->i32 && type != ir->i64))
        return;
    Value amount = LLVMGetOperand(instruction, 1);
    if (!LLVMIsAConstantInt(amount) || LLVMConstIntGetZExtValue(amount) % 8 ||
        !bytes_may_be_merged(instruction, SEARCH_DEPTH))
        return;
    LLVMPositionBuilderBefore(ir->builder, LLVMGetNextInstruction(instruction));
    Value hidden = amdgpu_hide_value(ir, LLVMGetPoison(type));
    LLVMReplaceAllUsesWith(instruction, hidden);
    LLVMSetOperand(hidden, 0, instruction);
}

/* Once it is cut into halves, x | -1 is folded to x. A constant's halves are dealt with before that. */
static void isolate_half_of_ones(const Ir *ir, Value instruction)
{
    if (LLVMGetInstructionOpcode(instruction) != LLVMOr || LLVMTypeOf(instruction) != ir->i64)
        return;
    LLVMPositionBuilderBefore(ir->builder, instruction);
    for (unsigned i = 0; i < 2; i++) {
        Value operand = LLVMGetOperand(instruction, i);
        uint64_t ones = LLVMIsConstant(operand) ? 0 : llvm_known_ones(instruction, i);
        if ((uint32_t)ones == UINT32_MAX || ones >> 32 == UINT32_MAX)
            LLVMSetOperand(instruction, i, amdgpu_hide_value(ir, operand));
    }
}

void amdgpu_turn_off_faulty_steps(void)
{
    /* It extends a signed byte to 32 bits in place of a shift of 16 bits, whose upper half is zero. */
    llvm_set_flag("amdgpu-sdwa-peephole", false);
    /* Its products drop their masks, and then become v_mad_u64_u32, which needs them (LLVM pull request 198729). */
    llvm_set_flag("amdgpu-codegenprepare-mul24", false);
}

void amdgpu_avoid_llvm_faults(Codegen *codegen, LLVMModuleRef module, LLVMTargetMachineRef machine)
{
    Ir ir = ir_open(module, codegen_builder(codegen));
    bool has_fence = false, moves_stack = false;
    for (Value function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function)) {
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block)) {
            for (Value each = LLVMGetFirstInstruction(block), next; each; each = next) {
                next = LLVMGetNextInstruction(each);
                has_fence |= LLVMIsAFenceInst(each) != NULL;
                isolate_rounding_to_half(&ir, each);
                isolate_signed_zeros(&ir, each);
                isolate_dividend_of_24_bits(&ir, each);
                isolate_signed_shift(&ir, each);
                isolate_half_of_ones(&ir, each);
                quiet_operands_of_extreme(&ir, each);
                isolate_places_in_frame(&ir, each);
            }
        }
        if (LLVMIsDeclaration(function))
            continue;
        moves_stack |= amdgpu_move_stack_by_hand(&ir, machine, function);
        /* A predicate is a bit of a register that the wave shares. One that goes round a loop can be overwritten for a
         * lane that has left, while other lanes go round again. */
        llvm_widen_carried_predicates(function);
        /* (x + y) + 0 + carry becomes x + y + carry, whose own carry differs (LLVM pull request 204362). */
        llvm_skip_carry_combine(machine, function);
    }

    if (moves_stack)
        codegen_run_passes(codegen, module, machine, "function(mem2reg)");

    /* FixIrreducible breaks the phis where both sides of one branch enter a cycle at its header. With a block on each
     * edge no branch does, and the code generator's own run of that pass finds nothing left to do. */
    if (llvm_has_irreducible_cycle(module)) {
        codegen_run_passes(codegen, module, machine, "function(lower-switch,break-crit-edges,fix-irreducible)");
        codegen_verify(codegen, module);
    }

    /* MachineSink does not see that a fence orders memory, and moves loads past barriers (LLVM issue 181708). */
    codegen_defer(codegen, llvm_end_effort_limit, llvm_limit_effort(module, has_fence));
}
