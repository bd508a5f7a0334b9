/* NVIDIA's "NVVM IR Specification" has a few intrinsics that LLVM lacks. Each stands for one PTX instruction, most of
 * them chosen by a constant argument, so each call becomes inline assembly. That happens after optimisation, since
 * compilers pass the constant through small functions.
 *
 * In the assembly, $0 and on are the results and then all the arguments. */
#include "codegen/offload/intrinsics.h"

#include <llvm-c/Target.h>

#define NVVM_PREFIX "llvm.nvvm."

enum { NO_MODE = -1, MOST_MODES = 17, CLUSTER_MEMBAR = 4, GLOBAL_SPACE = 1, SHARED_SPACE = 3 };

static const struct NvvmIntrinsic {
    const char *name;
    const char *signature; /* LLVM's letters for the registers of the results, a colon, and those of the arguments */
    int mode_argument;
    const char *instructions[MOST_MODES]; /* by mode */
} intrinsics[] = {
    {"shfl.sync.i32",
     "rb:rrrrr",
     1,
     {"shfl.sync.idx.b32 $0|$1, $4, $5, $6, $2;", "shfl.sync.up.b32 $0|$1, $4, $5, $6, $2;",
      "shfl.sync.down.b32 $0|$1, $4, $5, $6, $2;", "shfl.sync.bfly.b32 $0|$1, $4, $5, $6, $2;"}},
    {"vote.sync",
     "rb:rrb",
     1,
     {"vote.sync.all.pred $1, $4, $2; mov.b32 $0, 0;", "vote.sync.any.pred $1, $4, $2; mov.b32 $0, 0;",
      "vote.sync.uni.pred $1, $4, $2; mov.b32 $0, 0;", "vote.sync.ballot.b32 $0, $4, $2; mov.pred $1, 0;"}},
    {"match.all.sync.i32", "rb:rr", NO_MODE, {"match.all.sync.b32 $0|$1, $3, $2;"}},
    {"match.all.sync.i64", "rb:rl", NO_MODE, {"match.all.sync.b64 $0|$1, $3, $2;"}},
    {"membar", ":r", 0, {"membar.gl;", "membar.cta;", "membar.sys;", [CLUSTER_MEMBAR] = "fence.sc.cluster;"}},
    {"cluster.barrier",
     ":r",
     0,
     {"barrier.cluster.arrive;", "barrier.cluster.wait;", [0x10] = "barrier.cluster.arrive.relaxed;"}},
};

static bool is_unknown_to_llvm(Value function)
{
    return string_starts_with(global_name(function), NVVM_PREFIX) && !LLVMGetIntrinsicID(function);
}

void nvvm_protect_intrinsics(LLVMModuleRef module)
{
    FOR_EACH_FUNCTION (function, module) {
        if (is_unknown_to_llvm(function)) {
            ir_add_attribute(function, "convergent");
            ir_add_attribute(function, "nomerge"); /* or two constants could become a choice between them */
        }
    }
}

bool nvvm_uses_clusters(Codegen *codegen, LLVMModuleRef module)
{
    FOR_EACH_FUNCTION (function, module) {
        const char *name = global_name(function);
        if (string_starts_with(name, NVVM_PREFIX) && strstr(name, "cluster") && LLVMGetFirstUse(function))
            return true;
        Calls calls = string_equal(name, NVVM_PREFIX "membar") ? function_calls(codegen, function) : (Calls){0};
        VECTOR_EACH (call, calls) {
            Value mode = LLVMIsAConstantInt(LLVMGetOperand(*call, 0));
            if (mode && LLVMConstIntGetZExtValue(mode) == CLUSTER_MEMBAR)
                return true;
        }
    }
    return false;
}

/* ---- One call ---- */

typedef struct Expansion {
    Codegen *codegen;
    Ir ir;
    Value call;
    const char *name; /* after the prefix */
    const char *signature;
} Expansion;

static char register_letter(const Ir *ir, LLVMTypeRef type)
{
    if (LLVMGetTypeKind(type) == LLVMPointerTypeKind)
        type = LLVMIntPtrTypeForASInContext(ir->context, LLVMGetModuleDataLayout(ir->module),
                                            LLVMGetPointerAddressSpace(type));
    return type == ir->i1 ? 'b' : type == ir->i32 ? 'r' : type == ir->i64 ? 'l' : type == ir->f32 ? 'f' : '?';
}

static const char *signature_of(Codegen *codegen, const Ir *ir, Value call)
{
    Buffer *letters = codegen_buffer(codegen);
    LLVMTypeRef result = LLVMTypeOf(call);
    bool is_structure = LLVMGetTypeKind(result) == LLVMStructTypeKind;
    for (unsigned i = 0; is_structure && i < LLVMCountStructElementTypes(result); i++)
        buffer_printf(letters, "%c", register_letter(ir, LLVMStructGetTypeAtIndex(result, i)));
    buffer_append_string(letters, is_structure || result == ir->none ? ":" : "?:");
    for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++)
        buffer_printf(letters, "%c", register_letter(ir, LLVMTypeOf(LLVMGetOperand(call, i))));
    return (const char *)codegen_buffer_bytes(codegen, letters).data;
}

__attribute__((noreturn)) static void refuse(const Expansion *expansion, const char *reason)
{
    codegen_fail(expansion->codegen, GPULINK_ERROR_INVALID_CODE, "'%s' calls " NVVM_PREFIX "%s %s",
                 caller_name(expansion->call), expansion->name, reason);
}

static void expect_signature(const Expansion *expansion, const char *signature)
{
    if (!string_equal(expansion->signature, signature))
        refuse(expansion, "with other types than NVVM IR gives it");
}

static unsigned read_mode(const Expansion *expansion, unsigned argument, unsigned mode_count)
{
    Value mode = LLVMIsAConstantInt(LLVMGetOperand(expansion->call, argument));
    if (!mode || LLVMConstIntGetZExtValue(mode) >= mode_count)
        refuse(expansion, arena_printf(expansion->codegen->arena, "with an argument %u that is %s", argument + 1,
                                       mode ? "no mode that gpulink has" : "not a constant"));
    return (unsigned)LLVMConstIntGetZExtValue(mode);
}

static const char *instruction_from_table(const Expansion *expansion, const struct NvvmIntrinsic *intrinsic)
{
    expect_signature(expansion, intrinsic->signature);
    unsigned mode =
        intrinsic->mode_argument == NO_MODE ? 0 : read_mode(expansion, (unsigned)intrinsic->mode_argument, MOST_MODES);
    if (!intrinsic->instructions[mode])
        refuse(expansion, arena_printf(expansion->codegen->arena, "with the reserved mode %u", mode));
    return intrinsic->instructions[mode];
}

/* ---- Matrices: hmma.SHAPE.ld.a, .ld.b, .ld.c.TYPE, .st.c.TYPE and .mma.TYPE.TYPE are PTX's wmma ---- */

#define OPERAND_FRAGMENT "rrrrrrrr"

static const char *accumulator_fragment(const char *type)
{
    return string_starts_with(type, "f32") ? "ffffffff" : "rrrr";
}

static const char *register_list(Arena *arena, size_t first, size_t count)
{
    const char *list = "";
    for (size_t i = 0; i < count; i++)
        list = arena_printf(arena, "%s%s$%zu", list, i ? ", " : "", first + i);
    return arena_printf(arena, "{%s}", list);
}

static const char *matrix_access(const Expansion *expansion, const char *shape, const char *operation)
{
    Arena *arena = expansion->codegen->arena;
    bool is_load = *operation == 'l';
    char matrix = operation[strlen("ld.")];
    const char *type = matrix == 'c' ? operation + strlen("ld.c.") : "f16";
    const char *fragment = matrix == 'c' ? accumulator_fragment(type) : OPERAND_FRAGMENT;
    LLVMTypeRef pointer = LLVMTypeOf(LLVMGetOperand(expansion->call, 0));
    char address = LLVMGetTypeKind(pointer) == LLVMPointerTypeKind ? register_letter(&expansion->ir, pointer) : 'p';
    expect_signature(expansion,
                     arena_printf(arena, "%s:%crr%s", is_load ? fragment : "", address, is_load ? "" : fragment));
    unsigned space = LLVMGetPointerAddressSpace(pointer);
    if (space && space != GLOBAL_SPACE && space != SHARED_SPACE)
        refuse(expansion, "with an address that is not generic, global or shared");
    const char *modifiers =
        arena_printf(arena, "sync.aligned.%s.%s%s.%.3s", read_mode(expansion, 2, 2) ? "col" : "row", shape,
                     space == GLOBAL_SPACE ? ".global"
                     : space               ? ".shared"
                                           : "",
                     type);
    size_t count = strlen(fragment);
    if (!is_load)
        return arena_printf(arena, "wmma.store.d.%s [$0], %s, $1;", modifiers, register_list(arena, 3, count));
    return arena_printf(arena, "wmma.load.%c.%s %s, [$%zu], $%zu;", matrix, modifiers, register_list(arena, 0, count),
                        count, count + 1);
}

/* `types` is "f32.f16": of the result, and of the addend. */
static const char *matrix_product(const Expansion *expansion, const char *shape, const char *types)
{
    static const char *const layouts[] = {"row.row", "row.col", "col.row", "col.col"};
    Arena *arena = expansion->codegen->arena;
    const char *result = accumulator_fragment(types), *addend = accumulator_fragment(types + strlen("f32."));
    expect_signature(expansion, arena_printf(arena, "%s:rr" OPERAND_FRAGMENT OPERAND_FRAGMENT "%s", result, addend));
    read_mode(expansion, 1, 1); /* saturation, which PTX 6.5 withdrew */
    size_t size = strlen(OPERAND_FRAGMENT), a = strlen(result) + 2, b = a + size, c = b + size;
    return arena_printf(arena, "wmma.mma.sync.aligned.%s.%s.%s %s, %s, %s, %s;",
                        layouts[read_mode(expansion, 0, COUNT_OF(layouts))], shape, types,
                        register_list(arena, 0, strlen(result)), register_list(arena, a, size),
                        register_list(arena, b, size), register_list(arena, c, strlen(addend)));
}

static const char *matrix_instruction(const Expansion *expansion)
{
    static const char *const shapes[] = {"m16n16k16", "m32n8k16", "m8n32k16"};
    static const char *const accesses[] = {"ld.a.", "ld.b.", "ld.c.f16.", "ld.c.f32.", "st.c.f16.", "st.c.f32."};
    static const char *const products[] = {"mma.f16.f16", "mma.f16.f32", "mma.f32.f16", "mma.f32.f32"};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const char *prefix = arena_printf(expansion->codegen->arena, "hmma.%s.", shapes[i]);
        const char *operation = string_starts_with(expansion->name, prefix) ? expansion->name + strlen(prefix) : "";
        for (size_t k = 0; k < COUNT_OF(accesses); k++) {
            if (string_starts_with(operation, accesses[k]))
                return matrix_access(expansion, shapes[i], operation);
        }
        for (size_t k = 0; k < COUNT_OF(products); k++) {
            if (string_equal(operation, products[k]))
                return matrix_product(expansion, shapes[i], operation + strlen("mma."));
        }
    }
    return NULL;
}

/* ---- All of them ---- */

static void replace_with_assembly(const Expansion *expansion, const char *text)
{
    Arena *arena = expansion->codegen->arena;
    const char *constraints = "", *colon = strchr(expansion->signature, ':');
    for (const char *letter = expansion->signature; *letter; letter++) {
        if (letter != colon)
            constraints = arena_printf(arena, "%s%s%c,", constraints, letter < colon ? "=" : "", *letter);
    }
    constraints = arena_printf(arena, "%s~{memory}", constraints);
    unsigned count = LLVMGetNumArgOperands(expansion->call);
    Value *arguments = ARENA_ARRAY(arena, Value, count);
    for (unsigned i = 0; i < count; i++)
        arguments[i] = LLVMGetOperand(expansion->call, i);
    LLVMTypeRef type = LLVMGetCalledFunctionType(expansion->call);
    Value assembly = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints), true, false,
                                      LLVMInlineAsmDialectATT, false);
    LLVMPositionBuilderBefore(expansion->ir.builder, expansion->call);
    Value call = LLVMBuildCall2(expansion->ir.builder, type, assembly, arguments, count, "");
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, ir_attribute(expansion->ir.context, "convergent", 0));
    replace_call(expansion->call, call);
}

static void expand(const Expansion *expansion)
{
    const char *text = matrix_instruction(expansion);
    for (size_t i = 0; i < COUNT_OF(intrinsics); i++) {
        if (string_equal(expansion->name, intrinsics[i].name))
            text = instruction_from_table(expansion, &intrinsics[i]);
    }
    if (text)
        replace_with_assembly(expansion, text);
}

void nvvm_expand_intrinsics(Codegen *codegen, LLVMModuleRef module)
{
    Ir ir = ir_open(module, codegen_builder(codegen));
    FOR_EACH_FUNCTION (function, module) {
        Calls calls = is_unknown_to_llvm(function) ? function_calls(codegen, function) : (Calls){0};
        VECTOR_EACH (call, calls)
            expand(&(Expansion){codegen, ir, *call, global_name(function) + strlen(NVVM_PREFIX),
                                signature_of(codegen, &ir, *call)});
    }
}
