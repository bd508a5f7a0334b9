/* Translates a module's functions one by one, and writes each out as operations. */
#include "codegen/cpu/bytecode/translator.h"

#include <llvm-c/Target.h>

enum { MAX_LOCAL_BYTES = 512 << 10 }; /* all that a GPU's thread can have */

/* The name's FNV-1a hash, moved to where no processor has memory, so that an access through it faults. */
uint64_t bytecode_function_address(Value function)
{
    size_t length;
    const char *name = LLVMGetValueName2(function, &length);
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (uint8_t)name[i]) * 0x100000001b3;
    return 1ull << 62 | 1ull << 55 | ((hash ^ hash >> 32) << 4 & ((1ull << 55) - 1));
}

uint32_t bytecode_function_number(const Translation *translation, Value function)
{
    return (uint32_t)(uintptr_t)map_get_pointer(&translation->functions, function);
}

/* ---- Writing ---- */

static uint32_t append_list(Buffer *code, Regs operands, Regs results)
{
    uint32_t place = (uint32_t)code->size;
    buffer_append_u32(code, (uint32_t)operands.count);
    buffer_append_u32(code, (uint32_t)results.count);
    VECTOR_EACH (reg, operands)
        buffer_append_u32(code, row_of(*reg) + (*reg)->is_wide * ROW_IS_WIDE);
    VECTOR_EACH (reg, results)
        buffer_append_u32(code, row_of(*reg) + (*reg)->is_wide * ROW_IS_WIDE);
    return place;
}

/* `numbers` has the index of the operation that each step becomes, or that follows it if it was dropped. */
static Op encode(const Step *step, const uint32_t *numbers, Buffer *code)
{
    Reg result = true_register(step->d);
    bool keeps =
        result && result->is_kept && !result->is_preset && !(result->stays_in_loop && step->block == result->phi_of);
    Op op = {(uint8_t)step->code,
             !keeps            ? 0
             : result->is_wide ? KEEPS_WIDE_WORDS
                               : KEEPS_WORDS,
             step->detail,
             row_of(result),
             row_of(step->a),
             step->b ? row_of(step->b) : step->number_b,
             step->c ? row_of(step->c) : step->number_c};
    if (step->base)
        *(result ? &op.b : &op.d) = row_of(step->base);
    if (step->last_skipped)
        op.d = (numbers[step->last_skipped->place + 1] - numbers[step->place]) * sizeof op;
    if (step->code == DO_HOOK)
        op.c = append_hook_arguments(code, step);
    else if (step->has_list)
        op.c = append_list(code, step->operands, step->results);
    if (step->targets[0]) {
        op.d = (numbers[step->targets[0]->first_step] - numbers[step->place]) * sizeof op;
        op.c = (numbers[step->targets[1]->first_step] - numbers[step->place]) * sizeof op;
    }
    return op;
}

/* Of two steps that always run one after the other. */
static OpManner chain_between(const Step *before, const Step *step)
{
    Reg result = before->code < DO_FIRST_WITH_EFFECT ? true_register(before->d) : NULL;
    if (!result || result->is_wide)
        return 0;
    return true_register(step->a) == result   ? CHAINS_A
           : true_register(step->b) == result ? CHAINS_B
           : true_register(step->c) == result ? CHAINS_C
                                              : 0;
}

static bool always_takes_chain(const Op *op)
{
#define X(name, operands) case DO_##name##_32:
    switch (op->code) {
        COMMON_OPERATIONS(X)
        return op->manner & CHAINS_C;
    default: return op->code >= DO_BRANCH && op->code <= DO_BRANCH_SLT && op->manner == CHAINS_A;
    }
#undef X
}

static OpManner manner_of_access(const Step *step)
{
    bool has_words = (step->code - DO_LOAD) % 4 == 2 && (step->detail & ~ACCESS_IS_SIGNED) == 2 * ACCESS_SHIFT_UNIT + 3;
    return has_words ? INDEXES_WORDS : 0;
}

static void append_operations(const Translator *translator, BytecodeFunction *function, Buffer *code)
{
    uint32_t *numbers = ARENA_ARRAY(translator->arena, uint32_t, translator->function.steps.count), count = 0;
    VECTOR_EACH (step, translator->function.steps) {
        numbers[(*step)->place] = count;
        count += !(*step)->is_dropped;
    }
    Op *ops = ARENA_ARRAY(translator->arena, Op, count);
    const Step *before = NULL, *last_skipped = NULL;
    VECTOR_EACH (each, translator->function.steps) {
        const Step *step = *each;
        if (!step->is_dropped) {
            Op *op = &ops[numbers[step->place]];
            *op = encode(step, numbers, code);
            bool is_access = step->code >= DO_LOAD && step->code < DO_ATOMIC;
            op->manner += is_access ? manner_of_access(step) : before ? chain_between(before, step) : 0;
            if (before && always_takes_chain(op) && before->d->uses == 1 && !true_register(before->d)->is_kept)
                op[-1].manner += ONLY_CHAINS;
            before = step;
        }
        last_skipped = step->last_skipped ? step->last_skipped : last_skipped;
        before = step == last_skipped || step->place == step->block->last_step ? NULL : before;
    }
    function->ops = (uint32_t)code->size;
    function->operation_count = count;
    buffer_append(code, ops, count * sizeof *ops);
    if (!translator->function.has_lines)
        return;
    function->lines = (uint32_t)code->size;
    VECTOR_EACH (step, translator->function.steps)
        if (!(*step)->is_dropped)
            buffer_append_u32(code, (*step)->line);
}

static uint32_t append_prologue(const Translator *translator, Buffer *code)
{
    uint32_t place = (uint32_t)code->size;
    VECTOR_EACH (step, translator->function.prologue) {
        Op op = encode(*step, NULL, code);
        if (op.d)
            buffer_append(code, &op, sizeof op);
    }
    buffer_append(code, &(Op){DO_END_PROLOGUE}, sizeof(Op));
    return place;
}

static void append_function(Translator *translator, BytecodeFunction *function, Buffer *code)
{
    function->frame_bytes = assign_rows(translator);
    function->parameters = append_list(code, translator->function.parameters, (Regs){0});
    append_operations(translator, function, code);
    function->prologue = append_prologue(translator, code);
    buffer_align(code, _Alignof(Preset));
    function->presets = (uint32_t)code->size;
    VECTOR_EACH (reg, translator->function.registers)
        if ((*reg)->is_preset && (*reg)->row) {
            Preset entry = (*reg)->preset;
            entry.row = (*reg)->row + (*reg)->is_wide * ROW_IS_WIDE + (*reg)->is_surveyed * ROW_IS_SURVEYED;
            buffer_append(code, &entry, sizeof entry);
            function->preset_count++;
        }
    size_t length;
    const char *name = LLVMGetValueName2(translator->function.source, &length);
    size_t skipped = string_starts_with(name, LOWERED_FUNCTION_PREFIX) ? strlen(LOWERED_FUNCTION_PREFIX) : 0;
    function->name = (uint32_t)code->size;
    buffer_append(code, name + skipped, length - skipped + 1);
    buffer_align(code, sizeof(uint32_t));
}

/* ---- The module ---- */

typedef struct NumberedFunction {
    uint64_t address;
    Value source;
} NumberedFunction;

static int compare_addresses(const void *a, const void *b)
{
    uint64_t left = ((const NumberedFunction *)a)->address, right = ((const NumberedFunction *)b)->address;
    return (left > right) - (left < right);
}

Translation bytecode_translate(const CpuModule *cpu)
{
    Arena *arena = cpu->codegen->arena;
    VECTOR(NumberedFunction) sources = {0};
    for (Value function = LLVMGetFirstFunction(cpu->ir.module); function; function = LLVMGetNextFunction(function))
        if (cpu_is_scalar(function) && cpu_routine_of(function) < 0)
            VECTOR_PUSH(arena, sources, (NumberedFunction){bytecode_function_address(function), function});
    if (sources.count)
        qsort(sources.items, sources.count, sizeof *sources.items, compare_addresses);
    Translation translation = {0};
    for (size_t i = 0; i < sources.count; i++)
        map_put_pointer(&translation.functions, arena, sources.items[i].source, (void *)i);

    size_t head_bytes = sizeof(Bytecode) + sources.count * sizeof(BytecodeFunction);
    Bytecode *head = arena_alloc(arena, 1, head_bytes);
    Buffer *code = codegen_buffer(cpu->codegen);
    buffer_pad_to(code, head_bytes);
    Translator translator = {cpu, arena, LLVMGetModuleDataLayout(cpu->ir.module), &translation,
                             line_metadata_kind(&cpu->ir)};
    bool *are_kernels = ARENA_ARRAY(arena, bool, sources.count);
    uint32_t callable_operations = 0;
    for (size_t i = 0; i < sources.count; i++) {
        translate_function(&translator, sources.items[i].source);
        head->functions[i].address = sources.items[i].address;
        append_function(&translator, &head->functions[i], code);
        are_kernels[i] = translator.function.is_kernel;
        callable_operations += are_kernels[i] ? 0 : head->functions[i].operation_count;
    }
    for (size_t i = 0; i < sources.count; i++)
        head->functions[i].operation_count += are_kernels[i] ? callable_operations : 0;
    *head = (Bytecode){BYTECODE_VERSION,
                       cpu->level->has_fma ? cpu->level->vector_bits : 0,
                       (uint32_t)MIN(translator.local_bytes, 2 * MAX_LOCAL_BYTES),
                       translator.stack_grows,
                       (uint32_t)sources.count,
                       cpu->checked};
    translation.code = codegen_buffer_bytes(cpu->codegen, code);
    if (code->size > INT32_MAX)
        codegen_fail(cpu->codegen, GPULINK_ERROR_LIMIT, "the interpreter's code would take over 2 GiB");
    memcpy(code->data, head, head_bytes);
    return translation;
}
