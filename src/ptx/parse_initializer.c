/* A variable's initialiser becomes bytes, and relocations for the addresses in it. */
#include "ptx/parser.h"

#include <inttypes.h>

typedef struct Initializer {
    Parser *parser;
    Variable *variable;
    ArrayExtents shape;
    Place short_row; /* the first inner list with items missing */
} Initializer;

static uint64_t element_size(const Initializer *initializer)
{
    return type_bits(initializer->variable->type) / 8;
}

static void add_element(Initializer *initializer, uint64_t bits)
{
    Parser *parser = initializer->parser;
    for (uint64_t i = 0; i < element_size(initializer); i++, bits >>= 8)
        VECTOR_PUSH(parser->arena, parser->bytes, (uint8_t)bits);
}

static bool at_address(const Parser *parser)
{
    return parser->token.kind == TOKEN_WORD && !token_is(&parser->token, "WARP_SZ");
}

static bool has_fixed_address(const Symbol *symbol)
{
    if (symbol->kind == SYMBOL_VARIABLE)
        return symbol->variable->space == SPACE_GLOBAL || symbol->variable->space == SPACE_CONST;
    return symbol_is_code(symbol);
}

/* name, generic(name), and either with an offset */
static void parse_address(Initializer *initializer, unsigned first_byte, unsigned size)
{
    Parser *parser = initializer->parser;
    Relocation relocation = {parser->bytes.count, .first_byte = (uint8_t)first_byte, .size = (uint8_t)size};
    relocation.generic = parser_peek(parser).kind == '(' && accept_text(parser, "generic") && accept(parser, '(');
    Token name = expect_name(parser);
    uint32_t number;
    relocation.place = name.text;
    relocation.symbol = parser->failure ? NULL : parser_use(parser, &name, &number);
    if (!relocation.symbol)
        parser_fail_undeclared(parser, &name);
    else if (!has_fixed_address(relocation.symbol))
        parser_fail(parser, name.text, "only a function, or a variable in .global or .const, has a constant address");
    else if (type_is_float(initializer->variable->type))
        parser_fail(parser, name.text, "an address cannot initialise a floating-point variable");
    if (relocation.generic)
        expect(parser, ')');
    relocation.addend = parse_offset(parser);
    if (!parser->failure)
        VECTOR_PUSH(parser->arena, initializer->variable->relocations, relocation);
}

/* 0xff00(value) takes one byte. */
static uint64_t parse_masked(Initializer *initializer)
{
    Parser *parser = initializer->parser;
    Token mask = parser->token;
    unsigned byte = mask.bits ? (unsigned)__builtin_ctzll(mask.bits) / 8 : 0;
    if (mask.bits != 0xffull << 8 * byte)
        parser_fail(parser, mask.text, "a mask must select one whole byte");
    advance(parser);
    expect(parser, '(');
    uint64_t value = 0;
    if (at_address(parser))
        parse_address(initializer, byte, 1);
    else
        value = parse_integer(parser) >> 8 * byte & 0xff;
    expect(parser, ')');
    return value;
}

static uint64_t parse_number(Initializer *initializer)
{
    Parser *parser = initializer->parser;
    Type type = initializer->variable->type;
    Place place = parser->token.text;
    Constant value = parse_expression(parser);
    bool is_integer = value.kind == TOKEN_SIGNED || value.kind == TOKEN_UNSIGNED;
    if (!is_integer && !type_is_float(type) && type_info[type].kind != CLASS_BITS)
        parser_fail(parser, place, "a floating-point number cannot initialise a .%s", type_info[type].name);
    /* As in ptxas, a 0f literal gives its bits even to a wider element. */
    if (value.kind == TOKEN_F32 || (is_integer && !type_is_float(type)))
        return value.bits;
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } as = {0};
    if (type_bits(type) == 32)
        as.narrow = (float)constant_to_double(value);
    else
        as.wide = constant_to_double(value);
    return as.bits;
}

static void parse_element(Initializer *initializer)
{
    Parser *parser = initializer->parser;
    uint64_t bits = 0, size = element_size(initializer);
    bool at_integer = parser->token.kind == TOKEN_SIGNED || parser->token.kind == TOKEN_UNSIGNED;
    if (initializer->short_row && !parser->has_warned_of_short_row) {
        report_warning(parser->reporter, initializer->short_row,
                       "this row is short: as in ptxas, the values after it move up and no zeros are put between");
        parser->has_warned_of_short_row = true;
    }
    if (at_integer && parser_peek(parser).kind == '(')
        bits = parse_masked(initializer);
    else if (!at_address(parser))
        bits = parse_number(initializer);
    else if (size == 4 || size == 8)
        parse_address(initializer, 0, (unsigned)size);
    else
        parser_fail(parser, parser->token.text, "an address needs an element of 32 or 64 bits, or a mask");
    add_element(initializer, bits);
}

static uint64_t parse_level(Initializer *initializer, uint32_t level)
{
    Parser *parser = initializer->parser;
    if (level == initializer->shape.count) {
        parse_element(initializer);
        return 1;
    }
    Place place = parser->token.text;
    uint64_t count = 0, extent = initializer->shape.extents[level];
    bool is_vector = initializer->variable->vector > 1 && level + 1 == initializer->shape.count;
    expect(parser, '{');
    for (bool more = parser->token.kind != '}'; more; more = accept(parser, ',')) {
        if (++count > extent && extent > 0)
            parser_fail(parser, parser->token.text, "too many values: there is room for %" PRIu64, extent);
        parse_level(initializer, level + 1);
    }
    if (count < extent && is_vector && parser->token.kind == '}')
        parser_fail(parser, place, "a vector needs all its %" PRIu64 " values", extent);
    if (count < extent && !initializer->short_row)
        initializer->short_row = place;
    expect(parser, '}');
    return count;
}

uint64_t parse_initializer(Parser *parser, Variable *variable, ArrayExtents shape)
{
    if (variable->vector > 1)
        shape.extents[shape.count++] = variable->vector;
    Initializer initializer = {parser, variable, shape};
    parser->bytes.count = 0;
    uint64_t count = parse_level(&initializer, 0);
    variable->has_initializer = true;
    variable->initial =
        (Bytes){arena_copy(parser->arena, parser->bytes.items, parser->bytes.count), parser->bytes.count};
    return count;
}
