/* Declarations of variables, registers and parameters. */
#include "ptx/parser.h"

#include "base/bounds.h"

static Space space_of(const Token *token)
{
    for (Space space = SPACE_REG; token->kind == TOKEN_DIRECTIVE && space <= SPACE_TEX; space++) {
        if (token_is(token, ptx_space_name(space)))
            return space;
    }
    return SPACE_GENERIC;
}

bool parser_at_variable(const Parser *parser)
{
    return space_of(&parser->token) != SPACE_GENERIC || token_is(&parser->token, ".align");
}

static uint32_t parse_alignment(Parser *parser)
{
    Place place = parser->token.text;
    uint32_t alignment = expect_u32(parser);
    if (alignment == 0 || (alignment & (alignment - 1)))
        parser_fail(parser, place, "an alignment must be a power of two");
    return alignment;
}

static void parse_qualifiers(Parser *parser, Variable *variable)
{
    for (;;) {
        if (accept_text(parser, ".align")) {
            uint32_t alignment = parse_alignment(parser);
            variable->alignment = MAX(variable->alignment, alignment);
        } else if (accept_text(parser, ".attribute")) {
            variable->attributes = parse_bracketed_text(parser, ".attribute", '(', ')');
            variable->is_managed = strstr(variable->attributes, ".managed") != NULL;
        } else if (accept_text(parser, ".v2")) {
            variable->vector = 2;
        } else if (accept_text(parser, ".v4")) {
            variable->vector = 4;
        } else {
            return;
        }
    }
}

static bool is_variable_type(Type type)
{
    const TypeInfo *info = &type_info[type];
    if (info->kind == CLASS_FLOAT)
        return info->lane == TYPE_F16 || type == TYPE_F32 || type == TYPE_F64;
    return type == TYPE_PRED || (info->bits >= 8 && info->lanes == 1);
}

/* What a kernel's parameter points to: .ptr .global .align 16. ptxas also takes the alignment alone. */
static const char *parse_pointer_attribute(Parser *parser)
{
    const char *text = NULL;
    if (accept_text(parser, ".ptr")) {
        Space space = space_of(&parser->token);
        if (space != SPACE_GENERIC)
            advance(parser);
        text = arena_printf(parser->arena, ".ptr%s%s", space ? " " : "", ptx_space_name(space));
    }
    if (!accept_text(parser, ".align"))
        return text;
    return arena_printf(parser->arena, "%s%s.align %u", text ? text : "", text ? " " : "", parse_alignment(parser));
}

/* All that comes before the names: .global .align 16 .v4 .f32 */
static Variable parse_specifiers(Parser *parser)
{
    Variable variable = {.vector = 1};
    parse_qualifiers(parser, &variable);
    variable.space = space_of(&parser->token);
    if (variable.space == SPACE_GENERIC)
        parser_fail_expected(parser, "a state space");
    advance(parser);
    parse_qualifiers(parser, &variable);

    Token type = parser->token;
    variable.type = type.kind == TOKEN_DIRECTIVE ? type_named(type.text + 1, type.length - 1) : TYPE_NONE;
    if (!is_variable_type(variable.type))
        parser_fail_expected(parser, "the type of a variable");
    else if (variable.type == TYPE_PRED && (variable.space != SPACE_REG || variable.vector > 1))
        parser_fail(parser, type.text, "a predicate must be a scalar in .reg");
    else if (type_bits(variable.type) * variable.vector > 128)
        parser_fail(parser, type.text, "a vector variable holds at most 128 bits");
    advance(parser);
    if (variable.space == SPACE_TEX) /* the old way to declare a texture */
        variable = (Variable){SPACE_GLOBAL, TYPE_TEXREF, .vector = 1};
    if (variable.space == SPACE_PARAM)
        variable.attributes = parse_pointer_attribute(parser);

    variable.size = (uint64_t)MAX(type_bits(variable.type) / 8, 1) * variable.vector;
    if (variable.alignment == 0)
        variable.alignment = (uint32_t)variable.size;
    return variable;
}

static void multiply_size(Parser *parser, Symbol *symbol, uint64_t factor)
{
    uint64_t *size = &symbol->variable->size;
    if (__builtin_mul_overflow(*size, factor, size) || *size > LIMIT_VARIABLE_BYTES) {
        *size = 1;
        parser_fail_limit(parser, symbol->place, "this variable's size in bytes", LIMIT_VARIABLE_BYTES);
    }
}

/* Leaves the variable's size at that of one row if the first extent is open. */
static void parse_dimensions(Parser *parser, Symbol *symbol, ArrayExtents *shape)
{
    Variable *variable = symbol->variable;
    for (shape->count = 0; accept(parser, '[');) {
        Place place = parser->token.text;
        uint64_t extent = parser->token.kind == ']' ? 0 : parse_integer(parser);
        if (variable->space == SPACE_REG)
            parser_fail(parser, place, "a register cannot be an array");
        else if (extent == 0 && shape->count > 0)
            parser_fail(parser, place, "only the first dimension may be left open");
        else if (shape->count == MAX_DIMENSIONS)
            parser_fail_limit(parser, place, "the number of dimensions", MAX_DIMENSIONS);
        else
            shape->extents[shape->count++] = extent;
        variable->is_array = true;
        variable->is_unsized |= extent == 0;
        multiply_size(parser, symbol, MAX(extent, 1));
        expect(parser, ']');
    }
}

static Symbol *new_variable(Parser *parser, const Variable *specifiers, const Token *name)
{
    Symbol *symbol = parser_new_symbol(parser, SYMBOL_VARIABLE, name);
    symbol->variable = ARENA_NEW(parser->arena, Variable);
    *symbol->variable = *specifiers;
    return symbol;
}

Symbol *parse_parameter(Parser *parser)
{
    Place place = parser->token.text;
    Variable specifiers = parse_specifiers(parser);
    if (specifiers.space != SPACE_PARAM && specifiers.space != SPACE_REG)
        parser_fail(parser, place, "a parameter must be in .param or .reg");
    Token name = expect_name(parser);
    Symbol *symbol = new_variable(parser, &specifiers, &name);
    ArrayExtents shape;
    parse_dimensions(parser, symbol, &shape);
    if (symbol->variable->is_unsized)
        symbol->variable->size = 0;
    parser_declare_local(parser, symbol);
    return symbol;
}

static void declare(Parser *parser, Symbol *symbol, Linkage linkage)
{
    const Variable *variable = symbol->variable;
    uint32_t version = parser->module->header.version;
    if (string_equal(symbol->name, "_"))
        parser_fail(parser, symbol->place, "a variable cannot be named '_'");
    if (!parser->function || linkage != LINKAGE_INTERNAL) {
        if (variable->space == SPACE_PARAM || (symbol_is_thread_variable(symbol) && version >= FIRST_VERSION_WITH_ABI))
            parser_fail(parser, symbol->place, "a variable in %s must belong to a function",
                        ptx_space_name(variable->space));
        if (linkage == LINKAGE_COMMON && variable->space != SPACE_GLOBAL)
            parser_fail(parser, symbol->place, "a .common variable must be in .global");
        symbol->linkage = linkage;
        symbol->is_defined = linkage != LINKAGE_EXTERN;
        parser_declare_global(parser, symbol);
        return;
    }
    if (variable->space == SPACE_REG && (parser->register_count += MAX(variable->register_count, 1)) > LIMIT_REGISTERS)
        parser_fail_limit(parser, symbol->place, "the number of registers in this function", LIMIT_REGISTERS);
    parser_declare_local(parser, symbol);
    if (variable->space == SPACE_PARAM && version < FIRST_VERSION_WITH_PARAMETER_LISTS)
        VECTOR_PUSH(parser->arena, parser->function->parameters, symbol);
    else
        parser_add_statement(parser, &(Statement){STATEMENT_DECLARATION, symbol->place, .symbol = symbol});
}

/* name<count> */
static void parse_range(Parser *parser, Symbol *symbol, Linkage linkage)
{
    if (symbol->variable->space == SPACE_REG) {
        symbol->variable->register_count = expect_u32(parser);
        expect(parser, '>');
        if (symbol->variable->register_count > 0)
            declare(parser, symbol, linkage);
        return;
    }
    uint32_t count = parse_spelled_out_count(parser);
    for (uint32_t i = 0; i < count && !parser->failure; i++) {
        Symbol *member = new_variable(parser, symbol->variable, &(Token){.text = symbol->place});
        member->name = arena_printf(parser->arena, "%s%u", symbol->name, i);
        declare(parser, member, linkage);
    }
}

static void parse_value(Parser *parser, Symbol *symbol, Linkage linkage, const ArrayExtents *shape)
{
    Variable *variable = symbol->variable;
    if (variable->space != SPACE_GLOBAL && variable->space != SPACE_CONST) {
        parser_fail(parser, symbol->place, "a variable in %s cannot have an initialiser",
                    ptx_space_name(variable->space));
    } else if (linkage == LINKAGE_EXTERN) {
        parser_fail(parser, symbol->place, "an .extern variable cannot have an initialiser");
    } else if (type_info[variable->type].lane == TYPE_F16) {
        parser_fail(parser, symbol->place, "a half-precision variable cannot have an initialiser; use a .b type");
    } else if (type_info[variable->type].kind == CLASS_OPAQUE) {
        variable->opaque_fields = parse_bracketed_text(parser, "", '{', '}');
    } else {
        uint64_t rows = parse_initializer(parser, variable, *shape);
        if (variable->is_unsized && rows > 0) {
            variable->is_unsized = false;
            multiply_size(parser, symbol, rows);
        }
    }
}

static void parse_declarator(Parser *parser, const Variable *specifiers, Linkage linkage)
{
    Token name = expect_name(parser);
    Symbol *symbol = new_variable(parser, specifiers, &name);
    if (accept(parser, '<')) {
        parse_range(parser, symbol, linkage);
        return;
    }
    ArrayExtents shape;
    parse_dimensions(parser, symbol, &shape);
    declare(parser, symbol, linkage);
    if (accept(parser, '='))
        parse_value(parser, symbol, linkage, &shape);
    if (symbol->variable->is_unsized) {
        symbol->variable->size = 0;
        if (linkage != LINKAGE_EXTERN)
            parser_fail(parser, symbol->place, "'%s' has no size, which only an .extern array may lack", symbol->name);
    }
}

void parse_variables(Parser *parser, Linkage linkage)
{
    Variable specifiers = parse_specifiers(parser);
    do
        parse_declarator(parser, &specifiers, linkage);
    while (accept(parser, ','));
    expect(parser, ';');
}
