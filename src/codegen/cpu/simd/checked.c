/* Decides whether the inner blocks of a checked kernel can run as wide code, and prepares its hooks for that.
 * target/abi/cpu_check_wide.h has the conditions. Those for shared memory and barriers are shown by the analysis of
 * shapes, with blocks in the place of lanes: what is uniform there is the same in all blocks for a given thread. */
#include "codegen/cpu/simd/inner.h"
#include "target/abi/cpu_bytecode.h"

/* No access here has an mbarrier, so that argument carries the count of barriers. */
enum { HOOKED_BARRIERS = HOOKED_MBARRIER };

/* The first carries the count of barriers in place of the line. */
enum { WARP_BARRIERS, WARP_MASK, SOURCE_LANE };

static AccessSite site_of(Value hook)
{
    return (AccessSite){.bits = (uint32_t)LLVMConstIntGetZExtValue(LLVMGetOperand(hook, HOOKED_SITE))};
}

static AccessManner manner_of(Value hook)
{
    return (AccessManner){.bits = (uint32_t)LLVMConstIntGetZExtValue(LLVMGetOperand(hook, HOOKED_MANNER))};
}

static bool is_of_global_memory(HookNumber hook)
{
    return hook == HOOK_READ_GLOBAL || hook == HOOK_WRITE_GLOBAL;
}

/* ---- What wide code can check ---- */

/* LLVM may have made one call of two, whose sites it then chooses between. */
static bool is_plain_access(Value hook)
{
    return LLVMIsAConstantInt(LLVMGetOperand(hook, HOOKED_SITE)) &&
           LLVMIsAConstantInt(LLVMGetOperand(hook, HOOKED_MANNER)) && !manner_of(hook).work &&
           !manner_of(hook).orders_nothing;
}

static bool can_be_checked(Value instruction)
{
    switch (hook_called_by(instruction)) {
    case HOOK_READ_SHARED:
    case HOOK_WRITE_SHARED:
    case HOOK_READ_GLOBAL:
    case HOOK_WRITE_GLOBAL: return is_plain_access(instruction);
    case HOOK_WARP_SYNC:
        return LLVMGetOperand(instruction, WARP_MASK) ==
               ir_constant(LLVMTypeOf(LLVMGetOperand(instruction, WARP_MASK)), -1);
    case HOOK_MEMBERS:
    case HOOK_SHUFFLED: return true;
    case HOOK_COUNT:
        return simd_is_self_contained(instruction) || placeholder_called_by(instruction) == PLACEHOLDER_TRAP;
    default: return false;
    }
}

const char *simd_check_hooks(Value function)
{
    EACH_INSTRUCTION (instruction, function)
        if (!can_be_checked(instruction) || LLVMIsAAllocaInst(instruction) || LLVMIsAMemIntrinsic(instruction))
            return "only the interpreter can check some of what it does";
    return NULL;
}

void simd_count_barriers(const Ir *ir, Value function)
{
    LLVMPositionBuilderBefore(ir->builder, cpu_first_instruction(LLVMGetEntryBasicBlock(function)));
    Value count = ir_variable(ir, ir->i32);
    ir_store(ir, ir_i32(ir, 0), count, 4);
    EACH_INSTRUCTION (call, function) {
        HookNumber hook = hook_called_by(call);
        LLVMPositionBuilderBefore(ir->builder, call);
        if (placeholder_called_by(call) == PLACEHOLDER_BARRIER_SYNC)
            ir_store(ir, ir_add_by(ir, ir_load(ir, ir->i32, count, 4), 1), count, 4);
        else if (is_of_global_memory(hook) || hook == HOOK_MEMBERS || hook == HOOK_WARP_SYNC)
            LLVMSetOperand(call, is_of_global_memory(hook) ? HOOKED_BARRIERS : WARP_BARRIERS,
                           ir_load(ir, ir->i32, count, 4));
    }
}

/* ---- Blocks that behave alike ---- */

static bool is_uniform(const Plan *plan, Value call, unsigned operand)
{
    return shape_of(plan, LLVMGetOperand(call, operand)).kind == SHAPE_UNIFORM;
}

static bool concerns_other_threads(Value instruction)
{
    HookNumber hook = hook_called_by(instruction);
    return hook == HOOK_COUNT ? placeholder_called_by(instruction) == PLACEHOLDER_BARRIER_SYNC
                              : !is_of_global_memory(hook);
}

static bool has_operands_alike(const Plan *plan, Value call)
{
    switch (hook_called_by(call)) {
    case HOOK_READ_SHARED:
    case HOOK_WRITE_SHARED: return is_uniform(plan, call, HOOKED_ADDRESS);
    case HOOK_MEMBERS: return is_uniform(plan, call, WARP_MASK);
    case HOOK_SHUFFLED: return is_uniform(plan, call, WARP_MASK) && is_uniform(plan, call, SOURCE_LANE);
    default: return true;
    }
}

static bool blocks_behave_alike(Arena *arena, const Ir *ir, const Scalar *scalar, bool *needs_model)
{
    Plan plan = {arena, ir, scalar, {WARP_SIZE, .starts_full = true, .compares_blocks = true}};
    plan_build_graph(&plan);
    bool are_alike = plan_analyse(&plan);
    VECTOR_EACH (node, plan.nodes)
        VECTOR_EACH (fact, (*node)->instructions) {
            if (string_equal(simd_callee_name((*fact)->value), SHARED_WINDOW_NAME))
                return false; /* any generic address may then lead there */
            if (!concerns_other_threads((*fact)->value))
                continue;
            *needs_model = true;
            are_alike &= node_is_full(*node) && has_operands_alike(&plan, (*fact)->value);
        }
    return are_alike || !*needs_model;
}

/* ---- Batches ---- */

typedef VECTOR(Value) Hooks;

static bool is_plain_read(Value hook)
{
    return hook_called_by(hook) == HOOK_READ_GLOBAL && !site_of(hook).is_strong;
}

/* How far its address lies from that of `first`; INT64_MAX if that is not known, or is far. */
static int64_t distance_from(Value first, Value hook)
{
    int64_t start, offset;
    bool share_root = simd_root_of(LLVMGetOperand(first, HOOKED_ADDRESS), &start) ==
                      simd_root_of(LLVMGetOperand(hook, HOOKED_ADDRESS), &offset);
    uint64_t distance = (uint64_t)offset - (uint64_t)start;
    return share_root && distance + MAX_EXACT_STEP < 2ull * MAX_EXACT_STEP ? (int64_t)distance : INT64_MAX;
}

/* Reads that differ only in their offsets, with nothing between them that writes or synchronises; or the parts of one
 * store. The checker deals with those as one. */
static Hooks batch_from(Arena *arena, Value first)
{
    enum { LOOK_AHEAD = 64, MAX_PARTS = 8 };
    Hooks hooks = {0};
    VECTOR_PUSH(arena, hooks, first);
    AccessSite site = site_of(first);
    Value next = LLVMGetNextInstruction(first);
    for (unsigned i = 0; next && i < LOOK_AHEAD && !site.is_strong; i++, next = LLVMGetNextInstruction(next)) {
        bool is_like = hook_called_by(next) == hook_called_by(first) && !site_of(next).is_strong &&
                       manner_of(next).is_generic == manner_of(first).is_generic;
        int64_t distance = is_like ? distance_from(first, next) : INT64_MAX;
        if (site.writes ? distance == (int64_t)hooks.count << site.size_shift && site_of(next).bits == site.bits &&
                              !manner_of(next).starts_vector && hooks.count < MAX_PARTS
                        : distance != INT64_MAX && hooks.count < MAX_HOOKED_ACCESSES)
            VECTOR_PUSH(arena, hooks, next);
        else if (site.writes ? simd_touches_memory(next) : !simd_only_reads(next) && !is_plain_read(next))
            break;
    }
    return hooks;
}

static Bytes describe_batch(Arena *arena, Hooks hooks)
{
    size_t size = sizeof(HookedAccesses) + hooks.count * (sizeof(HookedAccess) + 2 * sizeof(uint32_t));
    HookedAccesses *all = arena_alloc(arena, 1, size);
    *all = (HookedAccesses){ADDRESS_IS_WHOLE, .address = offsetof(CheckedRows, addresses),
                            .variable = offsetof(CheckedRows, variable), .start = INT32_MAX, .end = INT32_MIN};
    uint32_t *rows = (uint32_t *)(all->items + hooks.count);
    VECTOR_EACH (hook, hooks) {
        rows[all->count] = offsetof(CheckedRows, taints);
        rows[hooks.count + all->count] = offsetof(CheckedRows, values[all->count]);
        HookedAccess item = {site_of(*hook), manner_of(*hook), (int32_t)distance_from(hooks.items[0], *hook)};
        hooked_accesses_widen(all, item);
        all->items[all->count++] = item;
    }
    return (Bytes){(const uint8_t *)all, size};
}

static Value call_variadic(const Ir *ir, const char *name, Value *arguments, unsigned count)
{
    Value function = LLVMGetNamedFunction(ir->module, name);
    if (!function) {
        function = LLVMAddFunction(ir->module, name, LLVMFunctionType(ir->none, NULL, 0, true));
        ir_add_attribute(function, "convergent");
        ir_add_attribute(function, "nomerge"); /* so that its constants stay constants */
    }
    return ir_call_function(ir, function, arguments, count);
}

/* Returns the call that takes the place of the hooks: at the first of reads, and at the last of writes. */
static Value replace_batch(Arena *arena, const Ir *ir, Scalar *scalar, Value first)
{
    Hooks hooks = batch_from(arena, first), arguments = {0};
    bool writes = site_of(first).writes;
    LLVMPositionBuilderBefore(ir->builder, hooks.items[writes ? hooks.count - 1 : 0]);
    VECTOR_PUSH(arena, arguments, placeholder_special(ir, SPECIAL_WARP));
    VECTOR_PUSH(arena, arguments, LLVMGetOperand(first, HOOKED_BARRIERS));
    VECTOR_PUSH(arena, arguments, ir_i32(ir, (int64_t)scalar->checked_accesses.count));
    VECTOR_PUSH(arena, arguments, LLVMGetOperand(first, HOOKED_ADDRESS));
    for (size_t i = 0; writes && i < hooks.count; i++)
        VECTOR_PUSH(arena, arguments, LLVMGetOperand(hooks.items[i], HOOKED_VALUE));
    Value call = call_variadic(ir, CHECK_ACCESS_NAME, arguments.items, (unsigned)arguments.count);
    VECTOR_PUSH(arena, scalar->checked_accesses, describe_batch(arena, hooks));
    VECTOR_EACH (hook, hooks)
        LLVMInstructionEraseFromParent(*hook);
    return call;
}

static void replace_hooks(Arena *arena, const Ir *ir, Scalar *scalar)
{
    EACH_INSTRUCTION (call, scalar->function) {
        HookNumber hook = hook_called_by(call);
        LLVMPositionBuilderBefore(ir->builder, call);
        if (hook == HOOK_MEMBERS || hook == HOOK_WARP_SYNC)
            call_variadic(ir, CHECK_MEETING_NAME,
                          VALUES(placeholder_special(ir, SPECIAL_WARP), LLVMGetOperand(call, WARP_BARRIERS),
                                 ir_i32(ir, hook == HOOK_WARP_SYNC)));
        if (hook != HOOK_COUNT && !is_of_global_memory(hook))
            LLVMInstructionEraseFromParent(call);
    }
    for (Value at = cpu_first_instruction(LLVMGetEntryBasicBlock(scalar->function)); at; at = cpu_next_instruction(at))
        if (hook_called_by(at) != HOOK_COUNT)
            at = replace_batch(arena, ir, scalar, at);
}

static bool note_origin(Arena *arena, PointerOrigin origin, CheckedCode *code)
{
    code->reads_variables |= origin.is_in_image;
    bool is_new = origin.parameters;
    VECTOR_EACH (known, code->sources)
        is_new &= *known != origin.parameters;
    if (is_new)
        VECTOR_PUSH(arena, code->sources, origin.parameters);
    return !origin.is_lost && (origin.parameters || origin.is_in_image);
}

const char *simd_prepare_checks(Arena *arena, const Ir *ir, Scalar *scalar, uint32_t parameter_bytes, CheckedCode *code)
{
    if (!blocks_behave_alike(arena, ir, scalar, &code->needs_model))
        return "its blocks may differ in how their threads work together";
    Map origins = simd_find_origins(arena, ir, scalar->function, parameter_bytes);
    EACH_INSTRUCTION (hook, scalar->function) {
        bool reads = hook_called_by(hook) == HOOK_READ_GLOBAL ||
                     (hook_called_by(hook) == HOOK_WRITE_GLOBAL && site_of(hook).is_update);
        if (reads && !note_origin(arena, simd_origin_of(&origins, LLVMGetOperand(hook, HOOKED_ADDRESS)), code))
            return "it reads through a pointer that is not among its parameters";
    }
    replace_hooks(arena, ir, scalar);
    return NULL;
}
