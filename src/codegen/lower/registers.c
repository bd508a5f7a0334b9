/* Registers. Each is an alloca, but a read that follows a write with no label between them gets the written value
 * itself. So families see constants through mov, and most allocas are gone before LLVM looks at the function. */
#include "codegen/lower/symbols.h"
#include "codegen/lower/unset.h"

typedef struct Register {
    Value memory;
    Value value;             /* the last one written */
    LLVMBasicBlockRef block; /* where that was */
    uint32_t known_until;    /* `value` holds while the frame's label count is below this */
    bool is_loaded;
} Register;

static unsigned lane_of(const Operand *operand)
{
    static const char names[] = "xyzwrgba";
    const char *name = strchr(names, operand->selector[0]);
    return name ? (unsigned)(name - names) % 4 : 0;
}

static Register *find_register(Lowering *lowering, const Operand *operand)
{
    const Variable *variable = operand->symbol->variable;
    Local *local = local_of(lowering, operand->symbol);
    if (!local->registers)
        local->registers =
            ARENA_ARRAY(lowering->arena, Register *, MAX(variable->register_count, 1) * variable->vector);
    Register **slot = &local->registers[operand->number * variable->vector + lane_of(operand) % variable->vector];
    if (!*slot) {
        *slot = ARENA_NEW(lowering->arena, Register);
        (*slot)->memory = ir_variable(lowering->ir, llvm_type(lowering, variable->type));
        VECTOR_PUSH(lowering->arena, lowering->frame->registers, *slot);
    }
    return *slot;
}

Value register_read(Lowering *lowering, const Operand *operand)
{
    Register *found = find_register(lowering, operand);
    if (lowering->frame->label_count < found->known_until)
        return found->value;
    found->is_loaded = true;
    return LLVMBuildLoad2(lowering->ir->builder, LLVMGetAllocatedType(found->memory), found->memory, "");
}

void register_write(Lowering *lowering, const Operand *operand, Value value)
{
    Register *found = find_register(lowering, operand);
    LLVMBuildStore(lowering->ir->builder, value, found->memory);
    found->value = value;
    found->block = LLVMGetInsertBlock(lowering->ir->builder);
    found->known_until = 0;
    VECTOR_PUSH(lowering->arena, lowering->frame->written, found);
}

void registers_commit(Lowering *lowering)
{
    Frame *frame = lowering->frame;
    VECTOR_EACH (written, frame->written) {
        if ((*written)->block == LLVMGetInsertBlock(lowering->ir->builder))
            (*written)->known_until = frame->label_count + 1;
    }
    frame->written.count = 0;
}

static void erase_with_stores(Value memory)
{
    for (LLVMUseRef use; (use = LLVMGetFirstUse(memory));)
        LLVMInstructionEraseFromParent(LLVMGetUser(use));
    LLVMInstructionEraseFromParent(memory);
}

void registers_finish(Lowering *lowering)
{
    if (lowering->reporter->error_count) /* a refused instruction may have left blocks open */
        return;
    VECTOR(Value) loaded = {0};
    VECTOR_EACH (each, lowering->frame->registers) {
        if ((*each)->is_loaded)
            VECTOR_PUSH(lowering->arena, loaded, (*each)->memory);
        else
            erase_with_stores((*each)->memory);
    }
    if (lowering->frame->carry)
        VECTOR_PUSH(lowering->arena, loaded, lowering->frame->carry);
    if (loaded.count)
        llvm_zero_unset_variables(ir_current_function(lowering->ir), loaded.items, loaded.count);
}

Value carry_flag(Lowering *lowering)
{
    if (!lowering->frame->carry)
        lowering->frame->carry = ir_variable(lowering->ir, lowering->ir->i1);
    return lowering->frame->carry;
}
