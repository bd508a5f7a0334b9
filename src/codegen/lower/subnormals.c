#include "codegen/lower/subnormals.h"
#include "codegen/lower/flow.h"

#define HAS(modifier) instruction_has_modifier(instruction, modifier)

/* Whether an f32 of the instruction, or of the code that it becomes, may be subnormal and matter. */
static bool needs_subnormals(const Instruction *instruction)
{
    Opcode opcode = instruction->mnemonic->opcode;
    if (opcode == OP_LD || opcode == OP_LDU || opcode == OP_ST || opcode == OP_MOV || opcode == OP_SELP ||
        opcode == OP_COPYSIGN)
        return false;
    if (HAS("bf16") || HAS("bf16x2") || HAS("tf32"))
        return true;
    bool is_directed = HAS("rz") || HAS("rm") || HAS("rp");
    if (opcode == OP_CVT && HAS("f16") && HAS("f64"))
        return is_directed; /* it goes by way of f32 */
    if (!HAS("f32") && !HAS("f32x2"))
        return false;
    switch (opcode) {
    case OP_ADD:
    case OP_SUB: return is_directed || !HAS("ftz"); /* directed rounding computes the error in f32 */
    case OP_ATOM:
    case OP_RED: return !HAS("global") || HAS("noftz");
    case OP_CVT: break;
    default: return !HAS("ftz");
    }
    Type from = instruction_last_type(instruction);
    if ((from != TYPE_F32 && from != TYPE_F64) || HAS("rni") || HAS("rzi"))
        return false;
    if (HAS("f16") || HAS("f16x2"))
        return is_directed;
    return is_directed || !HAS("ftz");
}

/* Directed rounding starts from the nearest result, which must not have been flushed. What a tensor holds is not told
 * by the instruction. */
static bool minds_flushing_everything(const Instruction *instruction)
{
    Opcode opcode = instruction->mnemonic->opcode;
    if (opcode == OP_LD || opcode == OP_ST || opcode == OP_MOV || opcode == OP_SELP)
        return false;
    bool is_directed = opcode != OP_CVT && (HAS("rz") || HAS("rm") || HAS("rp"));
    return HAS("f64") || is_directed || HAS("tensor") || opcode == OP_TCGEN05 || opcode == OP_MULTIMEM;
}

bool subnormals_may_be_flushed(const Module *slice, FlushingMode mode)
{
    bool gains = false;
    VECTOR_EACH (symbol, slice->symbols) {
        if ((*symbol)->kind == SYMBOL_VARIABLE)
            continue;
        VECTOR_EACH (statement, (*symbol)->function->body) {
            const Instruction *instruction = &statement->instruction;
            if (statement->kind != STATEMENT_INSTRUCTION)
                continue;
            if (needs_subnormals(instruction) || (mode == FLUSHES_EVERYTHING && minds_flushing_everything(instruction)))
                return false;
            gains |= HAS("ftz") && HAS("f32");
        }
    }
    return gains;
}

void subnormals_flush_in(Value function)
{
    ir_add_text_attribute(function, "denormal-fp-math-f32", "preserve-sign,preserve-sign");
}

void subnormals_flush_in_all(LLVMModuleRef module)
{
    for (Value function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function)) {
        if (!LLVMIsDeclaration(function))
            subnormals_flush_in(function);
    }
}
