/* Instructions, by one grammar for all opcodes: a guard, a mnemonic and operands. */
#include "ptx/parser.h"

#include "ptx/forms.h"
#include "ptx/special.h"

static void keep_bytes(Parser *parser, const char *start, const char *end)
{
    for (; start < end; start++)
        VECTOR_PUSH(parser->arena, parser->bytes, (uint8_t)*start);
}

/* Extends the current token over its modifiers, and returns their spelling: "ld .global .u32" loses its spaces. */
static Bytes read_spelling(Parser *parser)
{
    Token *token = &parser->token;
    const char *end = lexer_skip_modifiers(token->text + token->length), *next = lexer_skip_space(end, parser->end);
    Bytes spelling = {(const uint8_t *)token->text, (size_t)(end - token->text)};
    if (*next == '.') {
        parser->bytes.count = 0;
        keep_bytes(parser, token->text, end);
        for (; *next == '.' && lexer_skip_modifiers(next) != next; next = lexer_skip_space(end, parser->end)) {
            end = lexer_skip_modifiers(next);
            keep_bytes(parser, next, end);
        }
        spelling = (Bytes){parser->bytes.items, parser->bytes.count};
    }
    token->length = (uint32_t)(end - token->text);
    return spelling;
}

static const Mnemonic *find_mnemonic(Parser *parser, Bytes spelling)
{
    void **slot = map_slot(&parser->mnemonics, parser->arena, spelling.data, spelling.size);
    if (!*slot) {
        Mnemonic *mnemonic = *slot = ptx_new_mnemonic(parser->arena, (const char *)spelling.data, spelling.size);
        if (!mnemonic) {
            parser_fail(parser, parser->token.text, "this instruction has too many modifiers");
            return NULL;
        }
        mnemonic = *slot = modernize_mnemonic(parser->arena, &parser->module->header, mnemonic);
        mnemonic->index = __atomic_fetch_add(&parser->module->mnemonic_count, 1, __ATOMIC_RELAXED);
    }
    return *slot;
}

static const Mnemonic *parse_mnemonic(Parser *parser)
{
    if (parser->token.kind != TOKEN_WORD) {
        parser_fail_expected(parser, "an instruction");
        return NULL;
    }
    const Mnemonic *mnemonic = find_mnemonic(parser, read_spelling(parser));
    advance(parser);
    return mnemonic;
}

static bool is_opcode(const Parser *parser, Opcode opcode)
{
    return parser->mnemonic && parser->mnemonic->opcode == opcode;
}

static bool is_name(const Token *token)
{
    return token->kind == TOKEN_WORD && !token_is(token, "WARP_SZ");
}

static bool is_register(const Symbol *symbol)
{
    return symbol->kind == SYMBOL_VARIABLE && symbol->variable->space == SPACE_REG;
}

static void resolve_name(Parser *parser, Operand *operand)
{
    const Token *name = &parser->token;
    Symbol *symbol =
        is_opcode(parser, OP_BRA) ? parser_use_label(parser, name) : parser_use(parser, name, &operand->number);
    if (symbol) {
        operand->kind = is_register(symbol) ? OPERAND_REGISTER : OPERAND_SYMBOL;
        operand->symbol = symbol;
    } else if (token_is(name, "_")) {
        operand->kind = OPERAND_SINK;
    } else if (special_find(name->text, name->length) || (name->text[0] == '%' && parser_is_newer(parser))) {
        operand->kind = OPERAND_SPECIAL;
        operand->name = arena_copy(parser->arena, name->text, name->length);
    } else if (is_opcode(parser, OP_UNKNOWN) && parser_is_newer(parser)) {
        operand->kind = OPERAND_SYMBOL;
        operand->symbol = parser_use_label(parser, name);
    } else {
        parser_fail_undeclared(parser, name);
    }
    advance(parser);
}

static void parse_selector(Parser *parser, Operand *operand)
{
    const Token *token = &parser->token;
    if (token->length > sizeof operand->selector)
        parser_fail(parser, token->text, "'%.*s' selects no part of a register", (int)token->length, token->text);
    else
        memcpy(operand->selector, token->text + 1, token->length - 1);
    advance(parser);
}

/* Moves the operands above `base` from the stack to the arena. */
static Operand *pop_operands(Parser *parser, size_t base, uint32_t *count)
{
    *count = (uint32_t)(parser->operands.count - base);
    parser->operands.count = base;
    if (*count == 0)
        return NULL;
    return memcpy(ARENA_ARRAY(parser->arena, Operand, *count), parser->operands.items + base, *count * sizeof(Operand));
}

static void wrap(Parser *parser, Operand *operand, OperandKind kind, uint32_t count)
{
    Operand *items = ARENA_ARRAY(parser->arena, Operand, count);
    items[0] = *operand;
    *operand = (Operand){.kind = (uint8_t)kind, .items = items, .count = count, .place = operand->place};
}

static void add_instruction(Parser *parser, const char *text, uint32_t count, const Operand *operands)
{
    Instruction instruction = {find_mnemonic(parser, bytes_of_string(text)), NULL,
                               arena_copy(parser->arena, operands, count * sizeof *operands), count};
    parser_add_statement(parser, &(Statement){STATEMENT_INSTRUCTION, operands->place, .instruction = instruction});
}

static Operand add_register(Parser *parser, unsigned bits, Place place)
{
    Symbol *symbol = parser_new_symbol(parser, SYMBOL_VARIABLE, &(Token){.text = place});
    symbol->name = arena_printf(parser->arena, "%%element%u$", parser->function->local_count);
    symbol->variable = ARENA_NEW(parser->arena, Variable);
    *symbol->variable =
        (Variable){SPACE_REG, bits == 32 ? TYPE_B32 : TYPE_B64, 1, .alignment = bits / 8, .size = bits / 8};
    parser_declare_local(parser, symbol);
    parser_add_statement(parser, &(Statement){STATEMENT_DECLARATION, place, .symbol = symbol});
    return (Operand){OPERAND_REGISTER, .symbol = symbol, .place = place};
}

static bool names_space(const Mnemonic *mnemonic)
{
    for (uint32_t i = 0; i < mnemonic->modifier_count; i++) {
        if (modifier_space(mnemonic->modifiers[i]) != SPACE_GENERIC)
            return true;
    }
    return false;
}

/* An operand has room for one name, so instructions are added that put the address of array[%r] in a register. */
static void parse_variable_index(Parser *parser, Operand *array, uint64_t element_size, bool is_access)
{
    Operand index = {.place = parser->token.text},
            scale = {OPERAND_INTEGER, .bits = element_size, .place = index.place};
    resolve_name(parser, &index);
    Type type = index.kind == OPERAND_REGISTER ? index.symbol->variable->type : TYPE_NONE;
    if (type_bits(type) < 8 || type_bits(type) > 64 || type_is_float(type))
        parser_fail(parser, index.place, "an index must be a constant or an integer register");
    if (parser->failure)
        return;
    unsigned bits = !is_access && strstr(parser->mnemonic->text, "32") ? 32 : 64;
    Operand address = add_register(parser, bits, array->place), position = add_register(parser, bits, index.place);
    bool is_generic = is_access && !names_space(parser->mnemonic);
    Arena *arena = parser->arena;
    add_instruction(parser,
                    arena_printf(arena, "%s%s.u%u", is_generic ? "cvta" : "mov",
                                 is_generic ? ptx_space_name(array->symbol->variable->space) : "", bits),
                    2, (Operand[]){address, *array});
    add_instruction(parser,
                    arena_printf(arena, "cvt.s%u.%c%u", bits, type_is_signed(type) ? 's' : 'u', type_bits(type)), 2,
                    (Operand[]){position, index});
    add_instruction(parser, arena_printf(arena, "mad.lo.s%u", bits), 4, (Operand[]){address, position, scale, address});
    *array = address;
    array->offset = (int64_t)((uint64_t)parse_offset(parser) * element_size);
}

/* array[3] is an address to mov and cvta, and the memory at that address to the others. */
static void parse_element(Parser *parser, Operand *operand)
{
    const Symbol *symbol = operand->symbol;
    if (operand->kind != OPERAND_SYMBOL || symbol->kind != SYMBOL_VARIABLE) {
        parser_fail(parser, operand->place, "only a variable in memory has elements");
        return;
    }
    bool is_access = !is_opcode(parser, OP_MOV) && !is_opcode(parser, OP_CVTA);
    uint64_t element_size = (uint64_t)type_bits(symbol->variable->type) / 8 * symbol->variable->vector;
    if (is_name(&parser->token))
        parse_variable_index(parser, operand, element_size, is_access);
    else
        operand->offset = (int64_t)(parse_integer(parser) * element_size);
    expect(parser, ']');
    if (is_access)
        wrap(parser, operand, OPERAND_ADDRESS, 1);
}

static void parse_named(Parser *parser, Operand *operand)
{
    resolve_name(parser, operand);
    if (parser->token.kind == ',' || parser->token.kind == ';')
        return;
    if (parser->token.kind == TOKEN_DIRECTIVE && !parser_starts_line(parser))
        parse_selector(parser, operand);
    if (accept(parser, '['))
        parse_element(parser, operand);
    else
        operand->offset = parse_offset(parser);
}

static Operand *parse_operands(Parser *parser, int close, uint32_t *count);

static void parse_group(Parser *parser, Operand *operand, OperandKind kind, char close)
{
    operand->kind = (uint8_t)kind;
    advance(parser);
    if (kind != OPERAND_LIST && parser->token.kind == close)
        parser_fail_expected(parser, "an operand");
    if (parser_descend(parser))
        operand->items = parse_operands(parser, close, &operand->count);
    parser->nesting--;
    expect(parser, close);
    operand->unified = kind == OPERAND_ADDRESS && accept_text(parser, ".unified");
}

static bool at_prefixed_name(const Parser *parser)
{
    if (parser->token.kind != '!' && parser->token.kind != '-')
        return false;
    Token next = parser_peek(parser);
    return is_name(&next);
}

static void parse_term(Parser *parser, Operand *operand)
{
    int kind = parser->token.kind;
    *operand = (Operand){.place = parser->token.text};
    if (is_name(&parser->token)) {
        parse_named(parser, operand);
    } else if (kind == '[') {
        parse_group(parser, operand, OPERAND_ADDRESS, ']');
    } else if (kind == '{') {
        parse_group(parser, operand, OPERAND_VECTOR, '}');
    } else if (kind == '(' && is_opcode(parser, OP_CALL) && parser->nesting == 0) {
        parse_group(parser, operand, OPERAND_LIST, ')');
    } else if (at_prefixed_name(parser)) {
        operand->inverted = kind == '!';
        operand->negated = kind == '-';
        advance(parser);
        parse_named(parser, operand);
    } else {
        Constant value = parse_expression(parser);
        operand->kind = value.kind == TOKEN_F32 ? OPERAND_F32 : value.kind == TOKEN_F64 ? OPERAND_F64 : OPERAND_INTEGER;
        operand->bits = value.bits;
    }
}

/* Most of a module is "%r1, %r2, %r3;", which is read here without making tokens. Returns whether an operand follows.
 */
static bool parse_plain_registers(Parser *parser)
{
    const char *next = parser->token.text, *read = NULL;
    bool more = true;
    while (more && *next == '%' && parser->operands.count < parser->operands.capacity) {
        const char *end = next;
        uint32_t number;
        Symbol *symbol = scope_read_register(&parser->scopes, &end, &number);
        if (!symbol || (*end != ',' && *end != ';'))
            break;
        if (!symbol->first_use)
            symbol->first_use = next;
        parser->operands.items[parser->operands.count++] =
            (Operand){OPERAND_REGISTER, .symbol = symbol, .number = number, .place = next};
        more = *end == ',';
        read = end + more;
        next = read + (*read == ' ');
    }
    if (read) {
        parser->previous_end = read;
        lexer_read(read, parser->end, &parser->token);
    }
    return more;
}

static bool gives_no_predicate(const Parser *parser)
{
    for (const Form *form = NULL; (form = form_next(parser->mnemonic->opcode, form));) {
        if (strstr(form->operands, "|p"))
            return false;
    }
    return !parser_is_newer(parser);
}

static Operand *parse_operands(Parser *parser, int close, uint32_t *count)
{
    size_t base = parser->operands.count;
    bool more = parser->token.kind != close;
    for (; more && !parser->failure && parse_plain_registers(parser); more = accept(parser, ',')) {
        Operand operand;
        parse_term(parser, &operand);
        if (accept(parser, '|')) {
            wrap(parser, &operand, OPERAND_PAIR, 2);
            parse_term(parser, &operand.items[1]);
            /* ptxas lets an instruction discard a predicate even if it gives none. */
            if (operand.items[1].kind == OPERAND_SINK && parser->operands.count == 0 && gives_no_predicate(parser))
                operand = operand.items[0];
        }
        VECTOR_PUSH(parser->arena, parser->operands, operand);
    }
    return pop_operands(parser, base, count);
}

static Operand *parse_guard(Parser *parser)
{
    Operand *guard = ARENA_NEW(parser->arena, Operand);
    guard->place = parser->token.text;
    guard->inverted = accept(parser, '!');
    if (is_name(&parser->token))
        resolve_name(parser, guard);
    else
        parser_fail_expected(parser, "a predicate");
    return guard;
}

/* ptxas 13.0 splits only the low 32 bits in "mov.b64 {%a, %b}, name", so the address goes by way of a register. */
static void move_address_before_splitting(Parser *parser, const Instruction *instruction)
{
    Operand *operands = instruction->operands;
    const char *text = instruction->mnemonic->text;
    if (instruction->operand_count != 2 || operands[0].kind != OPERAND_VECTOR || operands[1].kind != OPERAND_SYMBOL ||
        !(string_equal(text, "mov.b64") || string_equal(text, "mov.b32")))
        return;
    Operand address = add_register(parser, type_bits(instruction->mnemonic->modifier_types[0]), operands[1].place);
    add_instruction(parser, text, 2, (Operand[]){address, operands[1]});
    operands[1] = address;
}

void parse_instruction(Parser *parser)
{
    Statement statement = {STATEMENT_INSTRUCTION};
    Instruction *instruction = &statement.instruction;
    parser->mnemonic = NULL;
    instruction->guard = accept(parser, '@') ? parse_guard(parser) : NULL;
    statement.place = parser->token.text;
    instruction->mnemonic = parser->mnemonic = parse_mnemonic(parser);
    if (parser->failure)
        return;
    instruction->operands = parse_operands(parser, ';', &instruction->operand_count);
    expect(parser, ';');
    if (!parser->failure)
        move_address_before_splitting(parser, instruction);
    parser_add_statement(parser, &statement);
}
