/* Frames, calls and the threads' stacks. Each call by a group gets a frame of its own, so groups may be in different
 * functions at once. A frame that is given back keeps its presets for the next call of the same function. */
#include "device/cpu/interpreter/warps.h"

#include <inttypes.h>
#include <stdlib.h>

_Static_assert(sizeof(CallFrame) <= FIRST_ROW, "the rows follow the head");

/* ---- Frames ---- */

static uint64_t preset_value(const InterpretedWarp *warp, const Preset *preset)
{
    const CpuLaunch *launch = &warp->block->launch;
    uint64_t value = 0;
    switch (preset->kind) {
    case PRESET_CONSTANT:
    case PRESET_COMPUTED: return preset->value;
    case PRESET_ADDRESS: return warp->interpreter->entry->addresses[preset->value];
    case PRESET_PARAMETERS: return (uintptr_t)launch->parameters;
    case PRESET_LAUNCH_WORD: memcpy(&value, (const uint8_t *)launch + preset->value, sizeof(uint32_t)); break;
    default: {
        uint32_t all = warp->interpreter->runner->host_thread->grid->parameter_bytes;
        if (preset->value < all)
            memcpy(&value, (const uint8_t *)launch->parameters + preset->value,
                   MIN(preset->kind - PRESET_PARAMETER, all - preset->value));
    }
    }
    return value;
}

static void add_spare_frame(InterpretedWarp *warp, uint32_t number)
{
    Interpreter *interpreter = warp->interpreter;
    const BytecodeFunction *function = &interpreter->entry->code->functions[number];
    CallFrame *frame = aligned_alloc(SURVEY_ROOM, function->frame_bytes);
    if (!frame)
        grid_fault(warp->block, thread_of_lane(warp, 0), GPULINK_ERROR_OUT_OF_MEMORY, 0,
                   "there is no memory for a warp's registers");
    if (interpreter->entry->code->is_checked) /* for the taints */
        memset(frame, 0, function->frame_bytes);
    *frame = (CallFrame){function, .next_made = interpreter->made_frames};
    interpreter->made_frames = interpreter->free_frames[number] = frame;
    const Preset *presets = code_at(warp, function->presets);
    for (const Preset *preset = presets; preset < presets + function->preset_count; preset++) {
        uint64_t value = preset_value(warp, preset), *row = row_at(frame, preset->row);
        if (preset->row & ROW_IS_WIDE)
            EACH_LANE (lane)
                row[lane] = value;
        else
            EACH_LANE (lane)
                ((uint32_t *)row)[lane] = (uint32_t)value;
    }
    interpreter->table->run_prologue(warp, frame);
    for (const Preset *preset = presets; preset < presets + function->preset_count; preset++)
        if (preset->row & ROW_IS_SURVEYED) {
            bool is_one_run = preset->row & ROW_IS_WIDE || read_lane(frame, preset->row, 0) < SURVEY_OFFSET_LIMIT;
            *survey_of(row_at(frame, preset->row)) = (Survey){0, is_one_run ? CPU_WARP_LANES : 1};
        }
}

void free_frames(Interpreter *interpreter)
{
    for (CallFrame *frame; (frame = interpreter->made_frames); free(frame))
        interpreter->made_frames = frame->next_made;
    free((void *)interpreter->free_frames);
    interpreter->free_frames = NULL;
}

CallFrame *warp_enter(InterpretedWarp *warp, uint32_t function, CallFrame *caller, uint32_t lanes)
{
    CallFrame **spare = &warp->interpreter->free_frames[function];
    if (!*spare)
        add_spare_frame(warp, function);
    CallFrame *frame = take_frame(spare, caller, lanes);
    warp_make_ready(warp, code_at(warp, frame->function->ops), frame, lanes);
    return frame;
}

static void leave_frame(InterpretedWarp *warp, CallFrame *frame)
{
    const Interpreter *interpreter = warp->interpreter;
    if (!(frame->lanes &= ~warp->mask))
        give_frame_back(&interpreter->free_frames[frame->function - interpreter->entry->code->functions], frame);
}

/* ---- Calls ---- */

/* A call through a pointer may not match its function, and then moves what both have. */
static void pass_rows(CallFrame *to, const uint32_t *to_rows, uint32_t to_count, CallFrame *from, const RowList *list,
                      uint32_t lanes)
{
    for (uint32_t i = 0; i < MIN(to_count, list->operand_count); i++) {
        uint32_t target = to_rows[i], source = list->rows[i];
        if (!((target ^ source) & ROW_IS_WIDE))
            copy_lanes(row_at(to, target), row_at(from, source), target & ROW_IS_WIDE,
                       lanes == to->lanes ? UINT32_MAX : lanes);
        else
            EACH_BIT (lane, lanes)
                write_lane(to, target, lane, read_lane(from, source, lane));
    }
}

static const Op *call_function(InterpretedWarp *warp, const Op *op, uint32_t function, uint32_t lanes)
{
    if (warp->frame->depth >= warp->interpreter->max_depth)
        LANE_FAULT(warp, op, __builtin_ctz(lanes), GPULINK_FAULT_STACK, "stack overflow");
    CallFrame *callee = warp_enter(warp, function, warp->frame, lanes);
    const RowList *parameters = code_at(warp, callee->function->parameters);
    callee->call = op;
    pass_rows(callee, parameters->rows, parameters->operand_count, warp->frame, code_at(warp, op->c), lanes);
    return NULL;
}

static HANDLER(call)
{
    return call_function(warp, op, op->b, warp->mask);
}

static int compare_addresses(const void *address, const void *function)
{
    uint64_t wanted = *(const uint64_t *)address, found = ((const BytecodeFunction *)function)->address;
    return (wanted > found) - (wanted < found);
}

/* The lanes that want another function come here again when these have returned. */
static HANDLER(call_indirect)
{
    const Bytecode *code = warp->interpreter->entry->code;
    const uint64_t *addresses = row_at(frame, op->a);
    uint32_t first = __builtin_ctz(warp->mask), lanes = 0;
    EACH_BIT (lane, warp->mask)
        lanes |= (uint32_t)(addresses[lane] == addresses[first]) << lane;
    const BytecodeFunction *function =
        bsearch(&addresses[first], code->functions, code->function_count, sizeof *function, compare_addresses);
    if (!function)
        LANE_FAULT(warp, op, first, GPULINK_FAULT_ADDRESS, "illegal call of address 0x%" PRIx64, addresses[first]);
    if (lanes != warp->mask)
        warp_make_ready(warp, op, warp->frame, warp->mask & ~lanes);
    return call_function(warp, op, (uint32_t)(function - code->functions), lanes);
}

static HANDLER(return_to_caller)
{
    CallFrame *callee = warp->frame;
    const RowList *site = code_at(warp, callee->call->c);
    pass_rows(callee->caller, site->rows + site->operand_count, site->result_count, callee, code_at(warp, op->c),
              warp->mask);
    warp_make_ready(warp, callee->call + 1, callee->caller, warp->mask);
    leave_frame(warp, callee);
    return NULL;
}

static HANDLER(exit_threads)
{
    for (CallFrame *left = warp->frame; left; left = left->caller)
        leave_frame(warp, left);
    warp->live &= ~warp->mask;
    barriers_forget(warp, warp->mask);
    return NULL;
}

static HANDLER(trap)
{
    grid_fault(warp->block, thread_of_lane(warp, __builtin_ctz(warp->mask)), GPULINK_FAULT_TRAP,
               op->c ? op->c : line_of(warp, warp->frame, op), "trap");
}

/* ---- Stacks ---- */

/* Stacks grow upwards. */
static HANDLER(allocate)
{
    const uint64_t *sizes = row_at(frame, op->a);
    EACH_BIT (lane, warp->mask) {
        uint64_t start = align_up(warp->stack_used[lane], op->c);
        if (start > warp->local_bytes || sizes[lane] > warp->local_bytes - start)
            LANE_FAULT(warp, op, lane, GPULINK_FAULT_STACK, "stack overflow");
        ((uint32_t *)result)[lane] = (uint32_t)start;
        warp->stack_used[lane] = (uint32_t)(start + sizes[lane]);
    }
    return op + 1;
}

static HANDLER(save_stack)
{
    memcpy(result, warp->stack_used, ROW_BYTES);
    return op + 1;
}

static HANDLER(restore_stack)
{
    const uint32_t *saved = row_at(frame, op->a);
    EACH_BIT (lane, warp->mask) {
        if (saved[lane] > warp->local_bytes)
            LANE_FAULT(warp, op, lane, GPULINK_FAULT_ADDRESS,
                       "illegal access: the stack is restored to 0x%x, outside it", saved[lane]);
        warp->stack_used[lane] = saved[lane];
    }
    return op + 1;
}

void install_calls(HandlerTable *table)
{
    table->handlers[DO_CALL] = call;
    table->handlers[DO_CALL_INDIRECT] = call_indirect;
    table->handlers[DO_RETURN] = return_to_caller;
    table->handlers[DO_EXIT] = exit_threads;
    table->handlers[DO_TRAP] = trap;
    table->handlers[DO_ALLOCATE] = allocate;
    table->handlers[DO_SAVE_STACK] = save_stack;
    table->handlers[DO_RESTORE_STACK] = restore_stack;
}
