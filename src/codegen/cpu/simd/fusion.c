/* Fuses the warps of a block whose size is known, and whose threads all go from barrier to barrier together.
 *
 * The result is scalar code for one warp, in which each lane does the work of its place in every warp. The kernel is
 * cut into stages, at its barriers and at the branches that the whole block takes as one. Each stage is copied once for
 * each warp, and the copies follow each other. Since lanes run in step, the barriers are then needless. Nothing lies in
 * frames, and each warp's thread numbers are constants, so that tests of them and shared addresses fold away.
 *
 * While LLVM simplifies that code, seams stand between the copies. It sees a single thread, and would otherwise carry
 * what that read from memory over a barrier. */
#include "codegen/cpu/simd/inner.h"
#include "codegen/llvm/extras.h"

/* In scalar instructions, before and after the copies are simplified. */
enum { MAX_COPIED_SIZE = 6000, MAX_FUSED_SIZE = 1200 };

/* The whole block comes to its first node together, and leaves it for one place. */
typedef struct Stage {
    PlanNodes nodes;      /* in order */
    const PlanNode *last; /* whose branch the whole block takes as one; NULL if lanes leave by several edges */
    LLVMBasicBlockRef entry;
} Stage;

/* One warp's part of the fused function. */
typedef struct WarpCopy {
    unsigned number;
    Value *variables, *values; /* by the numbers of the facts; the second holds within a node */
    LLVMBasicBlockRef *starts; /* by the order of the nodes */
} WarpCopy;

typedef struct Fusion {
    Plan plan; /* of the block as one gang */
    const Ir *ir;
    const CpuLevel *level;
    const uint32_t *size;
    unsigned warp_count;
    Stage **stages; /* by the order of the nodes */
    Value function;
    WarpCopy *warps;
} Fusion;

/* ---- What can be fused ---- */

/* Whether it closes a loop that has no barrier. Such a loop outweighs all that fusing would save. */
static bool closes_plain_loop(const Plan *plan, const PlanNode *node)
{
    bool closes = node->retries;
    for (unsigned i = 0; i < node->successor_count; i++) {
        size_t order = node->successors[i]->order;
        while (order <= node->order && !node_always_waits(plan->nodes.items[order]))
            order++;
        closes |= node->successors[i]->order <= node->order && order > node->order;
    }
    return closes;
}

static bool branches_as_one(const PlanNode *node)
{
    return node_is_full(node) && !node->diverges;
}

static bool starts_stage(const Fusion *fusion, const PlanNode *node)
{
    bool starts = node_starts_region(node);
    VECTOR_EACH (from, node->predecessors)
        starts |= (*from)->order >= node->order || (branches_as_one(*from) && (*from)->successor_count == 2) ||
                  fusion->stages[(*from)->order] != fusion->stages[node->predecessors.items[0]->order];
    return starts;
}

static bool is_first_of_stage(const Fusion *fusion, const PlanNode *node)
{
    return fusion->stages[node->order]->nodes.items[0] == node;
}

/* Unless the whole block leaves it as one, all its lanes must go on at one node, or all end. Atomic and volatile
 * accesses must keep the order of the interpreter, which runs each warp up to its next barrier. */
static bool close_stage(const Fusion *fusion, Stage *stage)
{
    const PlanNode *last = stage->nodes.items[stage->nodes.count - 1], *next = NULL;
    stage->last = branches_as_one(last) ? last : NULL;
    bool ends = false, shows_order = false;
    VECTOR_EACH (node, stage->nodes) {
        VECTOR_EACH (fact, (*node)->instructions)
            shows_order |= cpu_accessed_pointer((*fact)->value) && cpu_is_observed((*fact)->value);
        ends |= (*node)->successor_count == 0;
        for (PlanNode *const *to = (*node)->successors; to < (*node)->successors + (*node)->successor_count; to++) {
            if (!is_first_of_stage(fusion, *to))
                continue;
            if ((shows_order && !node_always_waits(*to) && !(*to)->only_exits) ||
                (next && (stage->last ? *node != last : next != *to)))
                return false;
            next = *to;
        }
    }
    return !(ends && next);
}

static bool find_stages(Fusion *fusion)
{
    Plan *plan = &fusion->plan;
    fusion->stages = ARENA_ARRAY(plan->arena, Stage *, plan->nodes.count);
    VECTOR_EACH (entry, plan->nodes) {
        PlanNode *node = *entry;
        bool starts = starts_stage(fusion, node);
        if (node->polls || closes_plain_loop(plan, node) || (starts && !node_is_full(node)))
            return false;
        VECTOR_EACH (fact, node->instructions)
            if (!simd_is_self_contained((*fact)->value))
                return false;
        Stage *stage = starts ? ARENA_NEW(plan->arena, Stage) : fusion->stages[node->predecessors.items[0]->order];
        fusion->stages[node->order] = stage;
        VECTOR_PUSH(plan->arena, stage->nodes, node);
    }
    VECTOR_EACH (node, plan->nodes)
        if (is_first_of_stage(fusion, *node) && !close_stage(fusion, fusion->stages[(*node)->order]))
            return false;
    return true;
}

/* ---- Values ---- */

/* A phi that is the same in all warps is kept once, if they all come to it at once. */
static Value variable_of(const Fusion *fusion, const WarpCopy *warp, const Fact *fact)
{
    bool is_common = LLVMIsAPHINode(fact->value) && fact->shape.kind == SHAPE_UNIFORM;
    VECTOR_EACH (from, fact->node->predecessors)
        is_common &= fusion->stages[(*from)->order]->last == *from;
    Value *variable = &(is_common ? fusion->warps : warp)->variables[fact->number];
    return *variable = *variable ? *variable : ir_variable(fusion->ir, LLVMTypeOf(fact->value));
}

static Value operand_in(const Fusion *fusion, const WarpCopy *warp, const PlanNode *node, Value operand)
{
    const Fact *fact = plan_fact(&fusion->plan, operand);
    if (!fact)
        return operand;
    if (fact->node == node && !LLVMIsAPHINode(operand))
        return warp->values[fact->number];
    return LLVMBuildLoad2(fusion->ir->builder, LLVMTypeOf(operand), variable_of(fusion, warp, fact), "");
}

/* The fused warp is the block's first. NULL for a special that is the same in all warps. */
static Value special_in(const Fusion *fusion, const WarpCopy *warp, Special special)
{
    const Ir *ir = fusion->ir;
    unsigned first = warp->number * WARP_SIZE, row_lanes = MIN(fusion->size[0], WARP_SIZE);
    switch ((int)special) {
    case SPECIAL_THREAD_X:
        return ir_add_by(ir, ir_and_by(ir, placeholder_special(ir, special), row_lanes - 1), first % fusion->size[0]);
    case SPECIAL_THREAD_X + 1:
        return ir_add_by(ir, ir_and_by(ir, placeholder_special(ir, special), WARP_SIZE / row_lanes - 1),
                         first / fusion->size[0]);
    case SPECIAL_THREAD_X + 2: return ir_i32(ir, 0);
    case SPECIAL_WARP: return ir_i32(ir, warp->number);
    default: return NULL;
    }
}

static void copy_instruction(const Fusion *fusion, const WarpCopy *warp, const Fact *fact)
{
    Placeholder placeholder = placeholder_called_by(fact->value);
    if (placeholder == PLACEHOLDER_BARRIER_SYNC)
        return;
    Value copy = placeholder == PLACEHOLDER_SPECIAL ? special_in(fusion, warp, special_read_by(fact->value)) : NULL;
    if (!copy) {
        copy = LLVMInstructionClone(fact->value);
        for (unsigned i = 0; i < simd_operand_count(copy); i++)
            LLVMSetOperand(copy, i, operand_in(fusion, warp, fact->node, LLVMGetOperand(copy, i)));
        LLVMInsertIntoBuilder(fusion->ir->builder, copy);
    }
    warp->values[fact->number] = copy;
    if (fact->is_variable)
        LLVMBuildStore(fusion->ir->builder, copy, variable_of(fusion, warp, fact));
}

/* ---- Control ---- */

static LLVMBasicBlockRef new_block(const Fusion *fusion)
{
    return LLVMAppendBasicBlockInContext(fusion->ir->context, fusion->function, "");
}

/* For `count` warps. One phi may take another's old value, so all are read before any is written. */
static void write_phis(const Fusion *fusion, const WarpCopy *warps, unsigned count, const PlanNode *from,
                       const PlanNode *to)
{
    size_t total = count * to->phis.count;
    Value *incoming = ARENA_ARRAY(fusion->plan.arena, Value, total + 1);
    for (size_t i = 0; i < total; i++)
        incoming[i] =
            operand_in(fusion, &warps[i % count], from, plan_incoming(to->phis.items[i / count]->value, from));
    for (size_t i = 0; i < total; i++)
        LLVMBuildStore(fusion->ir->builder, incoming[i],
                       variable_of(fusion, &warps[i % count], to->phis.items[i / count]));
}

/* A warp that leaves its stage goes to `next_warp` instead, unless that is NULL. `to` is NULL for the kernel's end. */
static void jump(const Fusion *fusion, const WarpCopy *warp, const PlanNode *to, LLVMBasicBlockRef next_warp)
{
    if (to && !is_first_of_stage(fusion, to))
        LLVMBuildBr(fusion->ir->builder, warp->starts[to->order]);
    else if (to || next_warp)
        LLVMBuildBr(fusion->ir->builder, next_warp ? next_warp : fusion->stages[to->order]->entry);
    else
        LLVMBuildRetVoid(fusion->ir->builder);
}

static void copy_branch(const Fusion *fusion, const WarpCopy *warps, unsigned count, const PlanNode *node,
                        LLVMBasicBlockRef next_warp)
{
    const Ir *ir = fusion->ir;
    for (unsigned i = 0; i < node->successor_count; i++) {
        LLVMBasicBlockRef otherwise =
            i + 1 < node->successor_count
                ? ir_if(ir, operand_in(fusion, warps, node, LLVMGetCondition(node->terminator)))
                : NULL;
        write_phis(fusion, warps, count, node, node->successors[i]);
        jump(fusion, warps, node->successors[i], next_warp);
        if (otherwise)
            LLVMPositionBuilderAtEnd(ir->builder, otherwise);
    }
    if (!node->successor_count)
        jump(fusion, warps, NULL, next_warp);
}

static bool is_plain_store(Value instruction)
{
    return LLVMIsAStoreInst(instruction) && !cpu_is_observed(instruction);
}

/* Only a stage that reads a tile in shared memory gains. For arithmetic, they are so many that one value of each fills
 * half of the registers, of which AVX-512 has twice as many. For moving data, they are as many as a record has fields,
 * since neighbouring warps tend to take neighbouring columns of a tile. */
static unsigned warps_side_by_side(const Fusion *fusion, const PlanNode *first)
{
    enum { WARPS_THAT_MOVE = 4, WARP_BITS = WARP_SIZE * 32 };
    bool reads_shared = false, stores = false;
    VECTOR_EACH (fact, first->instructions) {
        reads_shared |= LLVMIsALoadInst((*fact)->value) && simd_accesses_shared_memory((*fact)->value);
        stores |= is_plain_store((*fact)->value);
    }
    if (!reads_shared || fusion->size[1] == 1)
        return 1;
    unsigned bits = fusion->level->vector_bits, registers = bits >= 512 ? 32 : 16;
    return stores ? WARPS_THAT_MOVE : MAX(registers / 2 * bits / WARP_BITS, 1);
}

/* Without it, LLVM would keep what one group of warps has loaded for the next, in registers that it does not have. */
static void add_fence(const Ir *ir)
{
    LLVMBuildFenceSyncScope(ir->builder, LLVMAtomicOrderingAcquireRelease,
                            LLVMGetSyncScopeID(ir->context, "workgroup", strlen("workgroup")), "");
}

/* Through a stage's first straight code, a few warps go side by side, an instruction at a time. They then share what
 * they all load, as the warps of a matrix product do, and none waits for its own last result. Atomic operations keep
 * the order of the warps. Returns how far they came. */
static size_t copy_side_by_side(const Fusion *fusion, const PlanNode *first, unsigned first_warp, unsigned count)
{
    size_t position = node_always_waits(first);
    for (; position < first->instructions.count; position++) {
        const Fact *fact = first->instructions.items[position];
        if (!simd_only_reads(fact->value) && !is_plain_store(fact->value))
            break;
        for (unsigned number = first_warp; number < MIN(first_warp + count, fusion->warp_count); number++)
            copy_instruction(fusion, &fusion->warps[number], fact);
    }
    return position;
}

/* From the instruction at `position` of its first node on. */
static void copy_stage_for_warp(const Fusion *fusion, const Stage *stage, const WarpCopy *warp, size_t position,
                                LLVMBasicBlockRef next_warp)
{
    warp->starts[stage->nodes.items[0]->order] = LLVMGetInsertBlock(fusion->ir->builder);
    for (size_t i = 1; i < stage->nodes.count; i++)
        warp->starts[stage->nodes.items[i]->order] = new_block(fusion);
    VECTOR_EACH (node, stage->nodes) {
        LLVMPositionBuilderAtEnd(fusion->ir->builder, warp->starts[(*node)->order]);
        for (; position < (*node)->instructions.count; position++)
            copy_instruction(fusion, warp, (*node)->instructions.items[position]);
        position = 0;
        if (*node != stage->last)
            copy_branch(fusion, warp, 1, *node, next_warp);
        else if (next_warp)
            LLVMBuildBr(fusion->ir->builder, next_warp);
        else
            copy_branch(fusion, fusion->warps, fusion->warp_count, *node, NULL);
    }
}

static void copy_stage(const Fusion *fusion, const Stage *stage)
{
    unsigned together = warps_side_by_side(fusion, stage->nodes.items[0]);
    size_t position = 0;
    LLVMBasicBlockRef start = stage->entry;
    for (unsigned number = 0; number < fusion->warp_count; number++) {
        LLVMPositionBuilderAtEnd(fusion->ir->builder, start);
        simd_add_seam(fusion->ir);
        if (together > 1 && number % together == 0)
            add_fence(fusion->ir);
        if (number % together == 0)
            position = copy_side_by_side(fusion, stage->nodes.items[0], number, together);
        start = number + 1 < fusion->warp_count ? new_block(fusion) : NULL;
        copy_stage_for_warp(fusion, stage, &fusion->warps[number], position, start);
    }
}

static void copy_stages(Fusion *fusion)
{
    const Plan *plan = &fusion->plan;
    fusion->function = llvm_declare_like(plan->scalar->function);
    fusion->warps = ARENA_ARRAY(plan->arena, WarpCopy, fusion->warp_count);
    for (unsigned number = 0; number < fusion->warp_count; number++)
        fusion->warps[number] = (WarpCopy){number, ARENA_ARRAY(plan->arena, Value, plan->value_count),
                                           ARENA_ARRAY(plan->arena, Value, plan->value_count),
                                           ARENA_ARRAY(plan->arena, LLVMBasicBlockRef, plan->nodes.count)};
    VECTOR_EACH (node, plan->nodes)
        if (is_first_of_stage(fusion, *node))
            fusion->stages[(*node)->order]->entry = new_block(fusion);
    VECTOR_EACH (node, plan->nodes)
        if (is_first_of_stage(fusion, *node))
            copy_stage(fusion, fusion->stages[(*node)->order]);
}

bool fuse_warps(const CpuModule *cpu, const Ir *copy, Scalar *scalar, const uint32_t size[3])
{
    Fusion fusion = {.plan = {cpu->codegen->arena, copy, scalar, {WARP_SIZE, .starts_full = true, .is_one_gang = true}},
                     .ir = copy,
                     .level = cpu->level,
                     .size = size,
                     .warp_count = size[0] * size[1] / WARP_SIZE};
    plan_build_graph(&fusion.plan);
    if (fusion.plan.value_count * fusion.warp_count > MAX_COPIED_SIZE || !plan_analyse(&fusion.plan) ||
        !find_stages(&fusion))
        return false;
    copy_stages(&fusion);
    scalar->function = fusion.function;
    simd_simplify_again(cpu, copy, scalar->function, false);
    return !simd_prepare(cpu->codegen->arena, copy, scalar) && scalar->size <= MAX_FUSED_SIZE;
}
