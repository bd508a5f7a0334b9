/* Addresses, and the instructions that convert them: cvta, isspacep, mapa and getctarank.
 *
 * A shared, local, constant or parameter address is an offset into its window, since real PTX keeps them in 32 bits.
 * An address in another block of the cluster has that block's rank plus 1 in its top byte.
 *
 * Code for pairs of blocks clears bit 24 of its own addresses to reach the even block. So in a module with
 * .cta_group::2 every shared address has its block's rank in the top byte, as on the hardware. */
#include "codegen/lower/marks.h"
#include "codegen/lower/symbols.h"

enum { RANK_SHIFT = 24 };
_Static_assert(CLUSTER_WINDOW_STRIDE == 1 << RANK_SHIFT, "a rank counts windows");

static bool is_kernel_parameter(const Lowering *lowering, const Symbol *symbol)
{
    return symbol->in_function && local_of(lowering, symbol)->is_kernel_parameter;
}

Value local_pointer(Lowering *lowering, const Symbol *symbol)
{
    Local *local = local_of(lowering, symbol);
    if (!local->pointer) {
        /* Calls move parameters in whole words. */
        const Variable *variable = symbol->variable;
        uint64_t size = align_up(MAX(variable->size, 1), 4);
        local->pointer = ir_variable(lowering->ir, LLVMArrayType2(lowering->ir->i8, size));
        LLVMSetAlignment(local->pointer, MAX(variable->alignment, 4));
    }
    return local->pointer;
}

static Value rank_bits(const Ir *ir)
{
    return ir_shl_by(ir, cluster_rank(ir), RANK_SHIFT);
}

static Value shared_address(const Lowering *lowering, const Symbol *symbol, uint32_t offset)
{
    const Ir *ir = lowering->ir;
    Value marked = mark(ir, MARK_VARIABLE, ir_i64(ir, offset), ir_i64(ir, (int64_t)(uintptr_t)symbol));
    Value address = marked ? marked : ir_i64(ir, offset);
    if (!lowering->globals->addresses_hold_rank)
        return address;
    return ir_add(ir, address, ir_resize(ir, rank_bits(ir), ir->i64, false));
}

Value symbol_address(Lowering *lowering, const Symbol *symbol)
{
    const Ir *ir = lowering->ir;
    if (symbol->kind == SYMBOL_FUNCTION)
        return ir_from_pointer(ir, storage_of(lowering, symbol)->global, ir->i64);
    if (symbol->kind != SYMBOL_VARIABLE)
        refuse(lowering, "'%s' has no address", symbol->name);
    const LoweredKernel *kernel = lowering->frame->kernel;
    if (is_dynamic_shared(symbol))
        return shared_address(lowering, symbol,
                              kernel ? kernel->dynamic_shared_offset : lowering->globals->dynamic_shared_offset);
    if (is_kernel_parameter(lowering, symbol))
        return ir_i64(ir, local_of(lowering, symbol)->offset);
    switch (symbol->variable->space) {
    case SPACE_GLOBAL: return ir_from_pointer(ir, storage_of(lowering, symbol)->global, ir->i64);
    case SPACE_CONST: return ir_i64(ir, storage_of(lowering, symbol)->offset);
    case SPACE_SHARED: return shared_address(lowering, symbol, storage_of(lowering, symbol)->offset);
    case SPACE_LOCAL:
    case SPACE_PARAM:
        lowering->frame->took_parameter_address |= symbol->variable->space == SPACE_PARAM;
        return ir_resize(ir, ir_from_pointer(ir, local_pointer(lowering, symbol), ir->i32), ir->i64, false);
    default: refuse(lowering, "'%s' has no address", symbol->name);
    }
}

/* ---- Clusters ---- */

static Value own_rank_bits(const Ir *ir)
{
    return ir_shl_by(ir, ir_add_by(ir, cluster_rank(ir), 1), RANK_SHIFT);
}

/* Between PTX's shared addresses and signed offsets from this block's window. */
static Value shared_offset_of(Lowering *lowering, Value address, bool in_cluster)
{
    const Ir *ir = lowering->ir;
    if (lowering->globals->addresses_hold_rank)
        return in_cluster ? ir_sub(ir, address, rank_bits(ir)) : ir_and_by(ir, address, CLUSTER_WINDOW_STRIDE - 1);
    if (!in_cluster || !lowering->globals->maps_other_blocks)
        return address;
    Value is_own = ir_compare_with(ir, LLVMIntULT, address, CLUSTER_WINDOW_STRIDE);
    return ir_select(ir, is_own, address, ir_sub(ir, address, own_rank_bits(ir)));
}

static Value shared_address_of(Lowering *lowering, Value offset)
{
    const Ir *ir = lowering->ir;
    if (lowering->globals->addresses_hold_rank)
        return ir_add(ir, offset, rank_bits(ir));
    if (!lowering->globals->maps_other_blocks)
        return offset;
    Value is_own = ir_compare_with(ir, LLVMIntULT, offset, CLUSTER_WINDOW_STRIDE);
    return ir_select(ir, is_own, offset, ir_add(ir, offset, own_rank_bits(ir)));
}

Value shared_pointer_in_block(Lowering *lowering, Value pointer, Value rank)
{
    const Ir *ir = lowering->ir;
    Value within = ir_and_by(ir, ir_from_pointer(ir, pointer, ir->i32), CLUSTER_WINDOW_STRIDE - 1);
    Value distance = ir_shl_by(ir, ir_sub(ir, rank, cluster_rank(ir)), RANK_SHIFT);
    return ir_to_pointer(ir, ir_add(ir, within, distance), LLVMTypeOf(pointer));
}

Value rank_of_pointer(const Ir *ir, Value pointer)
{
    return ir_add(ir, ir_ashr_by(ir, ir_from_pointer(ir, pointer, ir->i32), RANK_SHIFT), cluster_rank(ir));
}

/* ---- Pointers ---- */

static Value cast_space(const Ir *ir, Value pointer, AddressSpace space)
{
    if (LLVMIsConstant(pointer))
        pointer = LLVMBuildFreeze(ir->builder, pointer, ""); /* keeps the cast an instruction */
    return LLVMBuildAddrSpaceCast(ir->builder, pointer, ir_pointer_type(ir, space), "");
}

/* A function's own parameters move to local memory when their address is taken. Any other .param address that it
 * holds must be a kernel's. */
static Space actual_space(Lowering *lowering, Window window)
{
    if (window.space != SPACE_PARAM || lowering->frame->kernel)
        return window.space;
    if (window.of_kernel || !lowering->frame->took_parameter_address)
        refuse(lowering, "only a kernel can reach its parameters by their .param address");
    return SPACE_LOCAL;
}

static Value window_start(Lowering *lowering, Space space)
{
    const Ir *ir = lowering->ir;
    if (space != SPACE_CONST)
        return placeholder_call(ir, PLACEHOLDER_PARAMETERS, NULL, 0);
    if (lowering->globals->constant_window)
        return lowering->globals->constant_window;
    Value address = ir_load(ir, ir->i64, lowering->globals->constant_cell, sizeof(uint64_t));
    ir_mark(ir, address, "invariant.load");
    return ir_to_pointer(ir, address, ir_pointer_type(ir, ADDRESS_CONSTANT));
}

Value window_pointer(Lowering *lowering, Value address, Window window)
{
    const Ir *ir = lowering->ir;
    Space space = actual_space(lowering, window);
    if (space == SPACE_GENERIC || space == SPACE_GLOBAL) {
        LLVMTypeRef type = ir_pointer_type(ir, space == SPACE_GLOBAL ? ADDRESS_GLOBAL : ADDRESS_GENERIC);
        return ir_to_pointer(ir, ir_resize(ir, address, ir->i64, false), type);
    }
    Value offset = ir_resize(ir, address, ir->i32, false);
    if (space == SPACE_LOCAL)
        return ir_to_pointer(ir, offset, ir_pointer_type(ir, ADDRESS_LOCAL));
    if (space == SPACE_SHARED)
        return ir_to_pointer(ir, shared_offset_of(lowering, offset, window.in_cluster),
                             ir_pointer_type(ir, ADDRESS_SHARED));
    return ir_offset(ir, window_start(lowering, space), ir_resize(ir, offset, ir->i64, true));
}

/* A variable knows its space, whatever the instruction says. */
static Value variable_pointer(Lowering *lowering, const Symbol *symbol)
{
    Space space = symbol->variable->space;
    if (space == SPACE_GLOBAL)
        return storage_of(lowering, symbol)->global;
    if ((space == SPACE_LOCAL || space == SPACE_PARAM) && !is_kernel_parameter(lowering, symbol))
        return local_pointer(lowering, symbol);
    return window_pointer(lowering, symbol_address(lowering, symbol), (Window){space});
}

Value read_wide_address(Lowering *lowering, const Operand *operand)
{
    if (operand->kind == OPERAND_REGISTER && type_bits(operand->symbol->variable->type) < 64)
        refuse(lowering, "this address needs a register of 64 bits");
    return read_operand(lowering, operand, TYPE_U64);
}

static Value operand_pointer(Lowering *lowering, const Operand *operand, Window window)
{
    const Ir *ir = lowering->ir;
    Operand base = *operand;
    base.offset = 0;
    if (base.kind == OPERAND_SYMBOL && base.symbol->kind == SYMBOL_VARIABLE)
        return pointer_plus(ir, variable_pointer(lowering, base.symbol), operand->offset);
    bool is_wide = window.space == SPACE_GENERIC || window.space == SPACE_GLOBAL;
    Value address = is_wide ? read_wide_address(lowering, &base) : read_operand(lowering, &base, TYPE_U64);
    return pointer_plus(ir, window_pointer(lowering, address, window), operand->offset);
}

Value pointer_plus(const Ir *ir, Value pointer, int64_t bytes)
{
    unsigned space = LLVMGetPointerAddressSpace(LLVMTypeOf(pointer));
    LLVMTypeRef index = space == ADDRESS_SHARED || space == ADDRESS_LOCAL ? ir->i32 : ir->i64;
    return bytes ? ir_offset(ir, pointer, ir_constant(index, bytes)) : pointer;
}

Value address_pointer(Lowering *lowering, const Operand *address, Window window)
{
    if (address->kind != OPERAND_ADDRESS || address->count != 1)
        refuse(lowering, "it needs a plain address in brackets");
    if (address->items->kind == OPERAND_INTEGER)
        refuse(lowering, "local memory has no fixed addresses; declare a variable");
    return operand_pointer(lowering, address->items, window);
}

Value shared_pointer(Lowering *lowering, const Operand *address, Window window)
{
    Value pointer = address_pointer(lowering, address, window);
    if (LLVMGetPointerAddressSpace(LLVMTypeOf(pointer)) == ADDRESS_SHARED)
        return pointer;
    return cast_space(lowering->ir, pointer, ADDRESS_SHARED);
}

/* ---- Instructions ---- */

Value generic_address_of(const Ir *ir, Value pointer)
{
    unsigned space = LLVMGetPointerAddressSpace(LLVMTypeOf(pointer));
    if (space == ADDRESS_SHARED || space == ADDRESS_LOCAL)
        pointer = cast_space(ir, pointer, ADDRESS_GENERIC);
    return ir_from_pointer(ir, pointer, ir->i64);
}

static Value pointer_in_space(const Ir *ir, Value generic, AddressSpace space)
{
    return cast_space(ir, ir_to_pointer(ir, generic, ir_pointer_type(ir, ADDRESS_GENERIC)), space);
}

static Value address_in_window(Lowering *lowering, Value generic, Window window)
{
    const Ir *ir = lowering->ir;
    Space space = actual_space(lowering, window);
    switch (space) {
    case SPACE_GLOBAL: return generic;
    case SPACE_LOCAL: return ir_from_pointer(ir, pointer_in_space(ir, generic, ADDRESS_LOCAL), ir->i32);
    case SPACE_SHARED:
        return shared_address_of(lowering, ir_from_pointer(ir, pointer_in_space(ir, generic, ADDRESS_SHARED), ir->i32));
    default: return ir_sub(ir, generic, generic_address_of(ir, window_start(lowering, space)));
    }
}

void lower_cvta(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    bool to_window = take(lowering, "to");
    Window window = take_window(lowering);
    Type type = take_type(lowering);
    window.in_cluster = true; /* hardware converts another block's address under either name */
    Value address;
    if (to_window)
        address = address_in_window(lowering, read_source(lowering, 1, TYPE_U64), window);
    else if (window.space == SPACE_GLOBAL)
        address = read_source(lowering, 1, TYPE_U64);
    else
        address = generic_address_of(ir, operand_pointer(lowering, operand_at(lowering, 1), window));
    write_result(lowering, ir_resize(ir, address, llvm_type(lowering, type), false), type);
}

static Value lies_within(const Ir *ir, Value address, Value start, Value size)
{
    return ir_compare(ir, LLVMIntULT, ir_sub(ir, address, generic_address_of(ir, start)),
                      ir_resize(ir, size, ir->i64, false));
}

static Value is_in_window(Lowering *lowering, Value address, Window window)
{
    const Ir *ir = lowering->ir;
    Value pointer = window_pointer(lowering, address, (Window){SPACE_GENERIC});
    if (window.space == SPACE_LOCAL)
        return placeholder_call(ir, PLACEHOLDER_IS_LOCAL, VALUES(pointer));
    if (window.space == SPACE_SHARED && !(window.in_cluster && lowering->globals->maps_other_blocks))
        return placeholder_call(ir, PLACEHOLDER_IS_SHARED, VALUES(pointer));
    if (window.space == SPACE_SHARED) {
        Value zero = ir_i32(ir, 0);
        Value first = shared_pointer_in_block(lowering, window_pointer(lowering, zero, (Window){SPACE_SHARED}), zero);
        return lies_within(ir, address, first, ir_shl_by(ir, cluster_block_count(ir), RANK_SHIFT));
    }
    if (window.space == SPACE_PARAM && !lowering->frame->kernel)
        refuse(lowering, "only a kernel knows where its parameters are");
    uint32_t size =
        window.space == SPACE_CONST ? lowering->globals->constant_bytes : lowering->frame->kernel_info->parameter_bytes;
    return lies_within(ir, address, window_start(lowering, window.space), ir_i64(ir, size));
}

void lower_isspacep(Lowering *lowering)
{
    static const Window not_global[] = {{SPACE_SHARED, true}, {SPACE_LOCAL}, {SPACE_CONST}};
    const Ir *ir = lowering->ir;
    Window window = take_window(lowering);
    Value address = read_source(lowering, 1, TYPE_U64);
    Value result = window.space == SPACE_GLOBAL ? ir_constant(ir->i1, 1) : is_in_window(lowering, address, window);
    for (size_t i = 0; window.space == SPACE_GLOBAL && i < COUNT_OF(not_global); i++)
        result = ir_and(ir, result, ir_not(ir, is_in_window(lowering, address, not_global[i])));
    write_result(lowering, result, TYPE_PRED);
}

/* Operand 1 of mapa or getctarank. */
static Value cluster_pointer(Lowering *lowering, Window window)
{
    if (window.space == SPACE_SHARED)
        return operand_pointer(lowering, operand_at(lowering, 1), window);
    return pointer_in_space(lowering->ir, read_source(lowering, 1, TYPE_U64), ADDRESS_SHARED);
}

void lower_mapa(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Window window = take_window(lowering);
    Type type = take_type(lowering);
    Value pointer = cluster_pointer(lowering, window);
    Value mapped = shared_pointer_in_block(lowering, pointer, read_source(lowering, 2, TYPE_U32));
    Value address = window.space == SPACE_SHARED ? shared_address_of(lowering, ir_from_pointer(ir, mapped, ir->i32))
                                                 : generic_address_of(ir, mapped);
    write_result(lowering, ir_resize(ir, address, llvm_type(lowering, type), false), type);
}

void lower_getctarank(Lowering *lowering)
{
    Window window = take_window(lowering);
    take_type(lowering);
    write_result(lowering, rank_of_pointer(lowering->ir, cluster_pointer(lowering, window)), TYPE_U32);
}
