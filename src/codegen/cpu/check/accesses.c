/* Gives each load, store and atomic operation a hook, which says what kind of access it is and, where the address can
 * be traced back to one, which variable it names. */
#include "codegen/cpu/check/pass.h"

enum { INVARIANCE_DEPTH = 8, GUESS_DEPTH = 5, ADDRESS_DEPTH = 8, MATRIX_ROW_SHIFT = 4 };

/* ---- Which loads poll ---- */

static void note_deciding(CheckPass *pass, Value value, ValueList *work)
{
    if (!LLVMIsAInstruction(value) || map_get_pointer(&pass->deciding, value))
        return;
    map_put_pointer(&pass->deciding, pass->arena, value, value);
    VECTOR_PUSH(pass->arena, *work, value);
}

/* What is returned, or kept in local memory, may decide a branch elsewhere. */
static void follow_decisions(CheckPass *pass)
{
    ValueList work = {0};
    VECTOR_EACH (located, pass->code) {
        Value value = located->value;
        bool is_kept = LLVMIsAStoreInst(value) && cpu_space_of(cpu_accessed_pointer(value)) == ADDRESS_LOCAL;
        if ((LLVMIsATerminatorInst(value) || is_kept) && LLVMGetNumOperands(value))
            note_deciding(pass, LLVMGetOperand(value, 0), &work);
    }
    while (work.count) {
        Value value = work.items[--work.count];
        for (int i = 0; !cpu_accessed_pointer(value) && i < LLVMGetNumOperands(value); i++)
            note_deciding(pass, LLVMGetOperand(value, (unsigned)i), &work);
    }
}

static bool is_invariant(const CheckPass *pass, Value value, size_t loop_start, unsigned depth)
{
    const Located *located = map_get_pointer(&pass->located, value);
    if (!located || located < pass->code.items + loop_start)
        return true;
    if (LLVMIsAPHINode(value) || cpu_accessed_pointer(value) || !depth)
        return !LLVMIsAPHINode(value);
    for (int i = 0; i < LLVMGetNumOperands(value); i++) {
        if (!is_invariant(pass, LLVMGetOperand(value, (unsigned)i), loop_start, depth - 1))
            return false;
    }
    return true;
}

static bool reads_again_and_again(const CheckPass *pass, const Located *access)
{
    return cpu_accessed_pointer(access->value) && access->loop_start &&
           map_get_pointer(&pass->deciding, access->value) &&
           is_invariant(pass, cpu_accessed_pointer(access->value), access->loop_start, INVARIANCE_DEPTH);
}

void find_deciding_values(CheckPass *pass)
{
    enum { MOST_POLLED = 64 };
    follow_decisions(pass);
    VECTOR_EACH (located, pass->code) {
        int64_t offset;
        if (LLVMIsALoadInst(located->value) && LLVMGetOrdering(located->value) != LLVMAtomicOrderingNotAtomic &&
            !located->mode.is_mbarrier && pass->polled.count < MOST_POLLED && reads_again_and_again(pass, located))
            VECTOR_PUSH(pass->arena, pass->polled, split_address(cpu_accessed_pointer(located->value), &offset));
    }
}

/* A count that the function also waits on is a barrier of the program's own. A block pauses before it comes to that
 * again, so that the others leave it first. Otherwise they would learn all that the block has done since, which would
 * hide a race in between. */
static void pause_before_arrival(const CheckPass *pass, Value access)
{
    int64_t offset;
    if (!LLVMIsAAtomicRMWInst(access) || LLVMGetAtomicRMWBinOp(access) == LLVMAtomicRMWBinOpXchg)
        return;
    VECTOR_EACH (polled, pass->polled) {
        if (*polled == split_address(cpu_accessed_pointer(access), &offset)) {
            placeholder_call(pass->ir, PLACEHOLDER_SLEEP, VALUES(ir_i32(pass->ir, 0)));
            return;
        }
    }
}

/* A loop reads one address again and again, and what it finds decides a branch. Compilers peel the first turn off such
 * a loop, so a deciding load outside any loop counts if the next few instructions begin one. */
static bool polls(const CheckPass *pass, size_t index)
{
    enum { PEELING_REACH = 48 };
    const Located *load = &pass->code.items[index];
    if (!map_get_pointer(&pass->deciding, load->value))
        return false;
    for (size_t next = index; next < MIN(index + PEELING_REACH, pass->code.count); next++) {
        const Located *other = &pass->code.items[next];
        if (LLVMIsALoadInst(other->value) && LLVMGetVolatile(other->value) && other->loop_start &&
            is_invariant(pass, LLVMGetOperand(other->value, 0), other->loop_start, INVARIANCE_DEPTH))
            return true;
    }
    return false;
}

/* ---- Describing an access ---- */

static void describe_ordering(const Ir *ir, Value access, AccessSite *site, AccessManner *manner)
{
    LLVMAtomicOrdering order = cpu_ordering_of(access);
    site->is_strong = order != LLVMAtomicOrderingNotAtomic;
    site->has_block_scope = site->is_strong && LLVMGetAtomicSyncScopeID(access) ==
                                                   LLVMGetSyncScopeID(ir->context, "workgroup", strlen("workgroup"));
    manner->acquires = order >= LLVMAtomicOrderingAcquire && order != LLVMAtomicOrderingRelease;
    manner->releases = order >= LLVMAtomicOrderingRelease;
}

static AccessSite site_at(uint32_t line, unsigned size_shift, bool writes)
{
    return (AccessSite){.line = line >> SITE_LINE_BITS ? 0 : line, .size_shift = size_shift, .writes = writes};
}

/* A compare-and-swap loop starts with a plain load, whose value is only a guess that the swap then tests. */
static bool is_first_guess(Value value, unsigned depth)
{
    for (LLVMUseRef use = LLVMGetFirstUse(value); use && depth; use = LLVMGetNextUse(use)) {
        Value user = LLVMGetUser(use);
        bool copies = LLVMIsAPHINode(user) || LLVMIsABitCastInst(user) || LLVMIsAFreezeInst(user);
        if ((LLVMIsAAtomicCmpXchgInst(user) && LLVMGetOperand(user, 1) == value) ||
            (copies && is_first_guess(user, depth - 1)))
            return true;
    }
    return false;
}

/* Whether the same PTX instruction has another store in that direction. */
static bool has_neighbouring_store(const CheckPass *pass, size_t index, int direction)
{
    const Located *store = &pass->code.items[index];
    for (index += (size_t)direction; index < pass->code.count; index += (size_t)direction) {
        const Located *other = &pass->code.items[index];
        if (other->line_mark != store->line_mark || LLVMIsATerminatorInst(other->value))
            return false;
        if (LLVMIsAStoreInst(other->value))
            return true;
    }
    return false;
}

/* Whether a thread learns no more from the value than where to go, as from a place in a queue. */
static bool only_makes_addresses(Value value, unsigned depth)
{
    for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use)) {
        Value user = LLVMGetUser(use);
        bool computes = LLVMIsABinaryOperator(user) || LLVMIsACastInst(user) || LLVMIsAGetElementPtrInst(user);
        if (cpu_accessed_pointer(user) != value && !(computes && depth && only_makes_addresses(user, depth - 1)))
            return false;
    }
    return true;
}

static bool may_be_copied(Value value)
{
    while (LLVMIsACastInst(value) || LLVMIsAFreezeInst(value))
        value = LLVMGetOperand(value, 0);
    return LLVMIsALoadInst(value) || LLVMIsAPHINode(value) || LLVMIsAExtractValueInst(value) ||
           LLVMIsAArgument(value) || (LLVMIsACallInst(value) && !LLVMIsAIntrinsicInst(value));
}

/* Whether the next store in that direction may copy another part of the same structure. */
static bool continues_run(const CheckPass *pass, size_t index, int direction)
{
    enum { MOST_STEPS = 64, MOST_BYTES = 64 };
    if (has_neighbouring_store(pass, index, direction))
        return true;
    Value store = pass->code.items[index].value, other = NULL;
    for (unsigned step = 0; !other || !LLVMIsAStoreInst(other); step++) {
        index += (size_t)direction;
        if (step == MOST_STEPS || index >= pass->code.count || LLVMIsATerminatorInst(pass->code.items[index].value))
            return false;
        other = pass->code.items[index].value;
    }
    int64_t offset, other_offset;
    return split_address(cpu_accessed_pointer(store), &offset) ==
               split_address(cpu_accessed_pointer(other), &other_offset) &&
           (uint64_t)offset - (uint64_t)other_offset + MOST_BYTES - 1 < 2 * MOST_BYTES - 1 &&
           may_be_copied(LLVMGetOperand(store, 0)) && may_be_copied(LLVMGetOperand(other, 0));
}

static void describe_access(const CheckPass *pass, size_t index, AccessSite *site, AccessManner *manner)
{
    const Located *located = &pass->code.items[index];
    Value access = located->value;
    bool is_store = LLVMIsAStoreInst(access), is_load = LLVMIsALoadInst(access);
    uint64_t size = LLVMStoreSizeOfType(LLVMGetModuleDataLayout(pass->ir->module), cpu_moved_type(access));
    *site = site_at(located->line, (unsigned)__builtin_ctzll(size), !is_load);
    *manner =
        (AccessManner){.alignment_shift = MIN((unsigned)__builtin_ctz(LLVMGetAlignment(access)), 7),
                       .work = is_load && located->mode.work == ASYNC_BULK ? ASYNC_BULK_READS : located->mode.work,
                       .is_generic = cpu_space_of(cpu_accessed_pointer(access)) == ADDRESS_GENERIC,
                       .orders_nothing = located->mode.is_mbarrier,
                       .has_value = is_store && size <= sizeof(uint64_t),
                       .starts_vector = is_store && !has_neighbouring_store(pass, index, -1),
                       .ends_vector = is_store && !has_neighbouring_store(pass, index, 1),
                       .starts_run = is_store && !continues_run(pass, index, -1),
                       .ends_run = is_store && !continues_run(pass, index, 1)};
    describe_ordering(pass->ir, access, site, manner);
    site->is_strong |= is_load && is_first_guess(access, GUESS_DEPTH);
    site->is_update = !is_load && !is_store;
    site->is_volatile = LLVMGetVolatile(access);
    site->polls = is_load && site->is_volatile && polls(pass, index);
    manner->decides = site->is_strong && map_get_pointer(&pass->deciding, access);
    manner->polls = manner->decides && reads_again_and_again(pass, located);
    manner->reveals_old = site->is_update && !only_makes_addresses(access, ADDRESS_DEPTH);
    manner->ignores_old = LLVMIsAAtomicRMWInst(access) && LLVMGetAtomicRMWBinOp(access) == LLVMAtomicRMWBinOpXchg;
    /* mbarrier.init must come before every use. */
    if (located->mode.is_mbarrier && is_store)
        site->is_strong = manner->has_value = false;
}

/* A table of the lowering's own, an address cell, or a fixed place among the kernel's parameters. */
static bool needs_no_check(Value access, Value pointer)
{
    bool is_fixed = true;
    for (; LLVMIsAGetElementPtrInst(pointer) || LLVMIsAConstantExpr(pointer); pointer = LLVMGetOperand(pointer, 0))
        is_fixed &= LLVMIsConstant(LLVMGetOperand(pointer, (unsigned)LLVMGetNumOperands(pointer) - 1));
    if (LLVMIsAGlobalVariable(pointer))
        return LLVMIsGlobalConstant(pointer) && LLVMGetLinkage(pointer) != LLVMExternalLinkage;
    return is_fixed && LLVMIsALoadInst(access) && placeholder_called_by(pointer) == PLACEHOLDER_PARAMETERS;
}

/* ---- Hooks ---- */

Value cast_to_space(const Ir *ir, Value pointer, AddressSpace space)
{
    if (cpu_space_of(pointer) == space)
        return pointer;
    return LLVMBuildAddrSpaceCast(ir->builder, LLVMBuildFreeze(ir->builder, pointer, ""), ir_pointer_type(ir, space),
                                  "");
}

static Value wide_address(const CheckPass *pass, Value pointer)
{
    const Ir *ir = pass->ir;
    if (cpu_space_of(pointer) == ADDRESS_SHARED)
        return ir_from_pointer(ir, cast_to_space(ir, pointer, ADDRESS_GENERIC), ir->i64);
    Value address = ir_from_pointer(ir, pointer, ir->i64);
    if (cpu_space_of(pointer) != ADDRESS_GENERIC || !pass->has_locals)
        return address;
    Value offset =
        ir_resize(ir, ir_from_pointer(ir, cast_to_space(ir, pointer, ADDRESS_LOCAL), ir->i32), ir->i64, false);
    return ir_select(ir, placeholder_call(ir, PLACEHOLDER_IS_LOCAL, VALUES(pointer)),
                     ir_or_by(ir, offset, (int64_t)CHECK_LOCAL_TAG), address);
}

/* `address` is an i32 offset into shared memory, or an i64. `value` is NULL for a read, and otherwise an integer. */
static Value call_access_hook(const CheckPass *pass, const Located *located, AccessSite site, AccessManner manner,
                              Value address, Value variable, Value value)
{
    const Ir *ir = pass->ir;
    bool is_shared = LLVMTypeOf(address) == ir->i32;
    Value mbarrier = located->mode.mbarrier ? ir_resize(ir, located->mode.mbarrier, ir->i32, false) : ir_i32(ir, 0);
    Value arguments[] = {ir_i32(ir, site.bits),          ir_i32(ir, manner.bits), address, variable, mbarrier, value,
                         LLVMConstNull(pass->taint_type)};
    if (!value)
        return call_hook(pass, is_shared ? HOOK_READ_SHARED : HOOK_READ_GLOBAL, pass->taint_type, arguments,
                         HOOKED_VALUE);
    return call_hook(pass, is_shared ? HOOK_WRITE_SHARED : HOOK_WRITE_GLOBAL, ir->none, arguments, COUNT_OF(arguments));
}

static Value written_value(Value access)
{
    return LLVMGetOperand(access, LLVMIsAStoreInst(access) ? 0 : (unsigned)LLVMGetNumOperands(access) - 1);
}

/* An i32 or an i64. */
static Value bits_of(const Ir *ir, Value value)
{
    if (LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMPointerTypeKind)
        return ir_from_pointer(ir, value,
                               cpu_space_of(value) == ADDRESS_SHARED || cpu_space_of(value) == ADDRESS_LOCAL ? ir->i32
                                                                                                             : ir->i64);
    Value bits = ir_bits(ir, value);
    return ir_resize(ir, bits, ir_type_bits(LLVMTypeOf(bits)) > 32 ? ir->i64 : ir->i32, false);
}

static void move_before(const Ir *ir, ValueList instructions, Value place)
{
    LLVMPositionBuilderBefore(ir->builder, place);
    VECTOR_EACH (instruction, instructions) {
        LLVMInstructionRemoveFromParent(*instruction);
        LLVMInsertIntoBuilder(ir->builder, *instruction);
    }
}

/* Whether only arithmetic lies between the store at this index and an earlier one. */
static bool follows_closely(const CheckPass *pass, size_t index, Value earlier)
{
    for (Value value; (value = pass->code.items[--index].value) != earlier;)
        if (cpu_accessed_pointer(value) || LLVMIsACallInst(value) || LLVMIsAFenceInst(value) ||
            LLVMIsATerminatorInst(value))
            return false;
    return true;
}

/* Puts the hooks of a vector's parts together before all its stores, so that the checker sees it whole. */
static void gather_parts(CheckPass *pass, size_t index, Value hook, AccessManner manner)
{
    Value store = pass->code.items[index].value;
    size_t count = pass->part_stores.count;
    if (manner.starts_vector || !count || !follows_closely(pass, index, pass->part_stores.items[count - 1]))
        pass->part_hooks.count = pass->part_stores.count = 0;
    if (manner.ends_vector) {
        move_before(pass->ir, pass->part_hooks, hook);
        move_before(pass->ir, pass->part_stores, store);
        pass->part_hooks.count = pass->part_stores.count = 0;
    } else {
        VECTOR_PUSH(pass->arena, pass->part_hooks, hook);
        VECTOR_PUSH(pass->arena, pass->part_stores, store);
    }
}

void check_memory_access(CheckPass *pass, size_t index)
{
    const Ir *ir = pass->ir;
    const Located *located = &pass->code.items[index];
    Value access = located->value, pointer = cpu_accessed_pointer(access);
    if (located->mode.is_internal || needs_no_check(access, pointer))
        return;
    AccessSite site;
    AccessManner manner;
    describe_access(pass, index, &site, &manner);
    taint_check_use(pass, located->line, USE_AS_ADDRESS, pointer);
    unsigned space = cpu_space_of(pointer);
    Value base = space == ADDRESS_GLOBAL || space == ADDRESS_CONSTANT ? NULL : find_base(pass, pointer);
    if (space == ADDRESS_LOCAL || (space == ADDRESS_GENERIC && is_local_base(pass, base))) {
        check_local_access(pass, access, site, manner, base);
        return;
    }
    if (space != ADDRESS_SHARED && !site.has_block_scope)
        pause_before_arrival(pass, access);

    Value address = space == ADDRESS_SHARED ? ir_from_pointer(ir, pointer, ir->i32) : wide_address(pass, pointer);
    Value value = !site.writes ? NULL : manner.has_value ? bits_of(ir, written_value(access)) : ir_i32(ir, 0);
    Value hook = call_access_hook(pass, located, site, manner, address, describe_variable(pass, base), value);
    if (site.writes)
        VECTOR_PUSH(pass->arena, pass->sinks, (TaintSink){hook, HOOKED_TAINT, written_value(access), .is_write = true});
    else if (space != ADDRESS_CONSTANT)
        taint_add_source(pass, access, hook);

    if (LLVMIsAStoreInst(access) && !site.is_strong)
        gather_parts(pass, index, hook, manner);

    bool may_observe = site.is_strong && !LLVMIsAStoreInst(access) && !manner.orders_nothing;
    if (may_observe && (manner.acquires || manner.decides || (pass->has_acquiring_fence && LLVMGetFirstUse(access)))) {
        position_after(ir, access);
        call_hook(pass, HOOK_OBSERVED, ir->none,
                  VALUES(ir_i32(ir, site.bits), ir_i32(ir, manner.bits), wide_address(pass, pointer)));
    }
}

/* Each row counts as an access of the lane that names it. The instruction brings the warp together, which stands in for
 * knowing which lane really gets which bytes. A lane without a row names one of another lane's again. */
void check_matrix_row(CheckPass *pass, const Located *mark, bool writes)
{
    const Ir *ir = pass->ir;
    if (mark->mode.is_internal)
        return;
    Value own = ir_resize(ir, LLVMGetOperand(mark->value, 1), ir->i32, false), line = ir_i32(ir, mark->line);
    Value takes_part = ir_resize(ir, LLVMGetOperand(mark->value, 2), ir->i1, false), all = ir_i32(ir, -1);
    Value first = placeholder_call(ir, PLACEHOLDER_SHUFFLE, VALUES(all, own, ir_i32(ir, 0)));
    AccessManner manner = {.alignment_shift = MATRIX_ROW_SHIFT, .work = mark->mode.work};
    call_hook(pass, HOOK_WARP_SYNC, ir->none, VALUES(line, all));
    call_access_hook(pass, mark, site_at(mark->line, MATRIX_ROW_SHIFT, writes), manner,
                     ir_select(ir, takes_part, own, first), ir_i64(ir, 0), writes ? ir_i32(ir, 0) : NULL);
    call_hook(pass, HOOK_WARP_SYNC, ir->none, VALUES(line, all));
}

void check_fence(CheckPass *pass, Value fence)
{
    const Ir *ir = pass->ir;
    AccessSite site = {0};
    AccessManner manner = {0};
    describe_ordering(ir, fence, &site, &manner);
    call_hook(pass, HOOK_FENCE, ir->none, VALUES(ir_i32(ir, site.bits), ir_i32(ir, manner.bits)));
}
