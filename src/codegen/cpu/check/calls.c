/* Calls of the program's own functions.
 *
 * With -G, each intrinsic is a call of a function that does one thing. Those are inlined and take the line of their
 * call, so that the checker sees the same code as without -G, and reports name the caller. Through all other calls,
 * hooks carry the taints of arguments and results. */
#include "codegen/cpu/check/pass.h"

/* ---- Wrappers ---- */

static bool fits_in_wrapper(const CpuModule *cpu, Value value)
{
    Placeholder placeholder = placeholder_called_by(value);
    if (cpu_accessed_pointer(value))
        return !LLVMGetVolatile(value) && cpu_ordering_of(value) != LLVMAtomicOrderingNotAtomic;
    if (!LLVMIsACallInst(value))
        return !LLVMIsAAllocaInst(value);
    Value callee = LLVMGetCalledValue(value);
    return LLVMIsAFunction(callee) && !is_users_code(cpu, callee) && mark_called_by(value) != MARK_DECISION &&
           placeholder != PLACEHOLDER_BARRIER_SYNC && placeholder != PLACEHOLDER_BARRIER_COUNT;
}

static bool is_wrapper(const CpuModule *cpu, Value function)
{
    enum { MOST_INSTRUCTIONS = 128 };
    if (!is_users_code(cpu, function) || !LLVMGetFirstUse(function))
        return false;
    for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use))
        if (!LLVMIsACallInst(LLVMGetUser(use)) || LLVMGetCalledValue(LLVMGetUser(use)) != function)
            return false;
    unsigned count = 0;
    EACH_INSTRUCTION (value, function)
        if (++count > MOST_INSTRUCTIONS || !fits_in_wrapper(cpu, value))
            return false;
    return true;
}

void inline_wrappers(const CpuModule *cpu)
{
    enum { DEEPEST = 4 };
    bool has_any = true;
    for (int depth = 0; has_any && depth < DEEPEST; depth++) {
        has_any = false;
        for (Value function = LLVMGetFirstFunction(cpu->ir.module); function;
             function = LLVMGetNextFunction(function)) {
            if (!is_wrapper(cpu, function))
                continue;
            EACH_INSTRUCTION (value, function)
                if (placeholder_called_by(value) == PLACEHOLDER_LINE)
                    LLVMSetOperand(value, 0, ir_i32(&cpu->ir, LINE_OF_CALLER));
            ask_for_inlining(function);
            has_any = true;
        }
        if (has_any)
            codegen_run_passes(cpu->codegen, cpu->ir.module, cpu->machine, "always-inline");
    }
}

/* ---- Taints. Each value has a place, and an array of words has one for each word. ---- */

static unsigned places_of(LLVMTypeRef type)
{
    return LLVMGetTypeKind(type) == LLVMArrayTypeKind ? (unsigned)LLVMGetArrayLength2(type)
                                                      : LLVMTypeIsSized(type) != 0;
}

/* Something that is never tainted, if the word cannot be found. */
static Value word_of(Value value, unsigned index)
{
    for (; LLVMIsAInsertValueInst(value); value = LLVMGetOperand(value, 0))
        if (LLVMGetIndices(value)[0] == index && !is_aggregate(LLVMTypeOf(LLVMGetOperand(value, 1))))
            return LLVMGetOperand(value, 1);
    return is_aggregate(LLVMTypeOf(value)) ? LLVMConstNull(LLVMTypeOf(value)) : value;
}

/* Even a good value is passed, so that no earlier taint stays in its place. These two return the next place. */
static unsigned pass_taints(CheckPass *pass, Value value, unsigned first)
{
    const Ir *ir = pass->ir;
    unsigned end = first + places_of(LLVMTypeOf(value));
    for (unsigned place = first; place < MIN(end, PASSED_TAINTS); place++) {
        Value hook = call_hook(pass, HOOK_USE, ir->none,
                               VALUES(ir_i32(ir, place), ir_i32(ir, USE_IN_CALL), LLVMConstNull(pass->taint_type)));
        VECTOR_PUSH(pass->arena, pass->sinks, (TaintSink){hook, 2, word_of(value, place - first)});
    }
    return end;
}

static void take_taint(CheckPass *pass, Value value, unsigned place)
{
    if (place < PASSED_TAINTS && LLVMGetFirstUse(value) && !is_aggregate(LLVMTypeOf(value)))
        taint_add_source(pass, value,
                         call_hook(pass, HOOK_TAKE_TAINT, pass->taint_type, VALUES(ir_i32(pass->ir, place))));
}

static unsigned take_taints(CheckPass *pass, Value value, unsigned first)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    take_taint(pass, value, first);
    for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use))
        if (LLVMGetTypeKind(type) == LLVMArrayTypeKind && LLVMIsAExtractValueInst(LLVMGetUser(use)))
            take_taint(pass, LLVMGetUser(use), first + LLVMGetIndices(LLVMGetUser(use))[0]);
    return first + places_of(type);
}

void carry_taints_through_calls(CheckPass *pass, Value function, bool is_kernel)
{
    const Ir *ir = pass->ir;
    LLVMPositionBuilderBefore(ir->builder, first_after_allocas(function));
    for (unsigned i = 0, place = 0; !is_kernel && i < LLVMCountParams(function); i++)
        place = take_taints(pass, LLVMGetParam(function, i), place);
    VECTOR_EACH (located, pass->code) {
        Value value = located->value, callee = LLVMIsACallInst(value) ? LLVMGetCalledValue(value) : NULL;
        if (LLVMIsAReturnInst(value) && LLVMGetNumOperands(value)) {
            LLVMPositionBuilderBefore(ir->builder, value);
            pass_taints(pass, LLVMGetOperand(value, 0), 0);
        } else if (callee && (!LLVMIsAFunction(callee) || is_users_code(pass->cpu, callee))) {
            LLVMPositionBuilderBefore(ir->builder, value);
            for (unsigned i = 0, place = 0; i < LLVMGetNumArgOperands(value); i++)
                place = pass_taints(pass, LLVMGetOperand(value, i), place);
            position_after(ir, value);
            take_taints(pass, value, 0);
        }
    }
}
