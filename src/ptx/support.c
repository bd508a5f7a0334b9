/* Finds the valid instructions that a processor cannot run. */
#include "ptx/support.h"

#include "ptx/checker.h"

#include "ptx/special.h"

static const char *const processor_names[] = {"an NVIDIA GPU", "an AMD GPU", "the CPU"};

static const Operand *find_unknown_special(const Operand *operands, uint32_t count)
{
    for (const Operand *operand = operands; count-- > 0; operand++) {
        const Operand *inner =
            operand->kind >= OPERAND_VECTOR ? find_unknown_special(operand->items, operand->count) : NULL;
        if (inner)
            return inner;
        if (operand->kind == OPERAND_SPECIAL && !special_find(operand->name, strlen(operand->name)))
            return operand;
    }
    return NULL;
}

static bool runs_whatever_its_operands(const Candidate *candidates, Processor processor)
{
    for (const Candidate *candidate = candidates; candidate; candidate = candidate->next) {
        if (candidate->is_newer || !runs_on(candidate->needs, processor))
            return false;
    }
    return candidates != NULL;
}

static void check_instruction(Checker *checker, const Candidate *candidates, Processor processor)
{
    const Statement *statement = checker->statement;
    const Instruction *instruction = &statement->instruction;
    const Candidate *chosen = choose_form(checker, candidates, instruction);
    const Operand *special = find_unknown_special(instruction->operands, instruction->operand_count);
    if (!special && instruction->guard)
        special = find_unknown_special(instruction->guard, 1);
    if (!chosen || special || instruction->is_quirk)
        report_error(checker->reporter, GPULINK_ERROR_UNSUPPORTED, special ? special->place : statement->place,
                     "'%s' is not in PTX %d.%d as it is used here, so it cannot run on %s",
                     special ? special->name : instruction->mnemonic->text, PTX_NEWEST_VERSION / 10,
                     PTX_NEWEST_VERSION % 10, processor_names[processor]);
    else if (!runs_on(chosen->needs, processor))
        report_error(checker->reporter, GPULINK_ERROR_UNSUPPORTED, statement->place,
                     "'%s' is valid PTX, but cannot run on %s: it needs an NVIDIA GPU%s", instruction->mnemonic->text,
                     processor_names[processor], runs_on(chosen->needs, PROCESSOR_CPU) ? " or the CPU" : "");
}

static void check_function(Reporter *reporter, const Symbol *function, Processor processor)
{
    if (function->module && function->module->header.address_size != 64)
        report_error(reporter, GPULINK_ERROR_UNSUPPORTED, function->place,
                     "'%s' cannot run on %s, since its module has .address_size 32", function->name,
                     processor_names[processor]);
    if (function->module && function->module->unknown_directives.count)
        report_error(reporter, GPULINK_ERROR_UNSUPPORTED, (Place)function->module->unknown_directives.items[0].data,
                     "this directive is not in PTX %d.%d, so '%s' cannot run on %s", PTX_NEWEST_VERSION / 10,
                     PTX_NEWEST_VERSION % 10, function->name, processor_names[processor]);
    const Tuning *cluster = ptx_find_tuning(function->function, "reqnctapercluster");
    if (cluster && processor == PROCESSOR_AMD && (cluster->values[0] | cluster->values[1] | cluster->values[2]) > 1)
        report_error(reporter, GPULINK_ERROR_UNSUPPORTED, function->place,
                     "'%s' cannot run on an AMD GPU, which has no clusters", function->name);
}

static void check_callee(Reporter *reporter, const Symbol *callee, Place place, Processor processor)
{
    const Symbols *named = &callee->function->references;
    const char *mark = named->count ? named->items[0]->name : "";
    if (string_equal(mark, MARK_OF_UNSUPPORTED_CALL))
        report_error(reporter, GPULINK_ERROR_UNSUPPORTED, place,
                     "a kernel cannot call '%s' on %s: it needs an NVIDIA GPU", callee->name,
                     processor_names[processor]);
    else if (string_equal(mark, MARK_OF_HOST_CALL) && processor != PROCESSOR_CPU)
        report_error(reporter, GPULINK_ERROR_UNSUPPORTED, place,
                     "a kernel cannot call '%s' on %s: launches from kernels, and the rest of CUDA's device runtime, "
                     "need an NVIDIA GPU or the CPU",
                     callee->name, processor_names[processor]);
}

static void check_support_of_call(Reporter *reporter, const Statement *call, Processor processor)
{
    for (uint32_t i = 0; i < call->instruction.operand_count; i++) {
        const Operand *operand = &call->instruction.operands[i];
        if (operand->kind == OPERAND_SYMBOL && operand->symbol->definition->kind == SYMBOL_FUNCTION)
            check_callee(reporter, operand->symbol->definition, call->place, processor);
    }
}

void ptx_check_support(Arena *arena, Reporter *reporter, const Symbol *function, Processor processor)
{
    if (processor == PROCESSOR_NVIDIA)
        return;
    check_function(reporter, function, processor);
    Checker checker = {arena, reporter, .function = function, .is_quiet = true};
    Map unchecked = {0}; /* candidates for the mnemonics that the linker made */
    VECTOR_EACH (statement, function->function->body) {
        if (statement->kind != STATEMENT_INSTRUCTION)
            continue;
        const Mnemonic *mnemonic = statement->instruction.mnemonic;
        const Candidate *candidates = mnemonic->candidates;
        if (!mnemonic->is_matched) {
            void **slot = map_slot(&unchecked, arena, mnemonic->text, strlen(mnemonic->text));
            candidates = *slot = *slot ? *slot : (void *)find_candidates(&checker, mnemonic);
        }
        if (mnemonic->opcode == OP_CALL)
            check_support_of_call(reporter, statement, processor);
        checker.statement = statement;
        if (statement->instruction.is_quirk || !runs_whatever_its_operands(candidates, processor))
            check_instruction(&checker, candidates, processor);
    }
}
