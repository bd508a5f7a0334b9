/* Asynchronous copies. Each is done on the spot, which PTX allows, so waiting matters only to the checker. */
#include "codegen/lower/cluster.h"
#include "codegen/lower/marks.h"
#include "codegen/lower/memory.h"
#include "codegen/lower/tensor_copy.h"

enum { BULK_ALIGNMENT = 16 };

/* for (index = 0; index < end; index += step), on i32. */
typedef struct Loop {
    Value index, counter, end;
    unsigned step;
    LLVMBasicBlockRef start, after;
} Loop;

static Loop begin_loop(const Ir *ir, Value end, unsigned step)
{
    Loop loop = {.counter = ir_variable(ir, ir->i32), .end = end, .step = step};
    ir_store(ir, ir_i32(ir, 0), loop.counter, 4);
    loop.after = ir_if(ir, ir_compare_with(ir, LLVMIntNE, end, 0));
    loop.start = ir_do(ir);
    loop.index = ir_load(ir, ir->i32, loop.counter, 4);
    return loop;
}

static void end_loop(const Ir *ir, const Loop *loop)
{
    Value next = ir_add_by(ir, loop->index, loop->step);
    ir_store(ir, next, loop->counter, 4);
    ir_while(ir, loop->start, ir_compare(ir, LLVMIntULT, next, loop->end));
    ir_continue_in(ir, loop->after);
}

/* Up to 16 bytes, aligned to their size. A NULL source gives zeros. */
static void copy_words(const Ir *ir, Value to, Value from, unsigned bytes)
{
    Value words[BULK_ALIGNMENT / 4];
    for (unsigned at = 0; at < bytes; at += 4)
        words[at / 4] = from ? ir_load(ir, ir->i32, pointer_plus(ir, from, at), at ? at & -at : bytes) : ir_i32(ir, 0);
    for (unsigned at = 0; at < bytes; at += 4)
        ir_store(ir, words[at / 4], pointer_plus(ir, to, at), at ? at & -at : bytes);
}

/* Reads no byte past `source_bytes`, and fills the rest with zeros. */
static void copy_part(const Ir *ir, Value to, Value from, unsigned bytes, Value source_bytes)
{
    LLVMBasicBlockRef after = ir_block(ir), partial = ir_block(ir), whole = ir_block(ir);
    LLVMBuildCondBr(ir->builder, ir_compare_with(ir, LLVMIntUGE, source_bytes, bytes), whole, partial);
    LLVMPositionBuilderAtEnd(ir->builder, whole);
    copy_words(ir, to, from, bytes);
    LLVMBuildBr(ir->builder, after);
    LLVMPositionBuilderAtEnd(ir->builder, partial);
    copy_words(ir, to, NULL, bytes);
    Loop loop = begin_loop(ir, source_bytes, 1);
    ir_store(ir, ir_load(ir, ir->i8, ir_offset(ir, from, loop.index), 1), ir_offset(ir, to, loop.index), 1);
    end_loop(ir, &loop);
    ir_continue_in(ir, after);
}

static void lower_small_copy(Lowering *lowering, Value to, Value from, unsigned option_count)
{
    const Ir *ir = lowering->ir;
    uint64_t bytes = operand_at(lowering, 2)->bits;
    const Operand *option = operand_at(lowering, 3);
    TAKE_ONE_OF(lowering, "ca", "cg");
    if (bytes != 4 && bytes != 8 && bytes != 16)
        refuse(lowering, "it copies 4, 8 or 16 bytes");
    mark_async(ir, ASYNC_COPY, NULL);
    if (option_count == 0) {
        copy_words(ir, to, from, bytes);
    } else if (option->kind == OPERAND_REGISTER && option->symbol->variable->type == TYPE_PRED) {
        Value ignores_source = read_operand(lowering, option, TYPE_PRED);
        copy_part(ir, to, from, bytes, ir_select(ir, ignores_source, ir_i32(ir, 0), ir_i32(ir, (int64_t)bytes)));
    } else {
        copy_part(ir, to, from, bytes, read_operand(lowering, option, TYPE_U32));
    }
}

static void copy_bulk(const Ir *ir, Value to, Value from, Value bytes)
{
    Loop loop = begin_loop(ir, bytes, BULK_ALIGNMENT);
    copy_words(ir, ir_offset(ir, to, loop.index), ir_offset(ir, from, loop.index), BULK_ALIGNMENT);
    end_loop(ir, &loop);
}

/* The bytes that .ignore_oob leaves out at each end are not read, and PTX leaves their copies undefined. */
static void copy_inner_bytes(Lowering *lowering, Value to, Value from, Value bytes)
{
    const Ir *ir = lowering->ir;
    Value first = read_source(lowering, 3, TYPE_U32), end = ir_sub(ir, bytes, read_source(lowering, 4, TYPE_U32));
    Loop loop =
        begin_loop(ir, ir_select(ir, ir_compare(ir, LLVMIntSLT, first, end), ir_sub(ir, end, first), ir_i32(ir, 0)), 1);
    Value at = ir_add(ir, first, loop.index);
    ir_store(ir, ir_load(ir, ir->i8, ir_offset(ir, from, at), 1), ir_offset(ir, to, at), 1);
    end_loop(ir, &loop);
}

/* Each unit of 16 bytes moves at once. */
static void copy_bulk_atomically(const Ir *ir, Value to, Value from, Value bytes, Ordering ordering)
{
    Loop loop = begin_loop(ir, bytes, BULK_ALIGNMENT);
    Value unit = with_ordering(ir, ir_load(ir, ir->i128, ir_offset(ir, from, loop.index), BULK_ALIGNMENT), ordering);
    with_ordering(ir, ir_store(ir, unit, ir_offset(ir, to, loop.index), BULK_ALIGNMENT), ordering);
    end_loop(ir, &loop);
}

static void copy_bulk_with(const Ir *ir, Value to, Value from, Value bytes, Ordering ordering)
{
    if (ordering.order == LLVMAtomicOrderingNotAtomic)
        copy_bulk(ir, to, from, bytes);
    else
        copy_bulk_atomically(ir, to, from, bytes, ordering);
}

static void reduce_bulk(Lowering *lowering, Value to, Value from, Value bytes, Scope scope)
{
    const Ir *ir = lowering->ir;
    Type type = take_type(lowering);
    Update update = take_update(lowering, type);
    Loop loop = begin_loop(ir, bytes, type_bits(type) / 8);
    Value value = ir_load(ir, llvm_type(lowering, type), ir_offset(ir, from, loop.index), loop.step);
    atomic_update(lowering, update, type, ir_offset(ir, to, loop.index), value,
                  (Ordering){LLVMAtomicOrderingMonotonic, scope});
    end_loop(ir, &loop);
}

static void multicast(Lowering *lowering, Value to, Value from, Value bytes, Value mbarrier, Ordering ordering)
{
    const Ir *ir = lowering->ir;
    RankLoop loop = begin_ranks(ir, read_source(lowering, 4, TYPE_B16));
    Value told = shared_pointer_in_block(lowering, mbarrier, loop.rank);
    mark_async(ir, ASYNC_ON_MBARRIER, told);
    copy_bulk_with(ir, shared_pointer_in_block(lowering, to, loop.rank), from, bytes, ordering);
    mark(ir, MARK_END, NULL, NULL);
    mbarrier_complete_bytes(lowering, told, bytes);
    end_ranks(ir, &loop);
}

/* The mask has a bit for each byte of a unit. */
static void copy_masked_bytes(Lowering *lowering, Value to, Value from, Value bytes)
{
    const Ir *ir = lowering->ir;
    Value mask = ir_resize(ir, read_source(lowering, operand_count(lowering) - 1, TYPE_B16), ir->i32, false);
    Loop loop = begin_loop(ir, bytes, 1);
    Value bit = ir_lshr(ir, mask, ir_and_by(ir, loop.index, BULK_ALIGNMENT - 1));
    LLVMBasicBlockRef next = ir_if(ir, ir_resize(ir, bit, ir->i1, false));
    ir_store(ir, ir_load(ir, ir->i8, ir_offset(ir, from, loop.index), 1), ir_offset(ir, to, loop.index), 1);
    ir_continue_in(ir, next);
    end_loop(ir, &loop);
}

static bool take_mbarrier_completion(Lowering *lowering)
{
    return take(lowering, "mbarrier::complete_tx::bytes");
}

static void lower_bulk_copy(Lowering *lowering, Value to, Value from, Window destination)
{
    Value bytes = read_source(lowering, 2, TYPE_U32), mbarrier = NULL;
    Ordering ordering = take_ordering(lowering, (Ordering){LLVMAtomicOrderingNotAtomic, SCOPE_DEVICE});
    bool ignores_ends = take(lowering, "ignore_oob");
    TAKE_ONE_OF(lowering, "weak", "b128");
    take(lowering, "bulk_group");
    if (take_mbarrier_completion(lowering))
        mbarrier = address_pointer(lowering, operand_at(lowering, ignores_ends ? 5 : 3), destination);
    mark_async(lowering->ir, mbarrier ? ASYNC_ON_MBARRIER : ASYNC_BULK, mbarrier);
    if (mbarrier && take_prefixed(lowering, "multicast::cluster")) {
        multicast(lowering, to, from, bytes, mbarrier, ordering);
        return;
    }
    if (take(lowering, "reduce"))
        reduce_bulk(lowering, to, from, bytes, ordering.scope);
    else if (take(lowering, "cp_mask"))
        copy_masked_bytes(lowering, to, from, bytes);
    else if (ignores_ends)
        copy_inner_bytes(lowering, to, from, bytes);
    else
        copy_bulk_with(lowering->ir, to, from, bytes, ordering);
    if (mbarrier)
        mbarrier_complete_bytes(lowering, mbarrier, bytes);
}

/* Without .noinc, the arrival first raises the pending count, and the two cancel. */
static void lower_copies_arrive(Lowering *lowering)
{
    take(lowering, "arrive");
    take_type(lowering);
    Value mbarrier = address_pointer(lowering, operand_at(lowering, 0), take_window(lowering));
    mark_work_arrives(lowering->ir, ASYNC_COPY, mbarrier);
    if (take(lowering, "noinc"))
        mbarrier_arrive_once(lowering, mbarrier);
}

static bool lower_group_operation(Lowering *lowering, AsyncWork work)
{
    enum { COMMIT, WAIT_ALL, WAIT };
    int operation = TAKE_ONE_OF(lowering, "commit_group", "wait_all", "wait_group");
    if (operation == COMMIT || operation == WAIT_ALL)
        mark_commit(lowering->ir, work);
    if (operation == WAIT_ALL || operation == WAIT)
        mark_wait(lowering->ir, take(lowering, "read") ? ASYNC_BULK_READS : work,
                  operation == WAIT ? operand_at(lowering, 0)->bits : 0);
    return operation >= 0;
}

void lower_cp(Lowering *lowering)
{
    take(lowering, "async");
    bool is_bulk = take(lowering, "bulk");
    if (take(lowering, "tensor")) {
        lower_tensor_copy(lowering);
    } else if (lower_group_operation(lowering, is_bulk ? ASYNC_BULK : ASYNC_COPY) || take(lowering, "prefetch")) {
        lower_hint(lowering);
    } else if (take(lowering, "mbarrier")) {
        lower_copies_arrive(lowering);
    } else {
        Window destination = take_window(lowering);
        Value to = address_pointer(lowering, operand_at(lowering, 0), destination);
        Value from = address_pointer(lowering, operand_at(lowering, 1), take_window(lowering));
        bool has_policy = take(lowering, "L2::cache_hint");
        take_cache_hints(lowering);
        if (is_bulk)
            lower_bulk_copy(lowering, to, from, destination);
        else
            lower_small_copy(lowering, to, from, operand_count(lowering) - 3 - has_policy);
    }
}

void store_zeros_in_bulk(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    take(lowering, "weak");
    Value to = address_pointer(lowering, operand_at(lowering, 0), take_window(lowering));
    Loop loop = begin_loop(ir, read_source(lowering, 1, TYPE_U32), 8);
    copy_words(ir, ir_offset(ir, to, loop.index), NULL, loop.step);
    end_loop(ir, &loop);
}

Value begin_async_store(Lowering *lowering, Window window)
{
    if (!take_mbarrier_completion(lowering))
        return NULL;
    Value mbarrier = address_pointer(lowering, operand_at(lowering, 2), window);
    mark_async(lowering->ir, ASYNC_ON_MBARRIER, mbarrier);
    return mbarrier;
}
