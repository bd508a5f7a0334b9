/* Finds the instructions that may crash ptxas, so that it can be kept out of the caller's process. */
#include "ptx/ptx.h"

static bool is_narrow_load_of_eight(const Mnemonic *mnemonic)
{
    return strstr(mnemonic->text, ".v8") && mnemonic_has_any(mnemonic, "b8|u8|s8|b16|u16|s16");
}

/* The function's own variable that an operand names or addresses, or NULL. */
static const Symbol *local_named(const Operand *operand)
{
    operand = operand->kind == OPERAND_ADDRESS ? operand->items : operand;
    return operand->kind == OPERAND_SYMBOL && operand->symbol->in_function ? operand->symbol : NULL;
}

/* `awaits_call` holds, by index, the body's variables in .param that no call has yet returned a result in. */
static const char *find_crash(const Instruction *instruction, const bool *awaits_call)
{
    if (instruction->mnemonic->opcode != OP_LD || instruction->operand_count < 2)
        return NULL;
    const Symbol *source = local_named(&instruction->operands[1]);
    if (source && awaits_call[source->index])
        return "ptxas 13.0 crashes on a load from a .param that is not the result of a call before it";
    if (is_narrow_load_of_eight(instruction->mnemonic))
        return "ptxas 13.0 crashes on ld.v8 of 8 or 16 bits: use two loads of .v4";
    return NULL;
}

static void take_results(const Instruction *instruction, bool *awaits_call)
{
    const Operand *results = instruction->operands;
    if (instruction->mnemonic->opcode != OP_CALL || !instruction->operand_count || results->kind != OPERAND_LIST)
        return;
    for (uint32_t i = 0; i < results->count; i++) {
        const Symbol *result = local_named(&results->items[i]);
        if (result)
            awaits_call[result->index] = false;
    }
}

void ptx_find_hazards(Arena *arena, const Symbol *function, Hazards *hazards)
{
    bool *awaits_call = ARENA_ARRAY(arena, bool, function->function->local_count);
    VECTOR_EACH (statement, function->function->body) {
        if (statement->kind == STATEMENT_DECLARATION)
            awaits_call[statement->symbol->index] = statement->symbol->variable->space == SPACE_PARAM;
        if (statement->kind != STATEMENT_INSTRUCTION)
            continue;
        const char *crash = find_crash(&statement->instruction, awaits_call);
        if (crash || statement->instruction.is_quirk)
            VECTOR_PUSH(arena, *hazards, (Hazard){statement->place, crash});
        take_results(&statement->instruction, awaits_call);
    }
}
