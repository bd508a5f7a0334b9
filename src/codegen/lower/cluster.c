/* Multicasts, and cluster launch control. */
#include "codegen/lower/cluster.h"

#include "codegen/lower/marks.h"
#include "codegen/lower/memory.h"

RankLoop begin_ranks(const Ir *ir, Value mask)
{
    Value blocks = ir_sub_by(ir, ir_shl(ir, ir_i32(ir, 1), cluster_block_count(ir)), 1);
    Value ranks = ir_and(ir, ir_resize(ir, mask, ir->i32, false), blocks);
    RankLoop loop = {.remaining = ir_variable(ir, ir->i32)};
    ir_store(ir, ranks, loop.remaining, 4);
    loop.after = ir_if(ir, ir_compare_with(ir, LLVMIntNE, ranks, 0));
    loop.start = ir_do(ir);
    loop.rank = ir_intrinsic(ir, "llvm.cttz", VALUES(ir_load(ir, ir->i32, loop.remaining, 4), ir_constant(ir->i1, 0)));
    return loop;
}

void end_ranks(const Ir *ir, const RankLoop *loop)
{
    Value ranks = ir_load(ir, ir->i32, loop->remaining, 4), rest = ir_and(ir, ranks, ir_sub_by(ir, ranks, 1));
    ir_store(ir, rest, loop->remaining, 4);
    ir_while(ir, loop->start, ir_compare_with(ir, LLVMIntNE, rest, 0));
    ir_continue_in(ir, loop->after);
}

bool take_pairing(Lowering *lowering)
{
    return TAKE_ONE_OF(lowering, "cta_group::1", "cta_group::2") == 1;
}

/* ---- clusterlaunchcontrol ----
 *
 * A response has the three coordinates of a cancelled cluster, and then whether there was one. A request may always
 * fail, and here it always does: starting the next cluster costs no more than taking its work over. */

enum { RESPONSE_WORDS = 4, RESPONSE_BYTES = 4 * RESPONSE_WORDS };

static void respond(Lowering *lowering, Value response, Value mbarrier)
{
    const Ir *ir = lowering->ir;
    mark_async(ir, ASYNC_ON_MBARRIER, mbarrier);
    for (int64_t at = 0; at < RESPONSE_BYTES; at += 4)
        ir_store(ir, ir_i32(ir, 0), pointer_plus(ir, response, at), at ? 4 : RESPONSE_BYTES);
    mark(ir, MARK_END, NULL, NULL);
    mbarrier_complete_bytes(lowering, mbarrier, ir_i32(ir, RESPONSE_BYTES));
}

static void try_to_cancel(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Window window = take_window(lowering);
    Value response = shared_pointer(lowering, operand_at(lowering, 0), window);
    Value mbarrier = shared_pointer(lowering, operand_at(lowering, 1), window);
    if (!take(lowering, "multicast::cluster::all")) {
        respond(lowering, response, mbarrier);
        return;
    }
    RankLoop loop = begin_ranks(ir, ir_i32(ir, -1));
    respond(lowering, shared_pointer_in_block(lowering, response, loop.rank),
            shared_pointer_in_block(lowering, mbarrier, loop.rank));
    end_ranks(ir, &loop);
}

static void query_response(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Value response = read_source(lowering, 1, TYPE_B128);
    int axis = TAKE_ONE_OF(lowering, "get_first_ctaid::x", "get_first_ctaid::y", "get_first_ctaid::z");
    if (axis >= 0)
        write_result(lowering, bits_part(ir, response, axis, 32), TYPE_B32);
    else if (take(lowering, "is_canceled"))
        write_result(lowering, bits_part(ir, response, 3 * 32, 1), TYPE_PRED);
    else
        for (unsigned i = 0; i < RESPONSE_WORDS; i++)
            write_part(lowering, 0, i, bits_part(ir, response, i, 32), TYPE_B32);
}

void lower_clusterlaunchcontrol(Lowering *lowering)
{
    if (take(lowering, "try_cancel"))
        try_to_cancel(lowering);
    else
        query_response(lowering);
    while (TAKE_ONE_OF(lowering, "query_cancel", "get_first_ctaid", "async", "mbarrier::complete_tx::bytes", "v4",
                       "pred", "b32", "b128") >= 0)
        continue;
}
