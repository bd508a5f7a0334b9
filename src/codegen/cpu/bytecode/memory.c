/* Addresses, and all that touches memory. */
#include "codegen/cpu/bytecode/translator.h"

#include <llvm-c/Target.h>

enum { MAX_PARAMETER_BYTES = 32 << 10 };

/* ---- Addresses ---- */

static Integer number_like(Translator *translator, Integer model, uint64_t value)
{
    return (Integer){constant(translator, model.low->is_wide, value), NULL, model.bits};
}

Reg translate_address(Translator *translator, Value value)
{
    Integer address = integer_of(translator, LLVMGetOperand(value, 0));
    LLVMTypeRef type = LLVMGetGEPSourceElementType(value);
    for (int i = 1; i < LLVMGetNumOperands(value); i++) {
        Value index = LLVMGetOperand(value, i);
        Integer offset;
        if (i > 1 && LLVMGetTypeKind(type) == LLVMStructTypeKind) {
            unsigned member = (unsigned)LLVMConstIntGetZExtValue(index);
            offset = number_like(translator, address, LLVMOffsetOfElement(translator->layout, type, member));
            type = LLVMStructGetTypeAtIndex(type, member);
        } else {
            type = i > 1 ? LLVMGetElementType(type) : type;
            offset = integer_resize(translator, integer_of(translator, index), address.bits, true);
            offset = integer_binary(translator, value, LLVMMul, offset,
                                    number_like(translator, address, LLVMABISizeOfType(translator->layout, type)));
        }
        address = integer_binary(translator, value, LLVMAdd, address, offset);
    }
    return address.low;
}

static Reg to_generic(Translator *translator, Reg pointer, unsigned space, Operation for_local)
{
    if (space != ADDRESS_SHARED && space != ADDRESS_LOCAL)
        return pointer;
    return compute(translator, true, (Step){space == ADDRESS_SHARED ? DO_SHARED_TO_GENERIC : for_local, .a = pointer});
}

Reg translate_space_cast(Translator *translator, Value value)
{
    Reg generic = to_generic(translator, operand_of(translator, value, 0), cpu_space_of(LLVMGetOperand(value, 0)),
                             DO_LOCAL_TO_GENERIC);
    unsigned space = cpu_space_of(value);
    if (space != ADDRESS_SHARED && space != ADDRESS_LOCAL)
        return generic;
    return compute(translator, false,
                   (Step){space == ADDRESS_SHARED ? DO_GENERIC_TO_SHARED : DO_GENERIC_TO_LOCAL, .a = generic});
}

typedef struct Location {
    Reg base; /* an offset in the shared window, or else a generic address */
    int64_t offset;
    unsigned alignment;
    bool is_plain; /* the access is neither volatile nor atomic */
} Location;

/* Leaves room in the offset for the pieces of a value. */
static Location without_constants(Location location)
{
    const int64_t most = MAX_ACCESS_OFFSET / 2;
    for (const Step *sum;
         (sum = defined_by(location.base, DO_ADD_32 + location.base->is_wide)) && is_constant(sum->b);) {
        int64_t addend = sum->b->is_wide ? (int64_t)sum->b->preset.value : (int32_t)sum->b->preset.value;
        if (addend < -most || addend > most || llabs(location.offset + addend) > most)
            break;
        location.base = sum->a;
        location.offset += addend;
    }
    return location;
}

static Location location_of(Translator *translator, Value access)
{
    Value pointer = cpu_accessed_pointer(access);
    Location location = {regs_of(translator, pointer).items[0], 0, LLVMGetAlignment(access),
                         !LLVMGetVolatile(access) && LLVMGetOrdering(access) == LLVMAtomicOrderingNotAtomic};
    if (cpu_space_of(pointer) == ADDRESS_LOCAL)
        location.base = to_generic(translator, location.base, ADDRESS_LOCAL, DO_LOCAL_ACCESS);
    return without_constants(location);
}

Address address_from(Reg pointer, int32_t offset, unsigned alignment)
{
    Location location = without_constants((Location){pointer, offset});
    Address address = {pointer->is_wide ? ADDRESS_IS_WHOLE : ADDRESS_IS_SHARED, location.base,
                       .detail = MIN(alignment - 1, ACCESS_MISALIGNMENT), (int32_t)location.offset};
    const Step *sum = location.base->definition;
    if (sum && (sum->code == DO_INDEX_SIGNED || sum->code == DO_INDEX_UNSIGNED) && sum->a->is_preset &&
        sum->number_c <= ACCESS_MAX_SHIFT) {
        address = (Address){ADDRESS_IS_INDEXED, sum->b, sum->a, address.detail, address.offset};
        address.detail |= sum->number_c * ACCESS_SHIFT_UNIT | (sum->code == DO_INDEX_SIGNED ? ACCESS_IS_SIGNED : 0);
    } else if (sum && sum->code == DO_SHL_32 && is_constant(sum->b) && sum->b->preset.value <= ACCESS_MAX_SHIFT) {
        address.row = sum->a;
        address.detail |= sum->b->preset.value * ACCESS_SHIFT_UNIT;
    }
    address.row->is_surveyed = true;
    address.row->is_offset |= address.form == ADDRESS_IS_SHARED;
    return address;
}

/* ---- Loads and stores ---- */

/* `value` is NULL for a load. */
static Reg move_piece(Translator *translator, Location location, unsigned at, unsigned size, Reg value)
{
    int64_t offset = location.offset + at;
    unsigned alignment = at ? MIN(location.alignment, at & -at) : location.alignment;
    bool is_parameter = location.base->is_preset && location.base->preset.kind == PRESET_PARAMETERS;
    if (!value && is_parameter && offset >= 0 && offset < MAX_PARAMETER_BYTES && offset % alignment == 0)
        return preset(translator, size == 8, PRESET_PARAMETER + size, (uint64_t)offset);
    Address address = address_from(location.base, (int32_t)offset, alignment);
    Step step = {(value ? DO_STORE : DO_LOAD) + 4 * address.form + __builtin_ctz(size),
                 address.detail,
                 .a = address.row,
                 .b = value,
                 .number_c = (uint32_t)address.offset,
                 .base = address.base,
                 .is_plain = location.is_plain};
    return value ? add_step(translator, step)->b : compute(translator, size == 8, step);
}

static unsigned largest_piece(unsigned bytes)
{
    return bytes >= 8 ? 8 : 1u << (31 - __builtin_clz(bytes));
}

static Integer shift_by_bytes(Translator *translator, Value access, LLVMOpcode opcode, Integer value, unsigned bytes)
{
    Integer amount = {constant(translator, value.low->is_wide, 8ull * bytes), NULL, value.bits};
    return bytes ? integer_binary(translator, access, opcode, value, amount) : value;
}

static Integer load_integer(Translator *translator, Value access, Location location, unsigned bits)
{
    unsigned bytes = howmany(bits, 8);
    Integer whole = {0};
    for (unsigned at = 0, size; at < bytes; at += size) {
        size = largest_piece(bytes - at);
        Integer piece = {move_piece(translator, location, at, size, NULL), NULL, 8 * size};
        piece = shift_by_bytes(translator, access, LLVMShl, integer_resize(translator, piece, bits, false), at);
        whole = at ? integer_binary(translator, access, LLVMOr, whole, piece) : piece;
    }
    return whole;
}

static void store_integer(Translator *translator, Value access, Location location, Integer value)
{
    unsigned bytes = howmany(value.bits, 8);
    for (unsigned at = 0, size; at < bytes; at += size) {
        size = largest_piece(bytes - at);
        Integer piece =
            integer_resize(translator, shift_by_bytes(translator, access, LLVMLShr, value, at), 8 * size, false);
        move_piece(translator, location, at, size, piece.low);
    }
}

/* ---- Atomic operations ---- */

static Reg generic_pointer_of(Translator *translator, Value access)
{
    Value pointer = cpu_accessed_pointer(access);
    return to_generic(translator, regs_of(translator, pointer).items[0], cpu_space_of(pointer), DO_LOCAL_ACCESS);
}

/* Returns what was there. `expected` is empty if anything will do. */
static Regs exchange_128(Translator *translator, Value access, Regs value, Regs expected)
{
    Step step = {DO_EXCHANGE_128, .has_list = true, .results = new_registers(translator, translator->cpu->ir.i128)};
    Reg address = generic_pointer_of(translator, access);
    VECTOR_PUSH(translator->arena, step.operands, address);
    VECTOR_EACH (half, value)
        VECTOR_PUSH(translator->arena, step.operands, *half);
    VECTOR_EACH (half, expected)
        VECTOR_PUSH(translator->arena, step.operands, *half);
    return add_step(translator, step)->results;
}

static Regs update(Translator *translator, Value access, AtomicUpdate kind, Regs value, Regs expected)
{
    unsigned bytes = scalar_bits(cpu_moved_type(access)) / 8, space = cpu_space_of(cpu_accessed_pointer(access));
    if (bytes == 16 && (kind == ATOMIC_EXCHANGE || kind == ATOMIC_COMPARE))
        return exchange_128(translator, access, value, expected);
    if (bytes == 16 || (kind == ATOMIC_FADD && bytes < 4))
        refuse_value(translator, access);
    uint16_t detail = kind | (space == ADDRESS_SHARED || space == ADDRESS_LOCAL ? ATOMIC_IS_PRIVATE : 0) |
                      (space == ADDRESS_SHARED ? ATOMIC_IS_SHARED : 0) |
                      (LLVMGetFirstUse(access) ? 0 : ATOMIC_IS_UNUSED);
    Reg address = space == ADDRESS_SHARED ? regs_of(translator, cpu_accessed_pointer(access)).items[0]
                                          : generic_pointer_of(translator, access);
    Step step = {DO_ATOMIC + __builtin_ctz(bytes), detail, .a = address, .b = value.items[0],
                 .c = expected.count ? expected.items[0] : NULL};
    return regs_from(translator, compute(translator, bytes == 8, step), NULL);
}

static AtomicUpdate update_of(const Translator *translator, Value access)
{
    switch (LLVMGetAtomicRMWBinOp(access)) {
    case LLVMAtomicRMWBinOpXchg: return ATOMIC_EXCHANGE;
    case LLVMAtomicRMWBinOpAdd: return ATOMIC_ADD;
    case LLVMAtomicRMWBinOpSub: return ATOMIC_SUB;
    case LLVMAtomicRMWBinOpAnd: return ATOMIC_AND;
    case LLVMAtomicRMWBinOpNand: return ATOMIC_NAND;
    case LLVMAtomicRMWBinOpOr: return ATOMIC_OR;
    case LLVMAtomicRMWBinOpXor: return ATOMIC_XOR;
    case LLVMAtomicRMWBinOpMin: return ATOMIC_SMIN;
    case LLVMAtomicRMWBinOpMax: return ATOMIC_SMAX;
    case LLVMAtomicRMWBinOpUMin: return ATOMIC_UMIN;
    case LLVMAtomicRMWBinOpUMax: return ATOMIC_UMAX;
    case LLVMAtomicRMWBinOpUIncWrap: return ATOMIC_INCREMENT;
    case LLVMAtomicRMWBinOpUDecWrap: return ATOMIC_DECREMENT;
    case LLVMAtomicRMWBinOpFAdd: return ATOMIC_FADD;
    default: refuse_value(translator, access);
    }
}

/* Tells the scheduler what was seen, from which it judges whether a loop is getting anywhere. */
static Regs noted(Translator *translator, Value access, Regs seen)
{
    if (!translator->function.block->polls || !LLVMGetFirstUse(access))
        return seen;
    Reg value = seen.items[0], address = regs_of(translator, cpu_accessed_pointer(access)).items[0];
    add_step(translator, (Step){DO_NOTE_POLL, value->is_wide | address->is_wide << 1, .a = value, .b = address});
    return seen;
}

static Regs translate_compare_exchange(Translator *translator, Value access)
{
    Integer expected = integer_of(translator, LLVMGetOperand(access, 1));
    Regs found = update(translator, access, ATOMIC_COMPARE, regs_of(translator, LLVMGetOperand(access, 2)),
                        regs_from(translator, expected.low, expected.high));
    Integer old = {found.items[0], expected.high ? found.items[1] : NULL, expected.bits};
    Regs result = regs_from(translator, old.low, old.high);
    Reg succeeded = integer_compare(translator, LLVMIntEQ, old, expected);
    VECTOR_PUSH(translator->arena, result, succeeded);
    return noted(translator, access, result);
}

static void fence(Translator *translator, LLVMAtomicOrdering ordering)
{
    if (ordering > LLVMAtomicOrderingMonotonic)
        add_step(translator, (Step){DO_FENCE, ordering == LLVMAtomicOrderingSequentiallyConsistent});
}

static bool is_atomic_128(Value access)
{
    return LLVMGetOrdering(access) != LLVMAtomicOrderingNotAtomic && scalar_bits(cpu_moved_type(access)) == 128;
}

static Regs translate_load(Translator *translator, Value load)
{
    if (is_atomic_128(load)) {
        Regs zero = regs_of(translator, LLVMConstNull(LLVMTypeOf(load)));
        return noted(translator, load, exchange_128(translator, load, zero, zero));
    }
    Integer value = load_integer(translator, load, location_of(translator, load), scalar_bits(LLVMTypeOf(load)));
    Regs regs = regs_from(translator, value.low, value.high);
    fence(translator, LLVMGetOrdering(load));
    return cpu_is_observed(load) ? noted(translator, load, regs) : regs;
}

static void translate_store(Translator *translator, Value store)
{
    if (is_atomic_128(store)) {
        exchange_128(translator, store, regs_of(translator, LLVMGetOperand(store, 0)), (Regs){0});
        return;
    }
    fence(translator, LLVMGetOrdering(store));
    Location location = location_of(translator, store);
    store_integer(translator, store, location, integer_of(translator, LLVMGetOperand(store, 0)));
    if (LLVMGetOrdering(store) == LLVMAtomicOrderingSequentiallyConsistent)
        fence(translator, LLVMGetOrdering(store));
}

/* ---- The stack ---- */

static Reg translate_alloca(Translator *translator, Value alloca)
{
    Value count = LLVMGetOperand(alloca, 0);
    uint64_t size = LLVMABISizeOfType(translator->layout, LLVMGetAllocatedType(alloca));
    Reg bytes;
    if (LLVMIsAConstantInt(count) && translator->function.block->order == 0) {
        size *= LLVMConstIntGetZExtValue(count);
        bytes = constant(translator, true, size);
        translator->local_bytes += MIN(size, UINT32_MAX) + LLVMGetAlignment(alloca);
    } else {
        bytes = binary_by(translator, DO_MUL_32,
                          integer_resize(translator, integer_of(translator, count), 64, false).low, size);
        translator->stack_grows = true;
    }
    return compute(translator, false, (Step){DO_ALLOCATE, .a = bytes, .number_c = LLVMGetAlignment(alloca)});
}

Regs translate_access(Translator *translator, Value instruction)
{
    if (cpu_accessed_pointer(instruction)) {
        LLVMTypeKind kind = LLVMGetTypeKind(cpu_moved_type(instruction));
        if (kind == LLVMStructTypeKind || kind == LLVMArrayTypeKind)
            refuse_value(translator, instruction);
    }
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMLoad: return translate_load(translator, instruction);
    case LLVMAtomicCmpXchg: return translate_compare_exchange(translator, instruction);
    case LLVMAtomicRMW:
        return noted(translator, instruction,
                     update(translator, instruction, update_of(translator, instruction),
                            regs_of(translator, LLVMGetOperand(instruction, 1)), (Regs){0}));
    case LLVMAlloca: return regs_from(translator, translate_alloca(translator, instruction), NULL);
    case LLVMStore: translate_store(translator, instruction); break;
    default: fence(translator, LLVMGetOrdering(instruction));
    }
    return (Regs){0};
}
