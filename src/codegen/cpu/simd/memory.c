/* Turns one thread's load or store into an access for all lanes of a gang, in three stages.
 *
 * First, accesses to neighbouring addresses, such as the four parts of an ld.v4, are grouped into a record. Each lane
 * then moves one record. Second, the shape of the address tells where each lane's record lies: at steps from one base
 * that are known now, or at offsets that are known only at run time. Third, the records are moved. If the steps are
 * known and small, the whole span that they cover moves as vectors, and shuffles sort its elements into lanes.
 * Otherwise a gather or a scatter does it, the processor's or the runtime's.
 *
 * Known steps may rest on a 32-bit index that does not wrap between the lanes. The code tests that, and the rare gang
 * for which it fails takes the gather. */
#include "codegen/cpu/simd/emit.h"

enum {
    MAX_FIELDS = 4,
    LOOK_AHEAD = 24,
    MAX_SPAN = 128,     /* elements that are moved to get at some of them */
    OFFSETS_ROW = 8,    /* of the scratch buffer, after the fields */
    MAX_STEP = 1 << 30, /* below this, sums of steps and window offsets do not wrap */
};
_Static_assert(MAX_SPAN * 8 <= SIMD_SHARED_SLACK, "a span with one valid element stays within the slack");

typedef struct Record {
    const Fact *fields[MAX_FIELDS]; /* in the order of their addresses, which is that of the code */
    unsigned count;
    bool stores;
    bool is_interleaved;  /* it is a word of such local memory */
    unsigned space, size; /* of a field */
    LLVMTypeRef type;
} Record;

/* Each lane's address is base + offsets[lane], or else base + steps[lane] as long as `holds` is true or NULL. */
typedef struct Addresses {
    Value base, offsets, holds;
    int64_t steps[WARP_SIZE];
    Wide extended; /* with `holds`, the exact form */
} Addresses;

/* The elements that the records cover, from the lowest. */
typedef struct Span {
    int64_t start;
    unsigned length;
    unsigned first[WARP_SIZE]; /* each lane's */
} Span;

typedef struct Access {
    const Record *record;
    Addresses addresses;
    Span span;
    Value pointer; /* to the span */
} Access;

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

static void add_neighbours(Emitter *emitter, Record *record)
{
    const PlanNode *node = emitter->node;
    size_t end = MIN(node->instructions.count, emitter->position + LOOK_AHEAD);
    for (size_t i = emitter->position + 1; i < end && record->count < MAX_FIELDS; i++) {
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
    Value lanes = emitter->round ? cpu_load_fixed(ir, ir->i32, emitter->block, offsetof(CpuBlock, launch.block_threads))
                                 : ir_i32(ir, emitter->width);
    Addresses addresses = {emit_window(emitter, ADDRESS_LOCAL)};
    memcpy(addresses.steps, shape_stride(emitter->plan, LOCAL_WORD_BYTES), sizeof addresses.steps);
    if (offset.shape.kind == SHAPE_UNIFORM) {
        addresses.base = ir_add(ir, addresses.base, ir_resize(ir, ir_mul(ir, offset.base, lanes), ir->i64, true));
        return addresses;
    }
    Value rows = ir_mul(ir, wide_vector(emitter, offset), emit_splat(emitter, lanes));
    Value words = ir_add(ir, rows, shape_steps_vector(emitter->plan, addresses.steps, ir->i32));
    addresses.offsets = ir_resize(ir, words, emit_vector_type(emitter, ir->i64), true);
    return addresses;
}

static Addresses locate(Emitter *emitter, const Record *record)
{
    const Ir *ir = emitter->ir;
    Wide address = wide_of(emitter, cpu_accessed_pointer(record->fields[0]->value));
    if (record->is_interleaved)
        return locate_interleaved(emitter, address);
    bool in_window = record->space == ADDRESS_SHARED || record->space == ADDRESS_LOCAL;
    int64_t stride = record->space == ADDRESS_LOCAL ? emitter->plan->scalar->local_bytes : 0;
    Addresses addresses = {in_window ? emit_window(emitter, record->space) : ir_i64(ir, 0)};
    for (unsigned lane = 0; lane < emitter->width; lane++)
        addresses.steps[lane] = stride * lane;
    if (address.shape.kind == SHAPE_VARYING || !steps_are_small(emitter, address.shape)) {
        Value offsets = ir_resize(ir, wide_vector(emitter, address), emit_vector_type(emitter, ir->i64), true);
        addresses.offsets =
            stride ? ir_add(ir, offsets, shape_steps_vector(emitter->plan, addresses.steps, ir->i64)) : offsets;
    } else if (address.shape.kind == SHAPE_EXTENDED) {
        locate_extended(emitter, address, &addresses);
    } else {
        addresses.base = in_window ? emit_window_address(emitter, record->space, address.base) : address.base;
        for (unsigned lane = 0; address.shape.steps && lane < emitter->width; lane++)
            addresses.steps[lane] += address.shape.steps[lane];
    }
    return addresses;
}

/* A store needs every element of the span exactly once; a load may skip and repeat some. */
static bool find_span(const Emitter *emitter, const Record *record, const Addresses *addresses, Span *span)
{
    if (addresses->offsets || (record->count == 4 && record->size == 4)) /* the runtime transposes those better */
        return false;
    *span = (Span){addresses->steps[0]};
    for (unsigned lane = 0; lane < emitter->width; lane++)
        span->start = MIN(span->start, addresses->steps[lane]);
    bool taken[MAX_SPAN] = {0};
    for (unsigned lane = 0; lane < emitter->width; lane++) {
        int64_t offset = addresses->steps[lane] - span->start;
        if (offset % record->size || offset / record->size + record->count > MAX_SPAN)
            return false;
        span->first[lane] = offset / record->size;
        span->length = MAX(span->length, span->first[lane] + record->count);
        for (unsigned field = 0; field < record->count; field++) {
            if (record->stores && taken[span->first[lane] + field])
                return false;
            taken[span->first[lane] + field] = true;
        }
    }
    return record->stores ? span->length == emitter->width * record->count
                          : span->length <= emitter->width * record->count * 4;
}

static bool is_contiguous(const Emitter *emitter, const Record *record, const Span *span)
{
    bool contiguous = record->count == 1;
    for (unsigned lane = 0; lane < emitter->width; lane++)
        contiguous &= span->first[lane] == lane;
    return contiguous;
}

/* ---- Moving. `fields` holds a vector of record->type for each field. ---- */

static Value join_fields(const Emitter *emitter, Value *fields, unsigned count)
{
    if (count == 1)
        return fields[0];
    unsigned order[MAX_SPAN];
    for (unsigned i = 0; i < MAX_SPAN; i++)
        order[i] = i;
    return emit_pick(emitter, join_fields(emitter, fields, count / 2),
                     join_fields(emitter, fields + count / 2, count / 2), order, count * emitter->width);
}

static void move_span(Emitter *emitter, const Access *access, Value *fields)
{
    const Ir *ir = emitter->ir;
    const Record *record = access->record;
    const Span *span = &access->span;
    Value pointer = access->pointer;
    unsigned order[MAX_SPAN];
    bool is_observed = cpu_is_observed(record->fields[0]->value);
    if (record->stores) {
        for (unsigned field = 0; field < record->count; field++)
            for (unsigned lane = 0; lane < emitter->width; lane++)
                order[span->first[lane] + field] = field * emitter->width + lane;
        Value all = emit_pick(emitter, join_fields(emitter, fields, record->count), NULL, order, span->length);
        LLVMSetVolatile(ir_store(ir, all, pointer, 1), is_observed);
        return;
    }
    Value all = ir_load(ir, LLVMVectorType(record->type, span->length), pointer, 1);
    LLVMSetVolatile(all, is_observed);
    for (unsigned field = 0; field < record->count; field++) {
        for (unsigned lane = 0; lane < emitter->width; lane++)
            order[lane] = span->first[lane] + field;
        fields[field] = emit_pick(emitter, all, NULL, order, emitter->width);
    }
}

/* Calls one of LLVM's masked loads or stores, with a pointer or a vector of them. */
static void move_under_mask(Emitter *emitter, const Record *record, const char *name, Value where, Value *field)
{
    const Ir *ir = emitter->ir;
    LLVMTypeRef types[] = {emit_vector_type(emitter, record->type), LLVMTypeOf(where)};
    Value function = LLVMGetIntrinsicDeclaration(ir->module, LLVMLookupIntrinsicID(name, strlen(name)), types, 2);
    Value mask = emit_mask_to_vector(emitter, emitter->active);
    if (record->stores)
        ir_call_function(ir, function, VALUES(*field, where, mask));
    else
        *field = ir_call_function(ir, function, VALUES(where, mask, LLVMConstNull(types[0])));
}

static void move_masked(Emitter *emitter, const Access *access, Value *field)
{
    const Record *record = access->record;
    move_under_mask(emitter, record, record->stores ? "llvm.masked.store" : "llvm.masked.load", access->pointer, field);
}

/* Only one host thread sees this memory, and it has room round it. So idle lanes may load, and store what is there. */
static bool tolerates_idle_lanes(const Record *record)
{
    return record->space == ADDRESS_SHARED || record->is_interleaved;
}

static void store_blended(Emitter *emitter, const Access *access, Value *field)
{
    const Ir *ir = emitter->ir;
    Value pointer = access->pointer, value = *field;
    Value old = ir_load(ir, LLVMTypeOf(value), pointer, 1);
    LLVMSetVolatile(old, true); /* or LLVM would make a masked store of this, which is slower */
    ir_store(ir, ir_select(ir, emit_mask_to_vector(emitter, emitter->active), value, old), pointer, 1);
}

static Value offsets_in_memory(Emitter *emitter, const Addresses *addresses)
{
    const Ir *ir = emitter->ir;
    Value row = emit_scratch_row(emitter, OFFSETS_ROW);
    LaneShape shape = addresses->extended.shape;
    if (addresses->offsets)
        emit_store_padded(emitter, addresses->offsets, row);
    else if (addresses->holds)
        emit_call_pointer(ir, emit_runtime_member(ir, emitter->block, offsetof(SimdRuntime, spread)),
                          VALUES(row, addresses->extended.index,
                                 emit_table(emitter, shape.steps, sizeof addresses->steps), ir_i64(ir, shape.scale),
                                 ir_i32(ir, shape.is_signed)));
    else
        return emit_table(emitter, addresses->steps, sizeof addresses->steps);
    return row;
}

static void move_in_runtime(Emitter *emitter, const Access *access, Value *fields)
{
    const Ir *ir = emitter->ir;
    const Record *record = access->record;
    const Addresses *addresses = &access->addresses;
    size_t size = __builtin_ctz(record->size), count = __builtin_ctz(record->count);
    size_t routine = (record->stores ? offsetof(SimdRuntime, scatter) : offsetof(SimdRuntime, gather)) +
                     size * sizeof(SimdTransfer[3]) + count * sizeof(SimdTransfer);
    Value offsets = offsets_in_memory(emitter, addresses), rows[MAX_FIELDS];
    for (unsigned field = 0; field < record->count; field++) {
        rows[field] = emit_field(emitter, emitter->scratch, (size_t)field * record->size * WARP_SIZE);
        if (record->stores)
            emit_store_padded(emitter, fields[field], rows[field]);
    }
    emit_call_pointer(ir, emit_runtime_member(ir, emitter->block, routine),
                      VALUES(emitter->scratch, addresses->holds ? addresses->extended.base : addresses->base, offsets,
                             ir_resize(ir, emitter->active, ir->i32, false)));
    for (unsigned field = 0; !record->stores && field < record->count; field++)
        fields[field] = emit_load_padded(emitter, emit_vector_type(emitter, record->type), rows[field]);
}

static void gather_or_scatter(Emitter *emitter, const Access *access, Value *field)
{
    const Ir *ir = emitter->ir;
    const Record *record = access->record;
    const Addresses *addresses = &access->addresses;
    Value base = addresses->base, offsets = addresses->offsets;
    if (addresses->holds) {
        Wide relative = addresses->extended;
        base = relative.base;
        relative.base = ir_i64(ir, 0);
        offsets = wide_vector(emitter, relative);
    } else if (!offsets) {
        offsets = shape_steps_vector(emitter->plan, addresses->steps, ir->i64);
    }
    if (record->space == ADDRESS_SHARED || record->space == ADDRESS_LOCAL) /* twice as many fit into a register */
        offsets = ir_resize(ir, offsets, emit_vector_type(emitter, ir->i32), true);
    Value pointers = ir_offset(ir, ir_to_pointer(ir, base, emitter->pointer), offsets);
    move_under_mask(emitter, record, record->stores ? "llvm.masked.scatter" : "llvm.masked.gather", pointers, field);
}

static void move_anywhere(Emitter *emitter, const Access *access, Value *fields)
{
    const Record *record = access->record;
    if (record->count == 1 && emit_has_gathers(emitter, record->size) && !cpu_is_observed(record->fields[0]->value))
        gather_or_scatter(emitter, access, fields);
    else
        move_in_runtime(emitter, access, fields);
}

typedef void Way(Emitter *emitter, const Access *access, Value *fields);

/* Takes the first way if `condition` is true or NULL. */
static void choose_way(Emitter *emitter, const Access *access, Value *fields, Value condition, Way *usual, Way *rare)
{
    const Ir *ir = emitter->ir;
    if (!condition) {
        usual(emitter, access, fields);
        return;
    }
    LLVMBasicBlockRef after = ir_block(ir), blocks[] = {ir_block(ir), ir_block(ir)};
    Value results[2][MAX_FIELDS];
    emit_likely_branch(emitter, condition, blocks[0], blocks[1]);
    for (int way = 0; way < 2; way++) {
        LLVMPositionBuilderAtEnd(ir->builder, blocks[way]);
        memcpy((void *)results[way], (const void *)fields, sizeof results[way]);
        (way ? rare : usual)(emitter, access, results[way]);
        blocks[way] = LLVMGetInsertBlock(ir->builder);
        ir_continue_in(ir, after);
    }
    for (unsigned field = 0; !access->record->stores && field < access->record->count; field++) {
        fields[field] = LLVMBuildPhi(ir->builder, LLVMTypeOf(results[0][field]), "");
        LLVMAddIncoming(fields[field], (Value[]){results[0][field], results[1][field]}, blocks, 2);
    }
}

static Value has_all_lanes(const Emitter *emitter)
{
    return ir_compare_with(emitter->ir, LLVMIntEQ, emitter->active, -1);
}

static void move_some_lanes(Emitter *emitter, const Access *access, Value *fields)
{
    const Record *record = access->record;
    bool can_mask = emit_has_masked_moves(emitter, record->size) && !cpu_is_observed(record->fields[0]->value);
    if (!is_contiguous(emitter, record, &access->span) || (!tolerates_idle_lanes(record) && !can_mask))
        move_anywhere(emitter, access, fields);
    else if (tolerates_idle_lanes(record))
        store_blended(emitter, access, fields);
    else
        choose_way(emitter, access, fields, access->addresses.holds, move_masked, move_anywhere);
}

/* The gang or the block beside this one will want what follows. The rows of a tile are short and far apart, so the
 * processor does not see that coming; and a stream has so much code between its loads that it sees it late. */
static void prefetch_beyond(const Emitter *emitter, const Access *access)
{
    enum { LINE_BYTES = 64, KEEP = 3, DATA = 1 };
    enum { IN_TILE = 3, IN_STREAM = 76 }; /* in lines; exactly one page would compete for the same set of the cache */
    const Ir *ir = emitter->ir;
    unsigned bytes = access->span.length * access->record->size;
    unsigned ahead = (emitter->plan->scalar->reads_rows ? IN_TILE : IN_STREAM) * LINE_BYTES;
    for (unsigned at = 0; bytes == 2 * LINE_BYTES && at < bytes; at += LINE_BYTES)
        ir_intrinsic(ir, "llvm.prefetch",
                     VALUES(emit_field(emitter, access->pointer, ahead + at), ir_i32(ir, 0), ir_i32(ir, KEEP),
                            ir_i32(ir, DATA)));
}

static bool must_spare_idle_lanes(const Emitter *emitter, const Record *record)
{
    if (node_is_full(emitter->node) || (tolerates_idle_lanes(record) && !record->stores))
        return false;
    /* A gang that never waits has its local memory to itself, and lanes that are pending nowhere have ended. */
    return !record->is_interleaved || emitter->round || emitter->node->frontier.count;
}

static void move_record(Emitter *emitter, const Record *record, Value *fields)
{
    const Ir *ir = emitter->ir;
    Access access = {record, locate(emitter, record)};
    if (!find_span(emitter, record, &access.addresses, &access.span)) {
        move_anywhere(emitter, &access, fields);
        return;
    }
    access.pointer = ir_to_pointer(ir, ir_add_by(ir, access.addresses.base, access.span.start), emitter->pointer);

    if (record->space == ADDRESS_GLOBAL)
        prefetch_beyond(emitter, &access);
    /* A masked move is slow enough to be worth a branch, above all when it misses the cache. */
    Value holds = access.addresses.holds;
    if (!must_spare_idle_lanes(emitter, record))
        choose_way(emitter, &access, fields, holds, move_span, move_anywhere);
    else if (record->is_interleaved) /* arrays are often copied whole, and so many branches are slow to compile */
        store_blended(emitter, &access, fields);
    else
        choose_way(emitter, &access, fields, holds ? ir_and(ir, holds, has_all_lanes(emitter)) : has_all_lanes(emitter),
                   move_span, move_some_lanes);
}

static void emit_record(Emitter *emitter, const Record *record)
{
    const Ir *ir = emitter->ir;
    Value fields[MAX_FIELDS] = {0};
    for (unsigned i = 0; record->stores && i < record->count; i++)
        fields[i] = ir_bitcast(ir, vector_of(emitter, LLVMGetOperand(record->fields[i]->value, 0)),
                               emit_vector_type(emitter, record->type));
    move_record(emitter, record, fields);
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

static void start_record(Emitter *emitter, const Fact *fact)
{
    Record *record = ARENA_NEW(emitter->plan->arena, Record);
    LLVMTypeRef type = moved_type(emitter, fact->value);
    unsigned space = cpu_space_of(cpu_accessed_pointer(fact->value));
    *record = (Record){.fields = {fact},
                       .count = 1,
                       .stores = LLVMIsAStoreInst(fact->value),
                       .is_interleaved = space == ADDRESS_LOCAL && emitter->plan->scalar->interleaves_locals,
                       .space = space,
                       .size = ir_type_bits(type) / 8,
                       .type = type};
    LaneShape shape = shape_of(emitter->plan, cpu_accessed_pointer(fact->value));
    /* Lanes that are one element apart have no records, however their accesses overlap. */
    bool overlaps = shape.steps && record->space != ADDRESS_LOCAL &&
                    shape.steps[1] * (uint64_t)(shape.kind == SHAPE_EXTENDED ? shape.scale : 1) ==
                        shape.steps[0] * (uint64_t)(shape.kind == SHAPE_EXTENDED ? shape.scale : 1) + record->size;
    bool is_uniform = shape.kind == SHAPE_UNIFORM && record->space != ADDRESS_LOCAL;
    if (!overlaps && !is_uniform && !record->is_interleaved && !cpu_is_observed(fact->value))
        add_neighbours(emitter, record);
    for (unsigned i = 0; i < record->count; i++)
        record->fields[i]->home->record = record;
}

void emit_access(Emitter *emitter, const Fact *fact)
{
    emit_alignment_test(emitter, fact);
    if (fact->computed.kind == SHAPE_UNIFORM) {
        Value operands[2] = {0};
        for (unsigned i = 0; i < simd_operand_count(fact->value); i++)
            operands[i] = wide_of(emitter, LLVMGetOperand(fact->value, i)).base;
        emit_define(emitter, fact, wide_uniform(emit_scalar(emitter, fact->value, operands, NULL)));
    } else if (LLVMIsAAtomicRMWInst(fact->value)) {
        emit_define(emitter, fact, emit_atomic_update(emitter, fact->value));
    } else if (!can_be_vector(emitter, fact->value)) {
        emit_define(emitter, fact, emit_lane_by_lane(emitter, fact->value));
    } else {
        if (!fact->home->record)
            start_record(emitter, fact);
        const Record *record = fact->home->record;
        if (fact == record->fields[record->stores ? record->count - 1 : 0])
            emit_record(emitter, record);
    }
}
