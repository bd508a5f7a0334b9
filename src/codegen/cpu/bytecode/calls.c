/* Calls: of functions, placeholders, intrinsics and the checker's hooks. */
#include "codegen/cpu/bytecode/translator.h"

/* What a declared function is. Its name is looked at only once. */
typedef struct Callee {
    Placeholder placeholder;
    const char *intrinsic; /* without "llvm." and the types */
    HookNumber hook;       /* or HOOK_COUNT */
} Callee;

static const char *intrinsic_name(Arena *arena, Value function)
{
    size_t length;
    char *name = arena_string(arena, LLVMGetValueName2(function, &length) + strlen("llvm."));
    for (char *dot = name; (dot = strchr(dot, '.')); dot++)
        if (dot[1] && dot[2] >= '0' && dot[2] <= '9') {
            *dot = '\0';
            break;
        }
    return name;
}

static const Callee *callee_of(Translator *translator, Value call)
{
    Value function = LLVMGetCalledValue(call);
    void **slot = map_slot(&translator->callees, translator->arena, &function, sizeof function);
    if (!*slot) {
        Callee callee = {placeholder_called_by(call),
                         LLVMGetIntrinsicID(function) ? intrinsic_name(translator->arena, function) : NULL,
                         hook_called_by(call)};
        *slot = arena_copy(translator->arena, &callee, sizeof callee);
    }
    return *slot;
}

Step *call_with_list(Translator *translator, Value call, unsigned first, Step step)
{
    step.has_list = true;
    for (unsigned i = first; i < LLVMGetNumArgOperands(call); i++) {
        Regs argument = regs_of(translator, LLVMGetOperand(call, i));
        VECTOR_EACH (reg, argument)
            VECTOR_PUSH(translator->arena, step.operands, *reg);
    }
    step.results = new_registers(translator, LLVMTypeOf(call));
    return add_step(translator, step);
}

/* Adds a step that takes the call's first arguments as a, b and c. */
static Regs call_directly(Translator *translator, Value call, Operation code, unsigned operand_count)
{
    Reg operands[3] = {0};
    for (unsigned i = 0; i < operand_count; i++)
        operands[i] = operand_of(translator, call, i);
    Step step = {code, .a = operands[0], .b = operands[1], .c = operands[2]};
    if (code == DO_BARRIER_SYNC && LLVMGetNumArgOperands(call) == 4)
        step.c = operand_of(translator, call, 3);
    else if (code == DO_BARRIER_SYNC && is_constant(step.a) && is_constant(step.b) && !step.b->preset.value)
        step.detail = step.a->preset.value % CPU_BARRIERS + 1;
    if (LLVMGetTypeKind(LLVMTypeOf(call)) != LLVMVoidTypeKind)
        return regs_from(translator, compute(translator, false, step), NULL);
    add_step(translator, step);
    return (Regs){0};
}

static Regs call_host(Translator *translator, Value call, HostCall routine)
{
    return call_with_list(translator, call, 0, (Step){DO_HOST_CALL, .number_b = routine})->results;
}

static uint32_t constant_argument(Value call)
{
    return (uint32_t)LLVMConstIntGetZExtValue(LLVMGetOperand(call, 0));
}

static Reg translate_special(Translator *translator, Special special)
{
    if (special < SPECIAL_THREAD_X + 3 || special == SPECIAL_LANE || special == SPECIAL_WARP) {
        ThreadWord word = special == SPECIAL_LANE   ? THREAD_LANE
                          : special == SPECIAL_WARP ? THREAD_WARP
                                                    : (ThreadWord)(THREAD_X + special - SPECIAL_THREAD_X);
        return compute(translator, false, (Step){DO_THREAD_WORD, .number_c = word});
    }
    size_t offset = cpu_special_offset(special);
    if (offset < sizeof(CpuLaunch))
        return preset(translator, false, PRESET_LAUNCH_WORD, offset);
    return compute(translator, false, (Step){DO_BLOCK_WORD, .number_c = (uint32_t)offset});
}

static Regs translate_placeholder(Translator *translator, Value call, Placeholder placeholder)
{
    switch (placeholder) {
    case PLACEHOLDER_SPECIAL:
        return regs_from(translator, translate_special(translator, constant_argument(call)), NULL);
    case PLACEHOLDER_PARAMETERS: return regs_from(translator, preset(translator, true, PRESET_PARAMETERS, 0), NULL);
    case PLACEHOLDER_IS_SHARED: return call_directly(translator, call, DO_IS_SHARED, 1);
    case PLACEHOLDER_IS_LOCAL: return call_directly(translator, call, DO_IS_LOCAL, 1);
    case PLACEHOLDER_ACTIVE_MASK: return call_directly(translator, call, DO_ACTIVE_MASK, 0);
    case PLACEHOLDER_SHUFFLE: return call_directly(translator, call, DO_SHUFFLE, 3);
    case PLACEHOLDER_BALLOT: return call_directly(translator, call, DO_BALLOT, 2);
    case PLACEHOLDER_WARP_SYNC: return call_directly(translator, call, DO_WARP_SYNC, 1);
    case PLACEHOLDER_BARRIER_SYNC:
    case PLACEHOLDER_BARRIER_COUNT: return call_directly(translator, call, DO_BARRIER_SYNC, 2);
    case PLACEHOLDER_BARRIER_ARRIVE: return call_directly(translator, call, DO_BARRIER_ARRIVE, 2);
    case PLACEHOLDER_CLUSTER_ARRIVE: return call_directly(translator, call, DO_CLUSTER_ARRIVE, 0);
    case PLACEHOLDER_CLUSTER_WAIT: return call_directly(translator, call, DO_CLUSTER_WAIT, 0);
    case PLACEHOLDER_SLEEP: return call_directly(translator, call, DO_SLEEP, 0);
    case PLACEHOLDER_EXIT: return call_directly(translator, call, DO_EXIT, 0);
    case PLACEHOLDER_TRAP: add_step(translator, (Step){DO_TRAP, .number_c = constant_argument(call)}); return (Regs){0};
    case PLACEHOLDER_LINE:
        translator->function.line = constant_argument(call);
        translator->function.has_lines = true;
        return (Regs){0};
    case PLACEHOLDER_CLOCK:
    case PLACEHOLDER_NANOSECONDS: return call_host(translator, call, HOST_NANOSECONDS);
    case PLACEHOLDER_VPRINTF: return call_host(translator, call, HOST_PRINT);
    case PLACEHOLDER_ASSERTFAIL: return call_host(translator, call, HOST_ASSERT_FAIL);
    case PLACEHOLDER_ROUTINE: return call_host(translator, call, HOST_ROUTINE);
    case PLACEHOLDER_MALLOC: return call_host(translator, call, HOST_ALLOCATE);
    case PLACEHOLDER_FREE: return call_host(translator, call, HOST_RELEASE);
    default: refuse_value(translator, LLVMGetCalledValue(call));
    }
}

static Regs translate_intrinsic(Translator *translator, Value call, const char *name)
{
    if (string_equal(name, "assume") || string_starts_with(name, "lifetime.") ||
        string_starts_with(name, "experimental.noalias"))
        return (Regs){0};
    if (string_equal(name, "stacksave"))
        return call_directly(translator, call, DO_SAVE_STACK, 0);
    if (string_equal(name, "stackrestore"))
        return call_directly(translator, call, DO_RESTORE_STACK, 1);
    if (string_equal(name, "trap"))
        return call_directly(translator, call, DO_TRAP, 0);
    Regs result = {0};
    if (LLVMGetNumArgOperands(call)) {
        LLVMTypeKind kind = LLVMGetTypeKind(LLVMTypeOf(LLVMGetOperand(call, 0)));
        bool is_integer = kind == LLVMIntegerTypeKind || kind == LLVMPointerTypeKind;
        result = (is_integer ? integer_intrinsic : float_intrinsic)(translator, call, name);
    }
    if (!result.count)
        refuse_value(translator, LLVMGetCalledValue(call));
    return result;
}

static Regs translate_declared(Translator *translator, Value call)
{
    const Callee *callee = callee_of(translator, call);
    if (callee->intrinsic)
        return translate_intrinsic(translator, call, callee->intrinsic);
    if (callee->hook != HOOK_COUNT)
        return translate_hook(translator, call, callee->hook);
    return translate_placeholder(translator, call, callee->placeholder);
}

Regs translate_call(Translator *translator, Value call)
{
    Value function = LLVMGetCalledValue(call);
    Step step = {DO_CALL};
    if (!LLVMIsAFunction(function))
        step = (Step){DO_CALL_INDIRECT, .a = regs_of(translator, function).items[0]};
    else if (cpu_routine_of(function) >= 0)
        step = (Step){DO_ROUTINE, .number_b = cpu_routine_of(function)};
    else if (!LLVMIsDeclaration(function))
        step.number_b = bytecode_function_number(translator->translation, function);
    else
        return translate_declared(translator, call);
    return call_with_list(translator, call, 0, step)->results;
}
