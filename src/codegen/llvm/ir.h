/* Short forms of LLVM's builder calls, so that generated arithmetic reads like the formula that it stands for. */
#ifndef GPULINK_CODEGEN_LLVM_IR_H
#define GPULINK_CODEGEN_LLVM_IR_H

#include "base/common.h"

#include <llvm-c/Core.h>

typedef LLVMValueRef Value;

typedef struct Ir {
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTypeRef none, i1, i8, i16, i32, i64, i128, f16, f32, f64;
} Ir;

/* The caller keeps the module and the builder. */
Ir ir_open(LLVMModuleRef module, LLVMBuilderRef builder);

/* Expands to the array and its length. */
#define VALUES(...) (Value[]){__VA_ARGS__}, (unsigned)(sizeof((Value[]){__VA_ARGS__}) / sizeof(Value))

/* ---- Types and constants ---- */

static inline LLVMTypeRef ir_integer_type(const Ir *ir, unsigned bits)
{
    return LLVMIntTypeInContext(ir->context, bits);
}

static inline LLVMTypeRef ir_pointer_type(const Ir *ir, unsigned address_space)
{
    return LLVMPointerTypeInContext(ir->context, address_space);
}

/* The size of an integer, a float, or a vector of them. */
unsigned ir_type_bits(LLVMTypeRef type);

/* For a vector type, every lane. An integer is cut, or extended with its sign, to the type. */
Value ir_constant(LLVMTypeRef type, int64_t value);
Value ir_real(LLVMTypeRef type, double value);

static inline Value ir_i32(const Ir *ir, int64_t value)
{
    return ir_constant(ir->i32, value);
}

static inline Value ir_i64(const Ir *ir, int64_t value)
{
    return ir_constant(ir->i64, value);
}

/* ---- Operations ---- */

#define IR_BINARY(name, Builder)                                                                                       \
    static inline Value ir_##name(const Ir *ir, Value a, Value b)                                                      \
    {                                                                                                                  \
        return LLVMBuild##Builder(ir->builder, a, b, "");                                                              \
    }
/* NAME takes two values; NAME_by takes a value and a number. */
#define IR_INTEGER(name, Builder)                                                                                      \
    IR_BINARY(name, Builder)                                                                                           \
    static inline Value ir_##name##_by(const Ir *ir, Value a, int64_t b)                                               \
    {                                                                                                                  \
        return ir_##name(ir, a, ir_constant(LLVMTypeOf(a), b));                                                        \
    }
#define IR_CAST(name, Builder)                                                                                         \
    static inline Value ir_##name(const Ir *ir, Value value, LLVMTypeRef type)                                         \
    {                                                                                                                  \
        return LLVMBuild##Builder(ir->builder, value, type, "");                                                       \
    }
IR_INTEGER(add, Add)
IR_INTEGER(sub, Sub)
IR_INTEGER(mul, Mul)
IR_INTEGER(udiv, UDiv)
IR_INTEGER(urem, URem)
IR_INTEGER(and, And)
IR_INTEGER(or, Or)
IR_INTEGER(xor, Xor)
IR_INTEGER(shl, Shl)
IR_INTEGER(lshr, LShr)
IR_INTEGER(ashr, AShr)
IR_BINARY(fadd, FAdd)
IR_BINARY(fsub, FSub)
IR_BINARY(fmul, FMul)
IR_BINARY(fdiv, FDiv)
IR_CAST(bitcast, BitCast)
IR_CAST(fpcast, FPCast)
IR_CAST(to_pointer, IntToPtr)
IR_CAST(from_pointer, PtrToInt)
#undef IR_BINARY
#undef IR_INTEGER
#undef IR_CAST

static inline Value ir_not(const Ir *ir, Value value)
{
    return LLVMBuildNot(ir->builder, value, "");
}

/* Cuts or extends an integer. */
static inline Value ir_resize(const Ir *ir, Value value, LLVMTypeRef type, bool is_signed)
{
    return LLVMBuildIntCast2(ir->builder, value, type, is_signed, "");
}

/* The integer with the same bits. */
static inline Value ir_bits(const Ir *ir, Value value)
{
    return ir_bitcast(ir, value, ir_integer_type(ir, ir_type_bits(LLVMTypeOf(value))));
}

static inline Value ir_compare(const Ir *ir, LLVMIntPredicate predicate, Value a, Value b)
{
    return LLVMBuildICmp(ir->builder, predicate, a, b, "");
}

static inline Value ir_compare_with(const Ir *ir, LLVMIntPredicate predicate, Value a, int64_t b)
{
    return ir_compare(ir, predicate, a, ir_constant(LLVMTypeOf(a), b));
}

static inline Value ir_fcompare(const Ir *ir, LLVMRealPredicate predicate, Value a, Value b)
{
    return LLVMBuildFCmp(ir->builder, predicate, a, b, "");
}

static inline Value ir_select(const Ir *ir, Value condition, Value if_true, Value if_false)
{
    return LLVMBuildSelect(ir->builder, condition, if_true, if_false, "");
}

/* Calls a function, which is declared at its first use with the types of these arguments. An intrinsic needs its whole
 * name here. */
Value ir_call(const Ir *ir, const char *name, LLVMTypeRef result, Value *arguments, unsigned count);
Value ir_call_function(const Ir *ir, Value function, Value *arguments, unsigned count);

/* Calls an intrinsic, such as "llvm.fma", that is overloaded on the type of its first argument alone. */
Value ir_intrinsic(const Ir *ir, const char *name, Value *arguments, unsigned count);

bool calls_intrinsic(Value instruction, const char *prefix);

/* `value` may be NULL for a call that has no result. */
void replace_call(Value call, Value value);

/* ---- Memory ---- */

Value ir_offset(const Ir *ir, Value pointer, Value bytes);
Value ir_load(const Ir *ir, LLVMTypeRef type, Value pointer, unsigned alignment);
Value ir_store(const Ir *ir, Value value, Value pointer, unsigned alignment);

/* An alloca in the entry block of the current function. */
Value ir_variable(const Ir *ir, LLVMTypeRef type);

/* ---- Control ---- */

Value ir_current_function(const Ir *ir);

/* A new block that follows the current one. The builder stays where it is. */
LLVMBasicBlockRef ir_block(const Ir *ir);

/* Ends the current block with a jump to `block`, and goes on there. */
void ir_continue_in(const Ir *ir, LLVMBasicBlockRef block);

/* What is built until ir_continue_in(ir, the result) runs only if the condition holds. */
LLVMBasicBlockRef ir_if(const Ir *ir, Value condition);

/* What is built between these runs once, and again while the condition holds. ir_variable carries values round. */
LLVMBasicBlockRef ir_do(const Ir *ir);
void ir_while(const Ir *ir, LLVMBasicBlockRef loop, Value condition);

/* ---- Attributes ---- */

LLVMAttributeRef ir_attribute(LLVMContextRef context, const char *name, uint64_t value);
void ir_add_attribute(Value function, const char *name);
void ir_add_text_attribute(Value function, const char *name, const char *value);

/* Attaches metadata that has no contents, such as "invariant.load". */
void ir_mark(const Ir *ir, Value instruction, const char *kind);

#endif
