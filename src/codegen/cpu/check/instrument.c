/* The pass reads each function in the order in which it was lowered. Line marks and the marks of lower/marks.h then
 * tell which PTX instruction each piece of IR belongs to, and how it accesses memory. Accesses and everything that
 * synchronises get a hook. Last, taints are built for the values that need one, and the marks are taken out. */
#include "codegen/cpu/check/instrument.h"

#include "codegen/cpu/check/pass.h"

Value call_hook(const CheckPass *pass, HookNumber hook, LLVMTypeRef result, Value *arguments, unsigned count)
{
    /* The written value is the only argument that has two types. */
    bool is_wide = count > HOOKED_VALUE && LLVMTypeOf(arguments[HOOKED_VALUE]) == pass->ir->i64;
    const char *name = arena_printf(pass->arena, HOOK_PREFIX "%d%s", hook, is_wide ? ".wide" : "");
    Value call = ir_call(pass->ir, name, result, arguments, count);
    ir_add_attribute(LLVMGetCalledValue(call), "convergent");
    return call;
}

int mark_called_by(Value value)
{
    size_t length;
    if (!LLVMIsACallInst(value) || !string_equal(LLVMGetValueName2(LLVMGetCalledValue(value), &length), MARK_FUNCTION))
        return -1;
    return (int)LLVMConstIntGetZExtValue(LLVMGetOperand(value, 0));
}

Value first_after_allocas(Value function)
{
    Value first = LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function));
    while (LLVMIsAAllocaInst(first))
        first = LLVMGetNextInstruction(first);
    return first;
}

/* ---- Reading the marks ---- */

static Mode enter_mode(Mode mode, Value call, Mark kind)
{
    if (kind == MARK_ASYNC)
        return (Mode){.work = (AsyncWork)constant_operand(call, 1), .mbarrier = LLVMGetOperand(call, 2)};
    return (Mode){.is_internal = mode.is_internal || kind == MARK_INTERNAL, .is_mbarrier = kind == MARK_MBARRIER};
}

static void locate_instructions(CheckPass *pass, Value function)
{
    Located at = {0};
    VECTOR(Mode) outer_modes = {0};
    EACH_INSTRUCTION (value, function) {
        int kind = mark_called_by(value);
        if (placeholder_called_by(value) == PLACEHOLDER_LINE) {
            if (constant_operand(value, 0) == LINE_OF_CALLER)
                LLVMSetOperand(value, 0, ir_i32(pass->ir, at.line));
            at = (Located){.line_mark = value, .line = (uint32_t)constant_operand(value, 0)};
            outer_modes.count = 0;
        } else if (kind == MARK_ASYNC || kind == MARK_INTERNAL || kind == MARK_MBARRIER) {
            VECTOR_PUSH(pass->arena, outer_modes, at.mode);
            at.mode = enter_mode(at.mode, value, (Mark)kind);
        } else if (kind == MARK_END && outer_modes.count) {
            at.mode = outer_modes.items[--outer_modes.count];
        }
        at.is_own_shuffle |= kind == MARK_SHUFFLE;
        at.value = value;
        VECTOR_PUSH(pass->arena, pass->code, at);
    }
    VECTOR_EACH (located, pass->code)
        map_put_pointer(&pass->located, pass->arena, located->value, located);
}

/* A loop is the code from the target of a backward jump to that jump. Walking backward, the open loops form a stack. */
static void locate_loops(CheckPass *pass)
{
    VECTOR(size_t) starts = {0};
    for (size_t index = pass->code.count; index-- > 0;) {
        Located *located = &pass->code.items[index];
        while (starts.count && starts.items[starts.count - 1] > index)
            starts.count--;
        for (unsigned i = 0; LLVMIsATerminatorInst(located->value) && i < LLVMGetNumSuccessors(located->value); i++) {
            const Located *target =
                map_get_pointer(&pass->located, LLVMGetFirstInstruction(LLVMGetSuccessor(located->value, i)));
            if (target <= located)
                VECTOR_PUSH(pass->arena, starts, (size_t)(target - pass->code.items));
        }
        located->loop_start = starts.count ? starts.items[starts.count - 1] : 0;
    }
}

/* ---- Hooks for what synchronises ---- */

static Value word_operand(const Ir *ir, Value call, unsigned index)
{
    return ir_resize(ir, LLVMGetOperand(call, index), ir->i32, false);
}

static void hook_mark(CheckPass *pass, const Located *located, Mark kind)
{
    static const struct {
        HookNumber hook;
        unsigned operands;
    } passed_on[] = {[MARK_COMMIT] = {HOOK_COMMIT, 1},           [MARK_WAIT] = {HOOK_WAIT, 2},
                     [MARK_WORK_ARRIVE] = {HOOK_WORK_ARRIVE, 2}, [MARK_ARRIVE] = {HOOK_ARRIVE, 1},
                     [MARK_PHASE_DONE] = {HOOK_PHASE_DONE, 1},   [MARK_PHASE_SEEN] = {HOOK_PHASE_SEEN, 2}};
    const Ir *ir = pass->ir;
    Value call = located->value;
    if (kind == MARK_READ_ROW || kind == MARK_WRITE_ROW) {
        check_matrix_row(pass, located, kind == MARK_WRITE_ROW);
    } else if (kind == MARK_MEMBERS) {
        call_hook(pass, HOOK_MEMBERS, ir->none, VALUES(ir_i32(ir, located->line), word_operand(ir, call, 1)));
    } else if (kind == MARK_DECISION) {
        taint_check_use(pass, located->line, USE_IN_BRANCH, LLVMGetOperand(call, 1));
    } else if (kind < COUNT_OF(passed_on) && passed_on[kind].operands) {
        Value operands[] = {word_operand(ir, call, 1), word_operand(ir, call, 2)};
        call_hook(pass, passed_on[kind].hook, ir->none, operands, passed_on[kind].operands);
    }
}

static void hook_barrier(CheckPass *pass, const Located *located, bool waits)
{
    const Ir *ir = pass->ir;
    Value call = located->value, line = ir_i32(ir, located->line);
    Value number = LLVMGetOperand(call, 0), threads = LLVMGetOperand(call, 1);
    Value aligned = word_operand(ir, call, 2);
    if (LLVMIsNull(threads) && LLVMIsAConstantInt(number)) {
        call_hook(pass, HOOK_BLOCK_BARRIER, ir->none, VALUES(line, aligned, number));
        return;
    }
    Value ticket = call_hook(pass, HOOK_BARRIER_ARRIVE, ir->i32, VALUES(line, aligned, number, threads));
    position_after(ir, call);
    if (waits)
        call_hook(pass, HOOK_BARRIER_DEPART, ir->none, VALUES(number, threads, ticket));
}

static void hook_shuffle(CheckPass *pass, const Located *located)
{
    const Ir *ir = pass->ir;
    Value call = located->value;
    position_after(ir, call);
    Value taint =
        call_hook(pass, HOOK_SHUFFLED, pass->taint_type,
                  VALUES(ir_i32(ir, located->line), LLVMGetOperand(call, 0), LLVMGetOperand(call, 2), ir_i32(ir, 0)));
    taint_add_source(pass, call, taint);
    VECTOR_PUSH(pass->arena, pass->sinks, (TaintSink){taint, 3, LLVMGetOperand(call, 1), .shuffle = call});
}

static void hook_placeholder(CheckPass *pass, const Located *located, Placeholder placeholder)
{
    const Ir *ir = pass->ir;
    Value call = located->value;
    switch (placeholder) {
    case PLACEHOLDER_BARRIER_SYNC:
    case PLACEHOLDER_BARRIER_COUNT: hook_barrier(pass, located, true); break;
    case PLACEHOLDER_BARRIER_ARRIVE: hook_barrier(pass, located, false); break;
    case PLACEHOLDER_CLUSTER_ARRIVE: call_hook(pass, HOOK_CLUSTER_ARRIVE, ir->none, NULL, 0); break;
    case PLACEHOLDER_EXIT: call_hook(pass, HOOK_EXIT, ir->none, NULL, 0); break;
    case PLACEHOLDER_CLUSTER_WAIT:
        position_after(ir, call);
        call_hook(pass, HOOK_CLUSTER_DEPART, ir->none, NULL, 0);
        break;
    case PLACEHOLDER_WARP_SYNC:
        position_after(ir, call);
        call_hook(pass, HOOK_WARP_SYNC, ir->none, VALUES(ir_i32(ir, located->line), LLVMGetOperand(call, 0)));
        break;
    case PLACEHOLDER_VPRINTF: check_print(pass, (size_t)(located - pass->code.items)); break;
    case PLACEHOLDER_SHUFFLE:
        if (located->is_own_shuffle)
            hook_shuffle(pass, located);
        break;
    default: break;
    }
}

/* ---- Taking the marks out ---- */

/* A fault within these is reported by the last line mark that ran. */
static bool may_fault_by_itself(Value value)
{
    Placeholder placeholder = placeholder_called_by(value);
    if (!LLVMIsACallInst(value) || LLVMIsAIntrinsicInst(value) || mark_called_by(value) >= 0)
        return LLVMIsAAllocaInst(value);
    return placeholder != PLACEHOLDER_LINE && placeholder != PLACEHOLDER_SPECIAL &&
           placeholder != PLACEHOLDER_PARAMETERS;
}

static void remove_marks(CheckPass *pass)
{
    Value needed_line = NULL;
    for (size_t index = pass->code.count; index-- > 0;) {
        const Located *located = &pass->code.items[index];
        if (mark_called_by(located->value) >= 0)
            replace_call(located->value, LLVMGetOperand(located->value, 1));
        else if (may_fault_by_itself(located->value))
            needed_line = located->line_mark;
        else if (located->value == located->line_mark && located->value != needed_line)
            replace_call(located->value, NULL);
    }
}

/* ---- The module ---- */

static void instrument_function(CheckPass pass, Value function, bool is_kernel)
{
    locate_instructions(&pass, function);
    locate_loops(&pass);
    find_deciding_values(&pass);
    find_frame_variables(&pass);
    check_accumulators(&pass);
    hook_lifetimes(&pass, function, is_kernel);
    carry_taints_through_calls(&pass, function, is_kernel);
    for (size_t index = 0; index < pass.code.count; index++) {
        const Located *located = &pass.code.items[index];
        LLVMPositionBuilderBefore(pass.ir->builder, located->value);
        if (cpu_accessed_pointer(located->value))
            check_memory_access(&pass, index);
        else if (LLVMIsAFenceInst(located->value))
            check_fence(&pass, located->value);
        else if (mark_called_by(located->value) >= 0)
            hook_mark(&pass, located, (Mark)mark_called_by(located->value));
        else
            hook_placeholder(&pass, located, placeholder_called_by(located->value));
    }
    taint_propagate(&pass);
    remove_marks(&pass);
}

static bool is_kernel(const CpuModule *cpu, Value function)
{
    for (size_t i = 0; i < cpu->kernel_count; i++) {
        if (cpu->kernels[i].lowered->function == function)
            return true;
    }
    return false;
}

void ask_for_inlining(Value function)
{
    LLVMRemoveEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                   LLVMGetEnumAttributeKindForName("noinline", strlen("noinline")));
    ir_add_attribute(function, "alwaysinline");
}

bool is_users_code(const CpuModule *cpu, Value function)
{
    size_t length;
    return !LLVMIsDeclaration(function) &&
           (string_starts_with(LLVMGetValueName2(function, &length), LOWERED_FUNCTION_PREFIX) ||
            is_kernel(cpu, function));
}

/* A helper of the lowering's that reaches the program's memory is inlined, so that its accesses get the line and the
 * mode of the instruction that calls it. Matrix routines are left alone, since marks stand for their accesses. */
static bool reaches_memory(Value function)
{
    EACH_INSTRUCTION (value, function) {
        Value pointer = cpu_accessed_pointer(value), callee = LLVMIsACallInst(value) ? LLVMGetCalledValue(value) : NULL;
        if ((pointer && cpu_space_of(pointer) != ADDRESS_LOCAL) || mark_called_by(value) >= 0)
            return true;
        if (callee && LLVMIsAFunction(callee) && callee != function && cpu_routine_of(callee) < 0 &&
            reaches_memory(callee))
            return true;
    }
    return false;
}

static void inline_helpers(const CpuModule *cpu)
{
    bool has_any = false;
    for (Value function = LLVMGetFirstFunction(cpu->ir.module); function; function = LLVMGetNextFunction(function)) {
        if (is_users_code(cpu, function) || cpu_routine_of(function) >= 0 || !reaches_memory(function))
            continue;
        ask_for_inlining(function);
        has_any = true;
    }
    if (has_any)
        codegen_run_passes(cpu->codegen, cpu->ir.module, cpu->machine, "always-inline,function(sroa)");
}

void check_instrument(CpuModule *cpu)
{
    LLVMModuleRef module = cpu->ir.module;
    CheckPass pass = {.cpu = cpu,
                      .ir = &cpu->ir,
                      .arena = cpu->codegen->arena,
                      .taint_type = LLVMIntTypeInContext(cpu->ir.context, TAINT_BITS)};
    inline_helpers(cpu);
    inline_wrappers(cpu);
    ValueList functions = {0};
    for (Value function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function)) {
        if (!is_users_code(cpu, function))
            continue;
        VECTOR_PUSH(pass.arena, functions, function);
        EACH_INSTRUCTION (value, function) {
            pass.has_locals |= LLVMIsAAllocaInst(value) != NULL;
            pass.has_acquiring_fence |= LLVMIsAFenceInst(value) && LLVMGetOrdering(value) != LLVMAtomicOrderingRelease;
        }
    }
    VECTOR_EACH (function, functions)
        instrument_function(pass, *function, is_kernel(cpu, *function));

    Value marks = LLVMGetNamedFunction(module, MARK_FUNCTION);
    for (LLVMUseRef use; (use = LLVMGetFirstUse(marks));)
        replace_call(LLVMGetUser(use), LLVMGetOperand(LLVMGetUser(use), 1));
    LLVMDeleteFunction(marks);
}
