/* Steps a wave through its instructions, and holds each to the rules that hardware does not enforce. */
#include "wave.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void wave_fail(Wave *wave, Fault fault, const char *format, ...)
{
    const Kernel *kernel = wave->dispatch->kernel;
    const WorkGroup *group = wave->group;
    char what[200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    fprintf(stderr, "amdsim: %s: %s\n  in work-group (%u, %u, %u), wave %td, EXEC 0x%" PRIx64 "\n", kernel->name, what,
            group->id[0], group->id[1], group->id[2], wave - group->waves, wave_exec(wave));
    if (wave->current)
        fprintf(stderr, "  at 0x%" PRIx64 ": %s\n", wave->pc - wave->current->size - (uintptr_t)kernel->object->image,
                wave->current->text);
    wave->dispatch->fault = fault;
    longjmp(wave->dispatch->on_fault, 1);
}

uint64_t wave_read_scalar(const Wave *wave, const Operand *operand)
{
    uint64_t value = operand->kind == OPERAND_SCC ? wave->scc : operand->bits;
    if (operand->kind == OPERAND_SCALAR) {
        value = wave->scalars[operand->first];
        if (operand->count > 1)
            value |= (uint64_t)wave->scalars[operand->first + 1] << 32;
    }
    return value;
}

void wave_write_scalar(Wave *wave, const Operand *operand, uint64_t value)
{
    if (operand->kind != OPERAND_SCALAR)
        return;
    wave->scalars[operand->first] = (uint32_t)value;
    if (operand->count > 1)
        wave->scalars[operand->first + 1] = (uint32_t)(value >> 32);
}

void wave_do_nothing(Wave *wave, const Instruction *instruction)
{
    (void)wave, (void)instruction;
}

void wave_wait(Wave *wave, Counter counter, unsigned allowed)
{
    if (counter == COUNTER_SCALAR_MEMORY && allowed)
        return; /* which of them remain is not known */
    if (wave->issued[counter] - wave->complete[counter] > allowed)
        wave->complete[counter] = wave->issued[counter] - allowed;
}

static void check_allocation(Wave *wave, const Instruction *instruction)
{
    const Dispatch *dispatch = wave->dispatch;
    if (instruction->sgprs > dispatch->sgprs || instruction->vgprs > dispatch->vgprs ||
        instruction->agprs > dispatch->agprs)
        wave_fail(wave, FAULT_INSTRUCTION, "register beyond the kernel's %u SGPRs, %u VGPRs and %u AGPRs",
                  dispatch->sgprs, dispatch->vgprs, dispatch->agprs);
}

static void check_loads_arrived(Wave *wave, const Instruction *instruction, Counter counter)
{
    static const char *const waits[][COUNTER_COUNT] = {{"s_waitcnt vmcnt", "s_waitcnt lgkmcnt", "s_waitcnt lgkmcnt"},
                                                       {"s_wait_loadcnt", "s_wait_dscnt", "s_wait_kmcnt"}};
    /* A load may overwrite an earlier one that is sure to finish first. RDNA 4 counts in order, but writes in any. */
    bool is_rdna4 = wave->dispatch->gpu->family == RDNA4;
    bool in_order = (counter == COUNTER_LDS || (counter == COUNTER_VECTOR_MEMORY && !is_rdna4)) &&
                    (instruction->counters >> counter & 1);
    for (const Instruction *part = instruction; part; part = part->partner)
        for (unsigned i = in_order ? part->result_count : 0; i < part->operand_count; i++) {
            const Operand *operand = &part->operands[i];
            for (unsigned r = operand->first; r < operand->first + operand->count; r++)
                if (wave->stamps[counter][r] > wave->complete[counter])
                    wave_fail(wave, FAULT_INSTRUCTION, "operand %u is used before %s has covered its load", i,
                              waits[is_rdna4][counter]);
        }
}

static void check(Wave *wave, const Instruction *instruction)
{
    check_allocation(wave, instruction);
    for (Counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (wave->last_load[counter] > wave->complete[counter])
            check_loads_arrived(wave, instruction, counter);
}

static void count_operation(Wave *wave, const Instruction *instruction, Counter counter)
{
    uint32_t number = ++wave->issued[counter];
    if (instruction->result_count) {
        const Operand *result = &instruction->operands[0];
        for (unsigned i = 0; i < result->count; i++)
            wave->stamps[counter][result->first + i] = number;
        wave->last_load[counter] = number;
    }
}

void wave_execute_indexed(Wave *wave, const Instruction *instruction, Execute *execute, unsigned which, unsigned offset)
{
    Instruction moved = *instruction;
    if (offset >= FIRST_AGPR - FIRST_VGPR)
        wave_fail(wave, FAULT_INSTRUCTION, "register index %u is out of range", offset);
    for (unsigned i = 0; i < moved.operand_count; i++) {
        Operand *operand = &moved.operands[i];
        if (!(which >> i & 1))
            continue;
        operand->first += offset;
        if (operand->first + operand->count > (operand->kind == OPERAND_VECTOR ? FIRST_AGPR : REGISTER_VCC))
            wave_fail(wave, FAULT_INSTRUCTION, "register index %u is out of range", offset);
    }
    instruction_count_registers(&moved);
    check(wave, &moved);
    execute(wave, &moved);
}

/* After s_set_gpr_idx_on, M0 holds an index, and a bit each for three sources and the result. */
static void execute_with_gpr_index(Wave *wave, const Instruction *instruction)
{
    unsigned m0 = wave->scalars[REGISTER_M0], which = 0;
    for (unsigned i = 0; i < instruction->operand_count; i++) {
        unsigned bit = i < instruction->result_count ? 3 : i - instruction->result_count;
        if (instruction->operands[i].kind == OPERAND_VECTOR)
            which |= (m0 >> (12 + bit) & 1) << i;
    }
    wave_execute_indexed(wave, instruction, instruction->execute, which, m0 & 0xff);
}

static const Instruction *fetch(Wave *wave)
{
    CodeObject *object = wave->dispatch->kernel->object;
    uint64_t offset = wave->pc - (uintptr_t)object->code;
    if (offset >= object->code_size || offset % 4) {
        wave->current = NULL;
        wave_fail(wave, FAULT_ADDRESS, "jump to 0x%" PRIx64 ", which is not code", wave->pc);
    }
    Instruction **slot = &object->decoded[offset / 4];
    if (!*slot)
        *slot = instruction_decode(wave->dispatch->gpu, object->code + offset, object->code_size - offset);
    return *slot;
}

void wave_run(Wave *wave, unsigned limit)
{
    wave->state = WAVE_RUNNING;
    for (; limit > 0 && wave->state == WAVE_RUNNING; limit--) {
        const Instruction *instruction = wave->current = fetch(wave);
        wave->pc += instruction->size;
        wave->dispatch->executed++;
        if (wave->indexing && instruction->is_vector_alu) {
            execute_with_gpr_index(wave, instruction);
            continue;
        }
        check(wave, instruction);
        instruction->execute(wave, instruction);
        for (Counter counter = 0; instruction->counters >> counter; counter++)
            if (instruction->counters >> counter & 1)
                count_operation(wave, instruction, counter);
    }
}
