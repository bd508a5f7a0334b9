/* Headers merge by taking the newest .version and .target, as PTX only ever grows. The exceptions are shfl and vote
 * without .sync, which sm_70 withdrew, and texmode_independent, which changes what instructions mean. */
#include "link/output_modules.h"

enum { FIRST_SM_WITHOUT_LEGACY = 70 };

void header_raise_to_cover(Header *merged, const Header *header)
{
    merged->version = MAX(merged->version, header->version);
    if (header->sm > merged->sm || (header->sm == merged->sm && merged->sm_suffix != 'a' && header->sm_suffix)) {
        merged->sm = header->sm;
        merged->sm_suffix = header->sm_suffix;
    }
    merged->texmode_independent |= header->texmode_independent;
    merged->omits_address_size |= header->omits_address_size;
    merged->address_size = header->address_size;
}

OutputModule output_module_merge(const Symbols *symbols)
{
    OutputModule output = {.symbols = *symbols};
    VECTOR_EACH (symbol, *symbols)
        header_raise_to_cover(&output.header, &(*symbol)->module->header);
    if (!symbols->count)
        output.header = (Header){.version = 70, .sm = 52, .address_size = 64};
    return output;
}

static bool uses_withdrawn_instruction(const Symbol *symbol)
{
    if (!symbol_is_code(symbol))
        return false;
    VECTOR_EACH (statement, symbol->function->body) {
        const Mnemonic *mnemonic = statement->kind == STATEMENT_INSTRUCTION ? statement->instruction.mnemonic : NULL;
        if (mnemonic && (mnemonic->opcode == OP_SHFL || mnemonic->opcode == OP_VOTE) &&
            !mnemonic_has_any(mnemonic, "sync"))
            return true;
    }
    return false;
}

bool symbol_needs_old_header(const Symbol *symbol)
{
    return symbol->module->header.texmode_independent || uses_withdrawn_instruction(symbol);
}

static bool needs_own_part(const Symbol *symbol, const Header *merged)
{
    const Header *own = &symbol->module->header;
    bool is_changed =
        merged->sm >= FIRST_SM_WITHOUT_LEGACY && (merged->sm != own->sm || merged->version != own->version);
    return own->texmode_independent || (is_changed && uses_withdrawn_instruction(symbol));
}

/* What a module prints for a symbol that another defines. */
static Symbol *declaration_of(Arena *arena, const Symbol *symbol)
{
    Symbol *declaration = arena_copy(arena, symbol, sizeof *symbol);
    declaration->definition = declaration;
    declaration->linkage = LINKAGE_EXTERN;
    declaration->is_defined = false;
    if (symbol->kind == SYMBOL_VARIABLE) {
        Variable *variable = declaration->variable = arena_copy(arena, symbol->variable, sizeof *variable);
        variable->has_initializer = false;
        variable->initial.size = variable->relocations.count = 0;
    } else {
        declaration->function = ARENA_NEW(arena, Function);
        declaration->function->results = symbol->function->results;
        declaration->function->parameters = symbol->function->parameters;
        declaration->function->local_count = symbol->function->local_count;
    }
    return declaration;
}

/* `owner` is a module that stands apart, or NULL for all the others. */
static OutputModule gather_part(Arena *arena, const Symbols *symbols, const Map *apart, const Module *owner)
{
    Symbols own = {0};
    VECTOR_EACH (symbol, *symbols) {
        if (map_get_pointer(apart, (*symbol)->module) == owner)
            VECTOR_PUSH(arena, own, *symbol);
    }
    OutputModule output = output_module_merge(&own);
    VECTOR_EACH (each, *symbols) {
        const Symbol *symbol = *each;
        if (map_get_pointer(apart, symbol->module) != owner && symbol->linkage != LINKAGE_INTERNAL &&
            symbol->kind != SYMBOL_KERNEL)
            VECTOR_PUSH(arena, output.symbols, declaration_of(arena, symbol));
    }
    return output;
}

OutputModules output_modules_split(Arena *arena, const Symbols *symbols)
{
    OutputModule merged = output_module_merge(symbols);
    Map apart = {0};
    VECTOR(const Module *) owners = {0};
    VECTOR_EACH (symbol, *symbols) {
        Module *module = (*symbol)->module;
        if (!map_get_pointer(&apart, module) && needs_own_part(*symbol, &merged.header)) {
            map_put_pointer(&apart, arena, module, module);
            VECTOR_PUSH(arena, owners, module);
        }
    }
    bool has_rest = !owners.count;
    VECTOR_EACH (symbol, *symbols)
        has_rest |= !map_get_pointer(&apart, (*symbol)->module);
    if (has_rest)
        VECTOR_PUSH(arena, owners, NULL);
    OutputModules outputs = {0};
    VECTOR_EACH (owner, owners)
        VECTOR_PUSH(arena, outputs, gather_part(arena, symbols, &apart, *owner));
    return outputs;
}
