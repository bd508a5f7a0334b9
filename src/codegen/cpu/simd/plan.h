/* What is worked out about a scalar kernel before it is widened: the order of its code, where lanes can be waiting,
 * and how each value differs from lane to lane.
 *
 * A gang runs one node at a time, for the lanes that are at it, and always takes the lowest node that has any. The
 * nodes where its other lanes may be pending meanwhile are that node's frontier. A write needs a mask only if the
 * value is live in the frontier, and only such a write makes a value vary that otherwise would not. */
#ifndef GPULINK_CODEGEN_CPU_SIMD_PLAN_H
#define GPULINK_CODEGEN_CPU_SIMD_PLAN_H

#include "base/map.h"
#include "codegen/cpu/cpu.h"
#include "target/abi/cpu_simd.h"

/* ---- The scalar kernel ---- */

/* A kernel with its calls inlined. Its only pointer operations are loads, stores, atomics, casts to and from integers,
 * and those that move or compare a pointer, so a pointer can be widened as an integer. */
typedef struct Scalar {
    Value function;
    size_t size; /* in instructions */
    uint32_t local_bytes;
    bool interleaves_locals; /* word by word; otherwise each thread's lie together */
    bool reads_rows;         /* it reads the thread's y or z */
    bool plain_barriers;     /* each of them is barrier 0, for all threads */
    bool prints;             /* then its blocks had better not be interleaved */
    Map products;            /* the WarpProducts of each fused call, as Bytes */
    unsigned fused_calls;
    unsigned strands; /* so many neighbouring lanes are one thread; see strands.c */
    Map strand_steps; /* an int64_t for some accesses: each strand's address is so far beyond the one before */
    VECTOR(Bytes) checked_accesses; /* the HookedAccesses that calls of CHECK_ACCESS_NAME give the numbers of */
    Map aligned_accesses;           /* whose alignment needs no test; this and the next are for an inner form */
    Map exact_extensions;           /* of 32-bit indices that stay MAX_EXACT_STEP away from wrapping; see inner.h */
} Scalar;

enum { LOCAL_WORD_BYTES = 4, MAX_EXACT_STEP = 1 << 20 };

/* From one thread's local memory to the next one's. */
static inline uint32_t simd_local_stride(const Scalar *scalar)
{
    return scalar->interleaves_locals ? LOCAL_WORD_BYTES : scalar->local_bytes;
}

static inline int64_t simd_strand_step(const Scalar *scalar, Value access)
{
    const int64_t *step = map_get_pointer(&scalar->strand_steps, access);
    return step ? *step : 0;
}

/* Calls that give the generic address of a window, as an i64. */
#define SHARED_WINDOW_NAME "gpulink.simd.shared"
#define LOCAL_WINDOW_NAME "gpulink.simd.local"

/* What checked wide code has in place of hooks. Both start with the warp's number and how many barriers it has passed.
 * The first goes on with (constant number, address, values that it writes...), and the second with (constant whether it
 * orders memory). */
#define CHECK_ACCESS_NAME "gpulink.simd.check.access"
#define CHECK_MEETING_NAME "gpulink.simd.check.meeting"

/* Each returns why the kernel cannot be widened, or NULL. The first is for a kernel that still has its calls. */
const char *simd_check_calls(Arena *arena, Value kernel, size_t *inlined_size);
const char *simd_prepare(Arena *arena, const Ir *ir, Scalar *scalar);

/* Loops get one latch, and values leave them through phis, so that only those phis need blending. */
#define SHAPING_PASSES "adce,lower-switch,unreachableblockelim,loop-simplify,lcssa"

/* Takes each aggregate apart where it is made, so that none is live from one node to another. */
void simd_split_aggregates(Arena *arena, const Ir *ir, Value function);
bool simd_is_aggregate(Value value);

/* Turns branches round a little arithmetic into selects. Returns whether there were any. */
bool simd_flatten_short_branches(const Ir *ir, Value function);

void simd_dispatch_indirect_calls(Arena *arena, const Ir *ir);
void simd_fuse_products(Arena *arena, const Ir *ir, Scalar *scalar);
/* For a result of a fused call, the sum that it goes on from, if the call needs that for nothing else; or NULL. */
Value simd_sum_replaced_by(const Scalar *scalar, Value result);
void simd_flatten_pointers(const Ir *ir, Scalar *scalar);
void simd_split_into_strands(Arena *arena, const Ir *ir, Scalar *scalar);
void simd_interleave_locals(Arena *arena, const Ir *ir, Scalar *scalar);

/* Casts between a pointer and the integer that stands for it, which build no constant expression. */
Value simd_address_of(const Ir *ir, Value pointer);
Value simd_pointer_from(const Ir *ir, Value address, LLVMTypeRef type);

/* What an address is a constant `offset` from. */
Value simd_root_of(Value pointer, int64_t *offset);

static inline Value simd_without_bitcasts(Value value)
{
    while (LLVMIsABitCastInst(value))
        value = LLVMGetOperand(value, 0);
    return value;
}

/* "" for a value that is no direct call. */
const char *simd_callee_name(Value value);

/* The integer that stands for a pointer; any other type itself. */
LLVMTypeRef simd_lane_type(const Ir *ir, LLVMTypeRef type);

/* Whether a call is of an intrinsic that takes vectors too. */
bool simd_has_vector_form(Value call);

/* A division by what may be zero. */
bool simd_may_trap(Value instruction);

/* Or may have any other effect. */
bool simd_touches_memory(Value instruction);

/* It has no effect but its result, and no other thread is watching what it may load. */
bool simd_only_reads(Value instruction);

/* A call of CHECK_ACCESS_NAME or CHECK_MEETING_NAME. */
bool simd_tells_checker(Value instruction);

/* False for a call that names the thread that makes it, lets other blocks run, or is not known. */
bool simd_is_self_contained(Value instruction);

/* The offset of the parameter that it loads, or -1. */
int64_t simd_parameter_loaded_by(const Ir *ir, Value load, uint32_t parameter_bytes);

/* The first takes in generic addresses. */
bool simd_accesses_global_memory(Value instruction);
bool simd_accesses_shared_memory(Value instruction);

/* Of any instruction but a phi or the call of a warp routine. */
enum { MAX_OPERANDS = 8 };

/* Without the callee of a call. */
static inline unsigned simd_operand_count(Value instruction)
{
    return LLVMIsACallInst(instruction) ? LLVMGetNumArgOperands(instruction)
                                        : (unsigned)LLVMGetNumOperands(instruction);
}

/* ---- Shapes ---- */

typedef enum LaneShapeKind {
    SHAPE_UNKNOWN,
    SHAPE_UNIFORM,  /* base */
    SHAPE_AFFINE,   /* base + steps[lane] */
    SHAPE_EXTENDED, /* base + scale * (index + steps[lane]), where the inner sum wraps at 32 bits */
    SHAPE_BY_ROW,   /* one of the above, with a base and an index for each row of the block that the warp spans */
    SHAPE_VARYING
} LaneShapeKind;

typedef struct LaneShape {
    LaneShapeKind kind;
    bool is_signed;     /* how the inner sum is extended */
    uint64_t base_bits; /* those that may be set in the base */
    int64_t scale;
    const int64_t *steps; /* equal steps are the same array */
    LaneShapeKind row_kind;
} LaneShape;

static inline LaneShape shape_in_row(LaneShape shape)
{
    if (shape.kind == SHAPE_BY_ROW)
        shape.kind = shape.row_kind;
    return shape;
}

/* Then the steps are the lanes' values. */
static inline bool shape_is_constant(LaneShape shape)
{
    return shape.kind == SHAPE_AFFINE && shape.base_bits == 0;
}

/* ---- The graph ---- */

typedef VECTOR(struct PlanNode *) PlanNodes;

/* root + offset must be a multiple of `alignment`. With an alignment of 0 there is no test, and a root may be NULL. */
typedef struct AlignmentTest {
    Value root;
    uint32_t offset, alignment;
} AlignmentTest;

/* An instruction, and what is known of its result. */
typedef struct Fact {
    Value value;
    struct PlanNode *node;
    size_t position;    /* among the node's instructions */
    size_t number;      /* among all values, in the order of lists of live ones */
    LaneShape computed; /* as the instruction gives it */
    LaneShape shape;    /* as its users see it */
    bool is_variable;   /* it is a phi, or is used in another node */
    bool is_blended;    /* some write of it must spare other lanes */
    bool may_be_late;   /* it is an atomic addition that may be made at any time before the launch ends */
    bool in_frame;      /* it is live at a point where gangs wait */
    bool is_common;     /* it is live there, but the same in all gangs, and so is kept once */
    struct Residue *residue;
    AlignmentTest test;  /* before an access */
    PlanNodes tested_in; /* as the root of such a test */
    unsigned mark;
    struct Home *home; /* the emitter's */
} Fact;

/* Straight code. Only its start can be a place to wait. */
typedef struct PlanNode {
    LLVMBasicBlockRef block;
    VECTOR(Fact *) phis, instructions; /* without the terminator */
    Value terminator;                  /* NULL if the block goes on in the next node */
    Value wait;                        /* the first instruction, if that may have to wait */
    bool polls;                        /* it heads a loop that may be waiting for another thread */
    bool polls_in_place;               /* and reads the same address on every turn, so it probably is */
    bool retries;       /* it is a loop that tries a cmpxchg until that succeeds; the edge back is left out */
    bool takes_turns;   /* it heads a loop after each turn of which a full gang lets the block's others have theirs */
    bool is_built_once; /* for any lanes, since a copy for a full gang would hardly be quicker */
    bool only_exits;    /* lanes that are bound here can simply be dropped */
    struct PlanNode *successors[2];
    unsigned successor_count;
    PlanNodes predecessors;
    struct PlanNode *dominator;
    size_t order;
    unsigned mark;
    VECTOR(Fact *) live; /* at its start, with its phis */

    PlanNodes frontier; /* at its start, in order */
    bool diverges;      /* its lanes may take different branches */
    bool may_be_split;  /* lanes of the warp may be in other gangs */
    bool may_have_gaps; /* the gang may have fewer lanes than a warp */
} PlanNode;

/* The blocks that one form of a kernel serves. A gang always starts as a whole warp. */
typedef struct Variant {
    unsigned row_lanes; /* WARP_SIZE if no warp spans rows; the length of a row, if it is 16 or 8; else ANY_ROWS */
    bool starts_full;
    uint32_t row_limit;   /* above every x */
    bool is_one_gang;     /* only for analysis: the whole block is taken as one gang, so uniform means common to it */
    bool compares_blocks; /* only for analysis: uniform means the same in all blocks, for a given thread */
    bool is_fused;        /* one warp stands for the block; see fusion.c */
} Variant;

enum { ANY_ROWS = 1, HALF_WARP = 16, QUARTER_WARP = 8, MAX_ROWS = 4 };

typedef struct Plan {
    Arena *arena;
    const Ir *ir;
    const Scalar *scalar;
    Variant variant;
    PlanNodes nodes; /* in order */
    Map facts, steps;
    size_t value_count;
    unsigned mark;
    const struct Plan *of_block; /* the plan of the block as one gang, if the kernel runs in regions; else NULL */
} Plan;

static inline bool plan_spans_rows(const Plan *plan)
{
    return plan->variant.row_lanes < WARP_SIZE;
}

/* Of a value whose shape is SHAPE_BY_ROW. */
static inline unsigned plan_rows(const Plan *plan)
{
    return WARP_SIZE / plan->variant.row_lanes;
}

/* How many bases a value has. */
static inline unsigned plan_rows_of(const Plan *plan, LaneShape shape)
{
    return shape.kind == SHAPE_BY_ROW ? plan_rows(plan) : 1;
}

/* Fills in the nodes, their order and their live values. */
void plan_build_graph(Plan *plan);
/* Decides what is tested before each access, so that a misaligned one faults. It comes before liveness. */
void plan_alignment_tests(Plan *plan);

/* Fills in frontiers and shapes. Gives up, with false, if a frontier grows too large. */
bool plan_analyse(Plan *plan);

/* Sets may_be_late, and returns whether there is any such value. */
bool plan_find_late_sums(Plan *plan);

/* Sets takes_turns, and returns whether there is any such loop. */
bool plan_find_long_strides(Plan *plan);

/* Whether its nodes are few enough to be built twice, for a full gang and for any. */
bool plan_has_copies(const Plan *plan);

/* Sets of_block, and finds the common values, if all threads of a block go from one barrier to the next together. */
void plan_find_regions(Plan *plan);

/* NULL for a constant. */
static inline Fact *plan_fact(const Plan *plan, Value value)
{
    return LLVMIsAInstruction(value) ? map_get_pointer(&plan->facts, value) : NULL;
}

/* Sets the mark of each value that is live in one of `nodes`, or in `other`, to the plan's new mark. */
void plan_mark_live(Plan *plan, PlanNodes nodes, const PlanNode *other);

bool fact_is_live_at(const Fact *fact, const PlanNode *node);

/* The value that a phi takes on the way from a node. */
Value plan_incoming(Value phi, const PlanNode *from);

/* Whether gangs may stop at its start, and whether they always do. */
bool node_may_wait(const PlanNode *node);
bool node_always_waits(const PlanNode *node);

/* A region is the code that can be reached from a barrier, or from the kernel's start, up to the next barriers. */
static inline bool node_starts_region(const PlanNode *node)
{
    return node->order == 0 || node_always_waits(node);
}

/* The frontier once the node is past its wait. */
static inline PlanNodes node_body_frontier(const PlanNode *node)
{
    return node_always_waits(node) ? (PlanNodes){0} : node->frontier;
}

static inline bool node_is_full(const PlanNode *node)
{
    return !node->may_have_gaps && !node->may_be_split && node->frontier.count == 0;
}

/* Where lanes may be pending once some have gone to `targets`, in order. `last` gets the number of nodes among which
 * the lowest with lanes must be, or 0 if none need have any. */
PlanNodes plan_pending_after(const Plan *plan, PlanNodes frontier, PlanNode *const *targets, unsigned count,
                             size_t *last);

bool nodes_contain(PlanNodes nodes, const PlanNode *node);

LaneShape shape_of(const Plan *plan, Value value);
LaneShape shape_of_result(Plan *plan, const Fact *fact);

/* The shape of a phi that had `old` and now also takes `incoming`. */
LaneShape shape_meet(LaneShape old, LaneShape incoming);

/* Steps of 0, stride, 2 * stride and so on. */
const int64_t *shape_stride(Plan *plan, int64_t stride);

/* The steps as a constant vector. */
Value shape_steps_vector(const int64_t *steps, LLVMTypeRef element);

/* Builds the same operation as an instruction that is no call, access or phi, on scalars or on vectors. */
Value simd_build_operation(const Ir *ir, Value instruction, Value *operands, LLVMTypeRef result);

#endif
