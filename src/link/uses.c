/* Two analyses of a body. The second follows addresses through registers without regard to order, so it may find
 * that an address escapes when it does not, but never the reverse. */
#include "link/uses.h"

const Operand *call_callee(const Instruction *call)
{
    return &call->operands[call->operand_count > 1 && call->operands[0].kind == OPERAND_LIST];
}

const Operand *operand_parameter(const Operand *address)
{
    if (address->kind != OPERAND_ADDRESS || !address->count || address->items[0].kind != OPERAND_SYMBOL)
        return NULL;
    const Symbol *symbol = address->items[0].symbol;
    return symbol->kind == SYMBOL_VARIABLE && symbol->variable->space == SPACE_PARAM ? &address->items[0] : NULL;
}

/* ---- Function addresses and constants ---- */

static bool names_code(const Operand *operand)
{
    for (uint32_t i = 0; operand_has_items(operand) && i < operand->count; i++) {
        if (names_code(&operand->items[i]))
            return true;
    }
    return operand->kind == OPERAND_SYMBOL && symbol_is_code(operand->symbol);
}

static bool holds_function_address(const Variable *variable)
{
    VECTOR_EACH (relocation, variable->relocations) {
        if (symbol_is_code(relocation->symbol))
            return true;
    }
    return false;
}

static void scan_instruction(const Instruction *instruction, bool names_functions, Uses *uses)
{
    const Mnemonic *mnemonic = instruction->mnemonic;
    const Operand *callee = mnemonic->opcode == OP_CALL ? call_callee(instruction) : NULL;
    uses->calls_indirectly |= callee && !names_code(callee);
    if (mnemonic->opcode == OP_LD || mnemonic->opcode == OP_CVTA)
        uses->borrows_constants |= mnemonic_has_any(mnemonic, "const");
    uses->needs_constant_window |= uses->borrows_constants || mnemonic->opcode == OP_ISSPACEP;
    for (uint32_t i = 0; names_functions && i < instruction->operand_count; i++)
        uses->takes_function_address |= &instruction->operands[i] != callee && names_code(&instruction->operands[i]);
}

Uses uses_of(const Symbol *symbol)
{
    if (symbol->kind == SYMBOL_VARIABLE)
        return (Uses){.takes_function_address = holds_function_address(symbol->variable)};
    bool names_functions = false, names_constants = false;
    VECTOR_EACH (reference, symbol->function->references) {
        names_functions |= symbol_is_code(*reference);
        names_constants |= (*reference)->kind == SYMBOL_VARIABLE && (*reference)->variable->space == SPACE_CONST;
    }
    Uses uses = {0};
    VECTOR_EACH (statement, symbol->function->body) {
        if (statement->kind == STATEMENT_INSTRUCTION) {
            scan_instruction(&statement->instruction, names_functions, &uses);
        } else if (statement->kind == STATEMENT_DECLARATION && symbol_is_lasting(statement->symbol)) {
            uses.owns_state = true;
            uses.takes_function_address |= holds_function_address(statement->symbol->variable);
        }
    }
    uses.borrows_constants &= !names_constants;
    return uses;
}

/* ---- Escapes ---- */

/* A register, a .param of the body, or the address of a variable. */
typedef struct Holder {
    Symbol *symbol;
    VECTOR(struct Holder *) sources; /* whose values may have flowed into it */
    bool escapes;
} Holder;

typedef struct Flow {
    Arena *arena;
    Map holders;
    Holder outside; /* memory, other functions and every instruction that is not understood here */
} Flow;

static Holder *holder_of(Flow *flow, const Operand *operand)
{
    Symbol *symbol = operand->symbol;
    uintptr_t key[] = {(uintptr_t)symbol, operand->kind == OPERAND_REGISTER ? operand->number : 0};
    void **slot = map_slot(&flow->holders, flow->arena, key, sizeof key);
    if (!*slot) {
        Holder *holder = *slot = ARENA_NEW(flow->arena, Holder);
        holder->symbol = symbol;
    }
    return *slot;
}

static void flow_into(Flow *flow, Holder *destination, const Operand *operand)
{
    if (operand_has_symbol(operand)) {
        Holder *source = holder_of(flow, operand);
        VECTOR_PUSH(flow->arena, destination->sources, source);
    }
    for (uint32_t i = 0; operand_has_items(operand) && i < operand->count; i++)
        flow_into(flow, destination, &operand->items[i]);
}

static bool is_among(const Symbols *symbols, const Symbol *symbol)
{
    VECTOR_EACH (each, *symbols) {
        if (*each == symbol)
            return true;
    }
    return false;
}

static Holder *destination_of(Flow *flow, const Function *function, const Operand *operand)
{
    bool is_named = operand_has_symbol(operand);
    if (!is_named || !operand->symbol->in_function || is_among(&function->results, operand->symbol))
        return &flow->outside;
    return holder_of(flow, operand);
}

static bool only_reads_arguments(const Instruction *call)
{
    const Operand *callee = call_callee(call);
    return callee->kind == OPERAND_SYMBOL && !callee->symbol->definition->is_defined &&
           (string_equal(callee->symbol->name, "vprintf") || string_equal(callee->symbol->name, "__assertfail"));
}

static bool takes_parameter_address(const Instruction *instruction)
{
    const Operand *last = &instruction->operands[instruction->operand_count - 1];
    return last->kind == OPERAND_SYMBOL && last->symbol->in_function;
}

static void follow_instruction(Flow *flow, const Function *function, const Instruction *instruction)
{
    const Operand *operands = instruction->operands;
    Holder *destination = &flow->outside;
    uint32_t first_source = 0;
    switch (instruction->operand_count < 2 ? OP_UNKNOWN : instruction->mnemonic->opcode) {
    case OP_SETP: return;
    case OP_LD:
    case OP_LDU:
        if (operand_parameter(&operands[1]))
            flow_into(flow, destination_of(flow, function, &operands[0]), &operands[1]);
        return;
    case OP_CALL:
        if (only_reads_arguments(instruction))
            return;
        break;
    case OP_ST:
        if (operand_parameter(&operands[0])) {
            destination = destination_of(flow, function, operand_parameter(&operands[0]));
            first_source = 1;
        }
        break;
    case OP_MOV:
    case OP_CVTA:
    case OP_CVT:
    case OP_ADD:
    case OP_SUB:
    case OP_MAD:
    case OP_SELP:
        if (!takes_parameter_address(instruction)) {
            destination = destination_of(flow, function, &operands[0]);
            first_source = 1;
        }
        break;
    default: break;
    }
    for (uint32_t i = first_source; i < instruction->operand_count; i++)
        flow_into(flow, destination, &operands[i]);
}

static void escape_relocations(Arena *arena, const Variable *variable, Symbols *escaped)
{
    VECTOR_EACH (relocation, variable->relocations)
        VECTOR_PUSH(arena, *escaped, relocation->symbol);
}

static bool names_lasting_variable(const Function *function)
{
    VECTOR_EACH (reference, function->references) {
        if (symbol_is_lasting((*reference)->definition))
            return true;
    }
    return false;
}

void uses_find_escapes(Arena *arena, const Symbol *symbol, Symbols *escaped)
{
    if (symbol->kind == SYMBOL_VARIABLE) {
        escape_relocations(arena, symbol->variable, escaped);
        return;
    }
    if (!names_lasting_variable(symbol->function))
        return;
    Flow flow = {.arena = arena};
    VECTOR_EACH (statement, symbol->function->body) {
        if (statement->kind == STATEMENT_INSTRUCTION)
            follow_instruction(&flow, symbol->function, &statement->instruction);
        else if (statement->kind == STATEMENT_DECLARATION)
            escape_relocations(arena, statement->symbol->variable, escaped);
    }
    for (size_t i = 0; i < flow.outside.sources.count; i++) {
        Holder *holder = flow.outside.sources.items[i];
        if (holder->escapes)
            continue;
        holder->escapes = true;
        if (!holder->symbol->in_function)
            VECTOR_PUSH(arena, *escaped, holder->symbol);
        VECTOR_EACH (source, holder->sources)
            VECTOR_PUSH(arena, flow.outside.sources, *source);
    }
}
