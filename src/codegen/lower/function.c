/* Lowers a function's statements in order, and hands each instruction to its family. */
#include "codegen/lower/flow.h"
#include "codegen/lower/marks.h"
#include "codegen/lower/symbols.h"

#include <stdio.h>

static void (*const families[OP_COUNT])(Lowering *lowering) = {
#define LOWERED(id, spelling, function) [OP_##id] = lower_##function,
#define NVIDIA_ONLY(id, spelling)
#include "ptx/opcodes.def"
#undef LOWERED
#undef NVIDIA_ONLY
};

void refuse(Lowering *lowering, const char *why, ...)
{
    char reason[256];
    va_list arguments;
    va_start(arguments, why);
    vsnprintf(reason, sizeof reason, why, arguments);
    va_end(arguments);
    const char *what = lowering->instruction ? lowering->instruction->mnemonic->text : lowering->frame->symbol->name;
    report_error(lowering->reporter, GPULINK_ERROR_UNSUPPORTED, lowering->place, "'%s' cannot run on %s: %s", what,
                 lowering->machine->name, reason);
    arena_fail(lowering->arena, GPULINK_ERROR_UNSUPPORTED);
}

LLVMBasicBlockRef label_block(Lowering *lowering, const Symbol *label)
{
    Local *local = local_of(lowering, label);
    if (!local->block)
        local->block = LLVMAppendBasicBlockInContext(lowering->ir->context, ir_current_function(lowering->ir), "");
    return local->block;
}

void start_dead_block(Lowering *lowering)
{
    LLVMPositionBuilderAtEnd(lowering->ir->builder, ir_block(lowering->ir));
}

/* Counts lines from the last place, which is seldom far. */
static void move_to(Lowering *lowering, Place place)
{
    bool forward = place > lowering->place;
    Place end = forward ? place : lowering->place;
    for (Place at = forward ? lowering->place : place; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        lowering->line += forward ? 1 : -1u;
    lowering->place = place;
}

/* A guard on arithmetic only selects a value. On these it decides what the program does. */
static void mark_decision(Lowering *lowering)
{
    const Instruction *instruction = lowering->instruction;
    Opcode opcode = current_opcode(lowering);
    bool acts = opcode == OP_BRA || opcode == OP_ST || opcode == OP_ATOM || opcode == OP_RED || opcode == OP_CALL ||
                opcode == OP_EXIT || opcode == OP_RET || opcode == OP_TRAP;
    if (opcode == OP_BRX)
        mark(lowering->ir, MARK_DECISION, read_source(lowering, 0, TYPE_U32), NULL);
    else if (acts && instruction->guard)
        mark(lowering->ir, MARK_DECISION, read_operand(lowering, instruction->guard, TYPE_PRED), NULL);
}

/* nvcc and clang put all of a function's local variables into one array, whose address is in %SPL, and its generic one
 * in %SP. They take each variable's address with an add.u64, and any other with an add.s64. */
static void mark_local_start(Lowering *lowering)
{
    const Operand *operands = lowering->instruction->operands;
    if (current_opcode(lowering) != OP_ADD || !instruction_has_modifier(lowering->instruction, "u64") ||
        operands[1].kind != OPERAND_REGISTER || operands[2].kind != OPERAND_INTEGER)
        return;
    bool is_generic = string_equal(operands[1].symbol->name, "%SP");
    if (is_generic || string_equal(operands[1].symbol->name, "%SPL"))
        mark(lowering->ir, MARK_LOCAL_START, ir_i64(lowering->ir, (int64_t)operands[2].bits),
             ir_i64(lowering->ir, is_generic));
}

static gpulink_status lower_instruction(void *context)
{
    Lowering *lowering = context;
    const Ir *ir = lowering->ir;
    const Instruction *instruction = lowering->instruction;
    const Mnemonic *mnemonic = instruction->mnemonic;
    if (!families[mnemonic->opcode])
        refuse(lowering, "gpulink only passes it on to NVIDIA's compiler");

    if (lowering->machine->marks_lines)
        placeholder_call(ir, PLACEHOLDER_LINE, VALUES(ir_i32(ir, lowering->line)));
    if (marks_are_requested(ir)) {
        mark_decision(lowering);
        mark_local_start(lowering);
    }

    /* A guarded branch needs no block of its own. */
    bool is_guarded = instruction->guard && mnemonic->opcode != OP_BRA;
    LLVMBasicBlockRef after = is_guarded ? ir_if(ir, read_operand(lowering, instruction->guard, TYPE_PRED)) : NULL;
    lowering->taken = 0;
    families[mnemonic->opcode](lowering);
    for (uint32_t i = 0; i < mnemonic->modifier_count; i++) {
        if (!(lowering->taken >> i & 1))
            refuse(lowering, "the modifier .%s is not supported here", mnemonic->modifiers[i]);
    }
    if (after)
        ir_continue_in(ir, after);
    return GPULINK_OK;
}

/* A refused instruction ends only itself, so that one pass lists them all. */
static void attempt(Lowering *lowering, gpulink_status (*step)(void *lowering))
{
    gpulink_status status = arena_guard(lowering->arena, NULL, step, lowering);
    if (status != GPULINK_OK && status != GPULINK_ERROR_UNSUPPORTED)
        arena_fail(lowering->arena, status);
    registers_commit(lowering);
}

static void lower_statement(Lowering *lowering, const Statement *statement)
{
    if (statement->kind == STATEMENT_INSTRUCTION) {
        move_to(lowering, statement->place);
        lowering->instruction = &statement->instruction;
        attempt(lowering, lower_instruction);
    } else if (statement->kind == STATEMENT_LABEL && statement->symbol->kind == SYMBOL_LABEL) {
        LLVMBasicBlockRef block = label_block(lowering, statement->symbol);
        LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(lowering->ir->builder));
        ir_continue_in(lowering->ir, block);
        lowering->frame->label_count++;
    }
}

static gpulink_status lower_prologue(void *context)
{
    Lowering *lowering = context;
    receive_parameters(lowering);
    if (lowering->frame->kernel && lowering->globals->uses_reserved_shared)
        clear_reserved_barriers(lowering->ir);
    return GPULINK_OK;
}

static gpulink_status lower_epilogue(void *context)
{
    return_results(context);
    return GPULINK_OK;
}

void define_function(Lowering *lowering, const Symbol *symbol, const LoweredKernel *kernel)
{
    const Ir *ir = lowering->ir;
    const Lowered *lowered = lowering->globals->lowered;
    Frame frame = {.symbol = symbol,
                   .kernel = kernel,
                   .kernel_info = kernel ? &lowered->description.kernels.items[kernel - lowered->kernels] : NULL,
                   .locals = ARENA_ARRAY(lowering->arena, Local, symbol->function->local_count)};
    lowering->frame = &frame;
    lowering->instruction = NULL;
    move_to(lowering, symbol->place);

    /* The entry block holds nothing but the fixed allocas and their first values. */
    Value function = storage_of(lowering, symbol)->global;
    LLVMPositionBuilderAtEnd(ir->builder, LLVMAppendBasicBlockInContext(ir->context, function, ""));
    ir_continue_in(ir, ir_block(ir));
    flow_analyse(lowering, symbol->function);
    attempt(lowering, lower_prologue);
    VECTOR_EACH (statement, symbol->function->body)
        lower_statement(lowering, statement);
    attempt(lowering, lower_epilogue);
    registers_finish(lowering);
    lowering->frame = NULL;
}
