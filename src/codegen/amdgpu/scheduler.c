/* Lets the lanes of a wave progress independently, in the kernels that need it. Such a kernel becomes one loop.
 * Wherever a lane would wait, it notes what for and where it was, and jumps to the loop's end. There all lanes meet,
 * the runtime carries out the operations that are complete, and the lanes that may go on jump back to their places. */
#include "codegen/amdgpu/amdgpu.h"
#include "codegen/amdgpu/analysis.h"
#include "codegen/lower/polling.h"

/* A lane's state, in allocas. */
typedef struct Scheduler {
    Amdgpu *gpu;
    Value wait, mask, value, lane, place, result;
    LLVMBasicBlockRef meeting;
    Value dispatch; /* the switch over places */
} Scheduler;

static Value load(const Ir *ir, Value variable)
{
    return ir_load(ir, ir->i32, variable, 4);
}

/* Ends the current block; the lane goes on at `next`, unless that is NULL. */
static void go_to_meeting(const Scheduler *scheduler, Wait wait, LLVMBasicBlockRef next)
{
    const Ir *ir = scheduler->gpu->ir;
    Value place = ir_i32(ir, LLVMGetNumSuccessors(scheduler->dispatch));
    if (next)
        LLVMAddCase(scheduler->dispatch, place, next);
    ir_store(ir, ir_i32(ir, wait), scheduler->wait, 4);
    ir_store(ir, place, scheduler->place, 4);
    LLVMBuildBr(ir->builder, scheduler->meeting);
}

static Scheduler begin_scheduler(Amdgpu *gpu, Value function)
{
    const Ir *ir = gpu->ir;
    Value first = LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function));
    while (LLVMIsAAllocaInst(first))
        first = LLVMGetNextInstruction(first);
    LLVMBasicBlockRef start = split_before(gpu, first), entry = LLVMGetInsertBlock(ir->builder);
    Scheduler scheduler = {gpu};
    Value *variables[] = {&scheduler.wait, &scheduler.mask,  &scheduler.value,
                          &scheduler.lane, &scheduler.place, &scheduler.result};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        *variables[i] = ir_variable(ir, ir->i32);
        ir_store(ir, ir_i32(ir, 0), *variables[i], 4);
    }

    /* The meeting is the loop's only latch, and LLVM can neither copy nor skip it, since it is convergent. */
    LLVMBasicBlockRef end = LLVMAppendBasicBlockInContext(ir->context, function, "");
    scheduler.meeting = LLVMInsertBasicBlockInContext(ir->context, end, "");
    LLVMBasicBlockRef header = ir_block(ir);
    Value chosen = ir_variable(ir, ir->i32);
    LLVMPositionBuilderAtEnd(ir->builder, header);
    scheduler.dispatch = LLVMBuildSwitch(ir->builder, load(ir, chosen), scheduler.meeting, 0);
    LLVMAddCase(scheduler.dispatch, ir_i32(ir, 1), start);
    LLVMPositionBuilderAtEnd(ir->builder, entry);
    ir_store(ir, ir_i32(ir, 1), chosen, 4);
    LLVMBuildBr(ir->builder, header);

    LLVMPositionBuilderAtEnd(ir->builder, scheduler.meeting);
    Value turn = ir_call(ir, RUNTIME_TAKE_TURN, ir->i64,
                         VALUES(load(ir, scheduler.wait), load(ir, scheduler.mask), load(ir, scheduler.value),
                                load(ir, scheduler.lane)));
    Value is_ready = ir_resize(ir, ir_lshr_by(ir, turn, TURN_READY_BIT), ir->i1, false);
    ir_store(ir, ir_resize(ir, turn, ir->i32, false), scheduler.result, 4);
    ir_store(ir, ir_select(ir, is_ready, load(ir, scheduler.place), ir_i32(ir, 0)), chosen, 4);
    LLVMBuildCondBr(ir->builder, ir_resize(ir, ir_lshr_by(ir, turn, TURN_WAVE_LIVES_BIT), ir->i1, false), header, end);
    LLVMPositionBuilderAtEnd(ir->builder, end);
    LLVMBuildRetVoid(ir->builder);
    return scheduler;
}

static void wait_at_meeting(const Scheduler *scheduler, Value call)
{
    const Ir *ir = scheduler->gpu->ir;
    Wait wait = wait_of(call);
    LLVMBasicBlockRef next = split_before(scheduler->gpu, call);
    if (wait != WAIT_BLOCK)
        ir_store(ir, LLVMGetOperand(call, 0), scheduler->mask, 4);
    if (wait == WAIT_SHUFFLE || wait == WAIT_BALLOT)
        ir_store(ir, ir_resize(ir, LLVMGetOperand(call, 1), ir->i32, false), scheduler->value, 4);
    if (wait == WAIT_SHUFFLE)
        ir_store(ir, LLVMGetOperand(call, 2), scheduler->lane, 4);
    go_to_meeting(scheduler, wait, next);
    LLVMPositionBuilderBefore(ir->builder, call);
    replace_call(call, load(ir, scheduler->result));
}

/* An empty mask waits for nobody. */
static void yield_in(Amdgpu *gpu, LLVMBasicBlockRef header)
{
    const Ir *ir = gpu->ir;
    Value first = LLVMGetFirstInstruction(header);
    while (LLVMIsAPHINode(first))
        first = LLVMGetNextInstruction(first);
    LLVMPositionBuilderBefore(ir->builder, first);
    placeholder_call(ir, PLACEHOLDER_WARP_SYNC, VALUES(ir_i32(ir, 0)));
}

/* Native matrix instructions read the whole warp, so its lanes must come to them together. */
static bool needs_whole_warp(Value instruction)
{
    return calls_intrinsic(instruction, "llvm.amdgcn.wmma") || calls_intrinsic(instruction, "llvm.amdgcn.mfma");
}

static void isolate_waits(Amdgpu *gpu, Value function, const Progress *progress)
{
    const Ir *ir = gpu->ir;
    VECTOR_EACH (header, progress->polling_loops)
        yield_in(gpu, *header);
    Values instructions = instructions_of(gpu, function);
    VECTOR_EACH (instruction, instructions) {
        if (!needs_whole_warp(*instruction))
            continue;
        LLVMPositionBuilderBefore(ir->builder, *instruction);
        placeholder_call(ir, PLACEHOLDER_WARP_SYNC, VALUES(ir_i32(ir, -1)));
    }
    instructions = instructions_of(gpu, function);
    VECTOR_EACH (instruction, instructions) {
        if (wait_of(*instruction))
            llvm_split_block(*instruction);
    }
}

/* Whether the block's first instruction needs every lane of the wave. */
static bool gathers_wave(const Amdgpu *gpu, LLVMBasicBlockRef block)
{
    Value first = LLVMGetFirstInstruction(block);
    if (wait_of(first) == WAIT_BLOCK)
        return !LLVMIsNull(LLVMGetOperand(first, 2));
    return wait_of(first) && gpu->wave_size == WARP_SIZE && LLVMGetOperand(first, 0) == ir_i32(gpu->ir, -1);
}

/* Lanes that a polling loop parts are together again at the next such instruction, so warp operations beyond it can
 * stay as they are. Returns the set of blocks whose first instruction, if it waits, must do so at the meeting. */
static Map find_parted_blocks(Amdgpu *gpu, Blocks pending)
{
    Map parted = {0}, visited = {0};
    while (pending.count) {
        LLVMBasicBlockRef block = pending.items[--pending.count];
        if (map_get_pointer(&visited, block))
            continue;
        map_put_pointer(&visited, gpu->arena, block, block);
        Value terminator = LLVMGetBasicBlockTerminator(block);
        for (unsigned i = 0; i < LLVMGetNumSuccessors(terminator); i++) {
            LLVMBasicBlockRef next = LLVMGetSuccessor(terminator, i);
            map_put_pointer(&parted, gpu->arena, next, next);
            if (!gathers_wave(gpu, next))
                VECTOR_PUSH(gpu->arena, pending, next);
        }
        if (gathers_wave(gpu, block))
            continue;
        for (LLVMUseRef use = LLVMGetFirstUse(LLVMBasicBlockAsValue(block)); use; use = LLVMGetNextUse(use))
            VECTOR_PUSH(gpu->arena, pending, LLVMGetInstructionParent(LLVMGetUser(use)));
    }
    return parted;
}

static void take_turns(Amdgpu *gpu, Value function, const Progress *progress)
{
    isolate_waits(gpu, function, progress);
    Map parted = find_parted_blocks(gpu, progress->polling_loops);
    Values instructions = instructions_of(gpu, function);
    Scheduler scheduler = begin_scheduler(gpu, function);
    VECTOR_EACH (instruction, instructions) {
        bool is_parted =
            progress->meets_across_branches || map_get_pointer(&parted, LLVMGetInstructionParent(*instruction));
        if (wait_of(*instruction) && is_parted) {
            wait_at_meeting(&scheduler, *instruction);
        } else if (LLVMIsAReturnInst(*instruction)) {
            LLVMPositionBuilderAtEnd(gpu->ir->builder, LLVMGetInstructionParent(*instruction));
            LLVMInstructionEraseFromParent(*instruction);
            go_to_meeting(&scheduler, WAIT_EXITED, NULL);
        }
    }
    llvm_demote_undominated(function);
}

/* ---- Choosing the kernels ---- */

/* The functions that themselves hold an instruction of some kind. */
static Values functions_with(Amdgpu *gpu, bool (*matches)(Value instruction))
{
    Values found = {0}, functions = defined_functions(gpu);
    VECTOR_EACH (function, functions) {
        Values instructions = instructions_of(gpu, *function);
        bool has_match = false;
        for (size_t i = 0; i < instructions.count && !has_match; i++)
            has_match = matches(instructions.items[i]);
        if (has_match)
            VECTOR_PUSH(gpu->arena, found, *function);
    }
    return found;
}

static bool waits(Value instruction)
{
    return wait_of(instruction) != WAIT_NOTHING;
}

/* A fence or a sleep lets a plain load poll. */
static bool waits_or_polls(Value instruction)
{
    return waits(instruction) || is_poll(instruction) || LLVMIsAFenceInst(instruction) ||
           placeholder_called_by(instruction) == PLACEHOLDER_SLEEP;
}

static void find_waiting_functions(Amdgpu *gpu)
{
    gpu->waiting_functions = callers_of_any(gpu, functions_with(gpu, waits));
    gpu->indirect_calls_wait = false;
    Values functions = defined_functions(gpu);
    VECTOR_EACH (function, functions)
        gpu->indirect_calls_wait |=
            map_get_pointer(&gpu->waiting_functions, *function) && has_address_taken(gpu, *function);
}

static bool needs_turns(Progress progress)
{
    return progress.polling_loops.count || progress.meets_across_branches;
}

/* A poll in a function may serve a loop in its caller. */
static bool may_need_turns(Amdgpu *gpu)
{
    Values pollers = functions_with(gpu, is_poll);
    VECTOR_EACH (function, pollers) {
        if (!kernel_of(gpu, *function))
            return true;
    }
    find_waiting_functions(gpu);
    Values functions = defined_functions(gpu);
    VECTOR_EACH (function, functions) {
        if (needs_turns(amdgpu_study_progress(gpu, *function)))
            return true;
    }
    return false;
}

void amdgpu_schedule_lanes(Amdgpu *gpu)
{
    Values involved = functions_with(gpu, waits_or_polls);
    if (!involved.count || !may_need_turns(gpu))
        return;
    inline_into_kernels(gpu, involved);
    find_waiting_functions(gpu);
    Values functions = defined_functions(gpu);
    VECTOR_EACH (function, functions) {
        Progress progress = amdgpu_study_progress(gpu, *function);
        if (!needs_turns(progress))
            continue;
        if (kernel_of(gpu, *function) && !progress.calls_waiting_function)
            take_turns(gpu, *function, &progress);
        else
            report_warning(
                gpu->codegen->reporter, place_of(gpu, *function),
                "threads of one warp may wait for each other in different branches here. On %s that can hang "
                "or go wrong, since recursive or indirect calls keep them from taking turns",
                gpu->name);
    }
}
