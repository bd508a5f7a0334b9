/* Gives each shared variable one offset that suits every kernel that reaches it, so that a shared address is a constant
 * even in a function that several kernels call. */
#include "codegen/lower/symbols.h"

#include <stdlib.h>

enum { DYNAMIC_ALIGNMENT = 16 };

typedef struct Sharing {
    const Symbol *symbol;
    size_t order;
    VECTOR(size_t) kernels;
} Sharing;

typedef struct Walk {
    Lowering *lowering;
    Map sharing;           /* from a static shared variable */
    Symbols address_taken; /* functions that an indirect call may reach */
    size_t *last_visitor;  /* by a module symbol's index: a kernel's number plus 1 */
    Symbols pending;
    size_t kernel;
    bool calls_indirectly; /* that kernel, as far as the walk has come */
    bool *shares_dynamic;  /* by kernel: a function that it calls names dynamic shared memory */
} Walk;

static void note_address(Walk *walk, Symbol *symbol)
{
    if (symbol->kind == SYMBOL_FUNCTION)
        VECTOR_PUSH(walk->lowering->arena, walk->address_taken, symbol);
}

static void find_taken_addresses(Walk *walk, const Symbol *symbol)
{
    if (symbol->kind == SYMBOL_VARIABLE) {
        VECTOR_EACH (relocation, symbol->variable->relocations)
            note_address(walk, relocation->symbol);
        return;
    }
    VECTOR_EACH (statement, symbol->function->body) {
        const Instruction *instruction = &statement->instruction;
        if (statement->kind == STATEMENT_DECLARATION)
            find_taken_addresses(walk, statement->symbol);
        if (statement->kind != STATEMENT_INSTRUCTION || instruction->mnemonic->opcode == OP_CALL)
            continue;
        for (uint32_t i = 0; i < instruction->operand_count; i++) {
            if (instruction->operands[i].kind == OPERAND_SYMBOL)
                note_address(walk, instruction->operands[i].symbol);
        }
    }
}

static bool is_indirect_call(const Statement *statement)
{
    const Instruction *instruction = &statement->instruction;
    if (statement->kind != STATEMENT_INSTRUCTION || instruction->mnemonic->opcode != OP_CALL)
        return false;
    return instruction->operands[instruction->operands->kind == OPERAND_LIST].kind == OPERAND_REGISTER;
}

static void reach(Walk *walk, Symbol *symbol)
{
    if (!symbol->in_function) {
        if (walk->last_visitor[symbol->index] == walk->kernel + 1)
            return;
        walk->last_visitor[symbol->index] = walk->kernel + 1;
    }
    Sharing *sharing = map_get_pointer(&walk->sharing, symbol);
    if (sharing)
        VECTOR_PUSH(walk->lowering->arena, sharing->kernels, walk->kernel);
    else if (symbol->kind == SYMBOL_FUNCTION)
        VECTOR_PUSH(walk->lowering->arena, walk->pending, symbol);
}

static void visit(Walk *walk, const Symbol *symbol)
{
    const Function *function = symbol->function;
    bool called_indirectly = walk->calls_indirectly, names_dynamic = false;
    if (function->alias_of)
        reach(walk, function->alias_of);
    VECTOR_EACH (reference, function->references) {
        reach(walk, *reference);
        names_dynamic |= is_dynamic_shared(*reference);
    }
    VECTOR_EACH (statement, function->body) {
        if (statement->kind == STATEMENT_DECLARATION && statement->symbol->variable->space == SPACE_SHARED) {
            reach(walk, statement->symbol);
            names_dynamic |= is_dynamic_shared(statement->symbol);
        }
        walk->calls_indirectly |= is_indirect_call(statement);
    }
    for (size_t i = 0; walk->calls_indirectly && !called_indirectly && i < walk->address_taken.count; i++)
        reach(walk, walk->address_taken.items[i]);
    walk->shares_dynamic[walk->kernel] |= names_dynamic && symbol->kind == SYMBOL_FUNCTION;
}

static void find_users(Walk *walk, const Lowered *lowered)
{
    VECTOR_EACH (symbol, walk->lowering->module->symbols)
        find_taken_addresses(walk, *symbol);
    for (walk->kernel = 0; walk->kernel < lowered->description.kernels.count; walk->kernel++) {
        walk->calls_indirectly = false;
        visit(walk, lowered->kernels[walk->kernel].symbol);
        while (walk->pending.count)
            visit(walk, walk->pending.items[--walk->pending.count]);
    }
}

/* The most widely used first, which leaves the fewest holes. */
static int compare_sharing(const void *first, const void *second)
{
    const Sharing *a = first, *b = second;
    if (a->kernels.count != b->kernels.count)
        return a->kernels.count > b->kernels.count ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static void place_variable(Lowering *lowering, const Sharing *sharing, gpulink_kernel_info *kernels)
{
    const Variable *variable = sharing->symbol->variable;
    uint64_t offset = 0;
    VECTOR_EACH (kernel, sharing->kernels)
        offset = MAX(offset, align_up(kernels[*kernel].shared_bytes, variable->alignment));
    if (offset + variable->size > CLUSTER_WINDOW_STRIDE) {
        report_error(lowering->reporter, GPULINK_ERROR_UNSUPPORTED, sharing->symbol->place,
                     "'%s' needs more shared memory than %s has", sharing->symbol->name, lowering->machine->name);
        return;
    }
    storage_of(lowering, sharing->symbol)->offset = (uint32_t)offset;
    VECTOR_EACH (kernel, sharing->kernels)
        kernels[*kernel].shared_bytes = (uint32_t)(offset + variable->size);
}

static void place_dynamic_memory(const Walk *walk, Lowered *lowered, uint32_t alignment)
{
    uint32_t *common = &walk->lowering->globals->dynamic_shared_offset;
    size_t count = lowered->description.kernels.count;
    for (size_t i = 0; i < count; i++) {
        uint32_t offset = (uint32_t)align_up(lowered->description.kernels.items[i].shared_bytes, alignment);
        lowered->kernels[i].dynamic_shared_offset = offset;
        if (walk->shares_dynamic[i])
            *common = MAX(*common, offset);
    }
    for (size_t i = 0; i < count; i++) {
        if (walk->shares_dynamic[i])
            lowered->kernels[i].dynamic_shared_offset = *common;
    }
}

void clear_reserved_barriers(const Ir *ir)
{
    enum { BARRIER_BYTES = 32 };
    Value thread = ir_i32(ir, 0);
    for (int axis = 0; axis < 3; axis++)
        thread = ir_or(ir, thread, placeholder_special(ir, (Special)(SPECIAL_THREAD_X + axis)));
    LLVMBasicBlockRef after = ir_if(ir, ir_compare_with(ir, LLVMIntEQ, thread, 0));
    for (int at = RESERVED_SCRATCH_OFFSET; at < RESERVED_SCRATCH_OFFSET + BARRIER_BYTES; at += 4)
        ir_store(ir, ir_i32(ir, 0), ir_to_pointer(ir, ir_i32(ir, at), ir_pointer_type(ir, ADDRESS_SHARED)), 4);
    ir_continue_in(ir, after);
    placeholder_call(ir, PLACEHOLDER_BARRIER_SYNC, VALUES(ir_i32(ir, 0), ir_i32(ir, 0), ir_constant(ir->i1, 1)));
}

void lay_out_shared_memory(Lowering *lowering, Lowered *lowered)
{
    Arena *arena = lowering->arena;
    const Globals *globals = lowering->globals;
    Walk walk = {.lowering = lowering,
                 .last_visitor = ARENA_ARRAY(arena, size_t, lowering->module->symbols.count),
                 .shares_dynamic = ARENA_ARRAY(arena, bool, lowered->description.kernels.count)};
    Sharing *statics = ARENA_ARRAY(arena, Sharing, globals->variables.count);
    size_t static_count = 0;
    uint32_t dynamic_alignment = 1;
    VECTOR_EACH (symbol, globals->variables) {
        if (is_dynamic_shared(*symbol)) {
            dynamic_alignment = MAX(dynamic_alignment, MAX((*symbol)->variable->alignment, DYNAMIC_ALIGNMENT));
        } else if ((*symbol)->variable->space == SPACE_SHARED) {
            statics[static_count] = (Sharing){*symbol, static_count};
            map_put_pointer(&walk.sharing, arena, *symbol, &statics[static_count++]);
        }
    }
    if (static_count || dynamic_alignment > 1)
        find_users(&walk, lowered);
    qsort(statics, static_count, sizeof *statics, compare_sharing);

    VECTOR_EACH (kernel, lowered->description.kernels)
        kernel->shared_bytes =
            globals->uses_reserved_shared ? RESERVED_SHARED_BYTES : lowering->machine->private_shared_bytes;
    for (size_t i = 0; i < static_count; i++)
        place_variable(lowering, &statics[i], lowered->description.kernels.items);
    place_dynamic_memory(&walk, lowered, dynamic_alignment);
}
