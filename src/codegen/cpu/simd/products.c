/* Fuses the matrix products of a straight run of code into one call. A kernel multiplies each fragment of A by several
 * of B, and adds several products to each C. One call converts each fragment once, and keeps each sum in registers from
 * its first product to its last.
 *
 * A product depends on nothing but its operands, so it may be put off. A run grows until something else needs one of
 * its results or a limit is met, and the fused call stands there. */
#include "codegen/cpu/simd/plan.h"
#include "target/abi/cpu_warp_routines.h"

/* The operands of WARP_ROUTINE_MULTIPLY: the form, the sums, and then those of each step. */
enum { FIRST_SUM = 1, SUMS = 4, FIRST_FACTOR = FIRST_SUM + SUMS, FACTORS_OF_STEP = 3 };
enum { MAX_CHAINS = SIMD_MAX_OPERANDS / SUMS };

typedef VECTOR(Value) RunValues;

typedef struct Chain {
    WarpChain rows;
    Value last; /* its last product so far */
} Chain;

typedef struct ProductRun {
    Arena *arena;
    const Ir *ir;
    Scalar *scalar;
    Chain chains[MAX_CHAINS];
    RunValues operands;
    RunValues members; /* the products, with the extractions and casts of their results, in order */
    Map is_member;
    unsigned product_count;
    WarpProducts head; /* without its chains */
} ProductRun;

static bool is_product(Value value)
{
    return LLVMIsACallInst(value) && cpu_routine_of(LLVMGetCalledValue(value)) == WARP_ROUTINE_MULTIPLY &&
           LLVMIsAConstantInt(LLVMGetOperand(value, 0));
}

static uint32_t form_of(Value product)
{
    return (uint32_t)LLVMConstIntGetZExtValue(LLVMGetOperand(product, 0));
}

static bool is_member(const ProductRun *run, Value value)
{
    return map_get_pointer(&run->is_member, value) != NULL;
}

static void add_member(ProductRun *run, Value value)
{
    map_put_pointer(&run->is_member, run->arena, value, value);
    VECTOR_PUSH(run->arena, run->members, value);
}

static bool uses_run(const ProductRun *run, Value instruction, unsigned first_operand)
{
    for (unsigned i = first_operand; run->members.count && i < simd_operand_count(instruction); i++)
        if (is_member(run, LLVMGetOperand(instruction, i)))
            return true;
    return false;
}

/* ---- Growing ---- */

static uint8_t place_of_operand(ProductRun *run, Value operand)
{
    size_t place = 0;
    while (LLVMIsABitCastInst(operand) && LLVMTypeOf(LLVMGetOperand(operand, 0)) == run->ir->f32)
        operand = LLVMGetOperand(operand, 0); /* a cast would be one more copy of the row */
    while (place < run->operands.count && run->operands.items[place] != operand)
        place++;
    if (place == run->operands.count)
        VECTOR_PUSH(run->arena, run->operands, operand);
    return (uint8_t)place;
}

static uint8_t place_of_b(ProductRun *run, Value operand)
{
    uint8_t row = place_of_operand(run, operand), place = 0;
    while (place < run->head.b_count && run->head.b[place] != row)
        place++;
    run->head.b[place] = row;
    run->head.b_count = MAX(run->head.b_count, place + 1);
    return place;
}

static bool has_one_use(Value value)
{
    return LLVMGetFirstUse(value) && !LLVMGetNextUse(LLVMGetFirstUse(value));
}

/* The product whose result number `index` the sum is, if nothing else wants that; otherwise NULL. */
static Value product_behind(Value sum, unsigned index)
{
    while (LLVMIsABitCastInst(sum) && has_one_use(sum))
        sum = LLVMGetOperand(sum, 0);
    if (!LLVMIsAExtractValueInst(sum) || *LLVMGetIndices(sum) != index || !has_one_use(sum))
        return NULL;
    unsigned extractions = 0;
    for (LLVMUseRef use = LLVMGetFirstUse(LLVMGetOperand(sum, 0)); use; use = LLVMGetNextUse(use))
        extractions++;
    return extractions == SUMS ? LLVMGetOperand(sum, 0) : NULL;
}

/* The product whose results are this one's sums and nothing else; or NULL. */
static Value product_before(Value product)
{
    Value before = product_behind(LLVMGetOperand(product, FIRST_SUM), 0);
    for (unsigned i = 1; before && i < SUMS; i++)
        if (product_behind(LLVMGetOperand(product, FIRST_SUM + i), i) != before)
            return NULL;
    return before && is_product(before) ? before : NULL;
}

/* The chain that the product goes on with, or a new one; NULL if it needs the run's results in any other way. */
static Chain *chain_for(ProductRun *run, Value product)
{
    if (!uses_run(run, product, FIRST_SUM))
        return run->head.chain_count < MAX_CHAINS ? &run->chains[run->head.chain_count] : NULL;
    Value before = product_before(product);
    for (Chain *chain = run->chains; before && chain < run->chains + run->head.chain_count; chain++)
        if (chain->last == before && !uses_run(run, product, FIRST_FACTOR))
            return chain;
    return NULL;
}

static bool add_product(ProductRun *run, Value product)
{
    uint32_t form = form_of(product), steps = form & WARP_FORM_COUNT_MASK;
    uint8_t a_format = form >> WARP_FORM_A_SHIFT, b_format = form >> WARP_FORM_B_SHIFT;
    Chain *chain = chain_for(run, product);
    if (!chain || chain->rows.step_count + steps > WARP_MAX_CHAIN_STEPS ||
        run->head.b_count + steps > WARP_MAX_B_REGISTERS ||
        run->operands.count + simd_operand_count(product) > SIMD_MAX_OPERANDS ||
        (run->product_count && (a_format != run->head.a_format || b_format != run->head.b_format)))
        return false;
    run->head.a_format = a_format;
    run->head.b_format = b_format;
    run->head.chain_count += !chain->last;
    for (unsigned i = 0; !chain->last && i < SUMS; i++)
        chain->rows.c[i] = place_of_operand(run, LLVMGetOperand(product, FIRST_SUM + i));
    for (unsigned at = FIRST_FACTOR; at < FIRST_FACTOR + steps * FACTORS_OF_STEP; at += FACTORS_OF_STEP) {
        uint8_t step = chain->rows.step_count++;
        chain->rows.a[step][0] = place_of_operand(run, LLVMGetOperand(product, at));
        chain->rows.a[step][1] = place_of_operand(run, LLVMGetOperand(product, at + 1));
        chain->rows.b[step] = place_of_b(run, LLVMGetOperand(product, at + 2));
    }
    chain->last = product;
    run->product_count++;
    add_member(run, product);
    return true;
}

/* ---- Fusing ---- */

/* Keeps the order of chains that have the same A, and puts them side by side. */
static void sort_chains(ProductRun *run)
{
    for (size_t i = 1; i < run->head.chain_count; i++) {
        Chain chain = run->chains[i];
        size_t at = i;
        for (; at > 0 && memcmp(run->chains[at - 1].rows.a, chain.rows.a, sizeof chain.rows.a) > 0; at--)
            run->chains[at] = run->chains[at - 1];
        run->chains[at] = chain;
    }
}

static Value call_routine(ProductRun *run)
{
    const Ir *ir = run->ir;
    unsigned chain_count = run->head.chain_count;
    const char *name =
        arena_printf(run->arena, "gpulink.simd.products.%s.%u.%u",
                     LLVMGetValueName2(run->scalar->function, &(size_t){0}), run->scalar->fused_calls++, chain_count);
    Value call = ir_call(ir, name, LLVMArrayType2(ir->i32, (uint64_t)chain_count * SUMS), run->operands.items,
                         (unsigned)run->operands.count);
    ir_add_text_attribute(LLVMGetCalledValue(call), "gpulink-warp-routine",
                          arena_printf(run->arena, "%d", WARP_ROUTINE_MULTIPLY));
    size_t size = sizeof(WarpProducts) + chain_count * sizeof(WarpChain);
    WarpProducts *table = (WarpProducts *)ARENA_ARRAY(run->arena, uint8_t, size);
    *table = run->head;
    for (unsigned i = 0; i < chain_count; i++)
        table->chains[i] = run->chains[i].rows;
    Bytes bytes = {(const uint8_t *)table, size};
    map_put_pointer(&run->scalar->products, run->arena, call, arena_copy(run->arena, &bytes, sizeof bytes));
    return call;
}

static void fuse(ProductRun *run, Value before)
{
    const Ir *ir = run->ir;
    sort_chains(run);
    LLVMPositionBuilderBefore(ir->builder, before);
    Value call = call_routine(run);
    for (unsigned i = 0; i < run->head.chain_count; i++)
        for (LLVMUseRef use = LLVMGetFirstUse(run->chains[i].last); use; use = LLVMGetNextUse(use)) {
            Value old = LLVMGetUser(use);
            LLVMReplaceAllUsesWith(old, LLVMBuildExtractValue(ir->builder, call, i * SUMS + *LLVMGetIndices(old), ""));
        }
    for (size_t i = run->members.count; i-- > 0;)
        if (!LLVMGetFirstUse(run->members.items[i])) {
            LLVMInstructionEraseFromParent(run->members.items[i]);
            run->members.items[i] = NULL;
        }
    VECTOR_EACH (cast, run->members)
        if (*cast) {
            LLVMInstructionRemoveFromParent(*cast);
            LLVMInsertIntoBuilder(ir->builder, *cast);
        }
}

/* ---- Joining runs across blocks ---- */

static void move_before(const Ir *ir, Value instruction, Value place)
{
    LLVMInstructionRemoveFromParent(instruction);
    LLVMPositionBuilderBefore(ir->builder, place);
    LLVMInsertIntoBuilder(ir->builder, instruction);
}

/* Moves what gives the product its sums to just before it. */
static void pull_sums(const Ir *ir, Value product, Value before)
{
    Value first_cast = product;
    for (unsigned i = 0; i < SUMS; i++)
        for (Value sum = LLVMGetOperand(product, FIRST_SUM + i); LLVMIsABitCastInst(sum);
             sum = LLVMGetOperand(sum, 0)) {
            move_before(ir, sum, first_cast);
            first_cast = sum;
        }
    move_before(ir, before, first_cast);
    for (unsigned i = 0; i < SUMS; i++)
        move_before(ir, simd_without_bitcasts(LLVMGetOperand(product, FIRST_SUM + i)), first_cast);
}

/* A pipelined loop does half of its products, starts the next copies, and does the rest. For so short a chain, it takes
 * less to keep the first half's factors than to load and store the sums twice. */
static void join_short_chain(const Ir *ir, Value last)
{
    enum { MAX_STEPS = 4 };
    unsigned steps = 0;
    bool is_apart = false;
    for (Value product = last; product && steps <= MAX_STEPS; product = product_before(product)) {
        steps += form_of(product) & WARP_FORM_COUNT_MASK;
        is_apart |= LLVMGetInstructionParent(product) != LLVMGetInstructionParent(last);
    }
    for (Value product = last, before; is_apart && steps <= MAX_STEPS && (before = product_before(product));
         product = before)
        pull_sums(ir, product, before);
}

/* ---- The whole kernel ---- */

/* Operands that were kept over a barrier would take room in the frame. A thread that exits must have done its part. */
static bool ends_run(Value instruction)
{
    Placeholder placeholder = placeholder_called_by(instruction);
    return placeholder == PLACEHOLDER_BARRIER_SYNC || placeholder == PLACEHOLDER_EXIT;
}

/* Nothing before `next` uses a result. */
static void end_run(ProductRun *run, Value next)
{
    if (run->product_count)
        fuse(run, next);
    *run = (ProductRun){run->arena, run->ir, run->scalar};
}

void simd_fuse_products(Arena *arena, const Ir *ir, Scalar *scalar)
{
    EACH_INSTRUCTION (at, scalar->function)
        if (is_product(at))
            join_short_chain(ir, at);
    ProductRun run = {arena, ir, scalar};
    EACH_INSTRUCTION (at, scalar->function) {
        if (is_product(at)) {
            if (add_product(&run, at))
                continue;
            end_run(&run, at);
            add_product(&run, at);
        } else if (uses_run(&run, at, 0) && (LLVMIsAExtractValueInst(at) || LLVMIsABitCastInst(at))) {
            add_member(&run, at);
        } else if (uses_run(&run, at, 0) || (run.product_count && (LLVMIsATerminatorInst(at) || ends_run(at)))) {
            end_run(&run, at);
        }
    }
    EACH_INSTRUCTION (at, scalar->function)
        if (LLVMIsABitCastInst(at) && !LLVMGetFirstUse(at))
            LLVMInstructionEraseFromParent(at);
}

Value simd_sum_replaced_by(const Scalar *scalar, Value result)
{
    Value call = LLVMIsAExtractValueInst(result) ? LLVMGetOperand(result, 0) : NULL;
    const Bytes *table = call ? map_get_pointer(&scalar->products, call) : NULL;
    if (!table)
        return NULL;
    const WarpProducts *products = (const WarpProducts *)table->data;
    unsigned index = *LLVMGetIndices(result), sum = products->chains[index / SUMS].c[index % SUMS], readers = 0;
    for (const WarpChain *chain = products->chains; chain < products->chains + products->chain_count; chain++) {
        for (unsigned i = 0; i < SUMS; i++)
            readers += chain->c[i] == sum;
        for (unsigned step = 0; step < chain->step_count; step++)
            readers += chain->a[step][0] == sum || chain->a[step][1] == sum || products->b[chain->b[step]] == sum;
    }
    return readers == 1 ? LLVMGetOperand(call, sum) : NULL;
}
