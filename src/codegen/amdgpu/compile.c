/* PTX to an AMD code object: the pipeline. */
#include "codegen/amdgpu/amdgpu.h"
#include "codegen/backends.h"
#include "codegen/llvm/large_kernels.h"
#include "codegen/lower/native.h"
#include "codegen/lower/subnormals.h"

#include <stdlib.h>

enum { CODE_OBJECT_VERSION = 500 }; /* the oldest with hidden launch arguments; ROCm 6 and 7 load it */
enum { PAGE_BYTES = 4096 };
enum { DEEPEST_INLINING = 64, PIECES_IN_A_RUN = 8 };
enum { LONGEST_BLOCK = 1000 }; /* in instructions; enough for the scheduler to hide the latency of memory */

/* PTX has mostly been optimised once already, so a short pipeline gives code as good as a long one. */
static const char clean_up[] = "function(mem2reg,sroa,early-cse,simplifycfg)";
static const char inline_calls[] = "always-inline,cgscc(inline),globaldce";
static const char inline_runtime[] = "always-inline,globaldce";
static const char optimise[] =
    "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,infer-address-spaces),"
    "globaldce,amdgpu-attributor";

static void describe_gpu(Amdgpu *gpu)
{
    /* gfxMMms: the last two digits are hexadecimal. */
    unsigned long number = strtoul(gpu->name + strlen("gfx"), NULL, 16);
    gpu->generation = (unsigned)(number >> 12) * 10 + (number >> 8 & 0xf);
    gpu->wave_size = gpu->generation == 9 ? 64 : 32;
    gpu->shared_limit = number == 0x950 ? 160 << 10 : 64 << 10;
    if (gpu->generation < 9 || number >= 0x1250)
        codegen_fail(gpu->codegen, GPULINK_ERROR_UNSUPPORTED,
                     "PTX cannot be compiled for %s: the AMD targets are gfx900 to gfx1201", gpu->name);
}

/* ROCm's loader puts a code object on any page, whatever its segments ask for. */
static void check_alignment(Amdgpu *gpu, const Symbol *symbol)
{
    const Variable *variable = symbol->kind == SYMBOL_VARIABLE ? symbol->variable : NULL;
    if (variable && symbol->is_defined && (variable->space == SPACE_GLOBAL || variable->space == SPACE_CONST) &&
        variable->alignment > PAGE_BYTES)
        report_error(gpu->codegen->reporter, GPULINK_ERROR_UNSUPPORTED, symbol->place,
                     "'%s' cannot be aligned to %u bytes on %s, where HIP gives at most %d", symbol->name,
                     variable->alignment, gpu->name, PAGE_BYTES);
}

static void check_alignments(Amdgpu *gpu)
{
    VECTOR_EACH (symbol, gpu->slice->symbols) {
        check_alignment(gpu, *symbol);
        if ((*symbol)->kind == SYMBOL_VARIABLE)
            continue;
        VECTOR_EACH (statement, (*symbol)->function->body) {
            if (statement->kind == STATEMENT_DECLARATION)
                check_alignment(gpu, statement->symbol);
        }
    }
}

static void lower(Amdgpu *gpu)
{
    Machine machine = {.processor = PROCESSOR_AMD,
                       .name = gpu->name,
                       .native = &amdgpu_native_forms,
                       .exits_by_returning = true, /* s_endpgm would end the whole wave */
                       .flushes_subnormals = gpu->flushes_subnormals,
                       .private_shared_bytes = gpu->has_counters ? RUNTIME_SHARED_BYTES : 0};
    lower_module(gpu->arena, gpu->codegen->reporter, gpu->slice, &machine, gpu->ir, &gpu->lowered);
    codegen_stop_on_error(gpu->codegen);
}

static void run_passes(Amdgpu *gpu, const char *pipeline)
{
    codegen_stop_on_error(gpu->codegen);
    if (gpu->flushes_subnormals)
        subnormals_flush_in_all(gpu->ir->module); /* earlier steps may have added functions */
    codegen_run_passes(gpu->codegen, gpu->ir->module, gpu->machine, pipeline);
}

static void link_rest_of_runtime(Amdgpu *gpu)
{
    bool has_grown = false;
    for (RuntimePart part = RUNTIME_BARRIERS + 1; part < RUNTIME_PART_COUNT; part++)
        has_grown |= amdgpu_link_runtime(gpu, part);
    if (has_grown)
        run_passes(gpu, inline_runtime);
}

/* HIP then waits for each launch, to print its output, so code for gpulink's own device does not ask. */
static void ask_for_printf_buffer(Amdgpu *gpu)
{
    const Ir *ir = gpu->ir;
    if (gpu->is_for_own_device || !calls_of(gpu, placeholder_function(ir->module, PLACEHOLDER_VPRINTF)).count)
        return;
    LLVMMetadataRef format =
        LLVMMDStringInContext2(ir->context, HIP_PRINTF_PLACEHOLDER, strlen(HIP_PRINTF_PLACEHOLDER));
    LLVMAddNamedMetadataOperand(ir->module, "llvm.printf.fmts",
                                LLVMMetadataAsValue(ir->context, LLVMMDNodeInContext2(ir->context, &format, 1)));
}

static void describe_image(Amdgpu *gpu, const char *target)
{
    static const char version_flag[] = "amdhsa_code_object_version";
    LLVMAddModuleFlag(gpu->ir->module, LLVMModuleFlagBehaviorError, version_flag, strlen(version_flag),
                      LLVMValueAsMetadata(ir_i32(gpu->ir, CODE_OBJECT_VERSION)));
    Buffer *record = codegen_buffer(gpu->codegen);
    gpu->lowered.description.target = target;
    description_write(&gpu->lowered.description, record);
    codegen_add_section(gpu->codegen, gpu->ir->module, DESCRIPTION_SECTION, codegen_buffer_bytes(gpu->codegen, record),
                        8);
}

static bool is_used_in_another_block(Value instruction)
{
    for (LLVMUseRef use = LLVMGetFirstUse(instruction); use; use = LLVMGetNextUse(use))
        if (LLVMGetInstructionParent(LLVMGetUser(use)) != LLVMGetInstructionParent(instruction))
            return true;
    return false;
}

/* LLVM sinks arithmetic to its first use, which would gather a long chain of it in the last piece. */
static void pin_results_of_piece(const Ir *ir, LLVMBasicBlockRef piece)
{
    static const char name[] = "llvm.fake.use";
    Value use = LLVMGetIntrinsicDeclaration(ir->module, LLVMLookupIntrinsicID(name, strlen(name)), NULL, 0);
    LLVMPositionBuilderBefore(ir->builder, LLVMGetBasicBlockTerminator(piece));
    for (Value at = LLVMGetFirstInstruction(piece); at; at = LLVMGetNextInstruction(at)) {
        bool is_word = LLVMTypeOf(at) == ir->i32 || LLVMGetTypeKind(LLVMTypeOf(at)) == LLVMFloatTypeKind;
        if (is_word && is_used_in_another_block(at))
            ir_call_function(ir, use, VALUES(at));
    }
}

static bool has_very_many_uses(Value value)
{
    unsigned count = 0;
    for (LLVMUseRef use = LLVMGetFirstUse(value); use && count < LONGEST_BLOCK; use = LLVMGetNextUse(use))
        count++;
    return count == LONGEST_BLOCK;
}

/* The assembly counts as having an effect, or LLVM would merge the copies again. */
static Value copy_of_condition(const Ir *ir, Value condition)
{
    LLVMTypeRef word = ir->i32, type = LLVMFunctionType(word, &word, 1, false);
    Value nothing = LLVMGetInlineAsm(type, "", 0, "=v,0", strlen("=v,0"), true, false, LLVMInlineAsmDialectATT, false);
    Value number = ir_resize(ir, condition, word, false);
    return ir_compare_with(ir, LLVMIntNE, LLVMBuildCall2(ir->builder, type, nothing, &number, 1, ""), 0);
}

/* LLVM visits all uses of a condition for each select on it. Matrix products choose by the same bits of the lane's
 * number throughout a kernel, so each run of pieces gets its own copy of such a condition. */
static void copy_common_conditions(Amdgpu *gpu, LLVMBasicBlockRef piece, Map *common, Map *copies)
{
    Value start = LLVMGetFirstInstruction(piece);
    LLVMPositionBuilderBefore(gpu->ir->builder, start);
    for (Value at = start; at; at = LLVMGetNextInstruction(at)) {
        Value condition = LLVMIsASelectInst(at) ? LLVMGetOperand(at, 0) : NULL;
        if (!condition || LLVMTypeOf(condition) != gpu->ir->i1 || !LLVMIsAInstruction(condition) ||
            LLVMGetInstructionParent(condition) == piece ||
            !(map_get_pointer(common, condition) || has_very_many_uses(condition)))
            continue;
        if (!map_get_pointer(copies, condition)) {
            map_put_pointer(common, gpu->arena, condition, condition);
            map_put_pointer(copies, gpu->arena, condition, copy_of_condition(gpu->ir, condition));
        }
        LLVMSetOperand(at, 0, map_get_pointer(copies, condition));
    }
}

/* The pieces of a block are joined again before the last scheduler runs, which only a barrier of its own stops. */
static void limit_scheduling_regions(Amdgpu *gpu)
{
    const Ir *ir = gpu->ir;
    Values functions = defined_functions(gpu);
    Map common_conditions = {0}, copies = {0};
    unsigned number = 0; /* of the piece within its block */
    llvm_cut_long_blocks(ir->module, LONGEST_BLOCK);
    VECTOR_EACH (function, functions)
        for (LLVMBasicBlockRef piece = LLVMGetFirstBasicBlock(*function); piece; piece = LLVMGetNextBasicBlock(piece)) {
            LLVMBasicBlockRef before = llvm_piece_before(piece);
            number = before ? number + 1 : 0;
            if (!before)
                continue;
            pin_results_of_piece(ir, before);
            if (number % PIECES_IN_A_RUN == 0)
                copies = (Map){0};
            if (number >= PIECES_IN_A_RUN)
                copy_common_conditions(gpu, piece, &common_conditions, &copies);
            LLVMPositionBuilderBefore(ir->builder, LLVMGetFirstInstruction(piece));
            ir_call(ir, "llvm.amdgcn.sched.barrier", ir->none, VALUES(ir_i32(ir, 0)));
        }
}

Bytes amdgpu_compile(Codegen *codegen, const Module *slice)
{
    const char *target = codegen_option(codegen, "target", NULL);
    MachineSpec spec = codegen_machine_spec(codegen, target);
    /* LLVM would move local arrays to the end of shared memory, where the dynamic part starts. */
    spec.features = arena_printf(codegen->arena, "%s%s-promote-alloca", spec.features, *spec.features ? "," : "");
    LLVMTargetMachineRef machine = codegen_machine(codegen, spec);
    Ir ir = ir_open(codegen_module(codegen, "slice", machine), codegen_builder(codegen));
    Amdgpu gpu = {.codegen = codegen,
                  .arena = codegen->arena,
                  .ir = &ir,
                  .slice = slice,
                  .machine = machine,
                  .name = spec.processor,
                  .is_for_own_device = job_option(codegen->job, "own_device"),
                  .flushes_subnormals = subnormals_may_be_flushed(slice, FLUSHES_FLOATS)};

    describe_gpu(&gpu);
    check_alignments(&gpu);
    amdgpu_survey_barriers(&gpu);
    lower(&gpu);
    amdgpu_make_entries(&gpu);
    describe_image(&gpu, target);
    amdgpu_call_barrier_runtime(&gpu);
    amdgpu_link_runtime(&gpu, RUNTIME_BARRIERS);
    codegen_verify(codegen, ir.module);
    run_passes(&gpu, clean_up);
    llvm_limit_inlining_depth(ir.module, DEEPEST_INLINING);
    llvm_inline_single_calls(ir.module);
    run_passes(&gpu, inline_calls);

    amdgpu_check_stack(&gpu);
    amdgpu_watch_for_faults(&gpu);
    amdgpu_resolve_launch_facts(&gpu);
    amdgpu_schedule_lanes(&gpu);
    amdgpu_adapt_atomics(&gpu);
    amdgpu_name_traps(&gpu);
    ask_for_printf_buffer(&gpu);
    link_rest_of_runtime(&gpu);
    amdgpu_resolve_warp_operations(&gpu);
    codegen_verify(codegen, ir.module);
    run_passes(&gpu, optimise);
    limit_scheduling_regions(&gpu);
    return codegen_emit(codegen, ir.module, machine, codegen_emit_option(codegen));
}
