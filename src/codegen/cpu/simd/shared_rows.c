/* Keeps a fused block's shared memory in vector variables, one for each row of 32 elements, if every access of it has
 * constant addresses. A load is then a shuffle and a store a blend, and LLVM drops what nothing reads again. The steps
 * of a reduction or a scan so become plain arithmetic on registers. */
#include "codegen/cpu/simd/emit.h"

enum { MAX_ROWS_IN_BLOCK = 64, MAX_ROWS_IN_ACCESS = 3 };

/* Idle lanes may point a little before the memory, so the rows start there. */
enum { ROWS_BEFORE = 1 };

/* The element that each lane accesses, counted from the first row. */
typedef struct Elements {
    unsigned of_lane[WARP_SIZE], first_row, last_row;
    bool are_one;
} Elements;

static bool find_addresses(const Plan *plan, Value pointer, int64_t addresses[WARP_SIZE])
{
    LaneShape shape = shape_of(plan, pointer);
    int64_t offset;
    Value root = simd_root_of(pointer, &offset);
    root = LLVMIsAFreezeInst(root) ? LLVMGetOperand(root, 0) : root;
    Value number = LLVMIsAConstantPointerNull(root) ? ir_i32(plan->ir, 0) : LLVMIsAConstantInt(root);
    for (unsigned lane = 0; lane < WARP_SIZE && (number || shape_is_constant(shape)); lane++)
        addresses[lane] = number ? LLVMConstIntGetSExtValue(number) + offset : shape.steps[lane];
    return number || shape_is_constant(shape);
}

static bool find_elements(const Plan *plan, Value access, int64_t size, Elements *elements)
{
    int64_t addresses[WARP_SIZE];
    if (!find_addresses(plan, cpu_accessed_pointer(access), addresses))
        return false;
    *elements = (Elements){.first_row = MAX_ROWS_IN_BLOCK, .are_one = true};
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        int64_t element = addresses[lane] / size + (int64_t)ROWS_BEFORE * WARP_SIZE;
        if (addresses[lane] % size || element < 0 || element / WARP_SIZE >= MAX_ROWS_IN_BLOCK)
            return false;
        elements->of_lane[lane] = (unsigned)element;
        elements->first_row = MIN(elements->first_row, element / WARP_SIZE);
        elements->last_row = MAX(elements->last_row, element / WARP_SIZE);
        elements->are_one &= addresses[lane] == addresses[0];
    }
    return elements->last_row - elements->first_row < MAX_ROWS_IN_ACCESS;
}

static bool are_all_different(const Elements *elements)
{
    bool is_taken[MAX_ROWS_IN_BLOCK * WARP_SIZE] = {0}, are_different = true;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        are_different &= !is_taken[elements->of_lane[lane]];
        is_taken[elements->of_lane[lane]] = true;
    }
    return are_different;
}

/* Any other call may reach shared memory: a matrix routine, a copy, or the one that gives its generic address. */
static bool is_harmless_call(Value call)
{
    return placeholder_called_by(call) != PLACEHOLDER_NONE || !simd_touches_memory(call) || simd_tells_checker(call);
}

static bool add_access(const Plan *plan, Value access, SharedRows *rows)
{
    if (!LLVMIsALoadInst(access) && !LLVMIsAStoreInst(access))
        return false;
    unsigned bits = ir_type_bits(simd_lane_type(plan->ir, cpu_moved_type(access)));
    Elements elements;
    if ((bits != 32 && bits != 64) || (rows->element_bytes && rows->element_bytes != bits / 8) ||
        !find_elements(plan, access, bits / 8, &elements))
        return false;
    rows->element_bytes = bits / 8;
    rows->count = MAX(rows->count, elements.last_row + 1);
    return LLVMIsALoadInst(access) || elements.are_one || are_all_different(&elements);
}

SharedRows plan_shared_rows(const Plan *plan)
{
    SharedRows rows = {0};
    EACH_INSTRUCTION (instruction, plan->scalar->function)
        if (LLVMIsACallInst(instruction)
                ? !is_harmless_call(instruction)
                : simd_accesses_shared_memory(instruction) && !add_access(plan, instruction, &rows))
            return (SharedRows){0};
    /* The last row may be only that of idle lanes. */
    int64_t certain_rows = (int64_t)rows.count - ROWS_BEFORE - 1;
    rows.least_bytes = rows.count ? (uint32_t)MAX(certain_rows * WARP_SIZE * rows.element_bytes, 1) : 0;
    return rows;
}

/* ---- The code ---- */

static LLVMTypeRef row_type(const Emitter *emitter)
{
    return emit_vector_type(emitter, ir_integer_type(emitter->ir, 8 * emitter->shared_rows.element_bytes));
}

static Value read_row(const Emitter *emitter, unsigned row)
{
    return LLVMBuildLoad2(emitter->ir->builder, row_type(emitter), emitter->shared_rows.variables[row], "");
}

void emit_fresh_shared_rows(Emitter *emitter)
{
    SharedRows *rows = &emitter->shared_rows;
    rows->variables = ARENA_ARRAY(emitter->plan->arena, Value, rows->count + 1);
    for (unsigned row = 0; row < rows->count; row++) {
        rows->variables[row] = ir_variable(emitter->ir, row_type(emitter));
        emit_set(emitter, LLVMConstNull(row_type(emitter)), rows->variables[row]);
    }
}

static Value load_elements(const Emitter *emitter, const Elements *elements)
{
    Value loaded = read_row(emitter, elements->first_row);
    bool is_sorted = false;
    for (unsigned row = MIN(elements->first_row + 1, elements->last_row); row <= elements->last_row; row++) {
        unsigned order[WARP_SIZE];
        for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
            unsigned place = elements->of_lane[lane] % WARP_SIZE;
            order[lane] = elements->of_lane[lane] / WARP_SIZE == row ? WARP_SIZE + place : is_sorted ? lane : place;
        }
        loaded = emit_pick(emitter, loaded, read_row(emitter, row), order, WARP_SIZE);
        is_sorted = true;
    }
    return loaded;
}

static void store_elements(const Emitter *emitter, const Elements *elements, Value values)
{
    const Ir *ir = emitter->ir;
    Value active = emit_mask_to_vector(emitter, emitter->active);
    for (unsigned row = elements->first_row; row <= elements->last_row; row++) {
        unsigned order[WARP_SIZE];
        for (unsigned place = 0; place < WARP_SIZE; place++)
            order[place] = WARP_SIZE + place;
        for (unsigned lane = 0; lane < WARP_SIZE; lane++)
            if (elements->of_lane[lane] / WARP_SIZE == row)
                order[elements->of_lane[lane] % WARP_SIZE] = lane;
        Value old = read_row(emitter, row), stored = emit_pick(emitter, values, old, order, WARP_SIZE);
        if (!emitter->is_full)
            stored = ir_select(ir, emit_pick(emitter, active, LLVMConstNull(LLVMTypeOf(active)), order, WARP_SIZE),
                               stored, old);
        emit_set(emitter, stored, emitter->shared_rows.variables[row]);
    }
}

static void store_element(Emitter *emitter, unsigned element, Value values)
{
    Value row =
        LLVMBuildInsertElement(emitter->ir->builder, read_row(emitter, element / WARP_SIZE),
                               emit_highest_active_lane(emitter, values), ir_i32(emitter->ir, element % WARP_SIZE), "");
    emit_set(emitter, row, emitter->shared_rows.variables[element / WARP_SIZE]);
}

bool emit_access_of_shared_rows(Emitter *emitter, const Fact *fact)
{
    const Ir *ir = emitter->ir;
    Value access = fact->value;
    Elements elements;
    if (!emitter->shared_rows.count || !simd_accesses_shared_memory(access) ||
        !find_elements(emitter->plan, access, emitter->shared_rows.element_bytes, &elements))
        return false;
    if (LLVMIsALoadInst(access)) {
        Value loaded = ir_bitcast(ir, load_elements(emitter, &elements), emit_vector_type(emitter, LLVMTypeOf(access)));
        emit_define(emitter, fact,
                    fact->computed.kind == SHAPE_UNIFORM ? wide_uniform(emit_lane_of(emitter, loaded, ir_i32(ir, 0)))
                                                         : wide_varying(loaded));
        return true;
    }
    Value values = ir_bitcast(ir, vector_of(emitter, LLVMGetOperand(access, 0)), row_type(emitter));
    if (elements.are_one)
        store_element(emitter, elements.of_lane[0], values);
    else
        store_elements(emitter, &elements, values);
    return true;
}
