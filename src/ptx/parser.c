/* The parser's tools: errors and recovery, common tokens, and symbols. */
#include "ptx/parser.h"

#include "base/bounds.h"

#include <inttypes.h>

Token parser_peek(const Parser *parser)
{
    Token next = parser->token;
    if (!parser->failure)
        lexer_read(next.text + next.length, parser->end, &next);
    return next;
}

static void give_up(Parser *parser)
{
    if (!parser->failure)
        parser->failure = parser->token.text;
    parser->token.kind = TOKEN_END;
    parser->token.length = 0;
}

void parser_fail(Parser *parser, Place place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!parser->failure)
        report_verror(parser->reporter, GPULINK_ERROR_INVALID_CODE, place, format, arguments);
    va_end(arguments);
    give_up(parser);
}

void parser_fail_limit(Parser *parser, Place place, const char *what, uint64_t limit)
{
    if (!parser->failure)
        report_error(parser->reporter, GPULINK_ERROR_LIMIT, place, "%s is past the limit of %" PRIu64, what, limit);
    give_up(parser);
}

void parser_fail_expected(Parser *parser, const char *what)
{
    enum { LONGEST_QUOTE = 60 };
    const Token *token = &parser->token;
    if (token->kind == TOKEN_INVALID)
        parser_fail(parser, token->text, "%s", token->problem);
    else if (token->kind == TOKEN_END)
        parser_fail(parser, token->text, "syntax error: expected %s, but the text ends", what);
    else
        parser_fail(parser, token->text, "syntax error: expected %s before '%.*s'", what,
                    (int)MIN(token->length, LONGEST_QUOTE), token->text);
}

void parser_fail_undeclared(Parser *parser, const Token *name)
{
    if (parser->failure)
        return;
    void **reported = map_slot(&parser->undeclared, parser->arena, name->text, name->length);
    if (!*reported)
        parser_fail(parser, name->text, "'%.*s' is not declared", (int)name->length, name->text);
    *reported = parser;
    give_up(parser);
}

void parser_fail_duplicate(Parser *parser, Place place, const Symbol *first)
{
    if (parser->failure)
        return;
    parser_fail(parser, place, "'%s' is defined twice", first->name);
    report_note(parser->reporter, first->place, "the first definition is here");
}

bool parser_starts_line(const Parser *parser)
{
    return memchr(parser->previous_end, '\n', (size_t)(parser->token.text - parser->previous_end)) != NULL;
}

static void skip_statement(Parser *parser, Place failure)
{
    bool is_complete = false; /* the tokens so far could be a whole statement that lacks its semicolon */
    for (size_t braces = 0, parentheses = 0; parser->token.kind != TOKEN_END; advance(parser)) {
        int kind = parser->token.kind;
        bool is_past = parser->token.text >= failure;
        if (is_past && is_complete && kind != '{' && parser_starts_line(parser) &&
            (parser->function || token_is(&parser->token, ".visible") || token_is(&parser->token, ".entry")))
            return;
        if (kind == '}' && braces == 0 && parser->function)
            return;
        braces += (kind == '{') - (kind == '}' && braces > 0);
        parentheses += (kind == '(') - (kind == ')' && parentheses > 0);
        bool ends = parser->function ? kind == ';' : braces == 0 && (kind == ';' || kind == '}');
        if (ends) {
            advance(parser);
            return;
        }
        is_complete = braces == 0 && parentheses == 0 && kind != ',' && parser_peek(parser).text >= failure &&
                      (parser_peek(parser).text == failure || !parser->function);
    }
}

void parser_recover(Parser *parser, Place start)
{
    Place failure = parser->failure;
    if (!failure)
        return;
    parser->failure = NULL;
    parser->operands.count = 0;
    parser->previous_end = start;
    lexer_read(parser->reporter->error_count > REPORTER_MAX_ERRORS ? parser->end : start, parser->end, &parser->token);
    if (parser->token.kind == TOKEN_INVALID)
        advance(parser);
    else
        skip_statement(parser, failure);
}

bool parser_may_change_module(Parser *parser)
{
    if (parser->apart)
        parser_fail(parser, parser->token.text, "this body must be parsed in its turn");
    return !parser->apart;
}

bool parser_descend(Parser *parser)
{
    if (++parser->nesting > LIMIT_NESTING)
        parser_fail_limit(parser, parser->token.text, "nesting", LIMIT_NESTING);
    return !parser->failure;
}

void expect(Parser *parser, char mark)
{
    if (accept(parser, mark))
        return;
    if (mark == ';' && !parser->failure && parser->token.kind != TOKEN_INVALID && parser_starts_line(parser))
        parser_fail(parser, parser->previous_end, "syntax error: expected ';' at the end of the statement");
    else
        parser_fail_expected(parser, (char[]){'\'', mark, '\'', 0});
}

Token expect_name(Parser *parser)
{
    Token name = parser->token;
    if (!accept(parser, TOKEN_WORD))
        parser_fail_expected(parser, "a name");
    else if (name.text[name.length] == '.' && is_digit(name.text[name.length + 1]))
        parser_fail(parser, name.text + name.length, "syntax error: a name cannot hold a '.'");
    return name;
}

uint32_t expect_u32(Parser *parser)
{
    Token number = parser->token;
    if (accept_text(parser, "WARP_SZ"))
        return WARP_SZ;
    if (!accept(parser, TOKEN_SIGNED) && !accept(parser, TOKEN_UNSIGNED))
        parser_fail_expected(parser, "an integer");
    else if (number.bits > UINT32_MAX)
        parser_fail(parser, number.text, "this number does not fit in 32 bits");
    return parser->failure ? 0 : (uint32_t)number.bits;
}

uint32_t parse_spelled_out_count(Parser *parser)
{
    Place place = parser->token.text;
    uint32_t count = expect_u32(parser);
    if ((parser->spelled_out += count) > LIMIT_RANGE_MEMBERS)
        parser_fail_limit(parser, place, "the number of names in this module's ranges outside .reg",
                          LIMIT_RANGE_MEMBERS);
    expect(parser, '>');
    return count;
}

static void keep_text(Parser *parser, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        VECTOR_PUSH(parser->arena, parser->bytes, (uint8_t)text[i]);
}

static void keep_token(Parser *parser)
{
    if (parser->bytes.count > 0 && parser->token.text != parser->previous_end)
        keep_text(parser, " ", 1);
    keep_text(parser, parser->token.text, parser->token.length);
    advance(parser);
}

const char *parse_bracketed_text(Parser *parser, const char *prefix, char open, char close)
{
    parser->bytes.count = 0;
    keep_text(parser, prefix, strlen(prefix));
    if (parser->token.kind != open)
        expect(parser, open);
    size_t depth = 0;
    do {
        int kind = parser->token.kind;
        if (kind == TOKEN_END || kind == TOKEN_INVALID || kind == ';')
            expect(parser, close);
        depth += (kind == open) - (kind == close);
        keep_token(parser);
    } while (depth > 0 && !parser->failure);
    return arena_copy(parser->arena, parser->bytes.items, parser->bytes.count);
}

const char *parse_rest_of_directive(Parser *parser)
{
    parser->bytes.count = 0;
    for (size_t depth = 0; parser->token.kind != TOKEN_END && parser->token.kind != TOKEN_INVALID;) {
        int kind = parser->token.kind;
        bool has_ended = kind == ';' || kind == '{' || kind == '}' || parser_starts_line(parser);
        if (depth == 0 && has_ended)
            break;
        depth += (kind == '(' || kind == '[') - ((kind == ')' || kind == ']') && depth > 0);
        keep_token(parser);
    }
    return arena_copy(parser->arena, parser->bytes.items, parser->bytes.count);
}

const char *parse_pragma(Parser *parser)
{
    parser->bytes.count = 0;
    for (;;) {
        if (parser->token.kind != TOKEN_STRING)
            parser_fail_expected(parser, "a string");
        keep_token(parser);
        if (parser->token.kind != ',')
            break;
        keep_token(parser);
    }
    expect(parser, ';');
    return arena_copy(parser->arena, parser->bytes.items, parser->bytes.count);
}

/* ---- Symbols ---- */

Symbol *parser_new_symbol(Parser *parser, SymbolKind kind, const Token *name)
{
    Symbol *symbol = ARENA_NEW(parser->arena, Symbol);
    symbol->kind = kind;
    symbol->name = arena_copy(parser->arena, name->text, name->length);
    symbol->place = name->text;
    symbol->module = parser->module;
    symbol->definition = symbol;
    return symbol;
}

Symbol *parser_use(Parser *parser, const Token *name, uint32_t *number)
{
    Binding *binding = scope_find(&parser->scopes, name->text, name->length, number);
    if (!binding && parser->apart)
        binding = parser_bind_global(parser, name);
    Symbol *symbol = binding ? binding->symbol : NULL;
    if (!symbol)
        return NULL;
    if (!(parser->apart && binding->depth == 0) && !symbol->first_use)
        symbol->first_use = name->text;
    if (binding->depth == 0 && parser->function && binding->last_user != parser->function) {
        binding->last_user = parser->function;
        VECTOR_PUSH(parser->arena, parser->function->references, symbol);
    }
    return symbol;
}

void parser_declare_local(Parser *parser, Symbol *symbol)
{
    symbol->in_function = symbol->is_defined = true;
    symbol->index = parser->function->local_count++;
    if (parser->failure || string_equal(symbol->name, "_"))
        return;
    Symbol *first = scope_declare(&parser->scopes, symbol);
    if (first)
        parser_fail_duplicate(parser, symbol->place, first);
}

static bool same_layout(const Variable *a, const Variable *b)
{
    return a->space == b->space && (a->size == b->size || a->is_unsized || b->is_unsized);
}

static bool same_layouts(const Symbols *a, const Symbols *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = same_layout(a->items[i]->variable, b->items[i]->variable);
    return same;
}

bool parser_declarations_agree(const Symbol *a, const Symbol *b)
{
    if (a->kind != b->kind)
        return false;
    if (a->kind == SYMBOL_VARIABLE)
        return same_layout(a->variable, b->variable);
    return same_layouts(&a->function->results, &b->function->results) &&
           same_layouts(&a->function->parameters, &b->function->parameters);
}

static void merge_declaration(Symbol *first, const Symbol *later)
{
    if (!later->is_defined)
        return;
    /* A definition that names no linkage keeps that of its declaration, which is visible if it was .extern. */
    if (later->linkage != LINKAGE_INTERNAL)
        first->linkage = later->linkage;
    else if (first->linkage == LINKAGE_EXTERN)
        first->linkage = LINKAGE_VISIBLE;
    first->is_defined = true;
    first->place = later->place;
    if (later->kind == SYMBOL_VARIABLE)
        first->variable = later->variable;
    else
        first->function = later->function;
}

Symbol *parser_declare_global(Parser *parser, Symbol *symbol)
{
    if (parser->failure || !parser_may_change_module(parser))
        return symbol;
    Module *module = parser->module;
    Symbol *first = map_get_string(&module->symbols_by_name, symbol->name);
    if (!first) {
        symbol->index = (uint32_t)module->symbols.count;
        VECTOR_PUSH(parser->arena, module->symbols, symbol);
        map_put_string(&module->symbols_by_name, parser->arena, symbol->name, symbol);
        scope_declare_outermost(&parser->scopes, symbol);
        return symbol;
    }
    if (first->is_defined && symbol->is_defined) {
        parser_fail_duplicate(parser, symbol->place, first);
    } else if (!parser_declarations_agree(first, symbol)) {
        parser_fail(parser, symbol->place, "'%s' does not match its earlier declaration", symbol->name);
        report_note(parser->reporter, first->place, "it was declared here");
    } else if (parser->skipped && symbol->kind == SYMBOL_VARIABLE &&
               (first->variable->type != symbol->variable->type ||
                first->variable->vector != symbol->variable->vector)) {
        parser_fail(parser, symbol->place, "the bodies before this must see the earlier type");
    } else {
        merge_declaration(first, symbol);
        return first;
    }
    return symbol;
}
