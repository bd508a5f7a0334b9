/* The calls of the checker's hooks. Those before accesses take their addresses apart as loads do, so that they share
 * the surveys, and so that reads with a common base can be checked as one. */
#include "codegen/cpu/bytecode/translator.h"

enum { MAX_OPEN_READS = 8 };

bool serves_taints(const Translator *translator, Value value)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    if (!translator->cpu->checked || LLVMGetTypeKind(type) != LLVMIntegerTypeKind)
        return false;
    LLVMUseRef use = LLVMGetFirstUse(value);
    if (LLVMGetIntTypeWidth(type) != 1 || !use || LLVMGetNextUse(use))
        return LLVMGetIntTypeWidth(type) == TAINT_BITS;
    Value user = LLVMGetUser(use);
    return LLVMIsAICmpInst(value) && LLVMIsASelectInst(user) && scalar_bits(LLVMTypeOf(user)) == TAINT_BITS &&
           LLVMGetNextInstruction(value) == user;
}

static uint32_t fixed_argument(const Translator *translator, Value call, unsigned index)
{
    Value argument = LLVMGetOperand(call, index);
    if (!LLVMIsAConstantInt(argument))
        refuse_value(translator, call);
    return (uint32_t)LLVMConstIntGetZExtValue(argument);
}

/* ---- Accesses ---- */

static bool is_plain_read(HookedAccess access)
{
    return !access.site.writes && !access.site.is_strong && !access.manner.work;
}

bool lets_reads_pass(const Step *step)
{
    if (step->batch)
        return is_plain_read(step->batch->items.items[0]);
    return step->code < DO_STORE || (step->code == DO_HOOK && step->number_b == HOOK_USE);
}

static bool share_base(const AccessBatch *batch, const AccessBatch *wanted, HookedAccess access)
{
    return batch->address.row == wanted->address.row && batch->address.base == wanted->address.base &&
           batch->address.form == wanted->address.form && batch->address.detail == wanted->address.detail &&
           batch->variable == wanted->variable && batch->items.count < MAX_HOOKED_ACCESSES &&
           batch->items.items[0].manner.is_generic == access.manner.is_generic;
}

static Step *find_open_reads(const Translator *translator, const AccessBatch *wanted, HookedAccess access)
{
    VECTOR_EACH (step, translator->function.open_reads)
        if (share_base((*step)->batch, wanted, access))
            return *step;
    return NULL;
}

/* The checker's pass has put the hooks of a vector's parts one after the other. */
static Step *find_earlier_parts(const Translator *translator, const AccessBatch *wanted, HookedAccess access)
{
    if (access.manner.starts_vector || access.site.is_strong || !translator->function.steps.count)
        return NULL;
    Step *step = translator->function.steps.items[translator->function.steps.count - 1];
    if (!step->batch || !share_base(step->batch, wanted, access))
        return NULL;
    const HookedAccess *last = &step->batch->items.items[step->batch->items.count - 1];
    return last->site.bits == access.site.bits && last->offset + (1 << last->site.size_shift) == access.offset ? step
                                                                                                               : NULL;
}

static Step *open_batch(Translator *translator, HookNumber hook, const AccessBatch *model, HookedAccess access)
{
    Step step = {DO_HOOK, .number_b = hook, .batch = arena_copy(translator->arena, model, sizeof *model)};
    const Reg operands[] = {model->address.row, model->address.base, model->variable, model->mbarrier};
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        if (operands[i])
            VECTOR_PUSH(translator->arena, step.operands, operands[i]);
    VECTOR_PUSH(translator->arena, step.batch->items, access);
    Step *added = add_step(translator, step);
    if (translator->function.open_reads.count == MAX_OPEN_READS)
        translator->function.open_reads.count = 0;
    if (is_plain_read(access))
        VECTOR_PUSH(translator->arena, translator->function.open_reads, added);
    return added;
}

static Regs translate_access_hook(Translator *translator, Value call, HookNumber hook)
{
    AccessBatch batch = {address_from(operand_of(translator, call, HOOKED_ADDRESS), 0, 1),
                         operand_of(translator, call, HOOKED_VARIABLE), operand_of(translator, call, HOOKED_MBARRIER)};
    HookedAccess access = {{.bits = fixed_argument(translator, call, HOOKED_SITE)},
                           {.bits = fixed_argument(translator, call, HOOKED_MANNER)},
                           batch.address.offset};
    Step *step = access.site.writes      ? find_earlier_parts(translator, &batch, access)
                 : is_plain_read(access) ? find_open_reads(translator, &batch, access)
                                         : NULL;
    if (step)
        VECTOR_PUSH(translator->arena, step->batch->items, access);
    else
        step = open_batch(translator, hook, &batch, access);
    if (access.site.writes) {
        Reg value = operand_of(translator, call, HOOKED_VALUE), taint = operand_of(translator, call, HOOKED_TAINT);
        VECTOR_PUSH(translator->arena, step->batch->values, value);
        VECTOR_PUSH(translator->arena, step->batch->taints, taint);
        VECTOR_PUSH(translator->arena, step->operands, value);
        VECTOR_PUSH(translator->arena, step->operands, taint);
    }
    Regs taint = new_registers(translator, LLVMTypeOf(call));
    VECTOR_EACH (reg, taint)
        VECTOR_PUSH(translator->arena, step->results, *reg);
    return taint;
}

static void append_batch(Buffer *code, const AccessBatch *batch)
{
    HookedAccesses head = {batch->address.form,
                           batch->address.detail,
                           row_of(batch->address.row),
                           row_of(batch->address.base),
                           row_of(batch->variable),
                           row_of(batch->mbarrier),
                           INT32_MAX,
                           INT32_MIN,
                           .count = (uint32_t)batch->items.count};
    VECTOR_EACH (access, batch->items)
        hooked_accesses_widen(&head, *access);
    buffer_append(code, &head, sizeof head);
    buffer_append(code, batch->items.items, batch->items.count * sizeof(HookedAccess));
    VECTOR_EACH (taint, batch->taints)
        buffer_append_u32(code, row_of(*taint));
    VECTOR_EACH (value, batch->values)
        buffer_append_u32(code, row_of(*value));
}

/* ---- All hooks ---- */

Regs translate_hook(Translator *translator, Value call, HookNumber hook)
{
#define X(id, function, fixed) fixed,
    static const uint8_t fixed_counts[] = {CHECK_HOOKS(X)};
#undef X
    if (hook <= HOOK_WRITE_GLOBAL)
        return translate_access_hook(translator, call, hook);
    Step *step = call_with_list(translator, call, fixed_counts[hook], (Step){DO_HOOK, .number_b = hook});
    for (unsigned i = 0; i < fixed_counts[hook]; i++)
        VECTOR_PUSH(translator->arena, step->fixed_arguments, fixed_argument(translator, call, i));
    return step->results;
}

uint32_t append_hook_arguments(Buffer *code, const Step *step)
{
    uint32_t place = (uint32_t)code->size;
    if (step->batch) {
        append_batch(code, step->batch);
    } else {
        VECTOR_EACH (number, step->fixed_arguments)
            buffer_append_u32(code, *number);
        VECTOR_EACH (reg, step->operands)
            buffer_append_u32(code, row_of(*reg));
    }
    VECTOR_EACH (reg, step->results)
        buffer_append_u32(code, row_of(*reg));
    return place;
}
