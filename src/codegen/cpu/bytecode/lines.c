/* A mark before each instruction would keep passes from doing their work. So each line of the PTX moves into metadata
 * of the instructions that can fault or wait, which passes carry along or drop. */
#include "codegen/cpu/bytecode/translator.h"

#define LINE_METADATA "gpulink.line"

unsigned line_metadata_kind(const Ir *ir)
{
    return LLVMGetMDKindIDInContext(ir->context, LINE_METADATA, strlen(LINE_METADATA));
}

/* Registers are allocas at this point, and their accesses are the bulk of the code. */
static bool deserves_line(Value instruction)
{
    Value pointer = cpu_accessed_pointer(instruction);
    if (pointer)
        return !LLVMIsAAllocaInst(pointer);
    if (LLVMIsACallInst(instruction)) {
        Value callee = LLVMGetCalledValue(instruction);
        return !LLVMIsAFunction(callee) || !LLVMGetIntrinsicID(callee);
    }
    return LLVMIsABranchInst(instruction);
}

void bytecode_fold_line_marks(const Ir *ir)
{
    Value marker = placeholder_function(ir->module, PLACEHOLDER_LINE);
    unsigned kind = line_metadata_kind(ir);
    for (Value function = LLVMGetFirstFunction(ir->module); marker && function;
         function = LLVMGetNextFunction(function)) {
        Value line = NULL;
        EACH_INSTRUCTION (instruction, function) {
            if (LLVMIsACallInst(instruction) && LLVMGetCalledValue(instruction) == marker) {
                line = LLVMGetOperand(instruction, 0);
                LLVMInstructionEraseFromParent(instruction);
            } else if (line && deserves_line(instruction)) {
                LLVMMetadataRef number = LLVMValueAsMetadata(line);
                LLVMSetMetadata(instruction, kind,
                                LLVMMetadataAsValue(ir->context, LLVMMDNodeInContext2(ir->context, &number, 1)));
            }
        }
    }
}

void note_line(Translator *translator, Value instruction)
{
    if (translator->cpu->checked) /* it has marks */
        return;
    Value node = LLVMHasMetadata(instruction) ? LLVMGetMetadata(instruction, translator->line_kind) : NULL, number;
    if (node) {
        LLVMGetMDNodeOperands(node, &number);
        translator->function.line = (uint32_t)LLVMConstIntGetZExtValue(number);
        translator->function.has_lines = true;
    } else if (cpu_accessed_pointer(instruction)) {
        translator->function.line = 0;
    }
}
