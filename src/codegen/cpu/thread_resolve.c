/* What placeholders and the shared and local address spaces mean on the thread path. */
#include "codegen/cpu/threads.h"

/* ---- Placeholders ---- */

static Value special(const Ir *ir, const ThreadFunction *function, Special which)
{
    size_t offset;
    if (which < SPECIAL_THREAD_X + 3)
        offset = offsetof(CpuThread, index) + (which - SPECIAL_THREAD_X) * sizeof(uint32_t);
    else if (which == SPECIAL_LANE)
        offset = offsetof(CpuThread, lane);
    else if (which == SPECIAL_WARP)
        offset = offsetof(CpuThread, warp);
    else
        return cpu_block_special(ir, function->block, which);
    return cpu_load_fixed(ir, ir->i32, function->thread, offset);
}

static Value offset_from(const Ir *ir, Value window, Value pointer)
{
    return ir_sub(ir, ir_from_pointer(ir, pointer, ir->i64), ir_from_pointer(ir, window, ir->i64));
}

static Value lies_within(const Ir *ir, Value pointer, Value window, Value size)
{
    return ir_compare(ir, LLVMIntULT, offset_from(ir, window, pointer), ir_resize(ir, size, ir->i64, false));
}

/* The runtime takes no i1, and addresses travel in the same registers as 64-bit integers. */
static Value resolve(const Ir *ir, const ThreadFunction *function, Placeholder placeholder, const Value *a)
{
    Value thread = function->thread, block = function->block, zero = ir_i32(ir, 0);
    switch (placeholder) {
    case PLACEHOLDER_SPECIAL: return special(ir, function, (Special)LLVMConstIntGetZExtValue(a[0]));
    case PLACEHOLDER_PARAMETERS:
        return cpu_load_fixed(ir, ir_pointer_type(ir, ADDRESS_CONSTANT), block, offsetof(CpuBlock, launch.parameters));
    case PLACEHOLDER_IS_SHARED: return lies_within(ir, a[0], function->shared, ir_i32(ir, CPU_WINDOW_STRIDE));
    case PLACEHOLDER_IS_LOCAL:
        return lies_within(ir, a[0], function->local,
                           cpu_load_fixed(ir, ir->i32, thread, offsetof(CpuThread, local_bytes)));
    case PLACEHOLDER_CLOCK:
    case PLACEHOLDER_NANOSECONDS: return CPU_CALL(ir, block, nanoseconds, ir->i64, NULL, 0);
    case PLACEHOLDER_SHUFFLE: return CPU_CALL(ir, block, shuffle, ir->i32, VALUES(thread, a[0], a[1], a[2]));
    case PLACEHOLDER_BALLOT:
        return CPU_CALL(ir, block, ballot, ir->i32, VALUES(thread, a[0], ir_resize(ir, a[1], ir->i32, false)));
    case PLACEHOLDER_WARP_SYNC: return CPU_CALL(ir, block, warp_sync, ir->none, VALUES(thread, a[0]));
    case PLACEHOLDER_BARRIER_SYNC: return CPU_CALL(ir, block, barrier_sync, ir->i32, VALUES(thread, a[0], a[1], zero));
    case PLACEHOLDER_BARRIER_ARRIVE: return CPU_CALL(ir, block, barrier_arrive, ir->none, VALUES(thread, a[0], a[1]));
    case PLACEHOLDER_BARRIER_COUNT:
        return CPU_CALL(ir, block, barrier_sync, ir->i32,
                        VALUES(thread, a[0], a[1], ir_resize(ir, a[3], ir->i32, false)));
    case PLACEHOLDER_CLUSTER_ARRIVE: return CPU_CALL(ir, block, cluster_arrive, ir->none, VALUES(thread));
    case PLACEHOLDER_CLUSTER_WAIT: return CPU_CALL(ir, block, cluster_wait, ir->none, VALUES(thread));
    case PLACEHOLDER_SLEEP: return CPU_CALL(ir, block, yield, ir->none, VALUES(thread));
    case PLACEHOLDER_EXIT: return CPU_CALL(ir, block, exit, ir->none, VALUES(thread));
    case PLACEHOLDER_TRAP:
        return CPU_CALL(ir, block, fault, ir->none,
                        VALUES(block, thread_number(ir, thread), ir_i32(ir, GPULINK_FAULT_TRAP), a[0]));
    case PLACEHOLDER_LINE: return ir_store(ir, a[0], THREAD_FIELD(ir, thread, line), sizeof(uint32_t));
    case PLACEHOLDER_VPRINTF: return CPU_CALL(ir, block, print, ir->i32, VALUES(block, a[0], a[1]));
    case PLACEHOLDER_ASSERTFAIL:
        return CPU_CALL(ir, block, assert_fail, ir->none,
                        VALUES(block, thread_number(ir, thread), a[0], a[1], a[2], a[3]));
    case PLACEHOLDER_MALLOC: return CPU_CALL(ir, block, allocate, ir->i64, VALUES(block, a[0]));
    case PLACEHOLDER_ROUTINE: return CPU_CALL(ir, block, routine, ir->i32, VALUES(block, a[0], a[1]));
    case PLACEHOLDER_FREE:
        return CPU_CALL(ir, block, release, ir->none, VALUES(block, thread_number(ir, thread), a[0]));
    case PLACEHOLDER_ACTIVE_MASK: /* threads_add_waits has taken its uses over */
    case PLACEHOLDER_NONE: break;
    }
    return NULL;
}

void threads_resolve_placeholder(const Threads *threads, const ThreadFunction *function, Value call)
{
    Value arguments[8] = {0};
    for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++)
        arguments[i] = LLVMGetOperand(call, i);
    LLVMPositionBuilderBefore(threads->ir->builder, call);
    Value result = resolve(threads->ir, function, placeholder_called_by(call), arguments);
    if (LLVMGetFirstUse(call))
        LLVMReplaceAllUsesWith(call, result);
    LLVMInstructionEraseFromParent(call);
}

/* ---- Windows ----
 *
 * The pointers keep their types, which the host treats as any other. So only the places where one is made from a
 * number, or turned into one, must add or subtract its window. */

static Value window_of(const ThreadFunction *function, LLVMTypeRef type)
{
    if (LLVMGetTypeKind(type) != LLVMPointerTypeKind)
        return NULL;
    unsigned space = LLVMGetPointerAddressSpace(type);
    return space == ADDRESS_SHARED ? function->shared : space == ADDRESS_LOCAL ? function->local : NULL;
}

static Value into_window(const Ir *ir, const ThreadFunction *function, LLVMTypeRef type, Value number)
{
    Value offset = ir_resize(ir, ir_resize(ir, number, ir->i32, false), ir->i64, true);
    return LLVMBuildAddrSpaceCast(ir->builder, ir_offset(ir, window_of(function, type), offset), type, "");
}

static Value out_of_window(const Ir *ir, const ThreadFunction *function, Value pointer, LLVMTypeRef type)
{
    Value offset = offset_from(ir, window_of(function, LLVMTypeOf(pointer)), pointer);
    return ir_resize(ir, ir_resize(ir, offset, ir->i32, false), type, false);
}

/* Instructions for a constant that holds a window's pointer; any other value as it is. */
static Value expand_constant(const Ir *ir, const ThreadFunction *function, Value value)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    if (LLVMIsAConstantPointerNull(value) && window_of(function, type))
        return into_window(ir, function, type, ir_i32(ir, 0));
    if (!LLVMIsAConstantExpr(value))
        return value;
    Value first = LLVMGetOperand(value, 0);
    LLVMOpcode opcode = LLVMGetConstOpcode(value);
    if (opcode == LLVMIntToPtr && window_of(function, type))
        return into_window(ir, function, type, first);
    Value expanded = expand_constant(ir, function, first);
    if (expanded == first)
        return value;
    if (opcode == LLVMGetElementPtr)
        return ir_offset(ir, expanded, LLVMGetOperand(value, 1)); /* all of the lowering's count bytes */
    if (opcode == LLVMPtrToInt && window_of(function, LLVMTypeOf(first)))
        return out_of_window(ir, function, expanded, type);
    if (LLVMGetNumOperands(value) == 2)
        return LLVMBuildBinOp(ir->builder, opcode, expanded, LLVMGetOperand(value, 1), "");
    return LLVMBuildCast(ir->builder, opcode, expanded, type, "");
}

static void expand_operands(const Ir *ir, const ThreadFunction *function, Value instruction)
{
    /* A phi's operands must be ready earlier, and the same for each edge from one block. */
    bool is_phi = LLVMIsAPHINode(instruction);
    LLVMPositionBuilderBefore(ir->builder, is_phi ? LLVMGetNextInstruction(function->local) : instruction);
    int count = LLVMGetNumOperands(instruction);
    for (int i = 0; i < count; i++) {
        Value operand = LLVMGetOperand(instruction, i), expanded = expand_constant(ir, function, operand);
        for (int same = i; expanded != operand && same < count; same++)
            if (LLVMGetOperand(instruction, same) == operand)
                LLVMSetOperand(instruction, same, expanded);
    }
}

static void resolve_cast(const Ir *ir, const ThreadFunction *function, Value cast)
{
    Value operand = LLVMGetOperand(cast, 0), result;
    LLVMPositionBuilderBefore(ir->builder, cast);
    if (LLVMIsAIntToPtrInst(cast) && window_of(function, LLVMTypeOf(cast)))
        result = into_window(ir, function, LLVMTypeOf(cast), operand);
    else if (LLVMIsAPtrToIntInst(cast) && window_of(function, LLVMTypeOf(operand)))
        result = out_of_window(ir, function, operand, LLVMTypeOf(cast));
    else
        return;
    LLVMReplaceAllUsesWith(cast, result);
    LLVMInstructionEraseFromParent(cast);
}

void threads_resolve_windows(const Threads *threads, const ThreadFunction *function)
{
    VECTOR(Value) instructions = {0};
    EACH_INSTRUCTION (at, function->function)
        VECTOR_PUSH(threads->arena, instructions, at);
    VECTOR_EACH (instruction, instructions) {
        expand_operands(threads->ir, function, *instruction);
        if (LLVMIsACastInst(*instruction))
            resolve_cast(threads->ir, function, *instruction);
    }
}
