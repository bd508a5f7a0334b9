/* Builds the wide function of a plan. A mask is an integer with a bit for each lane, and no code runs with an empty
 * one, so whatever is uniform can be done once, as it stands.
 *
 * Most branches that could part a warp never do. So most nodes have two copies: one for a full gang, with no masks
 * and no blending, and one for any lanes. Both use the same variables, and a gang passes freely between them. */
#ifndef GPULINK_CODEGEN_CPU_SIMD_EMIT_H
#define GPULINK_CODEGEN_CPU_SIMD_EMIT_H

#include "codegen/cpu/simd/plan.h"

/* A value in all lanes. One that varies has a vector; an i1 may have `bits` as well, or instead. */
typedef struct Wide {
    LaneShape shape;
    Value base, index;
    Value vector, bits;
    const struct Wide *rows;       /* with SHAPE_BY_ROW; each is right in its own row's lanes */
    Value all, none;               /* of an i1 that varies: it holds in every lane, or in none, if that one is true */
    const struct Indexed *indexed; /* of an address that varies, if it has that form */
    Value row; /* a vector of `row_type` that lies in memory is loaded from here when it is needed */
    LLVMTypeRef row_type;
} Wide;

/* base + scale * indices, which are a vector of i32 that is extended first. */
typedef struct Indexed {
    Value base, indices;
    int64_t scale;
    bool is_signed;
} Indexed;

static inline Wide wide_in_row(Wide wide, unsigned row)
{
    return wide.rows ? wide.rows[row] : wide;
}

/* One part of a variable: an alloca, or else a slot of the frame or of the scratch buffer. */
typedef struct Cell {
    LLVMTypeRef type;
    Value variable;
    bool is_on_stack;
    SimdSlot slot;
} Cell;

typedef struct Home {
    Wide current; /* for users in its own node */
    Cell *cells;  /* the value or its base, and then any index; for each row in turn if it has rows */
    unsigned cell_count;

    bool is_for_routine, is_spilled; /* with either, a vector lies in memory even if not in the frame */
    struct Tenancy *tenancy;         /* of a vector that lies in memory */
    Value unread;                    /* where a load's lanes lie, while it is put off */
    struct Record *record;           /* of an access that is made together with its neighbours */
} Home;

/* The scratch buffer begins with rows for one instruction's use: for operands, for results, and for SimdRowBases. */
enum { SCRATCH_ROWS = 2 * SIMD_MAX_OPERANDS + 1 };

enum { VECTOR_ALIGNMENT = 64 };

/* A reciprocal with so many bits, rounded up, divides any thread's number exactly. */
enum { ROW_RECIPROCAL_BITS = 20 };

/* The copies of a node are built when something first jumps to them. */
typedef struct NodeCopy {
    const PlanNode *node;
    bool is_full;
} NodeCopy;

/* A fused block's shared memory as variables; see shared_rows.c. */
typedef struct SharedRows {
    unsigned count, element_bytes; /* zeros if it stays in memory */
    uint32_t least_bytes;          /* a launch with less shared memory has to fault */
    Value *variables;
} SharedRows;

typedef struct Emitter {
    const CpuModule *cpu;
    const Ir *ir;
    Plan *plan;
    unsigned width; /* of vectors: a warp, or one of its rows while that is moved alone */
    LLVMTypeRef mask_type, pointer;
    Map tables;

    Value function, block;
    bool has_frames;       /* otherwise gangs never wait, and each is run to its end */
    Value round;           /* NULL unless the runtime schedules the gangs */
    struct Region *region; /* the one that is being built, if the kernel runs in regions */
    Value gang, scratch;
    Value row_reciprocals[2]; /* of the block's x and y, for a warp that spans rows */
    Value block_x;            /* in a run of blocks */
    uint32_t frame_bytes, scratch_bytes;
    SharedRows shared_rows;
    VECTOR(SimdPoint) points;
    VECTOR(SimdSlot) slots;

    /* Control. The arrays have an item for each node. */
    bool has_copies; /* otherwise only nodes that are always full are built for a full gang */
    LLVMBasicBlockRef (*starts)[2], next_gang, gang_ends;
    VECTOR(NodeCopy) unbuilt;
    LLVMBasicBlockRef misaligned[9]; /* where that fault is raised, by the logarithm of the alignment */
    Value *pending, entering, at_barrier, dispatch;

    const PlanNode *node;
    size_t position; /* of the instruction in the node */
    bool is_full;    /* all lanes of the warp are active */
    Value active;

    VECTOR(const Fact *) put_off; /* loads of the node, since anything last wrote to memory */
    unsigned staged_bytes;        /* of the scratch buffer's results, which they may still need */
    VECTOR(Value) prefetched;     /* the pointers of the node's accesses that look ahead */
} Emitter;

static inline bool emit_has_two_copies(const Emitter *emitter, const PlanNode *node)
{
    return emitter->has_copies && !node->is_built_once;
}

/* Otherwise the code is for the few gangs that lack lanes, and need not be quick. */
static inline bool emit_may_have_all_lanes(const Emitter *emitter)
{
    return emitter->is_full || !emit_has_two_copies(emitter, emitter->node);
}

/* Whether other lanes of the warp may still have to come to the node's warp operation. */
static inline bool emit_may_meet(const Emitter *emitter)
{
    return !emitter->is_full && node_may_wait(emitter->node);
}

typedef struct WideKernel {
    Value function; /* void(block, first x, end x) for a run of blocks; or with a program, its `run` */
    Value program;  /* a SimdProgram, or NULL */
    uint32_t frame_bytes;
    uint32_t stack_bytes;
    uint32_t least_shared_bytes; /* 0 unless that memory is kept in variables */
    bool polls, takes_turns;
} WideKernel;

WideKernel emit_kernel(const CpuModule *cpu, Plan *plan);

/* ---- function.c ---- */

/* for (index = first; index < end; index += step), where the first turn is certain. */
typedef struct Counter {
    Value variable, index;
    LLVMBasicBlockRef loop;
} Counter;

/* What is built between these runs for each block of the run. */
Counter begin_blocks(Emitter *emitter);
void end_blocks(const Emitter *emitter, Counter blocks);

/* Loops over the block's gangs by z, y and x. The second function fills in the current gang's head, and returns its
 * lanes, as an i32. */
Counter begin_axis(const Emitter *emitter);
Value describe_gang(const Emitter *emitter, Counter x, Counter y, Counter z);
void end_axis(const Emitter *emitter, Counter counter, unsigned axis);

/* A blend reads what was there, which would otherwise keep the last gang's values alive. */
void emit_forget_variables(const Emitter *emitter, PlanNodes nodes);

/* ---- regions.c ---- */

void emit_regions(Emitter *emitter);
bool region_holds(const struct Region *region, const PlanNode *node);

/* The full gang has finished a turn of the loop that `head` starts, and goes on there once the others have had theirs.
 */
void emit_region_turn(Emitter *emitter, const PlanNode *head);

/* An i1: whether the current gang is the block's first. */
Value emit_is_first_gang(const Emitter *emitter);

/* The gang has come to the current node's barrier. */
void emit_region_end(Emitter *emitter);

/* All lanes of a full gang take this edge of the current node. That may tell that later gangs have nothing to do. */
void emit_region_shortcut(Emitter *emitter, const PlanNode *to);

/* The same for a full gang that parts at the current node, where `taken` go to the first successor. */
void emit_region_boundary(Emitter *emitter, Value taken);

/* ---- shared_rows.c ---- */

SharedRows plan_shared_rows(const Plan *plan);

/* At the start of each block. */
void emit_fresh_shared_rows(Emitter *emitter);

/* False if the access is not one of theirs. */
bool emit_access_of_shared_rows(Emitter *emitter, const Fact *fact);

/* ---- homes.c ---- */

/* Gives each value its home, and sets frame_bytes and scratch_bytes. */
void emit_allocate_homes(Emitter *emitter);

/* Whether the two lie in the same memory, so that neither need be copied to the other. */
bool emit_shares_home(const Emitter *emitter, const Fact *fact, Value other);

/* The cell of a vector that lies in memory; NULL for any other value. */
const Cell *emit_cell_in_memory(const Emitter *emitter, Value scalar);

/* ---- values.c ---- */

Value emit_cell_address(const Emitter *emitter, const Cell *cell);

/* Makes what its cell in memory holds already the result of an instruction of the current node. */
void emit_define_in_place(Emitter *emitter, const Fact *fact);

Wide wide_of(Emitter *emitter, Value scalar);
Value wide_vector(Emitter *emitter, Wide wide);
Value wide_bits(Emitter *emitter, Wide wide);

static inline Wide wide_varying(Value vector)
{
    return (Wide){{SHAPE_VARYING}, .vector = vector};
}

static inline Wide wide_uniform(Value value)
{
    return (Wide){{SHAPE_UNIFORM, .base_bits = UINT64_MAX}, .base = value};
}

static inline Value vector_of(Emitter *emitter, Value scalar)
{
    return wide_vector(emitter, wide_of(emitter, scalar));
}

/* With a mask, the other lanes keep what they had. */
void emit_write(Emitter *emitter, const Fact *fact, Wide value, Value mask);

/* Makes `value` the result of an instruction of the current node. */
void emit_define(Emitter *emitter, const Fact *fact, Wide value);

/* A vector of the lanes' type, or a structure of those. */
LLVMTypeRef emit_vector_type(const Emitter *emitter, LLVMTypeRef scalar);
Value emit_lane_of(const Emitter *emitter, Value vector, Value lane); /* modulo a warp */
Value emit_highest_active_lane(const Emitter *emitter, Value vector);
Value emit_splat(const Emitter *emitter, Value scalar);
Value emit_mask_to_vector(const Emitter *emitter, Value mask);
Value emit_pick(const Emitter *emitter, Value a, Value b, const unsigned *indices, unsigned count);

/* In memory, each element has a power of two of whole bytes. */
LLVMTypeRef emit_stored_type(const Emitter *emitter, LLVMTypeRef type);
unsigned emit_stored_bytes(const Emitter *emitter, LLVMTypeRef type);
unsigned emit_stored_alignment(const Emitter *emitter, LLVMTypeRef type);
Value emit_load_padded(const Emitter *emitter, LLVMTypeRef type, Value pointer);
void emit_store_padded(const Emitter *emitter, Value value, Value pointer);

/* Constant data; equal tables are one. */
Value emit_table(Emitter *emitter, const void *data, size_t size);

static inline Value emit_field(const Emitter *emitter, Value structure, size_t offset)
{
    return ir_offset(emitter->ir, structure, ir_i64(emitter->ir, (int64_t)offset));
}

static inline void emit_set(const Emitter *emitter, Value value, Value variable)
{
    LLVMBuildStore(emitter->ir->builder, value, variable);
}

/* The 32-bit members of the current SimdGang. */
#define GANG_LOAD(emitter, member)                                                                                     \
    ir_load((emitter)->ir, (emitter)->ir->i32, emit_field(emitter, (emitter)->gang, offsetof(SimdGang, member)), 4)
#define GANG_STORE(emitter, member, value)                                                                             \
    ir_store((emitter)->ir, ir_resize((emitter)->ir, value, (emitter)->ir->i32, false),                                \
             emit_field(emitter, (emitter)->gang, offsetof(SimdGang, member)), 4)

static inline Value emit_scratch_row(const Emitter *emitter, size_t row)
{
    return emit_field(emitter, emitter->scratch, row * sizeof(SimdRow));
}

/* Loads the pointer at that offset of SimdRuntime; and calls one that returns nothing. */
Value emit_runtime_member(const Ir *ir, Value block, size_t offset);
void emit_call_pointer(const Ir *ir, Value function, Value *arguments, unsigned count);

/* Of two conditions, either of which may be NULL for true. */
static inline Value both(const Ir *ir, Value a, Value b)
{
    return a && b ? ir_and(ir, a, b) : a ? a : b;
}

/* A branch whose first way is taken so many times for each time that the second is. */
typedef enum Odds { OFTEN = 4, MOSTLY = 20, NEARLY_ALWAYS = 1000 } Odds;
void emit_weighted_branch(const Emitter *emitter, Value condition, LLVMBasicBlockRef usual, LLVMBasicBlockRef rare,
                          Odds odds);

static inline void emit_likely_branch(const Emitter *emitter, Value condition, LLVMBasicBlockRef usual,
                                      LLVMBasicBlockRef rare)
{
    emit_weighted_branch(emitter, condition, usual, rare, NEARLY_ALWAYS);
}

/* ---- The instructions ---- */

void emit_instruction(Emitter *emitter, const Fact *fact);

/* Adds to a predicate's vector what a few scalar operations tell of it, as they do of `i < n`. */
void emit_bound_check(Emitter *emitter, Value instruction, const Wide *operands, Wide *result);

/* For a conversion of these quotients that ends a division of integers by one divisor, a quicker way; or NULL. */
Value emit_shared_division(Emitter *emitter, Value conversion, Value quotients);

/* A load, a store or an atomic operation. */
void emit_access(Emitter *emitter, const Fact *fact);

/* A vector takes several registers, so a load is put off until an instruction needs it or may write to memory. The
 * first function makes those that cannot wait beyond the instruction, and the second all. */
void emit_loads_before(Emitter *emitter, Value instruction);
void emit_remaining_loads(Emitter *emitter);

/* The calls of CHECK_ACCESS_NAME and CHECK_MEETING_NAME. */
void emit_access_check(Emitter *emitter, Value call);
void emit_meeting_check(Emitter *emitter, Value call);

/* Faults if an active lane's address is misaligned. */
void emit_alignment_test(Emitter *emitter, const Fact *access);

/* Any instruction, for each active lane in turn. */
Wide emit_lane_by_lane(Emitter *emitter, Value instruction);

/* The instruction for one lane, an i32; NULL will do if every operand is uniform. */
Value emit_scalar(Emitter *emitter, Value instruction, Value *operands, Value lane);

/* A value's lanes in memory, where a loop can pick one; or the value itself, if it is uniform. */
typedef struct Column {
    LLVMTypeRef type;
    Value memory, uniform;
} Column;

/* The first holds a value of the scalar kernel; the second is empty, for values of a type. */
Column column_of(Emitter *emitter, Value scalar);
Column column_for(const Emitter *emitter, LLVMTypeRef scalar);
Value column_read(const Emitter *emitter, Column column, Value lane);
void column_write(const Emitter *emitter, Column column, Value lane, Value value);
Value column_vector(const Emitter *emitter, Column column);

/* What is built between these runs for each active lane. */
typedef struct LaneLoop {
    Value lane, remaining;
    LLVMBasicBlockRef start;
} LaneLoop;

LaneLoop begin_lanes(const Emitter *emitter);
void end_lanes(const Emitter *emitter, LaneLoop loop);

Wide emit_atomic_update(Emitter *emitter, Value update);

/* What an atomicrmw stores; NULL for an operation that is too rare to spell out. */
Value emit_updated(const Ir *ir, LLVMAtomicRMWBinOp operation, Value old, Value operand);

/* All instructions of a node that retries. */
void emit_retry_loop(Emitter *emitter);

/* Along an axis, as the gangs see it. */
Value emit_block_size(const Emitter *emitter, unsigned axis);

/* The value of a special register. */
Wide emit_special(Emitter *emitter, const Fact *fact);

/* The address of the block's shared window, and of lane 0's local one. */
Value emit_window(const Emitter *emitter, unsigned space);
Value emit_window_address(const Emitter *emitter, unsigned space, Value offset);

/* The start of a node that polls or has a wait. */
void emit_wait(Emitter *emitter);
/* At the end of a node that may enter a polling loop, whose first turn is then no sign of being stuck. */
void emit_before_polling(Emitter *emitter);

/* Leaves the active lanes waiting at a new point, and goes on with others. The builder is left where they resume. */
void emit_park(Emitter *emitter, SimdWait wait, unsigned operand_count);

/* Starts the code that a gang with this `resume` goes on at. */
void emit_resume_here(Emitter *emitter, uint32_t resume);

/* Jumps to the first node with these lanes. */
void emit_enter(Emitter *emitter, Value lanes);

/* A region's first node, from after its barrier. `lanes` is NULL for a full gang. */
void emit_after_barrier(Emitter *emitter, const PlanNode *node, Value lanes);

/* Where a full gang goes to run the node. */
LLVMBasicBlockRef emit_full_start(Emitter *emitter, const PlanNode *node);

/* Builds all copies that have been jumped to, and those that they jump to. */
void emit_reached_nodes(Emitter *emitter);

/* ---- The host's codegen/vectors.c ---- */

/* values[lanes[i]] for each i, of 32 i32s; NULL if the processor has no instruction for it. */
Value emit_native_permute(const Emitter *emitter, Value values, Value lanes);

/* 1 / sqrt(x) of 32 floats, each step rounded to nearest; NULL if the plain operations are as quick. */
Value emit_native_reciprocal_root(const Emitter *emitter, Value x);

bool emit_has_mask_registers(const Emitter *emitter);
bool emit_has_two_source_permutes(const Emitter *emitter);             /* of any words of two whole vectors */
bool emit_has_gathers(const Emitter *emitter, unsigned element_bytes); /* and scatters */
bool emit_has_masked_moves(const Emitter *emitter, unsigned element_bytes);

#endif
