/* Moves a record for each lane. If the lanes' steps are known and small, the whole span that they cover moves as
 * vectors, and shuffles sort its elements into lanes. A warp that spans rows may have such a span for each. Otherwise a
 * gather or a scatter does it, the processor's or the runtime's.
 *
 * Most records in global memory lie side by side, as long as some test holds. When it fails, they are staged side by
 * side on the stack, and the same code moves them from there. So no vector is live across the rare way's calls. */
#include "codegen/cpu/simd/access.h"

enum {
    OFFSETS_ROW = 8,                  /* of the scratch buffer, after the fields; a copy has a second two rows on */
    MAX_SIZE_FOR_INLINE_QUADS = 3000, /* in instructions of the kernel */
    MAX_SIZE_FOR_GUESSES = 3000,
    MAX_SIZE_FOR_INLINE_GATHERS = 500
};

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
    Value pointer; /* to the span; NULL for records that move as quads */
    const struct Access *rows;
} Access;

/* A store needs every element of the span exactly once; a load may skip and repeat some. */
static bool find_span(const Emitter *emitter, const Record *record, const Addresses *addresses, Span *span)
{
    if (addresses->offsets || (is_quad(record) && !emit_has_two_source_permutes(emitter)))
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

/* ---- All lanes at once. `fields` holds a vector of record->type for each field. ---- */

static Value part_of(const Emitter *emitter, Value a, Value b, unsigned first, unsigned count)
{
    unsigned order[MAX_SPAN];
    for (unsigned i = 0; i < count; i++)
        order[i] = first + i;
    return emit_pick(emitter, a, b, order, count);
}

/* Of a power of two of vectors. */
static Value join_vectors(const Emitter *emitter, const Value *vectors, unsigned count)
{
    if (count == 1)
        return vectors[0];
    Value low = join_vectors(emitter, vectors, count / 2), high = join_vectors(emitter, vectors + count / 2, count / 2);
    return part_of(emitter, low, high, 0, 2 * LLVMGetVectorSize(LLVMTypeOf(low)));
}

/* Within each half of four vectors of eight words. */
static void transpose_quads(const Emitter *emitter, Value *v)
{
    static const unsigned words[2][8] = {{0, 8, 1, 9, 4, 12, 5, 13}, {2, 10, 3, 11, 6, 14, 7, 15}};
    static const unsigned pairs[2][8] = {{0, 1, 8, 9, 4, 5, 12, 13}, {2, 3, 10, 11, 6, 7, 14, 15}};
    Value mixed[4];
    for (unsigned i = 0; i < 4; i++)
        mixed[i] = emit_pick(emitter, v[i & 2], v[i | 1], words[i % 2], 8);
    for (unsigned i = 0; i < 4; i++)
        v[i] = emit_pick(emitter, mixed[i / 2], mixed[i / 2 + 2], pairs[i % 2], 8);
}

static Value record_of_lane(const Emitter *emitter, const Access *access, Value base, unsigned lane)
{
    return ir_offset(emitter->ir, base, ir_i64(emitter->ir, access->addresses.steps[lane]));
}

static void store_eight_quads(const Emitter *emitter, const Access *access, Value base, unsigned first, Value *v)
{
    static const unsigned halves[2][8] = {{0, 1, 2, 3, 8, 9, 10, 11}, {4, 5, 6, 7, 12, 13, 14, 15}};
    const int64_t *steps = access->addresses.steps + first;
    transpose_quads(emitter, v);
    for (unsigned lane = 0; lane < 8; lane++) {
        bool is_pair = lane % 2 == 0 && steps[lane + 1] == steps[lane] + 16;
        Value quads = emit_pick(emitter, v[lane % 4], v[lane % 4 | 1], halves[lane / 4], is_pair ? 8 : 4);
        ir_store(emitter->ir, quads, record_of_lane(emitter, access, base, first + lane), 1);
        lane += is_pair;
    }
}

/* Each lane's record is half a vector, wherever it lies, so eight lanes take one transposition. */
static void move_quads(Emitter *emitter, const Access *access, Value *fields)
{
    const Ir *ir = emitter->ir;
    Value base = ir_to_pointer(ir, access->addresses.base, emitter->pointer), groups[MAX_FIELDS][WARP_SIZE / 8];
    LLVMTypeRef quad = LLVMVectorType(access->record->type, 4);
    for (unsigned first = 0; first < emitter->width; first += 8) {
        Value v[4];
        if (access->record->stores) {
            for (unsigned i = 0; i < 4; i++)
                v[i] = part_of(emitter, fields[i], NULL, first, 8);
            store_eight_quads(emitter, access, base, first, v);
            continue;
        }
        for (unsigned i = 0; i < 4; i++) {
            Value low = ir_load(ir, quad, record_of_lane(emitter, access, base, first + i), 1);
            v[i] =
                part_of(emitter, low, ir_load(ir, quad, record_of_lane(emitter, access, base, first + i + 4), 1), 0, 8);
        }
        transpose_quads(emitter, v);
        for (unsigned i = 0; i < 4; i++)
            groups[i][first / 8] = v[i];
    }
    for (unsigned i = 0; !access->record->stores && i < 4; i++)
        fields[i] = join_vectors(emitter, groups[i], emitter->width / 8);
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
        Value all = emit_pick(emitter, join_vectors(emitter, fields, record->count), NULL, order, span->length);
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

static void move_all_lanes(Emitter *emitter, const Access *access, Value *fields)
{
    (access->pointer ? move_span : move_quads)(emitter, access, fields);
}

/* The same emitter, for the lanes of one row as a gang of their own. */
static Emitter narrowed_to_row(const Emitter *emitter)
{
    Emitter narrow = *emitter;
    narrow.width = emitter->plan->variant.row_lanes;
    return narrow;
}

static void move_rows(Emitter *emitter, const Access *access, Value *fields)
{
    const Record *record = access->record;
    Emitter narrow = narrowed_to_row(emitter);
    Value parts[MAX_FIELDS][MAX_ROWS];
    for (unsigned row = 0; row < plan_rows(emitter->plan); row++) {
        Value in_row[MAX_FIELDS] = {0};
        for (unsigned i = 0; record->stores && i < record->count; i++)
            in_row[i] = part_of(emitter, fields[i], NULL, row * narrow.width, narrow.width);
        move_all_lanes(&narrow, &access->rows[row], in_row);
        for (unsigned i = 0; i < record->count; i++)
            parts[i][row] = in_row[i];
    }
    for (unsigned i = 0; !record->stores && i < record->count; i++)
        fields[i] = join_vectors(emitter, parts[i], plan_rows(emitter->plan));
}

/* ---- Any lanes ---- */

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

/* What the offsets of offsets_in_memory are from. */
static Value exact_base(const Addresses *addresses)
{
    return addresses->holds ? addresses->extended.base : addresses->base;
}

static Value offsets_in_memory(Emitter *emitter, const Record *record, const Addresses *addresses, size_t scratch_row)
{
    const Ir *ir = emitter->ir;
    Value row = emit_scratch_row(emitter, scratch_row);
    LaneShape shape = addresses->extended.shape;
    if (addresses->offsets || (addresses->holds && record->strand_step))
        emit_store_padded(emitter, locate_exactly(emitter, record, addresses).offsets, row);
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
    Value offsets = offsets_in_memory(emitter, record, addresses, OFFSETS_ROW), rows[MAX_FIELDS];
    for (unsigned field = 0; field < record->count; field++) {
        rows[field] = emit_field(emitter, emitter->scratch, (size_t)field * record->size * WARP_SIZE);
        if (record->stores)
            emit_store_padded(emitter, fields[field], rows[field]);
    }
    emit_call_pointer(
        ir, emit_runtime_member(ir, emitter->block, routine),
        VALUES(emitter->scratch, exact_base(addresses), offsets, ir_resize(ir, emitter->active, ir->i32, false)));
    for (unsigned field = 0; !record->stores && field < record->count; field++)
        fields[field] = emit_load_padded(emitter, emit_vector_type(emitter, record->type), rows[field]);
}

static void gather_or_scatter(Emitter *emitter, const Access *access, Value *field)
{
    const Ir *ir = emitter->ir;
    const Record *record = access->record;
    Addresses exact = locate_exactly(emitter, record, &access->addresses);
    Value base = exact.base, offsets = exact.offsets ? exact.offsets : shape_steps_vector(exact.steps, ir->i64);
    if (record->space == ADDRESS_SHARED || record->space == ADDRESS_LOCAL) /* twice as many fit into a register */
        offsets = ir_resize(ir, offsets, emit_vector_type(emitter, ir->i32), true);
    Value pointers = ir_offset(ir, ir_to_pointer(ir, base, emitter->pointer), offsets);
    move_under_mask(emitter, record, record->stores ? "llvm.masked.scatter" : "llvm.masked.gather", pointers, field);
}

/* A column of a tile, for one. With known steps, a load for each lane takes half as long as the runtime's gather. */
static bool loads_lane_by_lane(const Emitter *emitter, const Access *access)
{
    const Record *record = access->record;
    return emitter->is_full && !record->stores && record->count == 1 && record->size == sizeof(uint32_t) &&
           !access->addresses.offsets && !access->addresses.holds && !cpu_is_observed(record->fields[0]->value) &&
           !emit_has_gathers(emitter, record->size) && emitter->plan->scalar->size <= MAX_SIZE_FOR_INLINE_GATHERS;
}

static Value load_lane_by_lane(const Emitter *emitter, const Access *access)
{
    const Ir *ir = emitter->ir;
    Value base = ir_to_pointer(ir, access->addresses.base, emitter->pointer), eighths[WARP_SIZE / 8];
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        Value vector = lane % 8 ? eighths[lane / 8] : LLVMGetPoison(LLVMVectorType(access->record->type, 8));
        Value word = ir_load(ir, access->record->type, record_of_lane(emitter, access, base, lane), 1);
        eighths[lane / 8] = LLVMBuildInsertElement(ir->builder, vector, word, ir_i32(ir, lane % 8), "");
    }
    return join_vectors(emitter, eighths, COUNT_OF(eighths));
}

static void move_anywhere(Emitter *emitter, const Access *access, Value *fields)
{
    const Record *record = access->record;
    if (loads_lane_by_lane(emitter, access))
        *fields = load_lane_by_lane(emitter, access);
    else if (record->count == 1 && emit_has_gathers(emitter, record->size) &&
             !cpu_is_observed(record->fields[0]->value))
        gather_or_scatter(emitter, access, fields);
    else
        move_in_runtime(emitter, access, fields);
}

static Wide address_of(Emitter *emitter, const Record *record)
{
    return wide_of(emitter, cpu_accessed_pointer(record->fields[0]->value));
}

/* For an access that has been located only row by row. */
static void locate_and_move(Emitter *emitter, const Access *by_row, Value *fields)
{
    Access access = {by_row->record, locate_records(emitter, by_row->record, address_of(emitter, by_row->record))};
    move_anywhere(emitter, &access, fields);
}

void copy_record(Emitter *emitter, const Record *record)
{
    const Ir *ir = emitter->ir;
    Addresses to = locate_records(emitter, record, address_of(emitter, record));
    Addresses from = locate_records(emitter, record->source, address_of(emitter, record->source));
    Value to_offsets = offsets_in_memory(emitter, record, &to, OFFSETS_ROW);
    Value from_offsets = offsets_in_memory(emitter, record->source, &from, OFFSETS_ROW + 2);
    emit_call_pointer(ir, emit_runtime_member(ir, emitter->block, offsetof(SimdRuntime, copy)),
                      VALUES(exact_base(&to), to_offsets, exact_base(&from), from_offsets, emitter->active));
}

/* ---- Choosing ---- */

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

/* Takes the first way if all lanes are active and `holds` is true or NULL. A full gang runs its own copy, if any. */
static void choose_by_lanes(Emitter *emitter, const Access *access, Value *fields, Value holds, Way *all, Way *some)
{
    if (!emit_may_have_all_lanes(emitter)) {
        some(emitter, access, fields);
        return;
    }
    Value has_all = emitter->is_full ? NULL : ir_compare_with(emitter->ir, LLVMIntEQ, emitter->active, -1);
    choose_way(emitter, access, fields, both(emitter->ir, holds, has_all), all, some);
}

static void move_some_lanes(Emitter *emitter, const Access *access, Value *fields)
{
    const Record *record = access->record;
    if (is_contiguous(emitter, record, &access->span) && tolerates_idle_lanes(record))
        store_blended(emitter, access, fields);
    else
        move_anywhere(emitter, access, fields);
}

static bool must_spare_idle_lanes(const Emitter *emitter, const Record *record)
{
    if (emitter->is_full || (tolerates_idle_lanes(record) && !record->stores))
        return false;
    /* A gang that never waits has its local memory to itself, and lanes that are pending nowhere have ended. */
    return !record->is_interleaved || emitter->has_frames || emitter->node->frontier.count;
}

/* Whether move_all_lanes can do it. */
static bool plan_inline_move(const Emitter *emitter, Access *access)
{
    const Ir *ir = emitter->ir;
    if (!find_span(emitter, access->record, &access->addresses, &access->span))
        return is_quad(access->record) && !access->addresses.offsets &&
               emitter->plan->scalar->size <= MAX_SIZE_FOR_INLINE_QUADS;
    access->pointer = ir_to_pointer(ir, ir_add_by(ir, access->addresses.base, access->span.start), emitter->pointer);
    return true;
}

/* ---- Records side by side ---- */

static bool is_dense(const Emitter *emitter, const Access *access)
{
    const Record *record = access->record;
    const int64_t *steps = access->addresses.steps;
    bool dense =
        record->space != ADDRESS_SHARED && record->space != ADDRESS_LOCAL && !cpu_is_observed(record->fields[0]->value);
    for (unsigned lane = 0; lane < emitter->width; lane++)
        dense &= steps[lane] - steps[0] == (int64_t)lane * record_bytes(record);
    return dense;
}

static Value first_record(const Emitter *emitter, const Access *access)
{
    return ir_add_by(emitter->ir, access->addresses.base, access->addresses.steps[0]);
}

/* Room for all lanes' records, which no load that is put off still needs. */
static Value take_stage(Emitter *emitter, const Record *record)
{
    unsigned bytes = align_up((size_t)record_bytes(record) * WARP_SIZE, VECTOR_ALIGNMENT);
    if (emitter->staged_bytes + bytes > SIMD_MAX_OPERANDS * sizeof(SimdRow))
        emit_remaining_loads(emitter);
    emitter->staged_bytes += bytes;
    return emit_field(emitter, emit_scratch_row(emitter, SIMD_MAX_OPERANDS), emitter->staged_bytes - bytes);
}

/* One call takes less to compile than the offsets would. The steps are small, since the records may lie side by side.
 */
static void move_staged_by_index(Emitter *emitter, const Record *record, Value stage, Wide address, Value lanes)
{
    const Ir *ir = emitter->ir;
    SimdIndexing indexing = {address.index ? address.shape.scale : 1,
                             .is_signed = !address.index || address.shape.is_signed, .stores = record->stores,
                             .size_bits = __builtin_ctz(record_bytes(record))};
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        indexing.steps[lane] = address.shape.steps ? (int32_t)address.shape.steps[lane] : 0;
        indexing.extras[lane] = (uint16_t)(lane % emitter->plan->scalar->strands * record->strand_step);
    }
    emit_call_pointer(ir, emit_runtime_member(ir, emitter->block, offsetof(SimdRuntime, stage_indexed)),
                      VALUES(stage, address.base, address.index ? address.index : ir_i32(ir, 0),
                             emit_table(emitter, &indexing, sizeof indexing), lanes));
}

/* Moves the records between where they really lie and the stage. */
static void move_staged(Emitter *emitter, const Record *record, Value stage)
{
    const Ir *ir = emitter->ir;
    Wide address = address_of(emitter, record);
    if (address.rows || address.index) {
        unsigned rows = plan_rows_of(emitter->plan, address.shape), width = WARP_SIZE / rows;
        for (unsigned row = 0; row < rows; row++)
            move_staged_by_index(
                emitter, record, stage, wide_in_row(address, row),
                ir_and_by(ir, emitter->active, (int64_t)(UINT32_MAX >> (WARP_SIZE - width)) << row * width));
        return;
    }
    Access access = {record, locate_records(emitter, record, address)};
    if (address.shape.kind == SHAPE_VARYING && record->count == 1 && emit_has_gathers(emitter, record->size)) {
        Value field = record->stores ? emit_load_padded(emitter, emit_vector_type(emitter, record->type), stage) : NULL;
        gather_or_scatter(emitter, &access, &field);
        if (!record->stores)
            emit_store_padded(emitter, field, stage);
        return;
    }
    size_t routine = (record->stores ? offsetof(SimdRuntime, unstage) : offsetof(SimdRuntime, stage)) +
                     __builtin_ctz(record_bytes(record)) * sizeof(SimdTransfer);
    Value offsets = offsets_in_memory(emitter, record, &access.addresses, OFFSETS_ROW);
    emit_call_pointer(ir, emit_runtime_member(ir, emitter->block, routine),
                      VALUES(stage, exact_base(&access.addresses), offsets, emitter->active));
}

/* An index such as i / n mostly gives all lanes the same element. */
static void load_to_stage(Emitter *emitter, const Record *record, Value stage)
{
    const Ir *ir = emitter->ir;
    Wide address = address_of(emitter, record);
    if (address.shape.kind != SHAPE_VARYING || record->count > 1 || record->strand_step) {
        move_staged(emitter, record, stage);
        return;
    }
    Value first, is_one = guess_one_address(emitter, address, &first);
    LLVMBasicBlockRef after = ir_block(ir), differs = ir_if(ir, is_one);
    emit_store_padded(
        emitter, emit_splat(emitter, ir_load(ir, record->type, ir_to_pointer(ir, first, emitter->pointer), 1)), stage);
    LLVMBuildBr(ir->builder, after);
    LLVMPositionBuilderAtEnd(ir->builder, differs);
    move_staged(emitter, record, stage);
    ir_continue_in(ir, after);
}

/* The parts are a warp's rows, or all of it. They move to the stage unless `holds`. */
static void redirect(Emitter *emitter, Access *parts, unsigned count, Value holds, Value stage)
{
    const Ir *ir = emitter->ir;
    const Record *record = parts->record;
    Value choices[MAX_ROWS][2];
    for (unsigned i = 0; i < count; i++) {
        choices[i][0] = first_record(emitter, &parts[i]);
        choices[i][1] =
            ir_add_by(ir, ir_from_pointer(ir, stage, ir->i64), i * (WARP_SIZE / count) * record_bytes(record));
    }
    LLVMBasicBlockRef ways[2] = {LLVMGetInsertBlock(ir->builder)};
    if (!record->stores) {
        LLVMBasicBlockRef after = ir_block(ir), rare = ir_block(ir);
        bool is_guess = address_of(emitter, record).shape.kind == SHAPE_VARYING;
        emit_weighted_branch(emitter, holds, after, rare, is_guess ? OFTEN : NEARLY_ALWAYS);
        LLVMPositionBuilderAtEnd(ir->builder, rare);
        load_to_stage(emitter, record, stage);
        ways[1] = LLVMGetInsertBlock(ir->builder);
        ir_continue_in(ir, after);
    }
    Value firsts[MAX_ROWS];
    for (unsigned i = 0; i < count; i++) {
        firsts[i] = record->stores ? ir_select(ir, holds, choices[i][0], choices[i][1])
                                   : LLVMBuildPhi(ir->builder, ir->i64, "");
        if (!record->stores)
            LLVMAddIncoming(firsts[i], choices[i], ways, 2);
    }
    for (unsigned i = 0; i < count; i++) {
        parts[i].addresses.base = ir_sub_by(ir, firsts[i], parts[i].addresses.steps[0]);
        parts[i].pointer = parts[i].pointer ? ir_to_pointer(ir, firsts[i], emitter->pointer) : NULL;
    }
}

/* Without masked moves, a gang that lacks lanes takes the stage too. */
static void move_dense(Emitter *emitter, Record *record, Access *parts, unsigned count, Value holds, Value *fields)
{
    const Ir *ir = emitter->ir;
    bool masks = !emitter->is_full && count == 1 && record->count == 1 &&
                 emit_has_masked_moves(emitter, record->size) &&
                 address_of(emitter, record).shape.kind != SHAPE_VARYING;
    if (!emit_may_have_all_lanes(emitter) && !masks)
        holds = ir_constant(ir->i1, 0);
    else if (!emitter->is_full && !masks)
        holds = both(ir, holds, ir_compare_with(ir, LLVMIntEQ, emitter->active, -1));
    Value stage = holds ? take_stage(emitter, record) : NULL;
    if (holds)
        redirect(emitter, parts, count, holds, stage);
    if (masks)
        choose_by_lanes(emitter, parts, fields, NULL, move_span, move_masked);
    else if (count > 1)
        move_rows(emitter, &(Access){record, .rows = parts}, fields);
    else if (record->count == 1 && !record->stores)
        record->unread = parts->pointer;
    else
        move_all_lanes(emitter, parts, fields);
    if (holds && record->stores) {
        LLVMBasicBlockRef after = ir_block(ir), rare = ir_block(ir);
        emit_likely_branch(emitter, holds, after, rare);
        LLVMPositionBuilderAtEnd(ir->builder, rare);
        move_staged(emitter, record, stage);
        ir_continue_in(ir, after);
    }
}

static void look_ahead(Emitter *emitter, const Access *access)
{
    if (access->record->space == ADDRESS_GLOBAL && emit_may_have_all_lanes(emitter) &&
        emitter->plan->scalar->size <= MAX_SIZE_FOR_INLINE_QUADS) {
        const int64_t *steps = access->addresses.steps;
        int64_t last = steps[WARP_SIZE - 1], bytes = record_bytes(access->record);
        prefetch_beyond(emitter, access->record, ir_add_by(emitter->ir, access->addresses.base, MIN(steps[0], last)),
                        last - steps[0] + (last < steps[0] ? -bytes : bytes));
    }
}

static bool move_on_guess(Emitter *emitter, Record *record, Wide address, Value *fields)
{
    if (address.shape.kind != SHAPE_VARYING || record->space != ADDRESS_GLOBAL || !emit_may_have_all_lanes(emitter) ||
        cpu_is_observed(record->fields[0]->value) || emitter->plan->scalar->size > MAX_SIZE_FOR_GUESSES ||
        emitter->plan->variant.row_lanes == ANY_ROWS)
        return false;
    Access access = {record, guess_dense_records(emitter, record, address)};
    if (!access.addresses.holds || !plan_inline_move(emitter, &access))
        return false;
    look_ahead(emitter, &access);
    move_dense(emitter, record, &access, 1, access.addresses.holds, fields);
    return true;
}

/* ---- Any records ---- */

static void move_by_row(Emitter *emitter, Record *record, Wide address, Value *fields)
{
    Access rows[MAX_ROWS], access = {record, .rows = rows};
    Emitter narrow = narrowed_to_row(emitter);
    Value holds = NULL;
    bool all_dense = true;
    for (size_t row = 0; row < plan_rows(emitter->plan); row++) {
        rows[row] = (Access){record, locate_records(emitter, record, address.rows[row])};
        int64_t *steps = rows[row].addresses.steps;
        memmove(steps, steps + row * narrow.width, narrow.width * sizeof *steps);
        if (!plan_inline_move(&narrow, &rows[row])) {
            locate_and_move(emitter, &access, fields);
            return;
        }
        holds = both(emitter->ir, holds, rows[row].addresses.holds);
        all_dense &= is_dense(&narrow, &rows[row]);
    }
    if (all_dense)
        move_dense(emitter, record, rows, plan_rows(emitter->plan), holds, fields);
    else
        choose_by_lanes(emitter, &access, fields, holds, move_rows, locate_and_move);
}

void move_record(Emitter *emitter, Record *record, Value *fields)
{
    Wide address = address_of(emitter, record);
    if (address.rows && record->space != ADDRESS_LOCAL) {
        move_by_row(emitter, record, address, fields);
        return;
    }
    if (move_on_guess(emitter, record, address, fields))
        return;
    Access access = {record, locate_records(emitter, record, address)};
    if (!plan_inline_move(emitter, &access)) {
        move_anywhere(emitter, &access, fields);
        return;
    }
    if (is_dense(emitter, &access) && (emit_may_have_all_lanes(emitter) || record->count == 1)) {
        look_ahead(emitter, &access);
        move_dense(emitter, record, &access, 1, access.addresses.holds, fields);
        return;
    }
    if (!access.pointer) {
        choose_by_lanes(emitter, &access, fields, access.addresses.holds, move_quads, move_anywhere);
        return;
    }
    look_ahead(emitter, &access);
    /* A masked move is slow enough to be worth a branch, above all when it misses the cache. */
    Value holds = access.addresses.holds;
    if (!must_spare_idle_lanes(emitter, record))
        choose_way(emitter, &access, fields, holds, move_span, move_anywhere);
    else if (record->is_interleaved) /* arrays are often copied whole, and so many branches are slow to compile */
        store_blended(emitter, &access, fields);
    else
        choose_by_lanes(emitter, &access, fields, holds, move_span, move_some_lanes);
}
