/* atom and red. What LLVM has no exact operation for is a loop round cmpxchg. */
#include "codegen/lower/memory.h"
#include "codegen/lower/real.h"

Update take_update(Lowering *lowering, Type type)
{
    int update = TAKE_ONE_OF(lowering, "and", "or", "xor", "exch", "add", "inc", "dec", "min", "max");
    if (update < 0)
        refuse(lowering, "it names no operation");
    return take(lowering, "noftz") && type == TYPE_F32 ? UPDATE_ADD_SUBNORMALS : (Update)update;
}

static Value compare_and_swap(const Ir *ir, Value pointer, Value expected, Value desired, Ordering ordering)
{
    bool acquires = ordering.order == LLVMAtomicOrderingAcquire || ordering.order == LLVMAtomicOrderingAcquireRelease;
    LLVMAtomicOrdering on_failure = acquires ? LLVMAtomicOrderingAcquire : LLVMAtomicOrderingMonotonic;
    Value pair = LLVMBuildAtomicCmpXchg(ir->builder, pointer, expected, desired, ordering.order, on_failure, false);
    return LLVMBuildExtractValue(ir->builder, with_ordering(ir, pair, ordering), 0, "");
}

/* One lane of a float type. For halves, rounding twice is harmless, since f32 has over twice their precision. */
static Value combine_floats(Lowering *lowering, Update update, Type type, Value old, Value value)
{
    const Ir *ir = lowering->ir;
    Value a = ir_bitcast(ir, old, llvm_type(lowering, type)), b = ir_bitcast(ir, value, llvm_type(lowering, type));
    if (update == UPDATE_ADD_SUBNORMALS)
        return ir_fadd(ir, a, b);
    if (type == TYPE_F32)
        return real_flush(ir, ir_fadd(ir, real_flush(ir, a, type), real_flush(ir, b, type)), type);
    a = real_widen(ir, a, type);
    b = real_widen(ir, b, type);
    Value result = update == UPDATE_ADD
                       ? ir_fadd(ir, a, b)
                       : ir_intrinsic(ir, update == UPDATE_MIN ? "llvm.minimumnum" : "llvm.maximumnum", VALUES(a, b));
    return real_narrow(ir, result, type, ROUND_NEAREST);
}

/* The bits to store, given the bits in memory. */
static Value combine(Lowering *lowering, Update update, Type type, Value old, Value value)
{
    const Ir *ir = lowering->ir;
    if (update == UPDATE_EXCHANGE)
        return value;
    Value lanes[2];
    for (unsigned i = 0; i < type_info[type].lanes; i++)
        lanes[i] = combine_floats(lowering, update, type_info[type].lane, bits_lane(ir, old, type, i),
                                  bits_lane(ir, value, type, i));
    return ir_bits(ir, bits_join(ir, lanes, type_info[type].lanes));
}

static Value update_in_loop(Lowering *lowering, Update update, Type type, Value pointer, Value value, Ordering ordering)
{
    const Ir *ir = lowering->ir;
    LLVMTypeRef bits = ir_integer_type(ir, type_bits(type));
    Value guess = ir_variable(ir, bits);
    Value first = ir_load(ir, bits, pointer, type_bits(type) / 8);
    ir_store(ir, with_ordering(ir, first, (Ordering){LLVMAtomicOrderingMonotonic, ordering.scope}), guess, 1);
    LLVMBasicBlockRef loop = ir_do(ir);
    Value expected = ir_load(ir, bits, guess, 1);
    Value desired = combine(lowering, update, type, expected, ir_bits(ir, value));
    Value old = compare_and_swap(ir, pointer, expected, desired, ordering);
    ir_store(ir, old, guess, 1);
    ir_while(ir, loop, ir_compare(ir, LLVMIntNE, old, expected));
    return ir_bitcast(ir, old, LLVMTypeOf(value));
}

static Value update_directly(const Ir *ir, Update update, Type type, Value pointer, Value value, Ordering ordering)
{
    static const LLVMAtomicRMWBinOp operations[] = {
        LLVMAtomicRMWBinOpAnd,      LLVMAtomicRMWBinOpOr,   LLVMAtomicRMWBinOpXor,
        LLVMAtomicRMWBinOpXchg,     LLVMAtomicRMWBinOpAdd,  LLVMAtomicRMWBinOpUIncWrap,
        LLVMAtomicRMWBinOpUDecWrap, LLVMAtomicRMWBinOpUMin, LLVMAtomicRMWBinOpUMax};
    LLVMAtomicRMWBinOp operation = type_is_float(type) ? LLVMAtomicRMWBinOpFAdd : operations[update];
    if (type_is_signed(type) && (update == UPDATE_MIN || update == UPDATE_MAX))
        operation = update == UPDATE_MIN ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpMax;
    return with_ordering(ir, LLVMBuildAtomicRMW(ir->builder, operation, pointer, value, ordering.order, false),
                         ordering);
}

/* In global memory, but not in shared, the sum flushes subnormals. An addend of 2^-100 or more absorbs a subnormal and
 * cannot cancel to one, so the processor's own atomic serves nearly always. */
static Value add_f32(Lowering *lowering, Value pointer, Value value, Ordering ordering)
{
    enum { SMALLEST_SAFE_EXPONENT = (127 - 100) << 23 };
    const Ir *ir = lowering->ir;
    unsigned space = LLVMGetPointerAddressSpace(LLVMTypeOf(pointer));
    if (space == ADDRESS_SHARED)
        return update_directly(ir, UPDATE_ADD, TYPE_F32, pointer, value, ordering);
    Value must_flush =
        ir_compare_with(ir, LLVMIntULT, ir_and_by(ir, ir_bits(ir, value), 0x7f800000), SMALLEST_SAFE_EXPONENT);
    if (space == ADDRESS_GENERIC)
        must_flush = ir_and(ir, must_flush, ir_not(ir, placeholder_call(ir, PLACEHOLDER_IS_SHARED, VALUES(pointer))));
    Value old = ir_variable(ir, ir->f32);
    LLVMBasicBlockRef after = ir_block(ir), direct = ir_block(ir), flushing = ir_block(ir);
    LLVMBuildCondBr(ir->builder, must_flush, flushing, direct);
    LLVMPositionBuilderAtEnd(ir->builder, flushing);
    ir_store(ir, update_in_loop(lowering, UPDATE_ADD, TYPE_F32, pointer, value, ordering), old, 1);
    LLVMBuildBr(ir->builder, after);
    LLVMPositionBuilderAtEnd(ir->builder, direct);
    ir_store(ir, update_directly(ir, UPDATE_ADD, TYPE_F32, pointer, value, ordering), old, 1);
    ir_continue_in(ir, after);
    return ir_load(ir, ir->f32, old, 1);
}

Value atomic_update(Lowering *lowering, Update update, Type type, Value pointer, Value value, Ordering ordering)
{
    bool is_half = type_is_float(type) && type_bits(type_info[type].lane) == 16;
    if (is_half || type == TYPE_B128 || update == UPDATE_ADD_SUBNORMALS)
        return update_in_loop(lowering, update, type, pointer, value, ordering);
    if (type_is_float(type) && update != UPDATE_ADD)
        refuse(lowering, "only addition is defined for this type");
    if (type == TYPE_F32)
        return add_f32(lowering, pointer, value, ordering);
    return update_directly(lowering->ir, update, type, pointer, value, ordering);
}

void lower_atomic(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    bool has_result = current_opcode(lowering) == OP_ATOM;
    unsigned address_index = has_result, count = take_vector(lowering);
    Window window = take_window(lowering);
    Type type = take_type(lowering);
    Ordering ordering = take_ordering(lowering, (Ordering){LLVMAtomicOrderingMonotonic, SCOPE_DEVICE});
    take_cache_hints(lowering);
    take(lowering, "async");
    take(lowering, "mmio");
    if (type == TYPE_B128 && lowering->machine->processor == PROCESSOR_AMD)
        refuse(lowering, "it has no atomic operations of 128 bits");
    Value pointer = address_pointer(lowering, operand_at(lowering, address_index), window);
    if (take(lowering, "cas")) {
        Value expected = read_source(lowering, 2, type), desired = read_source(lowering, 3, type);
        write_result(lowering, compare_and_swap(ir, pointer, expected, desired, ordering), type);
        return;
    }
    Update update = take_update(lowering, type);
    unsigned bytes = type_bits(type) / 8;
    Value old[MAX_VECTOR], mbarrier = begin_async_store(lowering, window);
    for (unsigned i = 0; i < count; i++) {
        Value value = read_part(lowering, address_index + 1, i, type);
        old[i] = atomic_update(lowering, update, type, pointer_plus(ir, pointer, i * bytes), value, ordering);
    }
    for (unsigned i = 0; has_result && i < count; i++)
        write_part(lowering, 0, i, old[i], type);
    if (mbarrier)
        mbarrier_complete_bytes(lowering, mbarrier, ir_i32(ir, (int64_t)count * bytes));
}
