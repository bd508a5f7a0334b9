/* Turns one thread's load or store into an access for all lanes of a gang, in three stages.
 *
 * First, accesses to neighbouring addresses, such as the four parts of an ld.v4, are grouped into a record. Each lane
 * then moves one record. Second, the shape of the address tells where each lane's record lies: at steps from one base
 * that are known now, or at offsets that are known only at run time. Third, moves.c moves the records.
 *
 * Known steps may rest on a 32-bit index that does not wrap between the lanes. The code tests that, and the rare gang
 * for which it fails takes the gather. Offsets that vary are often side by side all the same, as those of `i % n` are,
 * so the code tests for that too. */
#include "codegen/cpu/simd/access.h"

enum {
    LOOK_AHEAD = 24,
    MAX_STEP = 1 << 30, /* below this, sums of steps and window offsets do not wrap */
};

static LLVMTypeRef moved_type(const Emitter *emitter, Value access)
{
    return simd_lane_type(emitter->ir, cpu_moved_type(access));
}

/* ---- Records ---- */

Value simd_root_of(Value pointer, int64_t *offset)
{
    for (*offset = 0;; pointer = LLVMGetOperand(pointer, 0)) {
        LLVMOpcode opcode = LLVMGetInstructionOpcode(pointer);
        bool adds = opcode == LLVMAdd || (opcode == LLVMOr && LLVMGetIsDisjoint(pointer));
        if (adds && LLVMIsAConstantInt(LLVMGetOperand(pointer, 1)))
            *offset = (int64_t)((uint64_t)*offset + LLVMConstIntGetSExtValue(LLVMGetOperand(pointer, 1)));
        else if (opcode != LLVMIntToPtr && opcode != LLVMPtrToInt)
            return pointer;
    }
}

static bool continues(const Emitter *emitter, const Record *record, Value access)
{
    Value first = record->fields[0]->value;
    if (LLVMGetInstructionOpcode(access) != LLVMGetInstructionOpcode(first) || cpu_is_observed(access) ||
        ir_type_bits(moved_type(emitter, access)) != record->size * 8 ||
        cpu_space_of(cpu_accessed_pointer(access)) != record->space)
        return false;
    int64_t start, offset;
    return simd_root_of(cpu_accessed_pointer(first), &start) == simd_root_of(cpu_accessed_pointer(access), &offset) &&
           (uint64_t)offset - (uint64_t)start == (uint64_t)record->count * record->size;
}

/* Loads are made at the first of them and stores at the last, so nothing in between may mind. */
static bool stands_between(const Record *record, Value instruction)
{
    if (LLVMIsALoadInst(instruction))
        return record->stores || cpu_is_observed(instruction);
    return simd_touches_memory(instruction);
}

/* Lanes store one field after another, in step. That is the same as one record after another only if no two records
 * overlap in part, which their alignment or their known distance may rule out. */
static unsigned most_fields(const Emitter *emitter, const Record *record, LaneShape shape)
{
    if (!record->stores || record->space == ADDRESS_LOCAL)
        return MAX_FIELDS;
    uint64_t scale = shape.kind == SHAPE_EXTENDED ? (uint64_t)shape.scale : 1, distances = 0;
    for (unsigned lane = 0; shape.steps && lane < emitter->width; lane++)
        distances |= ((uint64_t)shape.steps[lane] - (uint64_t)shape.steps[0]) * scale;
    uint64_t apart = MAX(distances & (0 - distances), LLVMGetAlignment(record->fields[0]->value));
    return (unsigned)MIN(apart / record->size, MAX_FIELDS);
}

static void add_neighbours(Emitter *emitter, Record *record, size_t position)
{
    const PlanNode *node = emitter->node;
    unsigned most =
        most_fields(emitter, record, shape_of(emitter->plan, cpu_accessed_pointer(record->fields[0]->value)));
    size_t end = MIN(node->instructions.count, position + LOOK_AHEAD);
    for (size_t i = position + 1; i < end && record->count < most; i++) {
        const Fact *next = node->instructions.items[i];
        if (!next->home->record && continues(emitter, record, next->value))
            record->fields[record->count++] = next;
        else if (stands_between(record, next->value))
            break;
    }
    if (record->count == 3)
        record->count = 2;
}

/* ---- Addresses ---- */

static bool steps_are_small(const Emitter *emitter, LaneShape shape)
{
    bool small = shape.kind != SHAPE_EXTENDED || (shape.scale > -MAX_STEP && shape.scale < MAX_STEP);
    for (unsigned lane = 0; shape.steps && lane < emitter->width; lane++)
        small &= shape.steps[lane] > -MAX_STEP && shape.steps[lane] < MAX_STEP;
    return small;
}

static void locate_extended(const Emitter *emitter, Wide address, Addresses *addresses)
{
    const Ir *ir = emitter->ir;
    int64_t lowest = 0, highest = 0, least = address.shape.is_signed ? INT32_MIN : 0;
    for (unsigned lane = 0; lane < emitter->width; lane++) {
        lowest = MIN(lowest, address.shape.steps[lane]);
        highest = MAX(highest, address.shape.steps[lane]);
        addresses->steps[lane] = address.shape.steps[lane] * address.shape.scale;
    }
    Value index = ir_resize(ir, address.index, ir->i64, address.shape.is_signed);
    addresses->base = ir_add(ir, address.base, ir_mul_by(ir, index, address.shape.scale));
    addresses->holds =
        ir_compare_with(ir, LLVMIntULE, ir_add_by(ir, address.index, lowest - least), UINT32_MAX - (highest - lowest));
    addresses->extended = address;
}

/* The words at one offset form a row, of the gang's lanes or, if gangs wait, of all threads of the block. */
static Addresses locate_interleaved(Emitter *emitter, Wide offset)
{
    const Ir *ir = emitter->ir;
    Value lanes = emitter->has_frames
                      ? cpu_load_fixed(ir, ir->i32, emitter->block, offsetof(CpuBlock, launch.block_threads))
                      : ir_i32(ir, emitter->width);
    Addresses addresses = {emit_window(emitter, ADDRESS_LOCAL)};
    memcpy(addresses.steps, shape_stride(emitter->plan, LOCAL_WORD_BYTES), sizeof addresses.steps);
    if (offset.shape.kind == SHAPE_UNIFORM) {
        addresses.base = ir_add(ir, addresses.base, ir_resize(ir, ir_mul(ir, offset.base, lanes), ir->i64, true));
        return addresses;
    }
    Value rows = ir_mul(ir, wide_vector(emitter, offset), emit_splat(emitter, lanes));
    Value words = ir_add(ir, rows, shape_steps_vector(addresses.steps, ir->i32));
    addresses.offsets = ir_resize(ir, words, emit_vector_type(emitter, ir->i64), true);
    return addresses;
}

/* Moves a small constant term to the base, so that neighbouring accesses share their offsets. A valid offset into a
 * window is far from wrapping. */
static Value without_constant(const Emitter *emitter, Value offsets, Value *base)
{
    Value term = LLVMGetInstructionOpcode(offsets) == LLVMAdd ? LLVMGetOperand(offsets, 1) : NULL;
    Value first = term && LLVMIsAConstantDataVector(term) ? LLVMGetAggregateElement(term, 0) : NULL;
    int64_t number = first ? LLVMConstIntGetSExtValue(first) : 0;
    if (!first || number <= -CPU_WINDOW_STRIDE || number >= CPU_WINDOW_STRIDE ||
        term != ir_constant(LLVMTypeOf(term), number))
        return offsets;
    *base = ir_add_by(emitter->ir, *base, number);
    return LLVMGetOperand(offsets, 0);
}

static Addresses locate_threads(Emitter *emitter, const Record *record, Wide address)
{
    const Ir *ir = emitter->ir;
    if (record->is_interleaved)
        return locate_interleaved(emitter, address);
    bool in_window = record->space == ADDRESS_SHARED || record->space == ADDRESS_LOCAL;
    int64_t stride = record->space == ADDRESS_LOCAL ? emitter->plan->scalar->local_bytes : 0;
    Addresses addresses = {in_window ? emit_window(emitter, record->space) : ir_i64(ir, 0)};
    for (unsigned lane = 0; lane < emitter->width; lane++)
        addresses.steps[lane] = stride * lane;
    if (address.indexed && !in_window) {
        const Indexed *indexed = address.indexed;
        Value indices = ir_resize(ir, indexed->indices, emit_vector_type(emitter, ir->i64), indexed->is_signed);
        addresses.base = indexed->base;
        addresses.offsets = ir_mul_by(ir, indices, indexed->scale);
    } else if (address.shape.kind >= SHAPE_BY_ROW || !steps_are_small(emitter, address.shape)) {
        Value offsets = without_constant(emitter, wide_vector(emitter, address), &addresses.base);
        offsets = ir_resize(ir, offsets, emit_vector_type(emitter, ir->i64), true);
        addresses.offsets = stride ? ir_add(ir, offsets, shape_steps_vector(addresses.steps, ir->i64)) : offsets;
    } else if (address.shape.kind == SHAPE_EXTENDED) {
        locate_extended(emitter, address, &addresses);
    } else {
        addresses.base = in_window ? emit_window_address(emitter, record->space, address.base) : address.base;
        for (unsigned lane = 0; address.shape.steps && lane < emitter->width; lane++)
            addresses.steps[lane] += address.shape.steps[lane];
    }
    return addresses;
}

static Addresses with_strands(const Emitter *emitter, const Record *record, Addresses addresses)
{
    int64_t steps[WARP_SIZE];
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        steps[lane] = lane % emitter->plan->scalar->strands * record->strand_step;
        addresses.steps[lane] += steps[lane];
    }
    if (addresses.offsets && record->strand_step)
        addresses.offsets = ir_add(emitter->ir, addresses.offsets, shape_steps_vector(steps, emitter->ir->i64));
    return addresses;
}

Addresses locate_records(Emitter *emitter, const Record *record, Wide address)
{
    return with_strands(emitter, record, locate_threads(emitter, record, address));
}

Addresses locate_exactly(Emitter *emitter, const Record *record, const Addresses *addresses)
{
    if (!addresses->holds)
        return *addresses;
    Wide relative = addresses->extended;
    relative.base = ir_i64(emitter->ir, 0);
    return with_strands(emitter, record, (Addresses){addresses->extended.base, wide_vector(emitter, relative)});
}

/* Whether the vector is its first lane, to which `first` is set, plus the steps. */
static Value has_steps(Emitter *emitter, Value vector, const int64_t *steps, Value *first)
{
    const Ir *ir = emitter->ir;
    vector = LLVMBuildFreeze(ir->builder, vector, "");
    *first = LLVMBuildExtractElement(ir->builder, vector, ir_i32(ir, 0), "");
    Value starts = ir_sub(ir, vector, shape_steps_vector(steps, LLVMTypeOf(*first)));
    Value differences = ir_xor(ir, starts, emit_splat(emitter, *first));
    return ir_compare_with(ir, LLVMIntEQ, ir_intrinsic(ir, "llvm.vector.reduce.or", VALUES(differences)), 0);
}

Addresses guess_dense_records(Emitter *emitter, const Record *record, Wide address)
{
    const Indexed *indexed = address.indexed;
    unsigned together = record->strand_step ? emitter->plan->scalar->strands : 1;
    int64_t bytes = record_bytes(record), scale = indexed ? indexed->scale : 1;
    if (scale <= 0 || bytes * together % scale || (record->strand_step && record->strand_step != bytes))
        return (Addresses){0};
    int64_t *steps = ARENA_ARRAY(emitter->plan->arena, int64_t, WARP_SIZE);
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        steps[lane] = (lane - lane % together) * bytes / scale;
    Addresses addresses = {0};
    if (indexed) {
        Wide dense = {{SHAPE_EXTENDED, indexed->is_signed, UINT64_MAX, scale, steps}, indexed->base};
        Value is_dense = has_steps(emitter, indexed->indices, steps, &dense.index);
        locate_extended(emitter, dense, &addresses);
        addresses.holds = ir_and(emitter->ir, is_dense, addresses.holds);
    } else {
        memcpy(addresses.steps, steps, sizeof addresses.steps);
        addresses.holds = has_steps(emitter, wide_vector(emitter, address), steps, &addresses.base);
    }
    return with_strands(emitter, record, addresses);
}

Value guess_one_address(Emitter *emitter, Wide address, Value *first)
{
    const Ir *ir = emitter->ir;
    const Indexed *indexed = address.indexed;
    Value is_one = has_steps(emitter, indexed ? indexed->indices : wide_vector(emitter, address),
                             shape_stride(emitter->plan, 0), first);
    if (indexed)
        *first = ir_add(ir, indexed->base,
                        ir_mul_by(ir, ir_resize(ir, *first, ir->i64, indexed->is_signed), indexed->scale));
    return is_one;
}

/* ---- Loads that are put off ---- */

static void make_load(Emitter *emitter, const Fact *load)
{
    Value pointer = load ? load->home->unread : NULL;
    if (!pointer)
        return;
    load->home->unread = NULL;
    emit_define(emitter, load,
                wide_varying(ir_load(emitter->ir, emit_vector_type(emitter, LLVMTypeOf(load->value)), pointer, 1)));
}

void emit_remaining_loads(Emitter *emitter)
{
    VECTOR_EACH (load, emitter->put_off)
        make_load(emitter, *load);
    emitter->put_off.count = 0;
    emitter->staged_bytes = 0;
}

void emit_loads_before(Emitter *emitter, Value instruction)
{
    if (!simd_only_reads(instruction))
        emit_remaining_loads(emitter);
    for (unsigned i = 0; emitter->put_off.count && i < simd_operand_count(instruction); i++)
        make_load(emitter, plan_fact(emitter->plan, LLVMGetOperand(instruction, i)));
}

/* ---- Whole accesses ---- */

static void emit_record(Emitter *emitter, Record *record)
{
    const Ir *ir = emitter->ir;
    Value fields[MAX_FIELDS] = {0};
    for (unsigned i = 0; record->stores && i < record->count; i++)
        fields[i] = ir_bitcast(ir, vector_of(emitter, LLVMGetOperand(record->fields[i]->value, 0)),
                               emit_vector_type(emitter, record->type));
    record->unread = NULL;
    move_record(emitter, record, fields);
    if (record->unread) {
        record->fields[0]->home->unread = record->unread;
        VECTOR_PUSH(emitter->plan->arena, emitter->put_off, record->fields[0]);
        return;
    }
    for (unsigned i = 0; !record->stores && i < record->count; i++) {
        LLVMTypeRef type = emit_vector_type(emitter, LLVMTypeOf(record->fields[i]->value));
        emit_define(emitter, record->fields[i], wide_varying(ir_bitcast(ir, fields[i], type)));
    }
}

/* Without an order to keep, an atomic access is a plain one that is not torn, and vectors tear no element. */
static bool can_be_vector(const Emitter *emitter, Value access)
{
    if (!LLVMIsALoadInst(access) && !LLVMIsAStoreInst(access))
        return false;
    unsigned bits = ir_type_bits(moved_type(emitter, access));
    return bits >= 8 && bits <= 64 && (bits & (bits - 1)) == 0 &&
           (LLVMGetOrdering(access) <= LLVMAtomicOrderingMonotonic ||
            cpu_space_of(cpu_accessed_pointer(access)) == ADDRESS_SHARED);
}

static Record *start_record(Emitter *emitter, size_t position)
{
    const Fact *fact = emitter->node->instructions.items[position];
    Record *record = ARENA_NEW(emitter->plan->arena, Record);
    LLVMTypeRef type = moved_type(emitter, fact->value);
    unsigned space = cpu_space_of(cpu_accessed_pointer(fact->value));
    *record = (Record){.fields = {fact},
                       .count = 1,
                       .stores = LLVMIsAStoreInst(fact->value),
                       .is_interleaved = space == ADDRESS_LOCAL && emitter->plan->scalar->interleaves_locals,
                       .space = space,
                       .size = ir_type_bits(type) / 8,
                       .type = type,
                       .strand_step = simd_strand_step(emitter->plan->scalar, fact->value)};
    LaneShape shape = shape_in_row(shape_of(emitter->plan, cpu_accessed_pointer(fact->value)));
    /* Lanes that are one element apart have no records, however their accesses overlap. */
    bool overlaps = shape.steps && record->space != ADDRESS_LOCAL &&
                    shape.steps[1] * (uint64_t)(shape.kind == SHAPE_EXTENDED ? shape.scale : 1) ==
                        shape.steps[0] * (uint64_t)(shape.kind == SHAPE_EXTENDED ? shape.scale : 1) + record->size;
    bool is_uniform = shape.kind == SHAPE_UNIFORM && record->space != ADDRESS_LOCAL;
    if (emitter->plan->scalar->strands == 1 && !overlaps && !is_uniform && !record->is_interleaved &&
        !cpu_is_observed(fact->value))
        add_neighbours(emitter, record, position);
    for (unsigned i = 0; i < record->count; i++)
        record->fields[i]->home->record = record;
    return record;
}

static bool is_only_stored_by(const Fact *load, const Fact *store)
{
    LLVMUseRef use = LLVMGetFirstUse(load->value);
    return use && !LLVMGetNextUse(use) && LLVMGetUser(use) == store->value &&
           LLVMGetOperand(store->value, 0) == load->value;
}

/* Sixteen bytes that only go from global to shared memory, as in cp.async, need not be sorted into lanes and back. */
static void find_copy(Emitter *emitter, Record *loaded)
{
    const PlanNode *node = emitter->node;
    if (loaded->stores || !is_quad(loaded) || loaded->space != ADDRESS_GLOBAL || emitter->shared_rows.count)
        return;
    size_t at = emitter->position, end = MIN(node->instructions.count, at + LOOK_AHEAD);
    while (at < end && (node->instructions.items[at]->home->record == loaded ||
                        !simd_touches_memory(node->instructions.items[at]->value)))
        at++;
    const Fact *first = at < end ? node->instructions.items[at] : NULL;
    if (!first || !LLVMIsAStoreInst(first->value) || !is_only_stored_by(loaded->fields[0], first) ||
        cpu_space_of(cpu_accessed_pointer(first->value)) != ADDRESS_SHARED)
        return;
    Record *stored = start_record(emitter, at);
    bool copies = is_quad(stored);
    for (unsigned i = 1; copies && i < stored->count; i++)
        copies = is_only_stored_by(loaded->fields[i], stored->fields[i]);
    loaded->is_source = copies;
    stored->source = copies ? loaded : NULL;
}

/* When all lanes store to one address, the highest wins. */
static bool stores_once(Emitter *emitter, Value access)
{
    Value pointer = cpu_accessed_pointer(access);
    if (!LLVMIsAStoreInst(access) || shape_of(emitter->plan, pointer).kind != SHAPE_UNIFORM ||
        cpu_space_of(pointer) == ADDRESS_LOCAL || simd_strand_step(emitter->plan->scalar, access))
        return false;
    Value value = emit_highest_active_lane(emitter, vector_of(emitter, LLVMGetOperand(access, 0)));
    emit_scalar(emitter, access, (Value[]){value, wide_of(emitter, pointer).base}, NULL);
    return true;
}

void emit_access(Emitter *emitter, const Fact *fact)
{
    emit_alignment_test(emitter, fact);
    if (emit_access_of_shared_rows(emitter, fact))
        return;
    if (fact->computed.kind == SHAPE_UNIFORM) {
        Value operands[2] = {0};
        for (unsigned i = 0; i < simd_operand_count(fact->value); i++)
            operands[i] = wide_of(emitter, LLVMGetOperand(fact->value, i)).base;
        emit_define(emitter, fact, wide_uniform(emit_scalar(emitter, fact->value, operands, NULL)));
    } else if (LLVMIsAAtomicRMWInst(fact->value)) {
        emit_define(emitter, fact, emit_atomic_update(emitter, fact->value));
    } else if (!can_be_vector(emitter, fact->value)) {
        emit_define(emitter, fact, emit_lane_by_lane(emitter, fact->value));
    } else if (fact->home->record || !stores_once(emitter, fact->value)) {
        if (!fact->home->record)
            find_copy(emitter, start_record(emitter, emitter->position));
        Record *record = fact->home->record;
        if (record->is_source || fact != record->fields[record->stores ? record->count - 1 : 0])
            return;
        if (record->source)
            copy_record(emitter, record);
        else
            emit_record(emitter, record);
    }
}
