/* Parses and checks the bodies of functions side by side.
 *
 * One thread parses the top level, and skips each body by counting braces. The module's symbols are then complete, and
 * stay untouched while each thread takes the next body, with a parser and an arena of its own. This is speculation: at
 * the first sign of trouble all of it is thrown away, so no diagnostic depends on the number of threads. */
#include "ptx/parallel.h"

#include "base/bounds.h"
#include "base/parallel.h"
#include "ptx/checker.h"
#include "ptx/parser.h"

#include <stdatomic.h>

/* A thread is worth starting for this much text. The tree of a text is about five times as large as the text. */
enum { BYTES_PER_THREAD = 128 << 10, TREE_BYTES_PER_BYTE = 5 };

typedef struct Speculation Speculation;

/* One thread's part, or that of the top level. */
typedef struct Share {
    Speculation *speculation;
    Arena arena;
    Reporter reporter;
    Parser parser;
} Share;

struct Speculation {
    const Source *source;
    Share top;
    Share *shares;
    SkippedBodies bodies;
    atomic_size_t next_body;
    atomic_bool has_failed;
    const char *const *kernels; /* for ptx_parse_for_kernels */
    size_t kernel_count;
};

/* ---- Skipping ---- */

/* Past the brace that closes the one at `open`, or NULL. It need not be right about odd text, since parsing the body
 * shows whether it was. */
static const char *find_body_end(const char *open, const char *end)
{
    size_t depth = 0;
    for (const char *at = open; (at = strpbrk(at, "{}/\"")) && at < end;) {
        depth += (*at == '{') - (*at == '}');
        if (depth == 0)
            return at + 1;
        const char *after = *at == '/' ? lexer_skip_space(at, end) : at;
        if (*at == '"') {
            Token string;
            lexer_read(at, end, &string);
            after = at + string.length;
        }
        at = MAX(after, at + 1);
    }
    return NULL;
}

void parser_skip_body(Parser *parser, Symbol *symbol)
{
    SkippedBody body = {symbol, parser->token.text, find_body_end(parser->token.text, parser->end),
                        (uint32_t)parser->module->symbols.count};
    if (!body.end) {
        parser_fail_expected(parser, "'}'");
        return;
    }
    VECTOR_PUSH(parser->arena, *parser->skipped, body);
    parser->token.length = (uint32_t)(body.end - body.start);
    advance(parser);
}

/* ---- One body ---- */

/* A thread meets bodies in the order of the text, so a symbol that one could see stays visible, and the use at which it
 * is bound is the thread's first. */
Binding *parser_bind_global(Parser *parser, const Token *name)
{
    Symbol *symbol = map_get(&parser->module->symbols_by_name, name->text, name->length);
    if (!symbol || symbol->index >= parser->apart->visible_count)
        return NULL;
    VECTOR_PUSH(parser->arena, parser->first_uses, (FirstUse){symbol, name->text});
    scope_declare_outermost(&parser->scopes, symbol);
    uint32_t number;
    return scope_find(&parser->scopes, name->text, name->length, &number);
}

static void declare_again(Parser *parser, const Symbols *parameters)
{
    VECTOR_EACH (parameter, *parameters) {
        if (!string_equal((*parameter)->name, "_"))
            scope_declare(&parser->scopes, *parameter);
    }
}

static bool parse_and_check(Share *share, const SkippedBody *body)
{
    Parser *parser = &share->parser;
    parser->apart = body;
    parser->function = body->symbol->function;
    parser->scopes.depth++;
    declare_again(parser, &parser->function->results);
    declare_again(parser, &parser->function->parameters);
    parser->previous_end = body->start;
    lexer_read(body->start, parser->end, &parser->token);
    parse_body(parser);
    parser_close_scope(parser);
    return !share->reporter.error_count && parser->previous_end == body->end &&
           is_plainly_valid(&share->arena, &parser->module->header, body->symbol);
}

static void start_parser(Share *share)
{
    const Parser *top = &share->speculation->top.parser;
    share->parser =
        (Parser){&share->arena, &share->reporter, top->module, .end = top->end, .scopes.arena = &share->arena};
}

static gpulink_status take_bodies(void *context)
{
    Share *share = context;
    Speculation *speculation = share->speculation;
    start_parser(share);
    for (size_t i; !speculation->has_failed && (i = speculation->next_body++) < speculation->bodies.count;) {
        if (!parse_and_check(share, &speculation->bodies.items[i]))
            return GPULINK_ERROR_INVALID_CODE;
    }
    return GPULINK_OK;
}

/* ---- The bodies that some kernels reach ---- */

static void push_uses(Arena *arena, const Symbol *symbol, Symbols *pending)
{
    if (symbol->kind == SYMBOL_VARIABLE) {
        VECTOR_EACH (relocation, symbol->variable->relocations)
            VECTOR_PUSH(arena, *pending, relocation->symbol);
    } else if (symbol_is_code(symbol)) {
        VECTOR_EACH (reference, symbol->function->references)
            VECTOR_PUSH(arena, *pending, *reference);
        VECTOR_PUSH(arena, *pending, symbol->function->alias_of);
    }
}

static gpulink_status take_reached_bodies(void *context)
{
    enum { LARGEST_SHARE = 8 }; /* past an eighth, all threads would be through the whole module as soon */
    Share *share = context;
    const Speculation *speculation = share->speculation;
    Arena *arena = &share->arena;
    Map bodies = {0}, seen = {0};
    Symbols pending = {0};
    start_parser(share);
    VECTOR_EACH (body, speculation->bodies)
        map_put_pointer(&bodies, arena, body->symbol, body);
    for (size_t i = 0; i < speculation->kernel_count; i++)
        VECTOR_PUSH(arena, pending, map_get_string(&share->parser.module->symbols_by_name, speculation->kernels[i]));
    for (size_t bytes = 0; pending.count;) {
        Symbol *symbol = pending.items[--pending.count];
        if (!symbol || map_get_pointer(&seen, symbol))
            continue;
        map_put_pointer(&seen, arena, symbol, symbol);
        const SkippedBody *body = map_get_pointer(&bodies, symbol);
        bytes += body ? (size_t)(body->end - body->start) : 0;
        if (bytes > speculation->source->size / LARGEST_SHARE || (body && !parse_and_check(share, body)))
            return GPULINK_ERROR_INVALID_CODE;
        push_uses(arena, symbol, &pending);
    }
    return GPULINK_OK;
}

/* ---- The whole ---- */

/* A warning counts as trouble too. */
static void attempt(Share *share, gpulink_status (*work)(void *share))
{
    gpulink_log *log = share->reporter.log = gpulink_log_create();
    if (!log || arena_guard(&share->arena, log, work, share) != GPULINK_OK || gpulink_log_count(log))
        share->speculation->has_failed = true;
    gpulink_log_free(log);
}

static void run_share(void *context, size_t index)
{
    Speculation *speculation = context;
    attempt(&speculation->shares[index], take_bodies);
}

static gpulink_status parse_without_bodies(void *context)
{
    Share *top = context;
    Module *module = ARENA_NEW(&top->arena, Module);
    module->source = top->speculation->source;
    top->parser = (Parser){&top->arena, &top->reporter, module, .scopes.arena = &top->arena,
                           .skipped = &top->speculation->bodies};
    parse_module(&top->parser);
    return GPULINK_OK;
}

/* Old PTX may have registers outside functions, and its header changes after it is parsed. */
static bool can_be_parsed_apart(const Source *source)
{
    Header written, modern;
    if (source->size > UINT32_MAX || !ptx_peek_header((Bytes){(const uint8_t *)source->text, source->size}, &written))
        return false;
    modern = written;
    modernize_header(&modern);
    return modern.version == written.version && modern.sm == written.sm;
}

static void note_first_uses(const Parser *parser)
{
    VECTOR_EACH (use, parser->first_uses) {
        if (!use->symbol->first_use || use->place < use->symbol->first_use)
            use->symbol->first_use = use->place;
    }
}

/* Keeps what the shares made, or throws it all away. */
static Module *conclude(Arena *arena, Speculation *speculation, size_t share_count)
{
    uint64_t spelled_out = speculation->top.parser.spelled_out;
    for (size_t i = 0; i < share_count; i++)
        spelled_out += speculation->shares[i].parser.spelled_out;
    bool has_succeeded = !speculation->has_failed && spelled_out <= LIMIT_RANGE_MEMBERS;
    Arena discarded = {0}, *heir = has_succeeded ? arena : &discarded;
    for (size_t i = 0; i < share_count; i++) {
        note_first_uses(&speculation->shares[i].parser);
        arena_adopt(heir, &speculation->shares[i].arena);
    }
    arena_adopt(heir, &speculation->top.arena);
    arena_free(&discarded);
    return has_succeeded ? speculation->top.parser.module : NULL;
}

Module *ptx_parse_on_threads(Arena *arena, const Source *source, unsigned thread_count)
{
    size_t count = MIN(thread_count, source->size / BYTES_PER_THREAD);
    if (count < 2 || !can_be_parsed_apart(source))
        return NULL;
    Speculation speculation = {source, {&speculation}, ARENA_ARRAY(arena, Share, count)};
    attempt(&speculation.top, parse_without_bodies);
    count = speculation.has_failed ? 0 : MIN(count, speculation.bodies.count);
    for (size_t i = 0; i < count; i++)
        speculation.shares[i] = (Share){&speculation, arena_for_thread(source->size / count * TREE_BYTES_PER_BYTE)};
    parallel_for(count, (unsigned)count, run_share, &speculation);
    return conclude(arena, &speculation, count);
}

Module *ptx_parse_for_kernels(Arena *arena, const Source *source, const char *const *kernels, size_t kernel_count)
{
    if (!can_be_parsed_apart(source))
        return NULL;
    Speculation speculation = {source, {&speculation}, .kernels = kernels, .kernel_count = kernel_count};
    speculation.shares = &(Share){&speculation};
    attempt(&speculation.top, parse_without_bodies);
    if (!speculation.has_failed)
        attempt(speculation.shares, take_reached_bodies);
    return conclude(arena, &speculation, 1);
}
