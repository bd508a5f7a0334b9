/* Guesses the size of block that a kernel was written for. A wrong guess costs only the time to compile a form that no
 * launch uses.
 *
 * Where neither the kernel nor a launch says, its shared memory does: threads mostly begin by filling an array, one
 * element each. */
#include "codegen/cpu/simd/inner.h"

enum { USUAL_THREADS = 256, MAX_DEPTH = 12 };

/* A shared address as start + steps[0] * x + steps[1] * y. */
typedef struct Slots {
    int64_t start, steps[2];
} Slots;

/* The value for the thread at this place, or NULL if it depends on anything else. */
static Value value_for_thread(const Ir *ir, Value value, const uint32_t thread[3], unsigned depth)
{
    if (LLVMIsAConstantInt(value))
        return value;
    if (placeholder_called_by(value) == PLACEHOLDER_SPECIAL) {
        unsigned axis = special_read_by(value) - SPECIAL_THREAD_X;
        return axis < 3 ? ir_i32(ir, thread[axis]) : NULL;
    }
    if (depth == MAX_DEPTH || !(LLVMIsABinaryOperator(value) || LLVMIsACastInst(value) || LLVMIsAFreezeInst(value)))
        return NULL;
    Value operands[2] = {0};
    for (unsigned i = 0; i < simd_operand_count(value); i++)
        if (!(operands[i] = value_for_thread(ir, LLVMGetOperand(value, i), thread, depth + 1)))
            return NULL;
    LLVMOpcode opcode = LLVMGetInstructionOpcode(value);
    if (!operands[1])
        return operands[0];
    uint64_t a = LLVMConstIntGetSExtValue(operands[0]), b = LLVMConstIntGetSExtValue(operands[1]);
    switch (opcode) {
    case LLVMAdd: return ir_i32(ir, (int64_t)(a + b));
    case LLVMOr: return ir_i32(ir, (int64_t)(a | b));
    case LLVMMul: return ir_i32(ir, (int64_t)(a * b));
    case LLVMShl: return ir_i32(ir, (int64_t)(a << b % 64));
    default: return NULL;
    }
}

static bool find_slots(const Ir *ir, Value store, Slots *slots)
{
    static const uint32_t threads[3][3] = {{0}, {1}, {0, 1}};
    int64_t addresses[3];
    if (!LLVMIsAStoreInst(store) || !simd_accesses_shared_memory(store))
        return false;
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        Value address = value_for_thread(ir, cpu_accessed_pointer(store), threads[i], 0);
        if (!address)
            return false;
        addresses[i] = LLVMConstIntGetSExtValue(address);
    }
    *slots = (Slots){addresses[0], {addresses[1] - addresses[0], addresses[2] - addresses[0]}};
    return slots->steps[0] > 0 && slots->steps[1] >= 0;
}

/* Arrays are often padded by an element or a halo. */
static uint32_t elements_in(int64_t bytes, int64_t step)
{
    int64_t count = MIN(bytes / step, CPU_MAX_BLOCK_THREADS);
    return count > 0 ? 1u << (63 - __builtin_clzll(count)) : 0;
}

/* The first such store fills the memory up to where another begins. */
static bool guess_from_stores(const Ir *ir, const Scalar *scalar, int64_t shared_bytes, uint32_t size[3])
{
    Slots first = {0}, other;
    int64_t room = 0;
    EACH_INSTRUCTION (store, scalar->function) {
        if (!find_slots(ir, store, &other))
            continue;
        if (!first.steps[0]) {
            first = other;
            room = shared_bytes - first.start;
        }
        if (other.start - first.start >= MAX(first.steps[0] * WARP_SIZE, first.steps[1]))
            room = MIN(room, other.start - first.start);
    }
    if (room <= 0)
        return false;
    size[0] = elements_in(first.steps[1] ? first.steps[1] : room, first.steps[0]);
    size[1] = first.steps[1] ? elements_in(room, first.steps[1]) : 1;
    return true;
}

bool guess_block_size(const CpuModule *cpu, const Ir *copy, const Scalar *scalar, const gpulink_kernel_info *info,
                      uint32_t size[3])
{
    size[1] = size[2] = 1;
    if (info->required_block[0])
        memcpy(size, info->required_block, sizeof info->required_block);
    else if (cpu->usual_block[0])
        memcpy(size, cpu->usual_block, sizeof cpu->usual_block);
    else if (info->max_threads && !scalar->reads_rows)
        size[0] = info->max_threads;
    else if (!guess_from_stores(copy, scalar, info->shared_bytes, size))
        size[0] = scalar->reads_rows ? 0 : USUAL_THREADS;
    uint32_t threads = size[0] * size[1];
    return threads && threads % WARP_SIZE == 0 && threads <= CPU_MAX_BLOCK_THREADS && size[2] == 1 &&
           (size[0] % WARP_SIZE == 0 || size[0] == HALF_WARP || size[0] == QUARTER_WARP);
}
