/* The calls with which checked wide code tells the checker of its accesses. */
#include "codegen/cpu/simd/access.h"
#include "target/abi/cpu_bytecode.h"
#include "target/abi/cpu_check_wide.h"

/* The operands of the calls that checked.c makes. */
enum { WARP, BARRIERS, NUMBER, ADDRESS, FIRST_VALUE, ORDERS_MEMORY = NUMBER };

static Value check_call(const Emitter *emitter, size_t member)
{
    Value calls = emit_runtime_member(emitter->ir, emitter->block, offsetof(SimdRuntime, check));
    return cpu_load_fixed(emitter->ir, emitter->pointer, calls, member);
}

static Value first_thread(Emitter *emitter, Value call)
{
    Value warp = wide_of(emitter, LLVMGetOperand(call, WARP)).base;
    return emitter->plan->variant.is_fused ? ir_mul_by(emitter->ir, warp, WARP_SIZE) : GANG_LOAD(emitter, thread);
}

/* All lanes that go on have passed the same barriers. */
static Value barrier_count(Emitter *emitter, Value call)
{
    Wide count = wide_of(emitter, LLVMGetOperand(call, BARRIERS));
    return count.shape.kind == SHAPE_UNIFORM ? count.base
                                             : emit_highest_active_lane(emitter, wide_vector(emitter, count));
}

/* The step by which addresses go up within each `run` of lanes; -1 if there is none that the checker takes. */
static int64_t step_within(const int64_t *steps, unsigned run)
{
    int64_t step = steps[1] - steps[0];
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        if (lane % run && steps[lane] - steps[lane - 1] != step)
            return -1;
    return step >= 0 && step < SURVEY_STEP_LIMIT ? step : -1;
}

static void tell_of_access(Emitter *emitter, Value call, WideAccesses pattern, Value origin)
{
    const Ir *ir = emitter->ir;
    pattern.number = (uint32_t)LLVMConstIntGetZExtValue(LLVMGetOperand(call, NUMBER));
    const Bytes *accesses = &emitter->plan->scalar->checked_accesses.items[pattern.number];
    WideAccesses *described = arena_alloc(emitter->plan->arena, 1, sizeof pattern + accesses->size);
    *described = pattern;
    memcpy(described->all, accesses->data, accesses->size);
    if (!origin)
        emit_store_padded(emitter, vector_of(emitter, LLVMGetOperand(call, ADDRESS)),
                          emit_field(emitter, emitter->scratch, offsetof(CheckedRows, addresses)));
    AccessSite site = ((const HookedAccesses *)accesses->data)->items->site;
    bool is_plain_read = emitter->is_full && origin && !site.writes && !site.is_strong;
    emit_call_pointer(ir,
                      check_call(emitter, is_plain_read ? offsetof(CheckCalls, read) : offsetof(CheckCalls, access)),
                      VALUES(emitter->block, first_thread(emitter, call), barrier_count(emitter, call), emitter->active,
                             emit_table(emitter, described, sizeof pattern + accesses->size),
                             origin ? origin : ir_i64(ir, 0), emitter->scratch));
}

void emit_access_check(Emitter *emitter, Value call)
{
    const Ir *ir = emitter->ir;
    for (unsigned i = FIRST_VALUE; i < simd_operand_count(call); i++)
        emit_store_padded(emitter, vector_of(emitter, LLVMGetOperand(call, i)),
                          emit_field(emitter, emitter->scratch, offsetof(CheckedRows, values[i - FIRST_VALUE])));
    Wide address = wide_of(emitter, LLVMGetOperand(call, ADDRESS));
    unsigned run = WARP_SIZE / plan_rows_of(emitter->plan, address.shape);
    Addresses located = {0};
    Value holds = NULL;
    for (unsigned row = 0; row < WARP_SIZE / run; row++) {
        located = locate_records(emitter, &(Record){.space = ADDRESS_GLOBAL}, wide_in_row(address, row));
        holds = both(ir, holds, located.holds);
    }
    if (!located.offsets && step_within(located.steps, run) < 0)
        run = MIN(run, emitter->plan->variant.row_lanes);
    int64_t step = located.offsets ? -1 : step_within(located.steps, run);
    LLVMBasicBlockRef after = ir_block(ir), irregular = step >= 0 && holds ? ir_block(ir) : NULL;
    if (irregular) {
        LLVMBasicBlockRef regular = ir_block(ir);
        emit_likely_branch(emitter, holds, regular, irregular);
        LLVMPositionBuilderAtEnd(ir->builder, regular);
    }
    if (step >= 0)
        tell_of_access(emitter, call, (WideAccesses){(uint32_t)step, run},
                       run == WARP_SIZE ? ir_add_by(ir, located.base, located.steps[0]) : NULL);
    if (irregular) {
        LLVMBuildBr(ir->builder, after);
        LLVMPositionBuilderAtEnd(ir->builder, irregular);
    }
    if (irregular || step < 0)
        tell_of_access(emitter, call, (WideAccesses){0, 1}, NULL);
    ir_continue_in(ir, after);
}

void emit_meeting_check(Emitter *emitter, Value call)
{
    emit_call_pointer(emitter->ir, check_call(emitter, offsetof(CheckCalls, meet)),
                      VALUES(emitter->block, first_thread(emitter, call), barrier_count(emitter, call),
                             LLVMGetOperand(call, ORDERS_MEMORY)));
}
