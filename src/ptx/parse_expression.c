/* Constant expressions, folded as they are read. They have C's operators, on 64-bit integers and doubles. */
#include "ptx/parser.h"

static bool is_float(Constant value)
{
    return value.kind == TOKEN_F32 || value.kind == TOKEN_F64;
}

static Constant truth(bool value)
{
    return (Constant){TOKEN_SIGNED, value};
}

static Constant from_double(double value)
{
    Constant constant = {TOKEN_F64};
    memcpy(&constant.bits, &value, sizeof value);
    return constant;
}

double constant_to_double(Constant value)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } as = {value.bits};
    switch (value.kind) {
    case TOKEN_F32: return as.narrow;
    case TOKEN_F64: return as.wide;
    case TOKEN_SIGNED: return (double)(int64_t)value.bits;
    default: return (double)value.bits;
    }
}

static uint64_t integer_of(Parser *parser, Place place, Constant value)
{
    if (is_float(value))
        parser_fail(parser, place, "an integer is needed here, not a floating-point number");
    return value.bits;
}

static Constant parse_unary(Parser *parser);

static Constant parse_cast_or_group(Parser *parser)
{
    Place place = parser->token.text;
    bool is_signed = accept_text(parser, ".s64");
    if (is_signed || accept_text(parser, ".u64")) {
        expect(parser, ')');
        return (Constant){is_signed ? TOKEN_SIGNED : TOKEN_UNSIGNED, integer_of(parser, place, parse_unary(parser))};
    }
    Constant value = parse_expression(parser);
    expect(parser, ')');
    return value;
}

static Constant negate(Constant value)
{
    if (is_float(value))
        value.bits ^= value.kind == TOKEN_F32 ? 1ull << 31 : 1ull << 63;
    else
        value.bits = -value.bits;
    return value;
}

static Constant parse_prefixed(Parser *parser)
{
    Place place = parser->token.text;
    if (accept(parser, '('))
        return parse_cast_or_group(parser);
    if (accept(parser, '+'))
        return parse_unary(parser);
    if (accept(parser, '-'))
        return negate(parse_unary(parser));
    if (accept(parser, '!'))
        return truth(!integer_of(parser, place, parse_unary(parser)));
    if (accept(parser, '~'))
        return (Constant){TOKEN_UNSIGNED, ~integer_of(parser, place, parse_unary(parser))};
    if (accept_text(parser, "WARP_SZ"))
        return (Constant){TOKEN_SIGNED, WARP_SZ};
    parser_fail_expected(parser, "a value");
    return truth(false);
}

static Constant parse_unary(Parser *parser)
{
    Constant value = {(TokenKind)parser->token.kind, parser->token.bits};
    if (value.kind >= TOKEN_SIGNED && value.kind <= TOKEN_F64) {
        advance(parser);
        return value;
    }
    value = parser_descend(parser) ? parse_prefixed(parser) : truth(false);
    parser->nesting--;
    return value;
}

/* Higher binds tighter; 0 for what is no binary operator. */
static int precedence(int kind)
{
    switch (kind) {
    case '*':
    case '/':
    case '%': return 10;
    case '+':
    case '-': return 9;
    case TOKEN_SHIFT_LEFT:
    case TOKEN_SHIFT_RIGHT: return 8;
    case '<':
    case '>':
    case TOKEN_LESS_EQUAL:
    case TOKEN_GREATER_EQUAL: return 7;
    case TOKEN_EQUAL:
    case TOKEN_NOT_EQUAL: return 6;
    case '&': return 5;
    case '^': return 4;
    case '|': return 3;
    case TOKEN_AND: return 2;
    case TOKEN_OR: return 1;
    default: return 0;
    }
}

static Constant fold_floats(Parser *parser, const Token *operation, double a, double b)
{
    switch (operation->kind) {
    case '*': return from_double(a * b);
    case '/': return from_double(a / b);
    case '+': return from_double(a + b);
    case '-': return from_double(a - b);
    case '<': return truth(a < b);
    case '>': return truth(a > b);
    case TOKEN_LESS_EQUAL: return truth(a <= b);
    case TOKEN_GREATER_EQUAL: return truth(a >= b);
    case TOKEN_EQUAL: return truth(a == b);
    case TOKEN_NOT_EQUAL: return truth(a != b);
    default: parser_fail(parser, operation->text, "this operator needs integers"); return truth(false);
    }
}

static Constant fold_division(Parser *parser, const Token *operation, TokenKind kind, uint64_t a, uint64_t b)
{
    if (b == 0) {
        parser_fail(parser, operation->text, "division by zero in a constant expression");
        return truth(false);
    }
    if (operation->kind == '%') /* unsigned whatever its operands, unlike C's */
        return (Constant){TOKEN_UNSIGNED, a % b};
    if (kind == TOKEN_UNSIGNED)
        return (Constant){kind, a / b};
    return (Constant){kind, b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b)};
}

static Constant fold_integers(Parser *parser, const Token *operation, Constant left, Constant right)
{
    TokenKind kind = left.kind == TOKEN_SIGNED ? right.kind : TOKEN_UNSIGNED;
    uint64_t a = left.bits, b = right.bits;
    bool less = kind == TOKEN_SIGNED ? (int64_t)a < (int64_t)b : a < b;
    switch (operation->kind) {
    case '*': return (Constant){kind, a * b};
    case '+': return (Constant){kind, a + b};
    case '-': return (Constant){kind, a - b};
    case '&': return (Constant){kind, a & b};
    case '^': return (Constant){kind, a ^ b};
    case '|': return (Constant){kind, a | b};
    case TOKEN_SHIFT_LEFT: return (Constant){left.kind, a << (b & 63)};
    case TOKEN_SHIFT_RIGHT:
        return (Constant){left.kind, left.kind == TOKEN_SIGNED ? (uint64_t)((int64_t)a >> (b & 63)) : a >> (b & 63)};
    case '<': return truth(less);
    case '>': return truth(!less && a != b);
    case TOKEN_LESS_EQUAL: return truth(less || a == b);
    case TOKEN_GREATER_EQUAL: return truth(!less);
    case TOKEN_EQUAL: return truth(a == b);
    case TOKEN_NOT_EQUAL: return truth(a != b);
    case TOKEN_AND: return truth(a && b);
    case TOKEN_OR: return truth(a || b);
    default: return fold_division(parser, operation, kind, a, b);
    }
}

static Constant parse_binary(Parser *parser, int weakest)
{
    Constant left = parse_unary(parser);
    for (int strength; (strength = precedence(parser->token.kind)) >= weakest;) {
        Token operation = parser->token;
        advance(parser);
        Constant right = parse_binary(parser, strength + 1);
        if (is_float(left) || is_float(right))
            left = fold_floats(parser, &operation, constant_to_double(left), constant_to_double(right));
        else
            left = fold_integers(parser, &operation, left, right);
    }
    return left;
}

static Constant parse_choice(Parser *parser, bool condition)
{
    Constant first = parse_expression(parser);
    expect(parser, ':');
    Constant second = parse_expression(parser);
    return condition ? first : second; /* ptxas, unlike C, leaves its signedness alone */
}

Constant parse_expression(Parser *parser)
{
    Place place = parser->token.text;
    Constant value = parse_binary(parser, 1);
    if (accept(parser, '?')) {
        if (parser_descend(parser))
            value = parse_choice(parser, integer_of(parser, place, value) != 0);
        parser->nesting--;
    }
    return value;
}

uint64_t parse_integer(Parser *parser)
{
    Place place = parser->token.text;
    return integer_of(parser, place, parse_expression(parser));
}

int64_t parse_offset(Parser *parser)
{
    return accept(parser, '+') || parser->token.kind == '-' ? (int64_t)parse_integer(parser) : 0;
}
