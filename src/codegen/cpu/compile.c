/* Compiles a slice for the CPU: lowers it, makes wide code or bytecode of each kernel, and exports them.
 *
 * A lazy program's slice comes here twice. With the option first_tier it becomes bytecode. With promoted, which names
 * one of its kernels, it becomes wide code for that kernel alone, which uses the variables of the first image. */
#include "codegen/backends.h"
#include "codegen/cpu/bytecode/bytecode.h"
#include "codegen/cpu/check/instrument.h"
#include "codegen/cpu/data_image.h"
#include "codegen/cpu/exports.h"
#include "codegen/llvm/extras.h"
#include "codegen/llvm/large_kernels.h"
#include "codegen/llvm/machine_passes.h"
#include "codegen/lower/marks.h"
#include "codegen/lower/native.h"
#include "codegen/lower/subnormals.h"
#include "target/abi/cpu_bytecode.h"

#include <llvm-c/Target.h>

#define SCALAR_ATTRIBUTE "gpulink-scalar"

enum { LONGEST_BLOCK = 250 }; /* in instructions */

/* Most PTX has been optimised once already, so little is needed. Checked code keeps every access as it was written. */
static const char passes_before_widening[] = "always-inline,cgscc(inline,function(" SIMPLIFYING_PASSES ")),globaldce";
static const char passes_before_translating[] = "function(sroa,early-cse,simplifycfg," BYTECODE_SHAPING_PASSES ")";
static const char passes_before_checking[] = "function(unreachableblockelim,sroa)";
static const char final_passes[] = "always-inline,function(sroa,early-cse,simplifycfg),globaldce";

bool cpu_is_scalar(Value function)
{
    return LLVMGetStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, SCALAR_ATTRIBUTE,
                                         strlen(SCALAR_ATTRIBUTE));
}

static Value next_definition(Value function)
{
    while (function && LLVMIsDeclaration(function))
        function = LLVMGetNextFunction(function);
    return function;
}

#define EACH_DEFINITION(function, module)                                                                              \
    for (Value function = next_definition(LLVMGetFirstFunction(module)); function;                                     \
         function = next_definition(LLVMGetNextFunction(function)))

static void run_passes(const CpuModule *cpu, const char *passes)
{
    codegen_run_passes(cpu->codegen, cpu->ir.module, cpu->machine, passes);
}

/* `promoted` may be NULL. */
static Lowered lower(CpuModule *cpu, const Module *slice, bool marks_lines, const char *promoted)
{
    Codegen *codegen = cpu->codegen;
    LLVMModuleRef module = cpu->ir.module;
    LLVMSetDataLayout(module, arena_printf(codegen->arena, "%s-" LOWERED_LAYOUT, LLVMGetDataLayoutStr(module)));
    Machine machine = {.processor = PROCESSOR_CPU,
                       .name = "cpu",
                       .native = cpu->level->has_fma ? &cpu_native_forms : NULL,
                       .flushes_subnormals = cpu->flushes_subnormals,
                       .marks_lines = marks_lines};
    if (cpu->checked)
        marks_request(&cpu->ir);
    Lowered lowered = {0};
    lower_module(codegen->arena, codegen->reporter, slice, &machine, &cpu->ir, &lowered);
    codegen_stop_on_error(codegen);
    if (marks_lines && !cpu->checked)
        bytecode_fold_line_marks(&cpu->ir);
    codegen_verify(codegen, module);
    if (cpu->flushes_subnormals)
        subnormals_flush_in_all(module);

    EACH_DEFINITION (function, module) {
        ir_add_text_attribute(function, SCALAR_ATTRIBUTE, "");
        ir_add_attribute(function, "null_pointer_is_valid"); /* so that a store there faults, and is not dropped */
    }
    cpu->kernels = ARENA_ARRAY(codegen->arena, CpuKernelCode, lowered.description.kernels.count);
    for (size_t i = 0; i < lowered.description.kernels.count; i++) {
        gpulink_kernel_info *info = &lowered.description.kernels.items[i];
        if (promoted && !string_equal(info->name, promoted))
            continue;
        cpu->kernels[cpu->kernel_count++] = (CpuKernelCode){&lowered.kernels[i], info};
        LLVMSetLinkage(lowered.kernels[i].function, LLVMExternalLinkage);
    }
    return lowered;
}

static uint32_t local_bytes(LLVMModuleRef module, Value function)
{
    uint64_t bytes = 0;
    for (Value at = LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function)); at; at = LLVMGetNextInstruction(at))
        if (LLVMIsAAllocaInst(at))
            bytes += LLVMABISizeOfType(LLVMGetModuleDataLayout(module), LLVMGetAllocatedType(at));
    return (uint32_t)MIN(bytes, UINT32_MAX);
}

static void note_local_bytes(const CpuModule *cpu)
{
    for (CpuKernelCode *kernel = cpu->kernels; kernel < cpu->kernels + cpu->kernel_count; kernel++)
        kernel->info->local_bytes = local_bytes(cpu->ir.module, kernel->lowered->function);
}

static void add_checks(CpuModule *cpu)
{
    run_passes(cpu, passes_before_checking);
    check_instrument(cpu);
    run_passes(cpu, "globaldce");
}

/* ---- For the interpreter alone ---- */

static void prepare_to_interpret(CpuModule *cpu, const char *reason)
{
    if (cpu->checked) {
        add_checks(cpu);
    } else {
        for (Value function = LLVMGetFirstFunction(cpu->ir.module); function; function = LLVMGetNextFunction(function))
            if (cpu_routine_of(function) >= 0) /* the device has its own */
                llvm_drop_definition(function);
        run_passes(cpu, passes_before_translating);
        cpu->is_shaped = true;
    }
    note_local_bytes(cpu);
    for (CpuKernelCode *kernel = cpu->kernels; kernel < cpu->kernels + cpu->kernel_count; kernel++) {
        kernel->is_interpreted = true;
        kernel->reason = reason;
    }
}

/* ---- Wide code ---- */

/* LLVM's inliner counts a structure as one argument, but each call moves all of it, and is very slow to compile. */
static bool is_mostly_arguments(Value function)
{
    enum { LEAST_BYTES = 256, INSTRUCTIONS_PER_BYTE = 2 };
    LLVMTargetDataRef layout = LLVMGetModuleDataLayout(LLVMGetGlobalParent(function));
    LLVMTypeRef result = LLVMGetReturnType(LLVMGlobalGetValueType(function));
    uint64_t bytes = LLVMTypeIsSized(result) ? LLVMABISizeOfType(layout, result) : 0, instructions = 0;
    for (Value parameter = LLVMGetFirstParam(function); parameter; parameter = LLVMGetNextParam(parameter))
        bytes += LLVMABISizeOfType(layout, LLVMTypeOf(parameter));
    if (bytes < LEAST_BYTES || cpu_routine_of(function) >= 0)
        return false;
    EACH_INSTRUCTION (instruction, function)
        instructions++;
    return instructions <= INSTRUCTIONS_PER_BYTE * bytes;
}

static void inline_bulky_calls(const CpuModule *cpu)
{
    bool any = false;
    EACH_DEFINITION (function, cpu->ir.module)
        if (is_mostly_arguments(function)) {
            ir_add_attribute(function, "alwaysinline");
            any = true;
        }
    if (any)
        run_passes(cpu, "always-inline,globaldce,function(" SIMPLIFYING_PASSES ")");
}

/* With `interprets_rest`, the launches that wide code cannot serve get bytecode. */
static void widen_kernels(CpuModule *cpu, bool interprets_rest)
{
    if (cpu->checked) {
        add_checks(cpu);
        check_thin_out(cpu);
    }
    run_passes(cpu, "globaldce,function(sroa)");
    llvm_inline_single_calls(cpu->ir.module);
    run_passes(cpu, passes_before_widening);
    inline_bulky_calls(cpu);
    simd_compile(cpu);
    note_local_bytes(cpu);
    for (CpuKernelCode *kernel = cpu->kernels; kernel < cpu->kernels + cpu->kernel_count; kernel++) {
        if (kernel->entry)
            LLVMSetLinkage(kernel->entry, LLVMExternalLinkage);
        kernel->is_interpreted =
            interprets_rest && (!kernel->entry || kernel->record.flags & CPU_KERNEL_NEEDS_WHOLE_ROWS);
        if (!kernel->is_interpreted)
            LLVMSetLinkage(kernel->lowered->function, LLVMInternalLinkage);
    }
    run_passes(cpu, "globaldce");
}

/* Tuning for a named processor runs a scheduler that takes most of the compile time, and gains nothing. */
static void set_code_attributes(const CpuModule *cpu)
{
    const char *width = arena_printf(cpu->codegen->arena, "%u", cpu->level->vector_bits);
    EACH_DEFINITION (function, cpu->ir.module) {
        ir_add_attribute(function, "nounwind");
        ir_add_attribute(function, "null_pointer_is_valid");
        ir_add_text_attribute(function, "tune-cpu", "generic");
        ir_add_text_attribute(function, "prefer-vector-width", width);
    }
}

/* Code reaches variables by 32-bit displacements, which a few huge ones would use up. */
static void move_huge_variables_away(LLVMModuleRef module)
{
    const uint64_t huge_bytes = 16 << 20;
    for (Value global = LLVMGetFirstGlobal(module); global; global = LLVMGetNextGlobal(global))
        if (LLVMABISizeOfType(LLVMGetModuleDataLayout(module), LLVMGlobalGetValueType(global)) >= huge_bytes)
            llvm_allow_far_address(global);
}

static Bytes generate_code(const CpuModule *cpu, Bytes description)
{
    Codegen *codegen = cpu->codegen;
    LLVMModuleRef module = cpu->ir.module;
    set_code_attributes(cpu);
    move_huge_variables_away(module);
    codegen_verify(codegen, module);
    run_passes(cpu, final_passes);
    llvm_cut_long_blocks(module, LONGEST_BLOCK);
    codegen_add_section(codegen, module, DESCRIPTION_SECTION, description, 8);
    llvm_skip_passes_for_wide_code(cpu->machine, module);
    return codegen_emit(codegen, module, cpu->machine, codegen_emit_option(codegen));
}

/* ---- The whole ---- */

/* NULL if wide code is wanted. */
static const char *reason_to_interpret(const Job *job, const char *path)
{
    return job_option(job, "promoted")     ? NULL
           : job_option(job, "check")      ? "its accesses are checked"
           : string_equal(path, "threads") ? "the option cpu_path asks for it"
           : job_option(job, "first_tier") ? "wide code is compiled once it has run long enough"
                                           : NULL;
}

Bytes cpu_compile(Codegen *codegen, const Module *slice)
{
    const char *target = codegen_option(codegen, "target", NULL), *path = codegen_option(codegen, "cpu_path", "auto");
    const char *promoted = job_option(codegen->job, "promoted"), *reason = reason_to_interpret(codegen->job, path);
    LLVMTargetMachineRef machine = codegen_machine(codegen, codegen_machine_spec(codegen, target));
    CpuModule cpu = {.codegen = codegen,
                     .level = cpu_level_find(target),
                     .machine = machine,
                     .ir = ir_open(codegen_module(codegen, "slice", machine), codegen_builder(codegen)),
                     .checked = job_option(codegen->job, "check"),
                     .insists_on_simd = promoted || string_equal(path, "simd")};
    char *usual_block = (char *)codegen_option(codegen, "usual_block", "");
    for (size_t axis = 0; axis < COUNT_OF(cpu.usual_block); axis++)
        cpu.usual_block[axis] = (uint32_t)strtoul(usual_block, &usual_block, 10);
    cpu.flushes_subnormals =
        !reason && !cpu.checked && cpu.level->can_flush && subnormals_may_be_flushed(slice, FLUSHES_EVERYTHING);
    Lowered lowered = lower(&cpu, slice, reason || cpu.checked, promoted);
    if (codegen_emit_option(codegen) == EMIT_NOTHING)
        return (Bytes){0};
    if (job_option(codegen->job, "first_tier"))
        cpu_lend_variables(&cpu);
    if (promoted)
        cpu_borrow_variables(&cpu);
    if (reason)
        prepare_to_interpret(&cpu, reason);
    else
        widen_kernels(&cpu, !promoted);
    cpu_export_kernels(&cpu);
    cpu_use_native_layout(&cpu);
    lowered.description.bytecode_version = DESCRIPTION_NO_BYTECODE;
    for (const CpuKernelCode *kernel = cpu.kernels; kernel < cpu.kernels + cpu.kernel_count; kernel++) {
        report_note(codegen->reporter, NULL, "kernel '%s' takes the %s: %s", kernel->info->name,
                    kernel->entry ? "SIMD path" : "interpreter", kernel->reason);
        if (kernel->is_interpreted)
            lowered.description.bytecode_version = BYTECODE_VERSION;
    }

    Buffer *record = codegen_buffer(codegen);
    lowered.description.target = cpu.level->target;
    lowered.description.is_checked = cpu.checked;
    description_write(&lowered.description, record);
    Bytes description = codegen_buffer_bytes(codegen, record);
    return reason && codegen_emit_option(codegen) == EMIT_IMAGE ? cpu_write_data_image(&cpu, description)
                                                                : generate_code(&cpu, description);
}
