/* ptxas keeps .local variables in memory, so an inlined call's arguments must become registers here. Stores that
 * overlap must be alike, and a load must lie within one store, which covers what compilers write. */
#include "link/inlined_param.h"

#include "link/uses.h"

enum { LARGEST_INLINED_PARAM = 256 };

typedef struct StoredPiece {
    unsigned offset, size;
    Operand holder; /* made on first use */
} StoredPiece;

struct InlinedParam {
    uint64_t size;
    StoredPiece **pieces; /* by byte; NULL for padding */
};

/* One value of an access. */
typedef struct Element {
    const Operand *value;
    Type type;
    int64_t offset;
    unsigned size;
} Element;

static bool is_store(const Instruction *access)
{
    return access->mnemonic->opcode == OP_ST;
}

static const Operand *address_of(const Instruction *access)
{
    return &access->operands[!is_store(access)];
}

const Symbol *param_accessed_by(const Instruction *instruction)
{
    bool is_access =
        (instruction->mnemonic->opcode == OP_LD || is_store(instruction)) && instruction->operand_count == 2;
    const Operand *parameter = is_access && !instruction->is_quirk ? operand_parameter(address_of(instruction)) : NULL;
    return parameter && parameter->symbol->in_function ? parameter->symbol : NULL;
}

static void note_mentions(Traffic *traffic, const Operand *operands, uint32_t count, bool in_call)
{
    for (const Operand *operand = operands; count--; operand++) {
        if (operand_has_items(operand)) {
            note_mentions(traffic, operand->items, operand->count, in_call);
        } else if (operand->kind == OPERAND_SYMBOL && operand->symbol->in_function) {
            traffic[operand->symbol->index].call_count += in_call;
            traffic[operand->symbol->index].is_address_taken |= !in_call;
        }
    }
}

Traffic *traffic_of(Arena *arena, const Function *function)
{
    Traffic *traffic = ARENA_ARRAY(arena, Traffic, function->local_count);
    VECTOR_EACH (statement, function->body) {
        if (statement->kind == STATEMENT_DECLARATION)
            traffic[statement->symbol->index].is_declared_in_body = true;
        if (statement->kind != STATEMENT_INSTRUCTION)
            continue;
        const Instruction *instruction = &statement->instruction;
        const Symbol *parameter = param_accessed_by(instruction);
        if (parameter)
            VECTOR_PUSH(arena, traffic[parameter->index].accesses, instruction);
        else
            note_mentions(traffic, instruction->operands, instruction->operand_count,
                          instruction->mnemonic->opcode == OP_CALL);
    }
    return traffic;
}

/* ---- Elements ---- */

static Type type_of(const Mnemonic *mnemonic)
{
    for (uint32_t i = 0; i < mnemonic->modifier_count; i++) {
        if (mnemonic->modifier_types[i] != TYPE_NONE)
            return mnemonic->modifier_types[i];
    }
    return TYPE_NONE;
}

static uint32_t element_count(const Instruction *access)
{
    const Operand *value = &access->operands[is_store(access)];
    return value->kind == OPERAND_VECTOR ? value->count : 1;
}

static Element element_of(const Instruction *access, uint32_t index)
{
    const Operand *value = &access->operands[is_store(access)];
    Type type = type_of(access->mnemonic);
    unsigned size = type_bits(type) / 8;
    int64_t offset = (int64_t)((uint64_t)address_of(access)->items[0].offset + index * size);
    return (Element){value->kind == OPERAND_VECTOR ? &value->items[index] : value, type, offset, size};
}

static unsigned piece_bits(const StoredPiece *piece)
{
    return piece->size == 8 ? 64 : 32;
}

static Type register_type(const Operand *operand)
{
    return operand->symbol->variable->type;
}

/* ---- Planning ---- */

static bool can_move(const Element *element, const StoredPiece *piece)
{
    const Operand *value = element->value;
    if (value->kind != OPERAND_REGISTER)
        return value->kind == OPERAND_INTEGER || value->kind == OPERAND_SINK ||
               ((value->kind == OPERAND_F32 || value->kind == OPERAND_F64) && element->size >= 4);
    if ((value->symbol->variable->vector != 1 && !*value->selector) || value->offset)
        return false;
    Type type = register_type(value);
    bool is_plain_move = type_bits(type) == piece_bits(piece) && element->size * 8 == piece_bits(piece);
    return is_plain_move || (!type_is_float(type) && type_bits(type) >= 8 && type_bits(type) <= 64);
}

static bool plan_element(Arena *arena, InlinedParam *inlined_param, const Element *element, bool stores)
{
    if (!element->size || element->size > 8 || element->size > inlined_param->size || element->offset < 0 ||
        (uint64_t)element->offset > inlined_param->size - element->size)
        return false;
    StoredPiece **pieces = inlined_param->pieces + element->offset;
    for (unsigned i = 1; i < element->size; i++) {
        if (pieces[i] != pieces[0])
            return false;
    }
    if (stores && !pieces[0]) {
        StoredPiece *piece = ARENA_NEW(arena, StoredPiece);
        *piece = (StoredPiece){(unsigned)element->offset, element->size};
        for (unsigned i = 0; i < element->size; i++)
            pieces[i] = piece;
    }
    return !pieces[0] || ((!stores || pieces[0]->size == element->size) && can_move(element, pieces[0]));
}

static bool plan_accesses(Arena *arena, InlinedParam *inlined_param, const Traffic *traffic, bool stores)
{
    VECTOR_EACH (access, traffic->accesses) {
        for (uint32_t i = 0; is_store(*access) == stores && i < element_count(*access); i++) {
            Element element = element_of(*access, i);
            if (!plan_element(arena, inlined_param, &element, stores))
                return false;
        }
    }
    return true;
}

InlinedParam *inlined_param_plan(Arena *arena, const Traffic *caller, const Traffic *callee, uint64_t size)
{
    if (size > LARGEST_INLINED_PARAM || !caller->is_declared_in_body || caller->call_count != 1 || callee->call_count ||
        caller->is_address_taken || callee->is_address_taken)
        return NULL;
    InlinedParam *inlined_param = ARENA_NEW(arena, InlinedParam);
    *inlined_param = (InlinedParam){size, ARENA_ARRAY(arena, StoredPiece *, size)};
    bool fits =
        plan_accesses(arena, inlined_param, caller, true) && plan_accesses(arena, inlined_param, callee, true) &&
        plan_accesses(arena, inlined_param, caller, false) && plan_accesses(arena, inlined_param, callee, false);
    return fits ? inlined_param : NULL;
}

/* ---- Rewriting ---- */

static void add_move(Body *body, const char *mnemonic, Operand destination, Operand source)
{
    body_add_instruction(body, mnemonic, (Operand[]){destination, source}, 2);
}

static void rewrite_store(Body *body, const StoredPiece *piece, const Element *element)
{
    const Operand *value = element->value;
    unsigned bits = piece_bits(piece);
    const char *mnemonic = bits == 64 ? "mov.b64" : "mov.b32";
    if (value->kind == OPERAND_REGISTER && type_bits(register_type(value)) != bits)
        mnemonic = arena_printf(body->arena, "cvt.u%u.u%u", bits, type_bits(register_type(value)));
    else if (value->kind != OPERAND_REGISTER && element->size >= 4)
        mnemonic = arena_printf(body->arena, "mov.%s", type_info[element->type].name);
    add_move(body, mnemonic, piece->holder, *value);
}

static void rewrite_load(Body *body, const StoredPiece *piece, const Element *element)
{
    unsigned bits = piece_bits(piece), wanted = type_bits(register_type(element->value));
    Operand source = piece->holder;
    if (element->offset != piece->offset) {
        Operand shift = {.kind = OPERAND_INTEGER, .bits = (uint64_t)(element->offset - piece->offset) * 8};
        source = body_new_register(body, bits);
        body_add_instruction(body, bits == 64 ? "shr.b64" : "shr.b32", (Operand[]){source, piece->holder, shift}, 3);
    }
    char sign = type_is_signed(element->type) ? 's' : 'u';
    if (wanted == bits && element->size * 8 == bits)
        add_move(body, bits == 64 ? "mov.b64" : "mov.b32", *element->value, source);
    else
        add_move(body, arena_printf(body->arena, "cvt.%c%u.%c%u", sign, wanted, sign, element->size * 8),
                 *element->value, source);
}

void inlined_param_rewrite(Body *body, InlinedParam *inlined_param, const Instruction *access)
{
    for (uint32_t i = 0; i < element_count(access); i++) {
        Element element = element_of(access, i);
        StoredPiece *piece = inlined_param->pieces[element.offset];
        if (!piece || element.value->kind == OPERAND_SINK)
            continue; /* padding, whose value is undefined */
        if (piece->holder.kind == OPERAND_NONE)
            piece->holder = body_new_register(body, piece_bits(piece));
        (is_store(access) ? rewrite_store : rewrite_load)(body, piece, &element);
    }
}

/* ---- Products ---- */

static void **register_mark(Map *leaving, Arena *arena, const Symbol *symbol, uint32_t number)
{
    uintptr_t key[] = {(uintptr_t)symbol, number};
    return map_slot(leaving, arena, key, sizeof key);
}

static void mark_leaving(Map *leaving, Arena *arena, const Operand *operands, uint32_t count)
{
    for (const Operand *operand = operands; count--; operand++) {
        if (operand_has_items(operand))
            mark_leaving(leaving, arena, operand->items, operand->count);
        else if (operand->kind == OPERAND_REGISTER)
            *register_mark(leaving, arena, operand->symbol, operand->number) = leaving;
    }
}

static bool is_unrounded_product(const Mnemonic *mnemonic)
{
    return mnemonic->opcode == OP_MUL && type_is_float(type_of(mnemonic)) && !strstr(mnemonic->text, ".r");
}

void round_leaving_products(Body *body, const Function *function)
{
    Arena *arena = body->arena;
    Map leaving = {0};
    VECTOR_EACH (result, function->results)
        *register_mark(&leaving, arena, *result, 0) = &leaving;
    for (size_t i = function->body.count; i-- > 0;) {
        Instruction *instruction = &function->body.items[i].instruction;
        if (function->body.items[i].kind != STATEMENT_INSTRUCTION || !instruction->operand_count)
            continue;
        const Mnemonic *mnemonic = instruction->mnemonic;
        const Operand *first = instruction->operands;
        bool is_copy = mnemonic->opcode == OP_MOV || mnemonic->opcode == OP_NEG;
        bool leaves = (is_copy || is_unrounded_product(mnemonic)) && first->kind == OPERAND_REGISTER &&
                      *register_mark(&leaving, arena, first->symbol, first->number);
        if (mnemonic->opcode == OP_CALL || (is_store(instruction) && param_accessed_by(instruction)) ||
            (leaves && is_copy))
            mark_leaving(&leaving, arena, first, instruction->operand_count);
        else if (leaves)
            instruction->mnemonic =
                body_mnemonic(body, arena_printf(arena, "mul.rn%s", mnemonic->text + strlen("mul")));
    }
}
