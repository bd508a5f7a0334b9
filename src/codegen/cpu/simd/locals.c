/* Lets the threads' local memory be interleaved word by word, as on a GPU, so that lanes which use the same index make
 * one vector access. For that every access must be a whole word, and none may go through a generic address. */
#include "codegen/cpu/simd/plan.h"

enum { WORD_BITS = 8 * LOCAL_WORD_BYTES };

static bool is_local_pointer(Value value)
{
    return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMPointerTypeKind && cpu_space_of(value) == ADDRESS_LOCAL;
}

static bool can_be_words(const Ir *ir, Value access)
{
    if ((!LLVMIsALoadInst(access) && !LLVMIsAStoreInst(access)) ||
        LLVMGetOrdering(access) != LLVMAtomicOrderingNotAtomic)
        return false;
    LLVMTypeRef type = cpu_moved_type(access);
    if (simd_lane_type(ir, type) != type)
        return false;
    unsigned bits = ir_type_bits(type);
    return (bits == 8 || bits == 16 || bits % WORD_BITS == 0) && LLVMGetAlignment(access) * 8 >= MIN(bits, WORD_BITS);
}

static bool needs_plain_layout(Value call)
{
    return string_equal(simd_callee_name(call), LOCAL_WINDOW_NAME) ||
           (LLVMIsAMemIntrinsic(call) &&
            (is_local_pointer(LLVMGetOperand(call, 0)) || is_local_pointer(LLVMGetOperand(call, 1))));
}

static Value word_at(const Ir *ir, Value offset)
{
    return simd_pointer_from(ir, offset, ir_pointer_type(ir, ADDRESS_LOCAL));
}

/* Each of these stores `value`, or loads if that is NULL. */
static Value move_part_of_word(const Ir *ir, Value offset, LLVMTypeRef type, Value value)
{
    Value pointer = word_at(ir, ir_and_by(ir, offset, -LOCAL_WORD_BYTES));
    Value shift = ir_mul_by(ir, ir_and_by(ir, offset, LOCAL_WORD_BYTES - 1), 8);
    Value word = ir_load(ir, ir->i32, pointer, LOCAL_WORD_BYTES);
    if (!value)
        return ir_resize(ir, ir_lshr(ir, word, shift), type, false);
    Value part = ir_shl(ir, ir_i32(ir, (1 << ir_type_bits(type)) - 1), shift);
    word = ir_or(ir, ir_and(ir, word, ir_not(ir, part)), ir_shl(ir, ir_resize(ir, value, ir->i32, false), shift));
    return ir_store(ir, word, pointer, LOCAL_WORD_BYTES);
}

static Value move_words(const Ir *ir, Value offset, LLVMTypeRef type, Value value)
{
    Value loaded = LLVMConstNull(type);
    for (unsigned bit = 0; bit < ir_type_bits(type); bit += WORD_BITS) {
        Value pointer = word_at(ir, ir_add_by(ir, offset, bit / 8));
        if (value) {
            ir_store(ir, ir_resize(ir, ir_lshr_by(ir, value, bit), ir->i32, false), pointer, LOCAL_WORD_BYTES);
        } else {
            Value word = ir_resize(ir, ir_load(ir, ir->i32, pointer, LOCAL_WORD_BYTES), type, false);
            loaded = ir_or(ir, loaded, ir_shl_by(ir, word, bit));
        }
    }
    return loaded;
}

static void rewrite_as_words(const Ir *ir, Value access)
{
    LLVMTypeRef type = cpu_moved_type(access);
    unsigned bits = ir_type_bits(type);
    if (bits == WORD_BITS)
        return;
    LLVMPositionBuilderBefore(ir->builder, access);
    Value offset = simd_address_of(ir, cpu_accessed_pointer(access));
    Value value = LLVMIsAStoreInst(access) ? ir_bits(ir, LLVMGetOperand(access, 0)) : NULL;
    Value loaded = (bits < WORD_BITS ? move_part_of_word : move_words)(ir, offset, ir_integer_type(ir, bits), value);
    if (!value)
        LLVMReplaceAllUsesWith(access, ir_bitcast(ir, loaded, type));
    LLVMInstructionEraseFromParent(access);
}

void simd_interleave_locals(Arena *arena, const Ir *ir, Scalar *scalar)
{
    VECTOR(Value) accesses = {0};
    EACH_INSTRUCTION (instruction, scalar->function) {
        Value pointer = cpu_accessed_pointer(instruction);
        bool is_local = pointer && is_local_pointer(pointer);
        if (is_local ? !can_be_words(ir, instruction) : needs_plain_layout(instruction))
            return;
        if (is_local)
            VECTOR_PUSH(arena, accesses, instruction);
    }
    VECTOR_EACH (access, accesses)
        rewrite_as_words(ir, *access);
    scalar->interleaves_locals = true;
}
