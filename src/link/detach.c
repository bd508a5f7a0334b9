/* First this decides which variables must stay, and lays the others out as regions. Then it rewrites each use of those:
 * a .global variable becomes a register that was loaded from its cell just before, and a .const variable becomes an
 * offset into one external array, for which the lowering loads a cell. */
#include "link/detach.h"

#include "base/bounds.h"
#include "link/body.h"
#include "link/resources.h"
#include "link/uses.h"

/* What is known of one live symbol. Only variables make use of it. */
typedef struct Candidate {
    bool stays;
    VECTOR(struct Candidate *) linked; /* they hold its address or it holds theirs, so they stay or go together */
    size_t region;
    uint64_t offset;
} Candidate;

typedef struct Detacher {
    Link *link;
    Arena *arena;
    Processor processor;
    Candidate *candidates; /* by LiveSymbol.index */
    Candidate constants;   /* stands for all .const variables, which share one window */
    VECTOR(Candidate *) newly_staying;
    Symbol *window; /* NULL unless the constants are detached */
    Space cell_space;
    Map mnemonics;
    Detached detached;
} Detacher;

/* NULL for anything but a live .global or .const variable of module scope. */
static Candidate *candidate_of(const Detacher *detacher, const Symbol *symbol)
{
    const LiveSymbol *node = symbol->in_function ? NULL : link_node(detacher->link, symbol);
    return node && symbol_is_lasting(node->symbol) ? &detacher->candidates[node->index] : NULL;
}

static bool is_constant(const Symbol *symbol)
{
    return symbol->definition->variable->space == SPACE_CONST;
}

/* ---- Which variables stay ---- */

static void keep(Detacher *detacher, Candidate *candidate)
{
    if (candidate && !candidate->stays) {
        candidate->stays = true;
        VECTOR_PUSH(detacher->arena, detacher->newly_staying, candidate);
    }
}

static void link_candidates(Detacher *detacher, Candidate *a, Candidate *b)
{
    VECTOR_PUSH(detacher->arena, a->linked, b);
    VECTOR_PUSH(detacher->arena, b->linked, a);
}

static void study_variable(Detacher *detacher, const Symbol *symbol)
{
    Candidate *candidate = candidate_of(detacher, symbol);
    const Variable *variable = symbol->variable;
    bool is_plain_memory = type_info[variable->type].kind != CLASS_OPAQUE &&
                           !(variable->attributes && strstr(variable->attributes, ".unified"));
    if (!is_plain_memory || symbol->module->header.address_size != 64)
        keep(detacher, candidate);
    if (is_constant(symbol))
        link_candidates(detacher, candidate, &detacher->constants);
    VECTOR_EACH (relocation, variable->relocations) {
        Candidate *target = candidate_of(detacher, relocation->symbol);
        if (target)
            link_candidates(detacher, candidate, target);
        else
            keep(detacher, candidate);
    }
}

/* Whether a register of 64 bits could stand where the operand names a variable. */
static bool takes_register(const Instruction *instruction, const Operand *holder)
{
    const Mnemonic *mnemonic = instruction->mnemonic;
    if (instruction->is_quirk || mnemonic->opcode == OP_UNKNOWN)
        return false;
    if (holder)
        return holder->kind == OPERAND_ADDRESS && holder->count == 1;
    return (mnemonic->opcode == OP_MOV || mnemonic->opcode == OP_CVTA) && mnemonic_has_any(mnemonic, "b64|u64|s64");
}

/* `holder` is the operand that these are the items of, or NULL. */
static void study_operands(Detacher *detacher, const Instruction *instruction, const Operand *holder)
{
    const Operand *operands = holder ? holder->items : instruction->operands;
    for (uint32_t i = 0; i < (holder ? holder->count : instruction->operand_count); i++) {
        const Operand *operand = &operands[i];
        Candidate *candidate = operand->kind == OPERAND_SYMBOL ? candidate_of(detacher, operand->symbol) : NULL;
        if (operand_has_items(operand))
            study_operands(detacher, instruction, operand);
        else if (candidate && !is_constant(operand->symbol) && !takes_register(instruction, holder))
            keep(detacher, candidate);
    }
}

static bool names_candidate(const Detacher *detacher, const Function *function)
{
    VECTOR_EACH (reference, function->references) {
        if (candidate_of(detacher, *reference))
            return true;
    }
    return false;
}

static void study_function(Detacher *detacher, const Function *function)
{
    bool names_variables = names_candidate(detacher, function);
    VECTOR_EACH (statement, function->body) {
        if (statement->kind == STATEMENT_INSTRUCTION && names_variables)
            study_operands(detacher, &statement->instruction, NULL);
        if (statement->kind != STATEMENT_DECLARATION)
            continue;
        /* A variable that a function declares always stays. */
        if (is_constant(statement->symbol))
            keep(detacher, &detacher->constants);
        VECTOR_EACH (relocation, statement->symbol->variable->relocations)
            keep(detacher, candidate_of(detacher, relocation->symbol));
    }
}

static void choose_variables(Detacher *detacher)
{
    if (detacher->processor == PROCESSOR_NVIDIA)
        keep(detacher, &detacher->constants);
    VECTOR_EACH (node, detacher->link->nodes) {
        const Symbol *symbol = (*node)->symbol;
        if (symbol_is_lasting(symbol))
            study_variable(detacher, symbol);
        else if (symbol_is_code(symbol))
            study_function(detacher, symbol->function);
    }
    while (detacher->newly_staying.count) {
        const Candidate *candidate = detacher->newly_staying.items[--detacher->newly_staying.count];
        VECTOR_EACH (other, candidate->linked)
            keep(detacher, *other);
    }
}

/* NULL for a symbol that stays in the program. */
static Candidate *leaving(const Detacher *detacher, const Symbol *symbol)
{
    Candidate *candidate = candidate_of(detacher, symbol);
    return candidate && !candidate->stays ? candidate : NULL;
}

/* ---- Regions ---- */

static const char *cell_name(Arena *arena, const char *name)
{
    return arena_printf(arena, "%s" ADDRESS_CELL_SUFFIX, name);
}

static size_t add_region(Detacher *detacher, const char *name)
{
    Region region = {cell_name(detacher->arena, name), .alignment = 1};
    VECTOR_PUSH(detacher->arena, detacher->detached.regions, region);
    return detacher->detached.regions.count - 1;
}

static void place_variable(Detacher *detacher, const Symbol *symbol, Candidate *candidate)
{
    const Variable *variable = symbol->variable;
    if (is_constant(symbol) && !detacher->window) {
        detacher->window = arena_copy(detacher->arena, symbol, sizeof *symbol);
        detacher->constants.region = add_region(detacher, CONSTANT_WINDOW_NAME);
    }
    candidate->region = is_constant(symbol) ? detacher->constants.region : add_region(detacher, symbol->name);
    Region *region = &detacher->detached.regions.items[candidate->region];
    candidate->offset = align_up(region->size, variable->alignment);
    region->size = candidate->offset + variable->size;
    region->alignment = MAX(region->alignment, variable->alignment);
    region->is_managed = variable->is_managed;
    VECTOR_PUSH(detacher->arena, detacher->detached.variables,
                (DetachedVariable){symbol->name, variable->size, candidate->region, candidate->offset});
}

static void fill_region(Detacher *detacher, const Symbol *symbol, Candidate *candidate)
{
    const Variable *variable = symbol->variable;
    Region *region = &detacher->detached.regions.items[candidate->region];
    if (!is_constant(symbol)) {
        region->initial = variable->initial;
    } else if (variable->initial.size) {
        if (!region->initial.data)
            region->initial = (Bytes){arena_alloc(detacher->arena, region->size, 1), region->size};
        memcpy((uint8_t *)region->initial.data + candidate->offset, variable->initial.data, variable->initial.size);
    }
    VECTOR_EACH (relocation, variable->relocations) {
        const Candidate *target = candidate_of(detacher, relocation->symbol);
        bool is_offset = is_constant(relocation->symbol) && !relocation->generic;
        VECTOR_PUSH(detacher->arena, region->fixups,
                    (Fixup){candidate->offset + relocation->offset, is_offset ? NO_REGION : target->region,
                            (int64_t)target->offset + relocation->addend, relocation->first_byte, relocation->size});
    }
}

static void for_each_leaving(Detacher *detacher, void (*visit)(Detacher *, const Symbol *, Candidate *))
{
    VECTOR_EACH (node, detacher->link->nodes) {
        Candidate *candidate = leaving(detacher, (*node)->symbol);
        if (candidate)
            visit(detacher, (*node)->symbol, candidate);
    }
}

static void define_window(Detacher *detacher)
{
    const Region *region = &detacher->detached.regions.items[detacher->constants.region];
    Symbol *window = detacher->window;
    window->name = CONSTANT_WINDOW_NAME;
    window->definition = window;
    window->is_defined = false;
    window->variable = ARENA_NEW(detacher->arena, Variable);
    *window->variable = (Variable){SPACE_CONST,
                                   TYPE_B8,
                                   .vector = 1,
                                   .is_array = true,
                                   .alignment = region->alignment,
                                   .size = MAX(region->size, 1)};
}

/* NVIDIA reads the address of an ordinary variable from constant memory too, so a cell there costs nothing. */
static Space choose_cell_space(const Detacher *detacher)
{
    uint64_t bytes = link_constant_bytes(detacher->link) + (detacher->detached.regions.count + 1) * sizeof(uint64_t);
    return detacher->processor == PROCESSOR_NVIDIA && bytes <= LIMIT_CONSTANT_BYTES ? SPACE_CONST : SPACE_GLOBAL;
}

/* ---- The code ---- */

static void load_address(Detacher *detacher, Body *body, Operand *operand, bool keeps_offset)
{
    Operand address = body_new_register(body, 64);
    Operand *cell =
        arena_copy(body->arena, &(Operand){OPERAND_SYMBOL, .symbol = operand->symbol->definition}, sizeof *cell);
    const char *load = detacher->cell_space == SPACE_CONST       ? "ld.const.u64"
                       : detacher->processor == PROCESSOR_NVIDIA ? "ld.global.u64"
                                                                 : "ld.global.nc.u64";
    body_add_instruction(body, load, (Operand[]){address, {OPERAND_ADDRESS, .items = cell, .count = 1}}, 2);
    if (keeps_offset)
        address.offset = operand->offset;
    else if (operand->offset)
        body_add_instruction(body, "add.s64",
                             (Operand[]){address, address, {OPERAND_INTEGER, .bits = (uint64_t)operand->offset}}, 3);
    *operand = address;
}

static void rewrite_operands(Detacher *detacher, Body *body, Operand *operands, uint32_t count, bool in_brackets)
{
    for (Operand *operand = operands; count--; operand++) {
        const Candidate *candidate = operand->kind == OPERAND_SYMBOL ? leaving(detacher, operand->symbol) : NULL;
        if (operand_has_items(operand)) {
            rewrite_operands(detacher, body, operand->items, operand->count, true);
        } else if (candidate && is_constant(operand->symbol)) {
            operand->symbol = detacher->window;
            operand->offset += (int64_t)candidate->offset;
        } else if (candidate) {
            load_address(detacher, body, operand, in_brackets);
        }
    }
}

static void rewrite_function(Detacher *detacher, Symbol *function)
{
    Body body = {detacher->arena, function, .mnemonics = &detacher->mnemonics};
    VECTOR_EACH (statement, function->function->body) {
        body.place = statement->place;
        if (statement->kind == STATEMENT_INSTRUCTION)
            rewrite_operands(detacher, &body, statement->instruction.operands, statement->instruction.operand_count,
                             false);
        VECTOR_PUSH(body.arena, body.statements, *statement);
    }
    body_finish(&body);
}

/* ---- The graph ---- */

/* Its value is not 0, so that it has bytes in the image for the device to overwrite. */
static void turn_into_cell(const Detacher *detacher, LiveSymbol *node)
{
    static const uint8_t placeholder = 1;
    Symbol *symbol = node->symbol;
    symbol->name = cell_name(detacher->arena, symbol->name);
    symbol->linkage = LINKAGE_VISIBLE;
    symbol->variable = ARENA_NEW(detacher->arena, Variable);
    *symbol->variable = (Variable){detacher->cell_space,
                                   TYPE_U64,
                                   .vector = 1,
                                   .has_initializer = true,
                                   .is_address_cell = true,
                                   .alignment = sizeof(uint64_t),
                                   .size = sizeof(uint64_t),
                                   .initial = {&placeholder, 1}};
    node->uses.count = 0;
}

/* The nodes of the constants stay in the graph, but nothing leads to them any more. */
static void redirect_to_window(const Detacher *detacher, LiveSymbol *node, LiveSymbol *window)
{
    bool uses_window = uses_of(node->symbol).needs_constant_window;
    size_t kept = 0;
    VECTOR_EACH (used, node->uses) {
        if (leaving(detacher, (*used)->symbol) && is_constant((*used)->symbol))
            uses_window = true;
        else
            node->uses.items[kept++] = *used;
    }
    node->uses.count = kept;
    if (uses_window)
        VECTOR_PUSH(detacher->arena, node->uses, window);
}

static void update_graph(Detacher *detacher)
{
    Link *link = detacher->link;
    LiveSymbol *window = ARENA_NEW(detacher->arena, LiveSymbol);
    *window = (LiveSymbol){detacher->window, link->nodes.count};
    VECTOR_EACH (node, link->nodes) {
        if (detacher->window && symbol_is_code((*node)->symbol))
            redirect_to_window(detacher, *node, window);
    }
    VECTOR_EACH (node, link->nodes) {
        if (leaving(detacher, (*node)->symbol))
            turn_into_cell(detacher, *node);
    }
    if (detacher->window)
        VECTOR_PUSH(detacher->arena, link->nodes, window);
}

Detached link_detach_variables(Link *link, Processor processor)
{
    Detacher detacher = {link, link->arena, processor, ARENA_ARRAY(link->arena, Candidate, link->nodes.count)};
    bool has_variables = false;
    VECTOR_EACH (node, link->nodes)
        has_variables |= symbol_is_lasting((*node)->symbol);
    if (!has_variables)
        return detacher.detached;
    choose_variables(&detacher);
    for_each_leaving(&detacher, place_variable);
    for_each_leaving(&detacher, fill_region);
    if (detacher.window)
        define_window(&detacher);
    detacher.cell_space = choose_cell_space(&detacher);
    VECTOR_EACH (node, link->nodes) {
        if (symbol_is_code((*node)->symbol) && names_candidate(&detacher, (*node)->symbol->function))
            rewrite_function(&detacher, (*node)->symbol);
    }
    update_graph(&detacher);
    return detacher.detached;
}
