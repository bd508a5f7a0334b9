#include "codegen/llvm/ir.h"

enum { MAX_CALL_ARGUMENTS = 64, MAX_CONSTANT_LANES = 128 };

Ir ir_open(LLVMModuleRef module, LLVMBuilderRef builder)
{
    LLVMContextRef context = LLVMGetModuleContext(module);
    return (Ir){.context = context,
                .module = module,
                .builder = builder,
                .none = LLVMVoidTypeInContext(context),
                .i1 = LLVMInt1TypeInContext(context),
                .i8 = LLVMInt8TypeInContext(context),
                .i16 = LLVMInt16TypeInContext(context),
                .i32 = LLVMInt32TypeInContext(context),
                .i64 = LLVMInt64TypeInContext(context),
                .i128 = LLVMInt128TypeInContext(context),
                .f16 = LLVMHalfTypeInContext(context),
                .f32 = LLVMFloatTypeInContext(context),
                .f64 = LLVMDoubleTypeInContext(context)};
}

unsigned ir_type_bits(LLVMTypeRef type)
{
    switch (LLVMGetTypeKind(type)) {
    case LLVMHalfTypeKind:
    case LLVMBFloatTypeKind: return 16;
    case LLVMFloatTypeKind: return 32;
    case LLVMDoubleTypeKind: return 64;
    case LLVMVectorTypeKind: return LLVMGetVectorSize(type) * ir_type_bits(LLVMGetElementType(type));
    default: return LLVMGetIntTypeWidth(type);
    }
}

static Value in_every_lane(LLVMTypeRef vector, Value scalar)
{
    Value lanes[MAX_CONSTANT_LANES];
    unsigned count = MIN(LLVMGetVectorSize(vector), MAX_CONSTANT_LANES);
    for (unsigned i = 0; i < count; i++)
        lanes[i] = scalar;
    return LLVMConstVector(lanes, count);
}

Value ir_constant(LLVMTypeRef type, int64_t value)
{
    if (LLVMGetTypeKind(type) == LLVMVectorTypeKind)
        return in_every_lane(type, ir_constant(LLVMGetElementType(type), value));
    unsigned bits = LLVMGetIntTypeWidth(type);
    return LLVMConstInt(type, bits < 64 ? (uint64_t)value & ((1ull << bits) - 1) : (uint64_t)value, bits > 64);
}

Value ir_real(LLVMTypeRef type, double value)
{
    if (LLVMGetTypeKind(type) == LLVMVectorTypeKind)
        return in_every_lane(type, LLVMConstReal(LLVMGetElementType(type), value));
    return LLVMConstReal(type, value);
}

Value ir_call_function(const Ir *ir, Value function, Value *arguments, unsigned count)
{
    return LLVMBuildCall2(ir->builder, LLVMGlobalGetValueType(function), function, arguments, count, "");
}

Value ir_call(const Ir *ir, const char *name, LLVMTypeRef result, Value *arguments, unsigned count)
{
    Value function = LLVMGetNamedFunction(ir->module, name);
    if (!function) {
        LLVMTypeRef types[MAX_CALL_ARGUMENTS];
        unsigned declared = MIN(count, MAX_CALL_ARGUMENTS); /* the verifier refuses a longer call */
        for (unsigned i = 0; i < declared; i++)
            types[i] = LLVMTypeOf(arguments[i]);
        function = LLVMAddFunction(ir->module, name, LLVMFunctionType(result, types, declared, false));
    }
    return ir_call_function(ir, function, arguments, count);
}

Value ir_intrinsic(const Ir *ir, const char *name, Value *arguments, unsigned count)
{
    LLVMTypeRef type = LLVMTypeOf(arguments[0]);
    Value function = LLVMGetIntrinsicDeclaration(ir->module, LLVMLookupIntrinsicID(name, strlen(name)), &type, 1);
    return ir_call_function(ir, function, arguments, count);
}

bool calls_intrinsic(Value instruction, const char *prefix)
{
    size_t length;
    return LLVMIsAIntrinsicInst(instruction) &&
           string_starts_with(LLVMGetValueName2(LLVMGetCalledValue(instruction), &length), prefix);
}

void replace_call(Value call, Value value)
{
    if (LLVMGetFirstUse(call))
        LLVMReplaceAllUsesWith(call, value);
    LLVMInstructionEraseFromParent(call);
}

Value ir_offset(const Ir *ir, Value pointer, Value bytes)
{
    return LLVMBuildGEP2(ir->builder, ir->i8, pointer, &bytes, 1, "");
}

Value ir_load(const Ir *ir, LLVMTypeRef type, Value pointer, unsigned alignment)
{
    Value load = LLVMBuildLoad2(ir->builder, type, pointer, "");
    LLVMSetAlignment(load, alignment);
    return load;
}

Value ir_store(const Ir *ir, Value value, Value pointer, unsigned alignment)
{
    Value store = LLVMBuildStore(ir->builder, value, pointer);
    LLVMSetAlignment(store, alignment);
    return store;
}

Value ir_current_function(const Ir *ir)
{
    return LLVMGetBasicBlockParent(LLVMGetInsertBlock(ir->builder));
}

Value ir_variable(const Ir *ir, LLVMTypeRef type)
{
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(ir_current_function(ir));
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(ir->context);
    LLVMPositionBuilder(builder, entry, LLVMGetFirstInstruction(entry));
    Value variable = LLVMBuildAlloca(builder, type, "");
    LLVMDisposeBuilder(builder);
    return variable;
}

LLVMBasicBlockRef ir_block(const Ir *ir)
{
    LLVMBasicBlockRef block = LLVMCreateBasicBlockInContext(ir->context, "");
    LLVMInsertExistingBasicBlockAfterInsertBlock(ir->builder, block);
    return block;
}

void ir_continue_in(const Ir *ir, LLVMBasicBlockRef block)
{
    LLVMBuildBr(ir->builder, block);
    LLVMPositionBuilderAtEnd(ir->builder, block);
}

LLVMBasicBlockRef ir_if(const Ir *ir, Value condition)
{
    LLVMBasicBlockRef after = ir_block(ir), body = ir_block(ir);
    LLVMBuildCondBr(ir->builder, condition, body, after);
    LLVMPositionBuilderAtEnd(ir->builder, body);
    return after;
}

LLVMBasicBlockRef ir_do(const Ir *ir)
{
    LLVMBasicBlockRef loop = ir_block(ir);
    ir_continue_in(ir, loop);
    return loop;
}

void ir_while(const Ir *ir, LLVMBasicBlockRef loop, Value condition)
{
    LLVMBasicBlockRef after = ir_block(ir);
    LLVMBuildCondBr(ir->builder, condition, loop, after);
    LLVMPositionBuilderAtEnd(ir->builder, after);
}

static LLVMContextRef context_of(Value value)
{
    return LLVMGetTypeContext(LLVMTypeOf(value));
}

LLVMAttributeRef ir_attribute(LLVMContextRef context, const char *name, uint64_t value)
{
    return LLVMCreateEnumAttribute(context, LLVMGetEnumAttributeKindForName(name, strlen(name)), value);
}

void ir_add_attribute(Value function, const char *name)
{
    /* The value 0 makes "memory" mean memory(none). */
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, ir_attribute(context_of(function), name, 0));
}

void ir_add_text_attribute(Value function, const char *name, const char *value)
{
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateStringAttribute(context_of(function), name, strlen(name), value, strlen(value)));
}

void ir_mark(const Ir *ir, Value instruction, const char *kind)
{
    Value empty = LLVMMetadataAsValue(ir->context, LLVMMDNodeInContext2(ir->context, NULL, 0));
    LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(ir->context, kind, (unsigned)strlen(kind)), empty);
}
