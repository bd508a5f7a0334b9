/* Branches, the ends of a thread, and the stack. */
#include "codegen/lower/symbols.h"

enum { DEFAULT_ALLOCA_ALIGNMENT = 8, LARGEST_ALLOCA_ALIGNMENT = 1 << 23 };

void lower_bra(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    const Operand *guard = lowering->instruction->guard;
    take(lowering, "uni");
    LLVMBasicBlockRef target = label_block(lowering, operand_at(lowering, 0)->symbol), next = ir_block(ir);
    if (guard)
        LLVMBuildCondBr(ir->builder, read_operand(lowering, guard, TYPE_PRED), target, next);
    else
        LLVMBuildBr(ir->builder, target);
    LLVMPositionBuilderAtEnd(ir->builder, next);
}

void lower_brx(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    take(lowering, "idx");
    take(lowering, "uni");
    const Symbols *labels = operand_at(lowering, 1)->symbol->targets;
    /* PTX leaves an index past the list undefined; it takes the last label. */
    unsigned last = (unsigned)labels->count - 1;
    Value index = read_source(lowering, 0, TYPE_U32);
    Value branch = LLVMBuildSwitch(ir->builder, index, label_block(lowering, labels->items[last]), last);
    for (unsigned i = 0; i < last; i++)
        LLVMAddCase(branch, ir_i32(ir, i), label_block(lowering, labels->items[i]));
    start_dead_block(lowering);
}

void lower_exit(Lowering *lowering)
{
    exit_thread(lowering);
    start_dead_block(lowering);
}

/* With no debugger, brkpt ends the launch as trap does. */
void lower_trap(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    placeholder_call(ir, PLACEHOLDER_TRAP, VALUES(ir_i32(ir, lowering->line)));
    LLVMBuildUnreachable(ir->builder);
    start_dead_block(lowering);
}

static void write_local_address(Lowering *lowering, Value pointer, Type type)
{
    const Ir *ir = lowering->ir;
    write_result(lowering, ir_resize(ir, ir_from_pointer(ir, pointer, ir->i32), llvm_type(lowering, type), false),
                 type);
}

void lower_alloca(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    take(lowering, "local");
    Type type = take_type(lowering);
    uint64_t alignment = operand_at(lowering, 2)->bits;
    if ((alignment & (alignment - 1)) || alignment > LARGEST_ALLOCA_ALIGNMENT)
        refuse(lowering, "its alignment must be a power of two, up to %d", LARGEST_ALLOCA_ALIGNMENT);
    Value size = ir_resize(ir, read_source(lowering, 1, type), ir->i32, false);
    Value memory = LLVMBuildArrayAlloca(ir->builder, ir->i8, size, "");
    LLVMSetAlignment(memory, MAX((unsigned)alignment, DEFAULT_ALLOCA_ALIGNMENT));
    write_local_address(lowering, memory, type);
}

void lower_stacksave(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    Value top = ir_call(ir, "llvm.stacksave.p5", ir_pointer_type(ir, ADDRESS_LOCAL), NULL, 0);
    write_local_address(lowering, top, take_type(lowering));
}

void lower_stackrestore(Lowering *lowering)
{
    Value top = window_pointer(lowering, read_source(lowering, 0, take_type(lowering)), (Window){SPACE_LOCAL});
    ir_intrinsic(lowering->ir, "llvm.stackrestore", VALUES(top));
}
