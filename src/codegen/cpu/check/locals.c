/* Hooks for local memory: which variables are live, which of them start uninitialised, and each access. */
#include "codegen/cpu/check/pass.h"

static uint32_t allocated_bytes(const Ir *ir, Value alloca)
{
    return (uint32_t)LLVMABISizeOfType(LLVMGetModuleDataLayout(ir->module), LLVMGetAllocatedType(alloca));
}

static bool is_fixed_alloca(Value value)
{
    LLVMBasicBlockRef block = value && LLVMIsAAllocaInst(value) ? LLVMGetInstructionParent(value) : NULL;
    return block && block == LLVMGetEntryBasicBlock(LLVMGetBasicBlockParent(block));
}

/* ---- The variables that share one array ---- */

static FrameVariable *variable_at(CheckPass *pass, Value alloca, uint32_t start, Value address)
{
    FrameVariable made = {alloca, address, start, allocated_bytes(pass->ir, alloca)};
    VECTOR_EACH (each, pass->frame) {
        FrameVariable *other = *each;
        if (other->alloca != alloca)
            continue;
        if (other->start == start)
            return other;
        if (other->start < start)
            other->end = MIN(other->end, start);
        else
            made.end = MIN(made.end, other->start);
    }
    VECTOR_PUSH(pass->arena, pass->frame, arena_copy(pass->arena, &made, sizeof made));
    return pass->frame.items[pass->frame.count - 1];
}

void find_frame_variables(CheckPass *pass)
{
    enum { MOST_VARIABLES = 1024 };
    Value mark = NULL;
    VECTOR_EACH (located, pass->code) {
        Value value = located->value;
        if (mark_called_by(value) == MARK_LOCAL_START)
            mark = value;
        if (!mark || LLVMGetInstructionOpcode(value) != LLVMAdd)
            continue;
        int64_t offset;
        Value alloca = split_address(value, &offset);
        if (is_fixed_alloca(alloca) && (uint64_t)offset == constant_operand(mark, 1) &&
            (uint64_t)offset < allocated_bytes(pass->ir, alloca) && pass->frame.count < MOST_VARIABLES) {
            FrameVariable *variable = variable_at(pass, alloca, (uint32_t)offset, value);
            variable->escapes |= constant_operand(mark, 2) && LLVMGetFirstUse(value);
            variable->is_indexed |= !constant_operand(mark, 2);
            map_put_pointer(&pass->frame_variables, pass->arena, value, variable);
        }
        mark = NULL;
    }
}

/* ---- Lifetimes ---- */

/* A variable whose generic address is taken may be written by what the checker does not see. */
static void declare_local(const CheckPass *pass, Value alloca)
{
    const Ir *ir = pass->ir;
    Value start = ir_from_pointer(ir, alloca, ir->i32),
          count = ir_resize(ir, LLVMGetOperand(alloca, 0), ir->i32, false);
    call_hook(pass, HOOK_DECLARE_LOCAL, ir->none, VALUES(start, ir_mul_by(ir, count, allocated_bytes(ir, alloca))));
    VECTOR_EACH (each, pass->frame) {
        const FrameVariable *variable = *each;
        if (variable->alloca == alloca && variable->is_indexed && !variable->escapes)
            call_hook(
                pass, HOOK_FRESH_LOCAL, ir->none,
                VALUES(ir_add(ir, start, ir_i32(ir, variable->start)), ir_i32(ir, variable->end - variable->start)));
    }
}

void hook_lifetimes(const CheckPass *pass, Value function, bool is_kernel)
{
    const Ir *ir = pass->ir;
    Value body = first_after_allocas(function), outer_locals = NULL;
    LLVMPositionBuilderBefore(ir->builder, body);
    if (!is_kernel && pass->has_locals)
        outer_locals = call_hook(pass, HOOK_COUNT_LOCALS, ir->i32, NULL, 0);

    bool is_in_prologue = true;
    VECTOR_EACH (located, pass->code) {
        Value value = located->value;
        is_in_prologue &= LLVMIsAAllocaInst(value) != NULL;
        if (LLVMIsAAllocaInst(value)) {
            LLVMPositionBuilderBefore(ir->builder, is_in_prologue ? body : LLVMGetNextInstruction(value));
            declare_local(pass, value);
        } else if (LLVMIsAReturnInst(value) && (is_kernel || outer_locals)) {
            LLVMPositionBuilderBefore(ir->builder, value);
            call_hook(pass, is_kernel ? HOOK_EXIT : HOOK_FORGET_LOCALS, ir->none, &outer_locals, !is_kernel);
        }
    }
}

/* ---- Accesses ---- */

bool is_local_base(const CheckPass *pass, Value base)
{
    return base && (LLVMIsAAllocaInst(base) || map_get_pointer(&pass->frame_variables, base));
}

void check_local_access(CheckPass *pass, Value access, AccessSite site, AccessManner manner, Value base)
{
    const Ir *ir = pass->ir;
    const FrameVariable *named = base ? map_get_pointer(&pass->frame_variables, base) : NULL;
    FrameVariable variable = named                   ? *named
                             : is_fixed_alloca(base) ? (FrameVariable){base, .end = allocated_bytes(ir, base)}
                                                     : (FrameVariable){0};
    Value start = ir_i32(ir, variable.start);
    if (variable.alloca)
        start = ir_add(ir, ir_from_pointer(ir, variable.alloca, ir->i32), start);
    Value offset = ir_from_pointer(ir, cast_to_space(ir, cpu_accessed_pointer(access), ADDRESS_LOCAL), ir->i32);
    Value hook = call_hook(pass, HOOK_LOCAL, pass->taint_type,
                           VALUES(ir_i32(ir, site.bits), ir_i32(ir, manner.bits), offset, start,
                                  ir_i32(ir, variable.end - variable.start), LLVMConstNull(pass->taint_type)));
    if (is_aggregate(LLVMTypeOf(LLVMIsAStoreInst(access) ? LLVMGetOperand(access, 0) : access)))
        return;
    if (LLVMIsAStoreInst(access))
        VECTOR_PUSH(pass->arena, pass->sinks, (TaintSink){hook, 5, LLVMGetOperand(access, 0)});
    else if (LLVMIsALoadInst(access))
        taint_add_source(pass, access, hook);
}

/* The arguments are what has just been stored at their address and after it. */
void check_print(CheckPass *pass, size_t index)
{
    const Located *call = &pass->code.items[index];
    int64_t start, offset;
    Value frame = split_address(LLVMGetOperand(call->value, 1), &start);
    while (LLVMIsAAllocaInst(frame) && index-- > 0) {
        Value value = pass->code.items[index].value;
        if (!LLVMIsAStoreInst(value)) {
            if (mark_called_by(value) == MARK_DECISION || placeholder_called_by(value) == PLACEHOLDER_VPRINTF ||
                LLVMGetInstructionParent(value) != LLVMGetInstructionParent(call->value))
                return;
            continue;
        }
        if (split_address(cpu_accessed_pointer(value), &offset) != frame)
            return;
        VECTOR_EACH (variable, pass->frame)
            if ((*variable)->alloca == frame && (*variable)->start == start && offset >= start &&
                offset < (*variable)->end)
                taint_check_use(pass, call->line, USE_IN_PRINT, LLVMGetOperand(value, 0));
    }
}
