/* A module: its header, and the directives at its top level. */
#include "ptx/parser.h"

#include <stdlib.h>

/* ---- The header ---- */

static void parse_version(Parser *parser, Header *header)
{
    if (!accept_text(parser, ".version"))
        parser_fail_expected(parser, "'.version' to begin the PTX");
    Token number = parser->token;
    header->version_place = number.text;
    const char *dot = number.kind == TOKEN_F64 && number.length <= 4 ? number.text + number.length - 2 : "";
    if (*dot == '.' && is_digit(number.text[0]))
        header->version = (uint32_t)strtoul(number.text, NULL, 10) * 10 + (uint32_t)(dot[1] - '0');
    else
        parser_fail_expected(parser, "a version such as 8.0");
    advance(parser);
}

/* sm_90a or compute_90 */
static bool read_architecture(const Token *word, Header *header)
{
    if (!string_starts_with(word->text, "sm_") && !string_starts_with(word->text, "compute_"))
        return false;
    const char *digits = strchr(word->text, '_') + 1, *end = word->text + word->length;
    char *suffix;
    unsigned long sm = is_digit(*digits) ? strtoul(digits, &suffix, 10) : 0;
    unsigned long newest = header->version > PTX_NEWEST_VERSION ? 9999 : PTX_NEWEST_SM;
    if (sm < 10 || sm > newest || (suffix != end && (suffix + 1 != end || !strchr("af", *suffix))))
        return false;
    header->sm = header->written_sm = (uint32_t)sm;
    header->sm_suffix = (char)(suffix == end ? 0 : *suffix);
    header->target_place = word->text;
    return true;
}

static void parse_target(Parser *parser, Header *header)
{
    Place place = parser->token.text;
    do {
        Token word = expect_name(parser);
        if (token_is(&word, "debug"))
            header->debug = true;
        else if (token_is(&word, "texmode_independent"))
            header->texmode_independent = true;
        else if (token_is(&word, "map_f64_to_f32"))
            continue; /* ptxas ignores it on every GPU that has doubles */
        else if (!parser->failure && !token_is(&word, "texmode_unified") && !read_architecture(&word, header))
            parser_fail(parser, word.text, "'%.*s' is no target", (int)word.length, word.text);
    } while (accept(parser, ','));
    if (header->sm == 0)
        parser_fail(parser, place, "the target names no architecture, such as sm_80");
}

/* A further .target may ask for more; the module then needs that throughout. */
void parse_later_target(Parser *parser)
{
    Header *header = &parser->module->header, later = *header;
    parse_target(parser, &later);
    if (parser_may_change_module(parser) && later.sm >= header->sm)
        *header = later;
}

static void parse_header(Parser *parser, Header *header)
{
    parse_version(parser, header);
    if (!accept_text(parser, ".target"))
        parser_fail_expected(parser, "'.target'");
    parse_target(parser, header);
    while (accept_text(parser, ".target"))
        parse_target(parser, header);
    header->address_size = 64;
    header->omits_address_size = !accept_text(parser, ".address_size");
    if (!header->omits_address_size) {
        Place place = parser->token.text;
        header->address_size = expect_u32(parser);
        if (header->address_size != 32 && header->address_size != 64)
            parser_fail(parser, place, "the address size must be 32 or 64");
    }
}

/* Leaves out a byte order mark, and the NULs that pad text which was embedded in a program. */
static Bytes trim(Bytes text)
{
    if (text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0)
        text = (Bytes){text.data + 3, text.size - 3};
    while (text.size > 0 && strchr(" \t\r\n", text.data[text.size - 1]))
        text.size--;
    return text;
}

static void start(Parser *parser, const char *text, size_t size)
{
    parser->end = text + size;
    parser->previous_end = text;
    lexer_read(text, parser->end, &parser->token);
}

bool ptx_peek_header(Bytes text, Header *header)
{
    *header = (Header){0};
    text = trim(text);
    if (text.size == 0)
        return false;
    /* The lexer needs a NUL at the end, so it gets a copy of the first words without the comments. */
    char words[512] = "";
    size_t length = 0;
    const char *cursor = (const char *)text.data, *end = cursor + text.size;
    while (cursor < end && length < sizeof words - 1) {
        const char *next = lexer_skip_space(cursor, end);
        words[length++] = (char)(next == cursor ? *next++ : ' ');
        cursor = next;
    }
    Parser parser = {.reporter = &(Reporter){0}};
    start(&parser, words, length);
    parse_header(&parser, header);
    header->version_place = header->target_place = NULL;
    return !parser.failure;
}

/* ---- Debug information ---- */

/* .file 1 "name", timestamp, size */
static void parse_file(Parser *parser)
{
    SourceFile file = {expect_u32(parser)};
    Token name = parser->token;
    if (!accept(parser, TOKEN_STRING)) {
        parser_fail_expected(parser, "a file name");
        return;
    }
    file.name = arena_copy(parser->arena, name.text + 1, name.length - 2);
    Token within = parser->token; /* LLVM can write a folder, then a name */
    if (accept(parser, TOKEN_STRING))
        file.name = arena_printf(parser->arena, "%s/%.*s", file.name, (int)within.length - 2, within.text + 1);
    for (int i = 0; i < 2 && accept(parser, ','); i++)
        parse_integer(parser);
    if (parser_may_change_module(parser))
        VECTOR_PUSH(parser->arena, parser->module->files, file);
}

/* Numbers, labels and sections, added and subtracted. */
static void parse_section_value(Parser *parser)
{
    do {
        accept(parser, '-');
        if (!accept(parser, TOKEN_SIGNED) && !accept(parser, TOKEN_UNSIGNED) && !accept(parser, TOKEN_WORD) &&
            !accept(parser, TOKEN_DIRECTIVE))
            parser_fail_expected(parser, "a number or a label");
    } while (accept(parser, '+') || parser->token.kind == '-');
}

/* DWARF describes one module as it was written, so it cannot outlive linking. */
static void parse_section(Parser *parser)
{
    if (!accept(parser, TOKEN_DIRECTIVE))
        expect_name(parser);
    expect(parser, '{');
    while (!accept(parser, '}') && !parser->failure) {
        if (accept(parser, TOKEN_WORD)) {
            expect(parser, ':');
        } else if (accept_text(parser, ".b8") || accept_text(parser, ".b16") || accept_text(parser, ".b32") ||
                   accept_text(parser, ".b64")) {
            do
                parse_section_value(parser);
            while (accept(parser, ','));
        } else {
            parser_fail_expected(parser, "a label, data or '}'");
        }
    }
}

/* The section holds the text of the compiler's own intermediate code, which may be anything. */
static void skip_intermediate_source(Parser *parser)
{
    static const char source_end[] = ".source_end";
    expect(parser, '{');
    for (size_t depth = 1; depth > 0 && !parser->failure; advance(parser)) {
        Token *token = &parser->token;
        depth += (token->kind == '{') - (token->kind == '}');
        if (token_is(token, ".source_begin")) {
            const char *end = memmem(token->text, (size_t)(parser->end - token->text), source_end, strlen(source_end));
            if (end)
                token->length = (uint32_t)(end - token->text + strlen(source_end));
            else
                parser_fail(parser, token->text, "this .source_begin has no .source_end");
        } else if (token->kind == TOKEN_END || token->kind == TOKEN_INVALID) {
            parser_fail_expected(parser, "'}'");
        }
    }
}

/* ---- Declarations ---- */

static Linkage linkage_of(const Token *token)
{
    for (Linkage linkage = LINKAGE_EXTERN; linkage <= LINKAGE_COMMON; linkage++) {
        if (token_is(token, ptx_linkage_name(linkage)))
            return linkage;
    }
    return LINKAGE_INTERNAL;
}

static bool at_function(const Parser *parser)
{
    return token_is(&parser->token, ".func") || token_is(&parser->token, ".entry");
}

/* ".u32;" declares nothing, like "int;" in C. */
static bool at_lone_type(const Parser *parser)
{
    const Token *token = &parser->token;
    return token->kind == TOKEN_DIRECTIVE && type_named(token->text + 1, token->length - 1) != TYPE_NONE &&
           parser_peek(parser).kind == ';';
}

bool parser_at_declaration(const Parser *parser)
{
    return linkage_of(&parser->token) != LINKAGE_INTERNAL || at_function(parser) || parser_at_variable(parser) ||
           at_lone_type(parser);
}

bool parser_at_unknown_directive(const Parser *parser)
{
    return parser_is_newer(parser) && parser->token.kind == TOKEN_DIRECTIVE && !parser_at_declaration(parser) &&
           !token_is(&parser->token, ".file");
}

/* It is a line, with a block in braces if one follows. */
static void keep_unknown_directive(Parser *parser)
{
    Place start = parser->token.text;
    advance(parser);
    parse_rest_of_directive(parser);
    for (size_t depth = 0; (depth > 0 || parser->token.kind == '{') && !parser->failure; advance(parser)) {
        depth += (parser->token.kind == '{') - (parser->token.kind == '}');
        if (parser->token.kind == TOKEN_END || parser->token.kind == TOKEN_INVALID)
            parser_fail_expected(parser, "'}'");
    }
    accept(parser, ';');
    Bytes text = {(const uint8_t *)start, (size_t)(parser->previous_end - start)};
    VECTOR_PUSH(parser->arena, parser->module->unknown_directives, text);
}

void parse_declaration(Parser *parser)
{
    if (accept_text(parser, ".file")) {
        parse_file(parser);
        return;
    }
    if (at_lone_type(parser)) {
        advance(parser);
        advance(parser);
        return;
    }
    Linkage linkage = linkage_of(&parser->token);
    if (linkage != LINKAGE_INTERNAL)
        advance(parser);
    if (parser_at_variable(parser))
        parse_variables(parser, linkage);
    else if (at_function(parser))
        parse_function(parser, linkage);
    else if (parser->token.kind == TOKEN_DIRECTIVE)
        parser_fail(parser, parser->token.text, "'%.*s' is no directive that can stand here", (int)parser->token.length,
                    parser->token.text);
    else
        parser_fail_expected(parser, "a declaration");
}

static void parse_top_level(Parser *parser)
{
    Place place = parser->token.text;
    if (accept_text(parser, ".section")) {
        parse_section(parser);
    } else if (accept_text(parser, ".nv_intermediate_source_section")) {
        skip_intermediate_source(parser);
    } else if (accept_text(parser, ".alias")) {
        parse_alias(parser);
    } else if (accept_text(parser, ".pragma")) {
        const char *text = parse_pragma(parser);
        VECTOR_PUSH(parser->arena, parser->module->pragmas, text);
    } else if (parser_at_unknown_directive(parser)) {
        keep_unknown_directive(parser);
    } else if (!accept(parser, ';')) {
        parse_declaration(parser);
    }
    parser_recover(parser, place);
}

static void check_aliases(Parser *parser)
{
    VECTOR_EACH (symbol, parser->module->symbols) {
        const Symbol *target = (*symbol)->kind == SYMBOL_FUNCTION ? (*symbol)->function->alias_of : NULL;
        if (target && (!target->is_defined || target->function->alias_of))
            report_error(parser->reporter, GPULINK_ERROR_INVALID_CODE, (*symbol)->place,
                         "'%s' is an alias of '%s', which has no body in this module", (*symbol)->name, target->name);
    }
}

/* Only a line feed ends a comment, so the first one would swallow the rest of such a text. */
static void refuse_bare_returns(Parser *parser, Bytes text)
{
    const uint8_t *comment = memchr(text.data, '\n', text.size) ? NULL : memmem(text.data, text.size, "//", 2);
    if (comment && memchr(comment, '\r', text.size - (size_t)(comment - text.data)))
        parser_fail(parser, (Place)comment, "the lines end with CR alone, which ends no comment; use LF or CRLF");
}

bool parse_module(Parser *parser)
{
    Module *module = parser->module;
    Bytes text = trim((Bytes){(const uint8_t *)module->source->text, module->source->size});
    start(parser, (const char *)text.data, text.size);
    refuse_bare_returns(parser, text);
    parse_header(parser, &module->header);
    if (parser->failure)
        return false;
    while (parser->token.kind != TOKEN_END)
        parse_top_level(parser);
    check_aliases(parser);
    modernize_header(&module->header);
    return true;
}

Module *ptx_parse(Arena *arena, Reporter *reporter, const Source *source)
{
    size_t earlier_errors = reporter->error_count;
    Module *module = ARENA_NEW(arena, Module);
    module->source = source;
    Parser parser = {.arena = arena, .reporter = reporter, .module = module, .scopes.arena = arena};
    if (!parse_module(&parser))
        return NULL;
    if (reporter->error_count == earlier_errors)
        return module;
    ptx_check(arena, reporter, module, NULL); /* on the statements that were understood */
    return NULL;
}
