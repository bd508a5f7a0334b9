/* bar, barrier and nanosleep. */
#include "codegen/lower/memory.h"

static void lower_cluster_barrier(Lowering *lowering)
{
    if (lowering->machine->processor == PROCESSOR_AMD)
        refuse(lowering, "it has no clusters");
    bool arrives = TAKE_ONE_OF(lowering, "arrive", "wait") == 0;
    TAKE_ONE_OF(lowering, "release", "acquire", "relaxed");
    placeholder_call(lowering->ir, arrives ? PLACEHOLDER_CLUSTER_ARRIVE : PLACEHOLDER_CLUSTER_WAIT, NULL, 0);
}

static Value read_barrier_number(Lowering *lowering, unsigned index)
{
    return ir_and_by(lowering->ir, read_source(lowering, index, TYPE_U32), BARRIER_COUNT - 1);
}

static Value read_thread_count(Lowering *lowering, unsigned index, bool is_present)
{
    return is_present ? read_source(lowering, index, TYPE_U32) : ir_i32(lowering->ir, 0);
}

static void lower_reducing_barrier(Lowering *lowering, Value aligned)
{
    enum { COUNT, ALL, ANY };
    const Ir *ir = lowering->ir;
    int reduction = TAKE_ONE_OF(lowering, "popc", "and", "or");
    Value number = read_barrier_number(lowering, 1);
    Value threads = read_thread_count(lowering, 2, operand_count(lowering) == 4);
    Value predicate = read_source(lowering, operand_count(lowering) - 1, TYPE_PRED);
    if (reduction == ALL)
        predicate = ir_not(ir, predicate);
    Value result = placeholder_call(ir, PLACEHOLDER_BARRIER_COUNT, VALUES(number, threads, aligned, predicate));
    if (reduction != COUNT)
        result = ir_compare_with(ir, reduction == ALL ? LLVMIntEQ : LLVMIntNE, result, 0);
    write_result(lowering, result, take_type(lowering));
}

void lower_barrier(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Value aligned = ir_constant(ir->i1, take(lowering, "aligned") || current_opcode(lowering) == OP_BAR);
    take(lowering, "cta");
    if (take(lowering, "cluster")) {
        lower_cluster_barrier(lowering);
    } else if (take(lowering, "warp")) {
        take(lowering, "sync");
        placeholder_call(ir, PLACEHOLDER_WARP_SYNC, VALUES(read_source(lowering, 0, TYPE_B32)));
    } else if (take(lowering, "red")) {
        lower_reducing_barrier(lowering, aligned);
    } else {
        bool waits = TAKE_ONE_OF(lowering, "sync", "arrive") == 0;
        Value number = read_barrier_number(lowering, 0);
        Value threads = read_thread_count(lowering, 1, operand_count(lowering) == 2);
        placeholder_call(ir, waits ? PLACEHOLDER_BARRIER_SYNC : PLACEHOLDER_BARRIER_ARRIVE,
                         VALUES(number, threads, aligned));
    }
}

void lower_nanosleep(Lowering *lowering)
{
    placeholder_call(lowering->ir, PLACEHOLDER_SLEEP, VALUES(read_source(lowering, 0, take_type(lowering))));
}
