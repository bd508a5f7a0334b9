/* New statements keep the place of what they stand for, so diagnostics still point into the user's files. */
#include "link/body.h"

#include "link/uses.h"

Symbol *body_new_symbol(Body *body, const Symbol *model)
{
    Symbol *symbol = arena_copy(body->arena, model, sizeof *model);
    symbol->definition = symbol;
    symbol->in_function = symbol->is_defined = true;
    symbol->module = model->module ? model->module : body->owner->module;
    symbol->index = body->owner->function->local_count++;
    return symbol;
}

Operand body_new_register(Body *body, unsigned bits)
{
    Variable *variable = ARENA_NEW(body->arena, Variable);
    *variable =
        (Variable){SPACE_REG, bits == 64 ? TYPE_B64 : TYPE_B32, .vector = 1, .alignment = bits / 8, .size = bits / 8};
    Symbol *symbol = body_new_symbol(
        body, &(Symbol){SYMBOL_VARIABLE, .name = "%passed", .place = body->place, .variable = variable});
    VECTOR_PUSH(body->arena, body->declarations, (Statement){STATEMENT_DECLARATION, body->place, .symbol = symbol});
    return (Operand){.kind = OPERAND_REGISTER, .symbol = symbol, .place = body->place};
}

void body_add(Body *body, StatementKind kind, Symbol *symbol)
{
    VECTOR_PUSH(body->arena, body->statements, (Statement){kind, body->place, .symbol = symbol});
}

const Mnemonic *body_mnemonic(Body *body, const char *text)
{
    void **slot = map_slot(body->mnemonics, body->arena, text, strlen(text));
    if (!*slot)
        *slot = ptx_new_mnemonic(body->arena, text, strlen(text));
    return *slot;
}

void body_add_instruction(Body *body, const char *mnemonic, const Operand *operands, uint32_t count)
{
    Instruction instruction = {body_mnemonic(body, mnemonic), body->guard,
                               arena_copy(body->arena, operands, count * sizeof *operands), count};
    VECTOR_PUSH(body->arena, body->statements,
                (Statement){STATEMENT_INSTRUCTION, body->place, .instruction = instruction});
}

static void refer(Body *body, Map *seen, Symbol *symbol)
{
    if (symbol->in_function || map_get_pointer(seen, symbol))
        return;
    map_put_pointer(seen, body->arena, symbol, symbol);
    VECTOR_PUSH(body->arena, body->owner->function->references, symbol);
}

static void refer_to_operands(Body *body, Map *seen, const Operand *operands, uint32_t count)
{
    for (const Operand *operand = operands; count--; operand++) {
        if (operand_has_items(operand))
            refer_to_operands(body, seen, operand->items, operand->count);
        else if (operand_has_symbol(operand))
            refer(body, seen, operand->symbol);
    }
}

void body_finish(Body *body)
{
    Function *function = body->owner->function;
    function->body = (__typeof__(function->body)){0};
    function->references = (Symbols){0};
    VECTOR_EACH (declaration, body->declarations)
        VECTOR_PUSH(body->arena, function->body, *declaration);
    Map seen = {0};
    VECTOR_EACH (statement, body->statements) {
        VECTOR_PUSH(body->arena, function->body, *statement);
        if (statement->kind == STATEMENT_INSTRUCTION) {
            const Instruction *instruction = &statement->instruction;
            refer_to_operands(body, &seen, instruction->guard, instruction->guard != NULL);
            refer_to_operands(body, &seen, instruction->operands, instruction->operand_count);
        } else if (statement->kind == STATEMENT_DECLARATION) {
            VECTOR_EACH (relocation, statement->symbol->variable->relocations)
                refer(body, &seen, relocation->symbol);
        } else if (statement->kind == STATEMENT_LABEL && statement->symbol->kind == SYMBOL_CALL_TARGETS) {
            VECTOR_EACH (target, *statement->symbol->targets)
                refer(body, &seen, *target);
        }
    }
}
