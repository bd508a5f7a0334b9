#include "link/resources.h"

#include "base/bounds.h"

#include <inttypes.h>

enum {
    PORTABLE_SHARED_BYTES = 48 << 10,
    SPECIFIC_SHARED_BYTES = 227 << 10,
    FIRST_VERSION_WITH_LARGE_PARAMETERS = 81,
    OLD_PARAMETER_BYTES = 4352,
    PARAMETER_BYTES = 32764
};

/* The variables of one state space, laid end to end. */
typedef struct Total {
    Space space;
    uint64_t bytes;
    const Symbol *largest;
} Total;

static void add_variable(Total *total, const Symbol *symbol)
{
    const Variable *variable = symbol->variable;
    if (variable->space != total->space || !symbol->is_defined)
        return;
    total->bytes = align_up(total->bytes, variable->alignment) + variable->size;
    if (!total->largest || variable->size > total->largest->variable->size)
        total->largest = symbol;
}

/* A function counts with the variables that it declares and uses. */
static void add_symbol(Total *total, const Symbol *symbol)
{
    if (symbol->kind == SYMBOL_VARIABLE) {
        add_variable(total, symbol);
        return;
    }
    VECTOR_EACH (statement, symbol->function->body) {
        if (statement->kind == STATEMENT_DECLARATION && statement->symbol->first_use)
            add_variable(total, statement->symbol);
    }
}

static Total total_of_program(const Link *link, Space space)
{
    Total total = {space};
    VECTOR_EACH (node, link->nodes)
        add_symbol(&total, (*node)->symbol);
    return total;
}

uint64_t link_constant_bytes(const Link *link)
{
    return total_of_program(link, SPACE_CONST).bytes;
}

void link_check_constants(Link *link)
{
    Total total = total_of_program(link, SPACE_CONST);
    if (total.bytes > LIMIT_CONSTANT_BYTES)
        report_error(link->reporter, GPULINK_ERROR_LIMIT, total.largest->place,
                     "the program has %" PRIu64
                     " bytes of .const memory, and a GPU has %d; the largest variable is '%s'",
                     total.bytes, LIMIT_CONSTANT_BYTES, total.largest->name);
}

static void check_shared(Link *link, LiveSymbol *kernel, uint64_t limit)
{
    Total total = {SPACE_SHARED};
    Symbols symbols = link_closure(link->arena, &(LiveSymbols){&kernel, 1, 1});
    VECTOR_EACH (symbol, symbols)
        add_symbol(&total, *symbol);
    if (total.bytes > limit)
        report_error(link->reporter, GPULINK_ERROR_UNSUPPORTED, kernel->symbol->place,
                     "'%s' has %" PRIu64 " bytes of static shared memory, and this target allows %" PRIu64,
                     kernel->symbol->name, total.bytes, limit);
}

static void check_parameters(Link *link, const Symbol *kernel, uint32_t version)
{
    uint32_t bytes = ptx_describe_kernel(link->arena, kernel).parameter_bytes;
    uint32_t limit = version >= FIRST_VERSION_WITH_LARGE_PARAMETERS ? PARAMETER_BYTES : OLD_PARAMETER_BYTES;
    if (bytes > limit)
        report_error(link->reporter, GPULINK_ERROR_UNSUPPORTED, kernel->place,
                     "'%s' has %u bytes of parameters, and PTX %u.%u allows %u", kernel->name, bytes, version / 10,
                     version % 10, limit);
}

void link_check_nvidia_kernels(Link *link, bool is_architecture_specific)
{
    uint64_t shared_limit = is_architecture_specific ? SPECIFIC_SHARED_BYTES : PORTABLE_SHARED_BYTES;
    bool may_pass_limit = total_of_program(link, SPACE_SHARED).bytes > shared_limit;
    uint32_t version = 0;
    VECTOR_EACH (node, link->nodes)
        version = MAX(version, (*node)->symbol->module->header.version);
    VECTOR_EACH (node, link->nodes) {
        if ((*node)->symbol->kind != SYMBOL_KERNEL)
            continue;
        check_parameters(link, (*node)->symbol, version);
        if (may_pass_limit)
            check_shared(link, *node, shared_limit);
    }
}
