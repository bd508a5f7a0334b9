/* A GPU has no C library for llvm.sin to fall back on, but each vendor has a library of bitcode. Calls are redirected
 * before the libraries are linked, so that they give what is then missing. Vectors go an element at a time. */
#include "codegen/offload/intrinsics.h"

/* For types of up to 32 bits, a back end may have code of its own. */
typedef enum Native {
    NATIVE_NONE,
    NATIVE_IF_APPROXIMATE, /* right only for a call that is marked afn */
    NATIVE_ALWAYS          /* as good as the library, which may itself use the intrinsic */
} Native;

static const struct MathIntrinsic {
    const char *name; /* LLVM's, and the libraries' */
    Native nvptx, amdgcn;
    const char *library_name; /* where that differs */
} intrinsics[] = {
    {"sin", NATIVE_IF_APPROXIMATE, NATIVE_IF_APPROXIMATE},
    {"cos", NATIVE_IF_APPROXIMATE, NATIVE_IF_APPROXIMATE},
    {"tan"},
    {"asin"},
    {"acos"},
    {"atan"},
    {"atan2"},
    {"sinh"},
    {"cosh"},
    {"tanh", NATIVE_IF_APPROXIMATE},
    {"exp", NATIVE_NONE, NATIVE_ALWAYS},
    {"exp2", NATIVE_ALWAYS, NATIVE_ALWAYS},
    {"exp10", NATIVE_NONE, NATIVE_ALWAYS},
    {"log", NATIVE_NONE, NATIVE_ALWAYS},
    {"log2", NATIVE_NONE, NATIVE_ALWAYS},
    {"log10", NATIVE_NONE, NATIVE_ALWAYS},
    {"pow", NATIVE_NONE, NATIVE_IF_APPROXIMATE},
    {"powi", NATIVE_NONE, NATIVE_NONE, "pown"},
    {"sincos", NATIVE_NONE, NATIVE_NONE, "sin"},
};

/* The instruction frem, which NVPTX computes as x - trunc(x / y) * y, and so gets wrong for large quotients. */
static const struct MathIntrinsic frem = {"fmod", NATIVE_NONE, NATIVE_ALWAYS};

/* LLVM multiplies a constant power out. */
static bool is_constant_power(Value call)
{
    return calls_intrinsic(call, "llvm.powi.") && LLVMIsAConstantInt(LLVMGetOperand(call, 1));
}

static const struct MathIntrinsic *find_intrinsic(Value instruction)
{
    if (!calls_intrinsic(instruction, "llvm.") || is_constant_power(instruction))
        return NULL;
    const char *name = global_name(LLVMGetCalledValue(instruction)) + strlen("llvm.");
    for (const struct MathIntrinsic *each = intrinsics; each < intrinsics + COUNT_OF(intrinsics); each++) {
        if (string_starts_with(name, each->name) && name[strlen(each->name)] == '.')
            return each;
    }
    return NULL;
}

static LLVMTypeRef element_type(Value value)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : type;
}

static bool is_double(Value value)
{
    return LLVMGetTypeKind(element_type(value)) == LLVMDoubleTypeKind;
}

static bool is_at_most_float(Value value)
{
    LLVMTypeKind kind = LLVMGetTypeKind(element_type(value));
    return kind == LLVMFloatTypeKind || kind == LLVMHalfTypeKind || kind == LLVMBFloatTypeKind;
}

static bool back_end_suffices(const struct MathIntrinsic *intrinsic, Value call, Family family)
{
    Native native = family == FAMILY_NVPTX ? intrinsic->nvptx : intrinsic->amdgcn;
    if (native == NATIVE_NONE || !is_at_most_float(LLVMGetOperand(call, 0)))
        return intrinsic == &frem && native == NATIVE_ALWAYS;
    return native == NATIVE_ALWAYS || LLVMGetFastMathFlags(call) & LLVMFastMathApproxFunc;
}

typedef struct Redirection {
    Codegen *codegen;
    Ir ir;
    Family family;
} Redirection;

static const char *function_name(const Redirection *redirection, const char *name, Value operand)
{
    Arena *arena = redirection->codegen->arena;
    if (redirection->family == FAMILY_AMDGCN)
        return arena_printf(arena, "__ocml_%s_%s", name, is_double(operand) ? "f64" : "f32");
    return arena_printf(arena, "__nv_%s%s", string_equal(name, "pown") ? "powi" : name, is_double(operand) ? "" : "f");
}

static Value call_for_scalars(const Redirection *redirection, const char *name, Value *operands, unsigned count)
{
    const Ir *ir = &redirection->ir;
    LLVMTypeRef own = LLVMTypeOf(operands[0]), wide = is_double(operands[0]) ? ir->f64 : ir->f32;
    const char *function = function_name(redirection, name, operands[0]);
    for (unsigned i = 0; i < count; i++)
        operands[i] = LLVMTypeOf(operands[i]) == own ? ir_fpcast(ir, operands[i], wide)
                                                     : ir_resize(ir, operands[i], ir->i32, true);
    return ir_fpcast(ir, ir_call(ir, function, wide, operands, count), own);
}

static Value call_library(const Redirection *redirection, const char *name, Value instruction)
{
    const Ir *ir = &redirection->ir;
    unsigned count = LLVMIsACallInst(instruction) ? LLVMGetNumArgOperands(instruction) : 2;
    Value operands[] = {LLVMGetOperand(instruction, 0), LLVMGetOperand(instruction, count - 1)};
    LLVMTypeRef type = LLVMTypeOf(operands[0]);
    if (LLVMGetTypeKind(type) != LLVMVectorTypeKind)
        return call_for_scalars(redirection, name, operands, count);
    Value result = LLVMGetPoison(type);
    for (unsigned lane = 0; lane < LLVMGetVectorSize(type); lane++) {
        Value index = ir_i32(ir, lane), elements[COUNT_OF(operands)];
        for (size_t i = 0; i < COUNT_OF(operands); i++)
            elements[i] = LLVMTypeOf(operands[i]) == type ? LLVMBuildExtractElement(ir->builder, operands[i], index, "")
                                                          : operands[i];
        result = LLVMBuildInsertElement(ir->builder, result, call_for_scalars(redirection, name, elements, count),
                                        index, "");
    }
    return result;
}

static void redirect(const Redirection *redirection, Value instruction, const Map *available)
{
    const struct MathIntrinsic *intrinsic =
        LLVMGetInstructionOpcode(instruction) == LLVMFRem ? &frem : find_intrinsic(instruction);
    if (!intrinsic || back_end_suffices(intrinsic, instruction, redirection->family))
        return;
    Value operand = LLVMGetOperand(instruction, 0);
    const char *name = intrinsic->library_name ? intrinsic->library_name : intrinsic->name;
    if ((!is_double(operand) && !is_at_most_float(operand)) ||
        !map_get_string(available, function_name(redirection, name, operand)))
        return;
    LLVMBuilderRef builder = redirection->ir.builder;
    LLVMPositionBuilderBefore(builder, instruction);
    Value result = call_library(redirection, name, instruction);
    if (string_equal(intrinsic->name, "sincos")) {
        result = LLVMBuildInsertValue(builder, LLVMGetPoison(LLVMTypeOf(instruction)), result, 0, "");
        result = LLVMBuildInsertValue(builder, result, call_library(redirection, "cos", instruction), 1, "");
    }
    replace_call(instruction, result);
}

static Value split_at_point(const Ir *ir, Value call, Value x)
{
    Value whole = ir_intrinsic(ir, "llvm.trunc", VALUES(x));
    Value is_whole = ir_fcompare(ir, LLVMRealOEQ, whole, x); /* as an infinity is */
    Value fraction = ir_select(ir, is_whole, LLVMConstNull(LLVMTypeOf(x)), ir_fsub(ir, x, whole));
    Value pair = LLVMBuildInsertValue(ir->builder, LLVMGetPoison(LLVMTypeOf(call)),
                                      ir_intrinsic(ir, "llvm.copysign", VALUES(fraction, x)), 0, "");
    return LLVMBuildInsertValue(ir->builder, pair, whole, 1, "");
}

/* lround, lrint and modf need no library, though LLVM would look for one. Returns whether the call was one of them. */
static bool spell_out_rounding(const Ir *ir, Value call)
{
    bool is_round = calls_intrinsic(call, "llvm.lround.") || calls_intrinsic(call, "llvm.llround.");
    bool is_split = calls_intrinsic(call, "llvm.modf.");
    if (!is_round && !is_split && !calls_intrinsic(call, "llvm.lrint.") && !calls_intrinsic(call, "llvm.llrint."))
        return false;
    LLVMPositionBuilderBefore(ir->builder, call);
    Value x = LLVMGetOperand(call, 0);
    if (is_split) {
        replace_call(call, split_at_point(ir, call, x));
        return true;
    }
    Value whole = ir_intrinsic(ir, is_round ? "llvm.round" : "llvm.rint", VALUES(x));
    replace_call(call, LLVMBuildFreeze(ir->builder, LLVMBuildFPToSI(ir->builder, whole, LLVMTypeOf(call), ""), ""));
    return true;
}

static bool belongs_to_library(Value function)
{
    return string_starts_with(global_name(function), "__nv_") || string_starts_with(global_name(function), "__ocml");
}

void math_call_library(Codegen *codegen, LLVMModuleRef module, Family family, const Map *available)
{
    Redirection redirection = {codegen, ir_open(module, codegen_builder(codegen)), family};
    FOR_EACH_FUNCTION (function, module) {
        if (belongs_to_library(function))
            continue;
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block)) {
            for (Value instruction = LLVMGetFirstInstruction(block), next; instruction; instruction = next) {
                next = LLVMGetNextInstruction(instruction);
                if (!spell_out_rounding(&redirection.ir, instruction))
                    redirect(&redirection, instruction, available);
            }
        }
    }
}

void math_refuse_rest(Codegen *codegen, LLVMModuleRef module, Family family)
{
    FOR_EACH_FUNCTION (function, module) {
        Calls calls = LLVMGetIntrinsicID(function) ? function_calls(codegen, function) : (Calls){0};
        VECTOR_EACH (call, calls) {
            const struct MathIntrinsic *intrinsic = find_intrinsic(*call);
            if (!intrinsic || back_end_suffices(intrinsic, *call, family))
                continue;
            Value operand = LLVMGetOperand(*call, 0);
            report_error(
                codegen->reporter, GPULINK_ERROR_LINK, NULL, "'%s' calls %s, which a GPU has no instruction for; %s",
                caller_name(*call), global_name(function),
                !is_double(operand) && !is_at_most_float(operand) ? "use a type of at most 64 bits"
                : family == FAMILY_AMDGCN                         ? "add ROCm's ocml.bc to the inputs"
                                          : "add a CUDA toolkit's nvvm/libdevice/libdevice.10.bc to the inputs");
            break;
        }
    }
    codegen_stop_on_error(codegen);
}
