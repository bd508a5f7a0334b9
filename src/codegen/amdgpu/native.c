/* PTX operations that AMD GPUs have an instruction for. */
#include "codegen/amdgpu/amdgpu.h"
#include "codegen/amdgpu/matrix_cores.h"

/* These instructions flush subnormals whatever the kernel's mode, but for the sine. */
static Value approximate(const Ir *ir, Approximation function, Value x)
{
    static const char *const intrinsics[] = {
        [APPROXIMATE_RCP] = "llvm.amdgcn.rcp",   [APPROXIMATE_SQRT] = "llvm.amdgcn.sqrt",
        [APPROXIMATE_RSQRT] = "llvm.amdgcn.rsq", [APPROXIMATE_EX2] = "llvm.amdgcn.exp2",
        [APPROXIMATE_LG2] = "llvm.amdgcn.log",   [APPROXIMATE_SIN] = "llvm.amdgcn.sin",
        [APPROXIMATE_COS] = "llvm.amdgcn.cos",
    };
    if (function == APPROXIMATE_RCP) /* LLVM would fold it wherever x turns out constant, and without flushing */
        x = amdgpu_hide_value(ir, x);
    if (function == APPROXIMATE_SIN || function == APPROXIMATE_COS)
        x = real_fraction_of_turn(ir, x);
    if (function == APPROXIMATE_SIN)
        x = real_flush(ir, x, TYPE_F32);
    return ir_intrinsic(ir, intrinsics[function], VALUES(x));
}

static Value half_arithmetic(const Ir *ir, Arithmetic operation, Value *sources)
{
    LLVMTypeRef stored = LLVMTypeOf(sources[0]), type = stored == ir->i32 ? LLVMVectorType(ir->f16, 2) : ir->f16;
    Value a = ir_bitcast(ir, sources[0], type), b = ir_bitcast(ir, sources[1], type);
    Value result = operation == ARITHMETIC_ADD   ? ir_fadd(ir, a, b)
                   : operation == ARITHMETIC_MUL ? ir_fmul(ir, a, b)
                                                 : real_fma(ir, a, b, ir_bitcast(ir, sources[2], type));
    return ir_bitcast(ir, result, stored);
}

static Value permute_bytes(const Ir *ir, Value low, Value high, Value choices)
{
    return ir_call(ir, "llvm.amdgcn.perm", ir->i32, VALUES(high, low, choices));
}

static Value dot_bytes(const Ir *ir, const Machine *machine, Value a, bool a_is_signed, Value b, bool b_is_signed,
                       Value sum)
{
    Value no_clamp = ir_constant(ir->i1, false);
    if (amdgpu_is_rdna3_or_later(machine))
        return ir_call(ir, "llvm.amdgcn.sudot4", ir->i32,
                       VALUES(ir_constant(ir->i1, a_is_signed), a, ir_constant(ir->i1, b_is_signed), b, sum, no_clamp));
    if ((amdgpu_is_cdna2_or_later(machine) || string_starts_with(machine->name, "gfx103")) &&
        a_is_signed == b_is_signed)
        return ir_call(ir, a_is_signed ? "llvm.amdgcn.sdot4" : "llvm.amdgcn.udot4", ir->i32,
                       VALUES(a, b, sum, no_clamp));
    return NULL;
}

const NativeForms amdgpu_native_forms = {
    .approximate = approximate,
    .half_arithmetic = half_arithmetic,
    .permute_bytes = permute_bytes,
    .dot_bytes = dot_bytes,
    .can_multiply_tile = amdgpu_can_multiply_tile,
    .multiply_tile = amdgpu_multiply_tile,
};
