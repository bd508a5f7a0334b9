/* Which variable an address names, where that can be traced. */
#include "codegen/cpu/check/pass.h"

enum { TRACING_STEPS = 256 };

typedef struct Trace {
    const CheckPass *pass;
    unsigned steps_left;
    Value open_phis[TRACING_STEPS];
    unsigned open_count;
} Trace;

static Value trace_base(Trace *trace, Value value);

/* All that a phi or a select can give must agree. A value that only leads back to an open phi agrees with anything, and
 * is given as that phi. */
static Value trace_choice(Trace *trace, Value choice)
{
    for (unsigned i = 0; i < trace->open_count; i++) {
        if (trace->open_phis[i] == choice)
            return choice;
    }
    trace->open_phis[trace->open_count++] = choice;
    Value agreed = choice;
    for (int i = LLVMIsASelectInst(choice) != NULL; agreed && i < LLVMGetNumOperands(choice); i++) {
        Value base = trace_base(trace, LLVMGetOperand(choice, (unsigned)i));
        bool is_open = base && (LLVMIsAPHINode(base) || LLVMIsASelectInst(base));
        bool is_same = base && mark_called_by(base) >= 0 && mark_called_by(agreed) >= 0
                           ? LLVMGetOperand(base, 2) == LLVMGetOperand(agreed, 2)
                           : base == agreed;
        if (!is_open)
            agreed = agreed == choice || is_same ? base : NULL;
    }
    trace->open_count--;
    return agreed;
}

/* As find_base, but it may also give an open phi. */
static Value trace_base(Trace *trace, Value value)
{
    if (!LLVMIsAInstruction(value) || !trace->steps_left)
        return NULL;
    trace->steps_left--;
    const FrameVariable *variable = map_get_pointer(&trace->pass->frame_variables, value);
    if (variable)
        return variable->address;
    switch (LLVMGetInstructionOpcode(value)) {
    case LLVMAlloca: return value;
    case LLVMCall: return mark_called_by(value) == MARK_VARIABLE ? value : NULL;
    case LLVMPHI:
    case LLVMSelect: return trace_choice(trace, value);
    case LLVMTrunc:
    case LLVMZExt:
    case LLVMFreeze:
    case LLVMPtrToInt:
    case LLVMIntToPtr:
    case LLVMAddrSpaceCast: return trace_base(trace, LLVMGetOperand(value, 0));
    case LLVMAdd:
    case LLVMSub:
    case LLVMGetElementPtr: {
        Value left = trace_base(trace, LLVMGetOperand(value, 0));
        Value right = trace_base(trace, LLVMGetOperand(value, (unsigned)LLVMGetNumOperands(value) - 1));
        return !right ? left : left || LLVMGetInstructionOpcode(value) != LLVMAdd ? NULL : right;
    }
    default: return NULL;
    }
}

Value find_base(const CheckPass *pass, Value pointer)
{
    Trace trace = {pass, TRACING_STEPS};
    Value base = trace_base(&trace, pointer);
    return base && trace.steps_left && !LLVMIsAPHINode(base) && !LLVMIsASelectInst(base) ? base : NULL;
}

Value split_address(Value address, int64_t *offset)
{
    for (*offset = 0; LLVMIsAInstruction(address); address = LLVMGetOperand(address, 0)) {
        LLVMOpcode opcode = LLVMGetInstructionOpcode(address);
        bool adds = opcode == LLVMAdd || (opcode == LLVMGetElementPtr && LLVMGetNumOperands(address) == 2);
        if (adds && LLVMIsAConstantInt(LLVMGetOperand(address, 1)))
            *offset = (int64_t)((uint64_t)*offset + (uint64_t)LLVMConstIntGetSExtValue(LLVMGetOperand(address, 1)));
        else if (!LLVMIsACastInst(address) && opcode != LLVMFreeze)
            break;
    }
    return address;
}

Value describe_variable(CheckPass *pass, Value base)
{
    const Ir *ir = pass->ir;
    if (!base || !LLVMIsACallInst(base))
        return ir_i64(ir, 0);
    const Symbol *symbol = (const Symbol *)(uintptr_t)LLVMConstIntGetZExtValue(LLVMGetOperand(base, 2));
    Value global = map_get_pointer(&pass->variables, symbol);
    if (!global) {
        size_t size = sizeof(CheckedVariable) + strlen(symbol->name) + 1;
        CheckedVariable *variable = arena_alloc(pass->arena, 1, size);
        variable->start = (uint32_t)LLVMConstIntGetZExtValue(LLVMGetOperand(base, 1));
        variable->size = symbol->is_defined ? (uint32_t)symbol->variable->size : 0;
        strcpy(variable->name, symbol->name); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy) */
        Value bytes = LLVMConstStringInContext2(ir->context, (const char *)variable, size, true);
        global = LLVMAddGlobalInAddressSpace(ir->module, LLVMTypeOf(bytes), "gpulink.variable", ADDRESS_CONSTANT);
        LLVMSetInitializer(global, bytes);
        LLVMSetGlobalConstant(global, true);
        LLVMSetLinkage(global, LLVMPrivateLinkage);
        LLVMSetAlignment(global, _Alignof(CheckedVariable));
        map_put_pointer(&pass->variables, pass->arena, symbol, global);
    }
    return ir_from_pointer(ir, global, ir->i64);
}
