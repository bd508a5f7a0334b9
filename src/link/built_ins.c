/* Compilers declare the built-ins loosely: Taichi leaves out the result of vprintf, and DPC++ passes narrower integers.
 * NVIDIA's calling convention puts each in a register of its own, so that works there. Here an adapter, written in
 * PTX, widens or cuts each value and fills in those that are missing. */
#include "link/built_ins.h"

#include <inttypes.h>

enum { MOST_PARAMETERS = 5 };

typedef struct BuiltIn {
    const char *name;
    unsigned result_bits; /* 0 for none */
    unsigned parameter_count, parameter_bits[MOST_PARAMETERS];
    unsigned defaults[MOST_PARAMETERS];
} BuiltIn;

static const BuiltIn built_ins[] = {
    {"vprintf", 32, 2, {64, 64}},
    {"__assertfail", 0, 5, {64, 64, 32, 64, 64}, {[4] = sizeof(char)}},
    {"malloc", 64, 1, {64}},
    {"free", 0, 1, {64}},
};

static const BuiltIn *find_built_in(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(built_ins); i++) {
        if (string_equal(name, built_ins[i].name))
            return &built_ins[i];
    }
    return NULL;
}

bool link_is_built_in(const char *name)
{
    return find_built_in(name) != NULL;
}

static bool is_parameter_of(const Symbol *formal, unsigned bits)
{
    return formal->variable->space == SPACE_PARAM && formal->variable->size * 8 == bits;
}

static bool has_signature(const Function *function, const BuiltIn *built_in)
{
    bool fits = function->results.count == (built_in->result_bits != 0) &&
                function->parameters.count == built_in->parameter_count;
    for (size_t i = 0; fits && i < function->parameters.count; i++)
        fits = is_parameter_of(function->parameters.items[i], built_in->parameter_bits[i]);
    return fits && (!built_in->result_bits || is_parameter_of(function->results.items[0], built_in->result_bits));
}

/* The adapter's text grows in the arena. */
typedef struct Writer {
    Arena *arena;
    const char *text;
} Writer;

PRINTF_LIKE(2) static void add(Writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *more = arena_vprintf(writer->arena, format, arguments);
    va_end(arguments);
    writer->text = arena_printf(writer->arena, "%s%s", writer->text, more);
}

/* How many bits of a formal hold its value. */
static unsigned value_bits(const Symbol *formal)
{
    uint64_t size = formal->variable->size;
    return size >= 8 ? 64 : size >= 4 ? 32 : size >= 2 ? 16 : 8;
}

static void add_formals(Writer *writer, const Symbols *formals, const char *prefix)
{
    for (size_t i = 0; i < formals->count; i++) {
        const Variable *variable = formals->items[i]->variable;
        add(writer, "%s%s ", i ? ", " : "", ptx_space_name(variable->space));
        if (variable->is_array)
            add(writer, ".align %u .b8 %s%zu[%" PRIu64 "]", variable->alignment, prefix, i, MAX(variable->size, 1));
        else
            add(writer, ".b%u %s%zu", value_bits(formals->items[i]), prefix, i);
    }
}

static void add_declaration(Writer *writer, const BuiltIn *built_in)
{
    add(writer, ".extern .func ");
    if (built_in->result_bits)
        add(writer, "(.param .b%u result) ", built_in->result_bits);
    add(writer, "%s(", built_in->name);
    for (unsigned i = 0; i < built_in->parameter_count; i++)
        add(writer, "%s.param .b%u parameter%u", i ? ", " : "", built_in->parameter_bits[i], i);
    add(writer, ");\n");
}

static void add_arguments(Writer *writer, const BuiltIn *built_in, const Symbols *formals)
{
    for (unsigned i = 0; i < built_in->parameter_count; i++) {
        const Symbol *formal = i < formals->count ? formals->items[i] : NULL;
        if (!formal)
            add(writer, "mov.u64 %%value, %u;\n", built_in->defaults[i]);
        else if (formal->variable->space == SPACE_PARAM)
            add(writer, "ld.param.u%u %%value, [given%u];\n", value_bits(formal), i);
        else
            add(writer, "cvt.u64.u%u %%value, given%u;\n", value_bits(formal), i);
        unsigned bits = built_in->parameter_bits[i];
        add(writer, ".param .b%u passed%u;\nst.param.b%u [passed%u], %%value;\n", bits, i, bits, i);
    }
}

static void add_call(Writer *writer, const BuiltIn *built_in)
{
    if (built_in->result_bits)
        add(writer, ".param .b%u returned;\n", built_in->result_bits);
    add(writer, "call %s%s, (", built_in->result_bits ? "(returned), " : "", built_in->name);
    for (unsigned i = 0; i < built_in->parameter_count; i++)
        add(writer, "%spassed%u", i ? ", " : "", i);
    add(writer, ");\n");
    if (built_in->result_bits)
        add(writer, "ld.param.s%u %%value, [returned];\n", built_in->result_bits);
    else
        add(writer, "mov.u64 %%value, 0;\n");
}

static const char *adapter_text(Arena *arena, const BuiltIn *built_in, const Symbol *declaration)
{
    const Function *function = declaration->function;
    const Header *header = &declaration->module->header;
    Writer writer = {arena, ""};
    add(&writer, ".version %u.%u\n.target sm_%u\n.address_size %u\n", header->version / 10, header->version % 10,
        header->sm, header->address_size);
    add_declaration(&writer, built_in);
    add(&writer, ".func (");
    add_formals(&writer, &function->results, "result");
    add(&writer, ") %s$adapter(", built_in->name);
    add_formals(&writer, &function->parameters, "given");
    add(&writer, ")\n{\n.reg .b64 %%value;\n");
    add_arguments(&writer, built_in, &function->parameters);
    add_call(&writer, built_in);
    const Symbol *result = function->results.count ? function->results.items[0] : NULL;
    if (result && result->variable->space == SPACE_PARAM)
        add(&writer, "st.param.b%u [result0], %%value;\n", value_bits(result));
    else if (result)
        add(&writer, "cvt.u%u.u64 result0, %%value;\n", value_bits(result));
    add(&writer, "ret;\n}\n");
    return writer.text;
}

Unit *built_in_adapter(Link *link, const Symbol *declaration)
{
    enum { MOST_ADAPTED_FORMALS = 32 };
    const BuiltIn *built_in = declaration->kind == SYMBOL_FUNCTION ? find_built_in(declaration->name) : NULL;
    if (!built_in || has_signature(declaration->function, built_in))
        return NULL;
    if (declaration->function->parameters.count + declaration->function->results.count > MOST_ADAPTED_FORMALS) {
        report_error(link->reporter, GPULINK_ERROR_LINK, declaration->place, "the built-in '%s' has %u parameters",
                     built_in->name, built_in->parameter_count);
        return NULL;
    }
    Unit *unit = ARENA_NEW(link->arena, Unit);
    unit->piece = (Piece){CONTENT_PTX, arena_printf(link->arena, "gpulink's adapter for %s", built_in->name), "",
                          bytes_of_string(adapter_text(link->arena, built_in, declaration))};
    const Source *source = reporter_add_source(link->reporter, link->arena, unit->piece.name, unit->piece.bytes);
    unit->module = ptx_parse(link->arena, link->reporter, source);
    return unit->module ? unit : NULL;
}
