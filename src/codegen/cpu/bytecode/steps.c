/* Makes registers and steps. */
#include "codegen/cpu/bytecode/translator.h"

void refuse_value(const Translator *translator, Value value)
{
    Codegen *codegen = translator->cpu->codegen;
    size_t length;
    const char *text = LLVMIsAFunction(value) ? LLVMGetValueName2(value, &length)
                                              : codegen_keep_message(codegen, LLVMPrintValueToString(value));
    codegen_fail(codegen, GPULINK_ERROR_COMPILER, "the CPU's interpreter has no operation for '%s'",
                 text + strspn(text, " "));
}

Reg new_register(Translator *translator, bool is_wide)
{
    Reg reg = ARENA_NEW(translator->arena, Register);
    reg->is_wide = is_wide;
    VECTOR_PUSH(translator->arena, translator->function.registers, reg);
    return reg;
}

Reg preset(Translator *translator, bool is_wide, PresetKind kind, uint64_t value)
{
    Preset key = {is_wide, kind, value};
    void **slot = map_slot(&translator->function.presets, translator->arena, &key, sizeof key);
    if (!*slot) {
        Reg reg = *slot = new_register(translator, is_wide);
        reg->is_preset = true;
        reg->preset = key;
    }
    return *slot;
}

Reg constant(Translator *translator, bool is_wide, uint64_t value)
{
    return preset(translator, is_wide, PRESET_CONSTANT, is_wide ? value : (uint32_t)value);
}

Step *add_step(Translator *translator, Step step)
{
    Step *added = ARENA_NEW(translator->arena, Step);
    *added = step;
    added->line = translator->function.line;
    added->block = translator->function.block;
    added->place = (uint32_t)translator->function.steps.count;
    VECTOR_PUSH(translator->arena, translator->function.steps, added);
    if (!lets_reads_pass(added))
        translator->function.open_reads.count = 0;
    return added;
}

static bool depends_on_presets_alone(const Step *step)
{
    return step->code < DO_BLOCK_WORD && step->a->is_preset && (!step->b || step->b->is_preset) &&
           (!step->c || step->c->is_preset);
}

static Reg compute_in_prologue(Translator *translator, bool is_wide, Step step)
{
    const uintptr_t key[] = {step.code, (uintptr_t)step.a, (uintptr_t)step.b, (uintptr_t)step.c, step.number_c};
    void **slot = map_slot(&translator->function.presets, translator->arena, key, sizeof key);
    if (!*slot) {
        step.d = *slot = new_register(translator, is_wide);
        Step *added = arena_copy(translator->arena, &step, sizeof step);
        step.d->is_preset = true;
        step.d->preset.kind = PRESET_COMPUTED;
        step.d->definition = added;
        VECTOR_PUSH(translator->arena, translator->function.prologue, added);
    }
    return *slot;
}

Reg compute(Translator *translator, bool is_wide, Step step)
{
    if (depends_on_presets_alone(&step))
        return compute_in_prologue(translator, is_wide, step);
    step.d = new_register(translator, is_wide);
    step.d->definition = add_step(translator, step);
    return step.d;
}

Reg unary(Translator *translator, Operation code, Reg a)
{
    return binary(translator, code, a, NULL);
}

Reg binary(Translator *translator, Operation code, Reg a, Reg b)
{
    return compute(translator, a->is_wide, (Step){code + a->is_wide, .a = a, .b = b});
}

Reg binary_by(Translator *translator, Operation code, Reg a, uint64_t b)
{
    return binary(translator, code, a, constant(translator, a->is_wide, b));
}

Reg compare(Translator *translator, Operation code, Reg a, Reg b)
{
    return compute(translator, false, (Step){code + a->is_wide, .a = a, .b = b});
}

Reg choose(Translator *translator, Reg condition, Reg a, Reg b)
{
    return compute(translator, a->is_wide, (Step){DO_SELECT_32 + a->is_wide, .a = a, .b = b, .c = condition});
}
