/* Groups kernels by the state that they share. An anchor is a symbol that must exist once. Whatever reaches an anchor
 * is joined to it, and everything else, such as a function without state, is copied into each slice that needs it.
 * Time and memory are linear in the size of the graph. */
#include "link/slice.h"

#include "link/resources.h"
#include "link/uses.h"

enum { LARGEST_COPIED_VARIABLE = 64 << 10 };

typedef struct Vertex {
    LiveSymbol *node;
    VECTOR(struct Vertex *) users;
    struct Vertex *parent; /* of the union-find forest */
    bool escapes;          /* a variable that may be written, or whose address may be passed on */
    bool is_anchor, reaches_anchor;
    bool cannot_run; /* it reaches an instruction that the processor lacks */
    /* At a root of the forest: */
    size_t slice;
    bool has_slice;
} Vertex;

typedef struct Slicer {
    Link *link;
    Arena *arena;
    SliceUse use;
    Processor processor;
    Vertex *vertices;
    size_t count;
    Slicing slicing;
} Slicer;

static Vertex *group_of(Vertex *vertex)
{
    while (vertex->parent != vertex)
        vertex = vertex->parent = vertex->parent->parent;
    return vertex;
}

static void join(Vertex *a, Vertex *b)
{
    if (!a->cannot_run && !b->cannot_run)
        group_of(b)->parent = group_of(a);
}

/* Makes a vertex an anchor, in one group with all others that were pinned to the same hub. */
static void pin_to(Vertex **hub, Vertex *vertex)
{
    vertex->is_anchor = true;
    if (vertex->cannot_run)
        return;
    if (*hub)
        join(*hub, vertex);
    *hub = vertex;
}

static bool is_kernel(const Vertex *vertex)
{
    return vertex->node->symbol->kind == SYMBOL_KERNEL;
}

static bool is_in_space(const Vertex *vertex, Space space)
{
    return symbol_is_lasting(vertex->node->symbol) && vertex->node->symbol->variable->space == space;
}

static void build_vertices(Slicer *slicer)
{
    slicer->count = slicer->link->nodes.count;
    slicer->vertices = ARENA_ARRAY(slicer->arena, Vertex, slicer->count);
    VECTOR_EACH (node, slicer->link->nodes) {
        Vertex *vertex = &slicer->vertices[(*node)->index];
        vertex->node = *node;
        vertex->parent = vertex;
        VECTOR_EACH (used, (*node)->uses)
            VECTOR_PUSH(slicer->arena, slicer->vertices[(*used)->index].users, vertex);
    }
}

/* Sets a flag on all that reach a vertex which has it. `visit` sees each edge on the way, and may be NULL. */
static void spread_to_users(Slicer *slicer, size_t flag, void (*visit)(Vertex *used, Vertex *user))
{
    VECTOR(Vertex *) work = {0};
    for (Vertex *vertex = slicer->vertices; vertex < slicer->vertices + slicer->count; vertex++) {
        if (*((bool *)vertex + flag))
            VECTOR_PUSH(slicer->arena, work, vertex);
    }
    while (work.count) {
        Vertex *vertex = work.items[--work.count];
        VECTOR_EACH (user, vertex->users) {
            if (visit)
                visit(vertex, *user);
            if (!*((bool *)*user + flag))
                VECTOR_PUSH(slicer->arena, work, *user);
            *((bool *)*user + flag) = true;
        }
    }
}

/* This matters only where kernels share a slice, so a program without state or indirect calls is spared it. */
static void find_what_cannot_run(Slicer *slicer)
{
    bool may_share = false;
    VECTOR_EACH (node, slicer->link->nodes) {
        Uses uses = uses_of((*node)->symbol);
        may_share |= symbol_is_lasting((*node)->symbol) || uses.calls_indirectly || uses.takes_function_address ||
                     uses.owns_state;
    }
    for (Vertex *vertex = slicer->vertices; may_share && vertex < slicer->vertices + slicer->count; vertex++) {
        Reporter quiet = {0};
        if (symbol_is_code(vertex->node->symbol))
            ptx_check_support(slicer->arena, &quiet, vertex->node->symbol, slicer->processor);
        vertex->cannot_run = quiet.error_count > 0;
    }
    spread_to_users(slicer, offsetof(Vertex, cannot_run), NULL);
}

/* ---- Anchors ---- */

static void find_escapes(Slicer *slicer)
{
    Symbols escaped = {0};
    VECTOR_EACH (node, slicer->link->nodes)
        uses_find_escapes(slicer->arena, (*node)->symbol, &escaped);
    VECTOR_EACH (symbol, escaped) {
        const LiveSymbol *node = link_node(slicer->link, *symbol);
        if (node)
            slicer->vertices[node->index].escapes = true;
    }
}

/* A function's address, and an offset into the window of constants, mean something in one slice only. */
static void anchor_address_users(Slicer *slicer)
{
    Vertex *function_hub = NULL, *constant_hub = NULL;
    bool has_constants = link_constant_bytes(slicer->link) > 0;
    for (Vertex *vertex = slicer->vertices; vertex < slicer->vertices + slicer->count; vertex++) {
        Uses uses = uses_of(vertex->node->symbol);
        if (uses.calls_indirectly || uses.takes_function_address)
            pin_to(&function_hub, vertex);
        if ((uses.borrows_constants && has_constants) || (vertex->escapes && is_in_space(vertex, SPACE_CONST)))
            pin_to(&constant_hub, vertex);
        if (uses.owns_state || (is_kernel(vertex) && vertex->users.count))
            vertex->is_anchor = true;
    }
    for (size_t i = 0; constant_hub && i < slicer->count; i++) {
        if (is_in_space(&slicer->vertices[i], SPACE_CONST))
            pin_to(&constant_hub, &slicer->vertices[i]);
    }
}

static void anchor_variables(Slicer *slicer)
{
    for (Vertex *vertex = slicer->vertices; vertex < slicer->vertices + slicer->count; vertex++) {
        if (!symbol_is_lasting(vertex->node->symbol))
            continue;
        const Variable *variable = vertex->node->symbol->variable;
        bool may_be_copied = slicer->use == SLICES_JOINED && variable->space == SPACE_GLOBAL &&
                             variable->size <= LARGEST_COPIED_VARIABLE && !variable->is_managed;
        vertex->is_anchor |= !may_be_copied;
    }
}

static void join_users_of_anchors(Slicer *slicer)
{
    for (Vertex *vertex = slicer->vertices; vertex < slicer->vertices + slicer->count; vertex++)
        vertex->reaches_anchor = vertex->is_anchor;
    spread_to_users(slicer, offsetof(Vertex, reaches_anchor), join);
}

/* ---- Slices ---- */

static size_t new_slice(Slicer *slicer)
{
    size_t number = slicer->slicing.slices.count;
    VECTOR_PUSH(slicer->arena, slicer->slicing.slices, (Slice){0});
    return number;
}

static void add_root(Slicer *slicer, size_t slice, Vertex *vertex)
{
    VECTOR_PUSH(slicer->arena, slicer->slicing.slices.items[slice].roots, vertex->node);
    slicer->slicing.slice_of[vertex->node->index] = slice;
}

static void place_kernels(Slicer *slicer)
{
    for (Vertex *vertex = slicer->vertices; vertex < slicer->vertices + slicer->count; vertex++) {
        Vertex *group = group_of(vertex);
        if (!is_kernel(vertex))
            continue;
        if (!group->has_slice)
            group->slice = new_slice(slicer);
        group->has_slice = true;
        add_root(slicer, group->slice, vertex);
    }
}

/* Variables that no kernel reaches are there for the host alone. They share a slice. In an image that is joined anyway,
 * that is the kernels' own if there is just one, to save a compilation. */
static void place_variables(Slicer *slicer)
{
    size_t spare = slicer->use == SLICES_JOINED && slicer->slicing.slices.count == 1 ? 0 : SIZE_MAX;
    for (Vertex *vertex = slicer->vertices; vertex < slicer->vertices + slicer->count; vertex++) {
        if (!symbol_is_lasting(vertex->node->symbol))
            continue;
        const Vertex *group = group_of(vertex);
        if (!group->has_slice && spare == SIZE_MAX)
            spare = new_slice(slicer);
        add_root(slicer, group->has_slice ? group->slice : spare, vertex);
        bool has_copies = slicer->slicing.slices.count > 1 && !vertex->reaches_anchor && vertex->users.count;
        if (has_copies && is_in_space(vertex, SPACE_GLOBAL))
            vertex->node->symbol->linkage = LINKAGE_WEAK;
    }
}

Slicing slice_program(Link *link, SliceUse use, Processor processor)
{
    Slicer slicer = {.link = link, .arena = link->arena, .use = use, .processor = processor};
    build_vertices(&slicer);
    if (use == SLICES_LOADED_APART && processor != PROCESSOR_NVIDIA)
        find_what_cannot_run(&slicer);
    find_escapes(&slicer);
    anchor_address_users(&slicer);
    anchor_variables(&slicer);
    join_users_of_anchors(&slicer);
    slicer.slicing.slice_of = ARENA_ARRAY(link->arena, size_t, slicer.count);
    place_kernels(&slicer);
    place_variables(&slicer);
    return slicer.slicing;
}

static bool is_warp_operation(const Statement *statement)
{
    Opcode opcode = statement->kind == STATEMENT_INSTRUCTION ? statement->instruction.mnemonic->opcode : OP_UNKNOWN;
    return opcode == OP_SHFL || opcode == OP_VOTE || opcode == OP_MATCH || opcode == OP_REDUX;
}

/* Each point where lanes meet complicates the flow of control around it. By size alone, the slowest kernels of
 * bench/big.ptx would start late. */
uint64_t slice_cost(Arena *arena, const Slice *slice)
{
    enum { PLAIN_WEIGHT = 32 };
    uint64_t cost = 0;
    Symbols symbols = link_closure(arena, &slice->roots);
    VECTOR_EACH (symbol, symbols) {
        if (!symbol_is_code(*symbol))
            continue;
        uint64_t weight = PLAIN_WEIGHT;
        VECTOR_EACH (statement, (*symbol)->function->body)
            weight += is_warp_operation(statement);
        cost += weight * (*symbol)->function->body.count;
    }
    return cost;
}
