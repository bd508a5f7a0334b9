/* ld, ldu, st, fences, and the hints that need no code. */
#include "codegen/lower/memory.h"

enum { WIDEST_PLAIN_BITS = 64, WIDEST_ATOMIC_BITS = 128, MAX_PIECES = 16 };

Ordering take_ordering(Lowering *lowering, Ordering usual)
{
    static const LLVMAtomicOrdering orders[] = {LLVMAtomicOrderingMonotonic, LLVMAtomicOrderingAcquire,
                                                LLVMAtomicOrderingRelease, LLVMAtomicOrderingAcquireRelease,
                                                LLVMAtomicOrderingSequentiallyConsistent};
    static const Scope scopes[] = {SCOPE_BLOCK, SCOPE_DEVICE, SCOPE_DEVICE, SCOPE_DEVICE, SCOPE_SYSTEM};
    int order = TAKE_ONE_OF(lowering, "relaxed", "acquire", "release", "acq_rel", "sc");
    int scope = TAKE_ONE_OF(lowering, "cta", "cluster", "gpu", "gl", "sys");
    return (Ordering){order < 0 ? usual.order : orders[order], scope < 0 ? usual.scope : scopes[scope]};
}

Value with_ordering(const Ir *ir, Value access, Ordering ordering)
{
    static const char *const names[] = {"workgroup", "agent", ""};
    const char *scope = names[ordering.scope];
    if (!LLVMIsAAtomicCmpXchgInst(access))
        LLVMSetOrdering(access, ordering.order);
    LLVMSetAtomicSyncScopeID(access, LLVMGetSyncScopeID(ir->context, scope, strlen(scope)));
    return access;
}

void take_cache_hints(Lowering *lowering)
{
    while (take_prefixed(lowering, "L1") || take_prefixed(lowering, "L2"))
        continue;
}

/* A vector in memory is moved as pieces that LLVM can load and store. */
typedef struct Access {
    Window window;
    Value pointer;
    Type type;
    unsigned count;
    Ordering ordering;
    bool is_volatile, is_invariant;
    unsigned piece_bits, piece_count;
    LLVMTypeRef piece_type;
} Access;

static void take_strength(Lowering *lowering, Access *access)
{
    Ordering usual = {LLVMAtomicOrderingNotAtomic, SCOPE_DEVICE};
    access->is_volatile = TAKE_ONE_OF(lowering, "volatile", "mmio") >= 0;
    access->is_invariant = take(lowering, "nc") || current_opcode(lowering) == OP_LDU;
    access->is_invariant |= take(lowering, "proxy::readonly");
    take(lowering, "weak");
    TAKE_ONE_OF(lowering, "ca", "cs", "lu", "wb");
    /* Code that predates the memory model passes data between blocks by going round the first-level cache. */
    bool skips_cache = TAKE_ONE_OF(lowering, "cg", "cv", "wt") >= 0 && !access->is_invariant;
    if (access->is_volatile || skips_cache)
        usual = (Ordering){LLVMAtomicOrderingMonotonic, access->is_volatile ? SCOPE_SYSTEM : SCOPE_DEVICE};
    access->ordering = take_ordering(lowering, usual);
    unsigned space = LLVMGetPointerAddressSpace(LLVMTypeOf(access->pointer));
    if (space == ADDRESS_LOCAL || space == ADDRESS_CONSTANT)
        access->ordering.order = LLVMAtomicOrderingNotAtomic;
}

static Access take_access(Lowering *lowering, unsigned address_index)
{
    Access access = {.window = take_window(lowering), .count = take_vector(lowering), .type = take_type(lowering)};
    if (TAKE_ONE_OF(lowering, "e4m3x4", "e5m2x4") >= 0)
        access.type = TYPE_B32;
    access.pointer = address_pointer(lowering, operand_at(lowering, address_index), access.window);
    take_strength(lowering, &access);
    take_cache_hints(lowering);

    /* Hardware moves a whole vector at once, and CUB's look-back scan relies on it for a flag beside its value. */
    unsigned element_bits = type_bits(access.type), bits = element_bits * access.count;
    bool is_atomic = access.ordering.order != LLVMAtomicOrderingNotAtomic;
    access.piece_bits = is_atomic ? MIN(bits, WIDEST_ATOMIC_BITS) : MIN(element_bits, WIDEST_PLAIN_BITS);
    if (element_bits < 8 || bits / access.piece_bits > MAX_PIECES)
        refuse(lowering, "memory cannot hold this type");
    access.piece_count = bits / access.piece_bits;
    access.piece_type = access.piece_bits == element_bits && !is_atomic
                            ? llvm_type(lowering, access.type)
                            : ir_integer_type(lowering->ir, access.piece_bits);
    return access;
}

/* Loads the piece, or stores `value` to it. */
static Value move_piece(Lowering *lowering, const Access *access, unsigned index, Value value)
{
    const Ir *ir = lowering->ir;
    unsigned offset = index * access->piece_bits / 8;
    unsigned alignment = offset ? offset & -offset : access->piece_count * access->piece_bits / 8;
    /* Compilers name parameters with wider vectors than their declared alignment allows. */
    if (access->window.space == SPACE_PARAM)
        alignment = MIN(alignment, 4);
    Value pointer = pointer_plus(ir, access->pointer, offset);
    Value moved = value ? ir_store(ir, ir_bitcast(ir, value, access->piece_type), pointer, alignment)
                        : ir_load(ir, access->piece_type, pointer, alignment);
    if (access->ordering.order != LLVMAtomicOrderingNotAtomic)
        with_ordering(ir, moved, access->ordering);
    LLVMSetVolatile(moved, access->is_volatile);
    bool is_constant = LLVMGetPointerAddressSpace(LLVMTypeOf(pointer)) == ADDRESS_CONSTANT;
    if (!value && (access->is_invariant || is_constant))
        ir_mark(ir, moved, "invariant.load");
    return moved;
}

/* Part `index` of the same bits, cut to another size. */
static Value regroup(const Ir *ir, const Value *parts, unsigned index, unsigned bits)
{
    unsigned part_bits = ir_type_bits(LLVMTypeOf(parts[0]));
    if (bits == part_bits)
        return parts[index];
    if (bits > part_bits)
        return bits_join(ir, parts + index * (bits / part_bits), bits / part_bits);
    unsigned per_part = part_bits / bits;
    return bits_part(ir, parts[index / per_part], index % per_part, bits);
}

/* LLVM can see that a thread's own variable was never set, and would delete the code that branches on it. */
static Value load_piece(Lowering *lowering, const Access *access, unsigned index)
{
    Value piece = move_piece(lowering, access, index, NULL);
    bool may_be_local = access->window.space == SPACE_LOCAL || access->window.space == SPACE_GENERIC;
    return may_be_local && lowering->globals->has_local_memory ? LLVMBuildFreeze(lowering->ir->builder, piece, "")
                                                               : piece;
}

void lower_ld(Lowering *lowering)
{
    Access access = take_access(lowering, 1);
    Value pieces[MAX_PIECES] = {0};
    for (unsigned i = 0; i < access.piece_count; i++)
        pieces[i] = load_piece(lowering, &access, i);
    for (unsigned i = 0; i < access.count; i++)
        write_part(lowering, 0, i, regroup(lowering->ir, pieces, i, type_bits(access.type)), access.type);
}

void lower_st(Lowering *lowering)
{
    if (take(lowering, "bulk")) {
        store_zeros_in_bulk(lowering);
        return;
    }
    take(lowering, "async");
    Access access = take_access(lowering, 0);
    Value elements[MAX_VECTOR] = {0};
    bool has_sink = false;
    for (unsigned i = 0; i < access.count; i++) {
        bool is_sink = operand_part(operand_at(lowering, 1), i).kind == OPERAND_SINK;
        elements[i] = is_sink ? NULL : read_part(lowering, 1, i, access.type);
        has_sink |= is_sink;
    }
    if (has_sink && access.piece_count != access.count)
        refuse(lowering, "an atomic store cannot leave elements out");
    Value mbarrier = begin_async_store(lowering, access.window);
    for (unsigned i = 0; i < access.piece_count; i++) {
        Value piece = has_sink ? elements[i] : regroup(lowering->ir, elements, i, access.piece_bits);
        if (piece)
            move_piece(lowering, &access, i, piece);
    }
    if (mbarrier)
        mbarrier_complete_bytes(lowering, mbarrier, ir_i32(lowering->ir, access.piece_count * access.piece_bits / 8));
}

/* With one device, a multimem address stands for one place, and is its ordinary address. So a load has nothing to
 * reduce. */
void lower_multimem(Lowering *lowering)
{
    static void (*const lowerings[])(Lowering *lowering) = {lower_ld, lower_st, lower_atomic, lower_cp};
    int action = TAKE_ONE_OF(lowering, "ld_reduce", "st", "red", "cp");
    if (action == 0) {
        TAKE_ONE_OF(lowering, "add", "min", "max", "and", "or", "xor");
        take_prefixed(lowering, "acc::");
    }
    lowerings[action](lowering);
}

void lower_fence(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    bool is_membar = current_opcode(lowering) == OP_MEMBAR;
    Ordering usual = {is_membar ? LLVMAtomicOrderingSequentiallyConsistent : LLVMAtomicOrderingAcquireRelease,
                      SCOPE_BLOCK};
    Ordering ordering = take_ordering(lowering, usual);
    /* All memory goes through one proxy here, so these only narrow what a fence covers. */
    while (TAKE_ONE_OF(lowering, "proxy", "alias", "mbarrier_init", "global", "tensormap::generic") >= 0 ||
           take_prefixed(lowering, "async") || take_prefixed(lowering, "shared") ||
           take_prefixed(lowering, "sync_restrict"))
        continue;
    /* For x86, LLVM makes an instruction only of a fence with the system's scope. */
    if (lowering->machine->processor == PROCESSOR_CPU && ordering.scope == SCOPE_DEVICE)
        ordering.scope = SCOPE_SYSTEM;
    if (ordering.order != LLVMAtomicOrderingMonotonic)
        with_ordering(ir, LLVMBuildFence(ir->builder, ordering.order, false, ""), ordering);
}

/* Prefetches, cache priorities, profiler events and register budgets change no result. Kernels of a stream run one
 * after another, so griddepcontrol has nothing to wait for. */
void lower_hint(Lowering *lowering)
{
    lowering->taken = ~0u;
}

/* Nothing reads the policy. */
void lower_createpolicy(Lowering *lowering)
{
    lower_hint(lowering);
    write_result(lowering, ir_i64(lowering->ir, 0), TYPE_B64);
}
