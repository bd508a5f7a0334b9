/* What the files of the parser share. After an error the current token reads as the end of the text, so every rule
 * unwinds by itself, and the loop over statements calls parser_recover. */
#ifndef GPULINK_PTX_PARSER_H
#define GPULINK_PTX_PARSER_H

#include "ptx/lexer.h"
#include "ptx/old_versions.h"
#include "ptx/ptx.h"
#include "ptx/scope.h"

enum { WARP_SZ = 32 };

/* A function's body that is parsed apart from the rest of its module; see parallel.c. */
typedef struct SkippedBody {
    Symbol *symbol;
    const char *start, *end; /* with the braces */
    uint32_t visible_count;  /* of the module's symbols, which are those that were declared before it */
} SkippedBody;
typedef VECTOR(SkippedBody) SkippedBodies;

typedef struct FirstUse {
    Symbol *symbol;
    Place place;
} FirstUse;

typedef struct Parser {
    Arena *arena;
    Reporter *reporter;
    Module *module;

    Token token;
    const char *previous_end; /* of the token before */
    const char *end;
    Place failure;    /* where the current statement went wrong, or NULL */
    uint32_t nesting; /* within an operand, expression or initialiser */

    Scopes scopes;
    Map mnemonics;
    uint64_t spelled_out; /* members of ranges of labels and of variables in memory */
    bool has_warned_of_short_row;
    Map undeclared; /* names that were reported as such */

    Function *function;       /* the one being parsed, or NULL */
    const Mnemonic *mnemonic; /* of the instruction whose operands are being parsed */
    uint64_t register_count;
    bool has_forwarded_labels;
    Symbols loose_labels;         /* undefined in the scope that is closing */
    VECTOR(Statement) statements; /* bodies lie in it one after another */
    size_t body_start;

    VECTOR(Operand) operands; /* a stack of unfinished lists */
    VECTOR(uint8_t) bytes;    /* of an unfinished initialiser or text */

    SkippedBodies *skipped;      /* if set, bodies are listed here instead of being parsed */
    const SkippedBody *apart;    /* if set, this is being parsed while other threads read the module */
    VECTOR(FirstUse) first_uses; /* of the module's symbols, for such bodies */
} Parser;

/* ---- parser.c ---- */

static inline void advance(Parser *parser)
{
    if (parser->failure)
        return;
    parser->previous_end = parser->token.text + parser->token.length;
    lexer_read(parser->previous_end, parser->end, &parser->token);
}

static inline bool accept(Parser *parser, int kind)
{
    if (parser->token.kind != kind)
        return false;
    advance(parser);
    return true;
}

/* A word or a directive. */
static inline bool accept_text(Parser *parser, const char *text)
{
    if (!token_is(&parser->token, text))
        return false;
    advance(parser);
    return true;
}

static inline bool parser_is_newer(const Parser *parser)
{
    return ptx_may_hold_unknowns(&parser->module->header);
}

Token parser_peek(const Parser *parser);
bool parser_starts_line(const Parser *parser);

/* These give up the statement. Only its first problem is reported. */
void parser_fail(Parser *parser, Place place, const char *format, ...) PRINTF_LIKE(3);
void parser_fail_limit(Parser *parser, Place place, const char *what, uint64_t limit);
void parser_fail_expected(Parser *parser, const char *what);
void parser_fail_undeclared(Parser *parser, const Token *name);
void parser_fail_duplicate(Parser *parser, Place place, const Symbol *first);

/* After a failure, skips the rest of the statement that began at `start`. */
void parser_recover(Parser *parser, Place start);

/* Call it before changing the module. That fails in a body that is parsed apart. */
bool parser_may_change_module(Parser *parser);

/* Counts one more level of nesting, which the caller takes back. False past the limit. */
bool parser_descend(Parser *parser);

/* "count>" of a range whose members each become a symbol. */
uint32_t parse_spelled_out_count(Parser *parser);

void expect(Parser *parser, char mark);
Token expect_name(Parser *parser);
uint32_t expect_u32(Parser *parser);

/* Consumes a bracketed run of tokens and returns it as one line, after `prefix`. */
const char *parse_bracketed_text(Parser *parser, const char *prefix, char open, char close);

/* Consumes tokens up to a semicolon or the end of the line, whichever comes first outside brackets, and returns them as
 * one line. It leaves the semicolon, and a brace that may begin a body. */
const char *parse_rest_of_directive(Parser *parser);

/* The strings of a .pragma, and the semicolon. */
const char *parse_pragma(Parser *parser);

Symbol *parser_new_symbol(Parser *parser, SymbolKind kind, const Token *name);

/* Finds a name, and records the use. NULL if it is not declared. */
Symbol *parser_use(Parser *parser, const Token *name, uint32_t *number);

/* Gives a new symbol to the function being parsed. */
void parser_declare_local(Parser *parser, Symbol *symbol);

/* Gives a new symbol to the module, or merges it into an earlier declaration. Returns the one that counts. */
Symbol *parser_declare_global(Parser *parser, Symbol *symbol);

bool parser_declarations_agree(const Symbol *a, const Symbol *b);

/* ---- parse_expression.c ---- */

typedef struct Constant {
    TokenKind kind; /* TOKEN_SIGNED, TOKEN_UNSIGNED, TOKEN_F32 or TOKEN_F64 */
    uint64_t bits;
} Constant;

double constant_to_double(Constant value);
Constant parse_expression(Parser *parser);
uint64_t parse_integer(Parser *parser);

/* "+ 4" or "- 4" after a name, or 0 if neither follows. */
int64_t parse_offset(Parser *parser);

/* ---- parse_variable.c ---- */

bool parser_at_variable(const Parser *parser);
void parse_variables(Parser *parser, Linkage linkage);
Symbol *parse_parameter(Parser *parser);

/* ---- parse_initializer.c ---- */

enum { MAX_DIMENSIONS = 32 };

/* An array's extents, outermost first. The first is 0 for name[]. */
typedef struct ArrayExtents {
    uint64_t extents[MAX_DIMENSIONS + 1];
    uint32_t count;
} ArrayExtents;

/* Returns how many items the outermost braces hold. */
uint64_t parse_initializer(Parser *parser, Variable *variable, ArrayExtents shape);

/* ---- parse_instruction.c ---- */

void parse_instruction(Parser *parser);

/* ---- parse_body.c ---- */

void parse_body(Parser *parser);
void parser_add_statement(Parser *parser, const Statement *statement);
void parser_close_scope(Parser *parser);

/* The label of this name, which may be defined later. */
Symbol *parser_use_label(Parser *parser, const Token *name);

/* ---- parse_function.c ---- */

void parse_function(Parser *parser, Linkage linkage);
Function *parse_prototype(Parser *parser);
void parse_alias(Parser *parser);

/* NULL after a failure. */
Symbol *parse_function_name(Parser *parser);

/* ---- parse_module.c ---- */

/* Fills in the parser's module from its source. False if not even the header could be read. */
bool parse_module(Parser *parser);

bool parser_at_declaration(const Parser *parser);

/* A variable, a function or a .file, in a module or a body. */
void parse_declaration(Parser *parser);
void parse_later_target(Parser *parser);

/* Whether a directive of a newer PTX begins here, which gpulink can only pass on. */
bool parser_at_unknown_directive(const Parser *parser);

/* ---- parallel.c ---- */

void parser_skip_body(Parser *parser, Symbol *symbol);

/* For a body that is parsed apart: brings the module's symbol of this name into scope, or gives NULL. */
Binding *parser_bind_global(Parser *parser, const Token *name);

#endif
