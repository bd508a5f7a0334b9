/* Compiles a slice for the CPU: lowers it, gives each kernel to the SIMD path or the thread path, and exports them. */
#include "codegen/backends.h"
#include "codegen/cpu/bytecode/bytecode.h"
#include "codegen/cpu/check/instrument.h"
#include "codegen/cpu/long_blocks.h"
#include "codegen/llvm/extras.h"
#include "codegen/lower/marks.h"
#include "codegen/lower/native.h"

#include "target/abi/cpu_bytecode.h"

#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>

#define SIMPLIFY "sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg"
#define SCALAR_ATTRIBUTE "gpulink-scalar"

/* Most PTX has been optimised once already, so little is needed. Checked code keeps every access as it was written. */
static const char scalar_passes[] = "always-inline,cgscc(inline,function(" SIMPLIFY ")),globaldce";
static const char interpreted_passes[] = "function(sroa,early-cse,simplifycfg)";
static const char checked_scalar_passes[] = "function(unreachableblockelim,sroa)";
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

static Lowered lower(CpuModule *cpu, const Module *slice)
{
    Codegen *codegen = cpu->codegen;
    LLVMModuleRef module = cpu->ir.module;
    LLVMSetDataLayout(module, arena_printf(codegen->arena, "%s-" LOWERED_LAYOUT, LLVMGetDataLayoutStr(module)));
    Machine machine = {.processor = PROCESSOR_CPU,
                       .name = "cpu",
                       .native = cpu->level->has_fma ? &cpu_native_forms : NULL,
                       .marks_lines = cpu->checked};
    if (cpu->checked)
        marks_request(&cpu->ir);
    Lowered lowered = {0};
    lower_module(codegen->arena, codegen->reporter, slice, &machine, &cpu->ir, &lowered);
    codegen_stop_on_error(codegen);
    codegen_verify(codegen, module);

    cpu->kernel_count = lowered.description.kernels.count;
    cpu->kernels = ARENA_ARRAY(codegen->arena, CpuKernelCode, cpu->kernel_count);
    for (size_t i = 0; i < cpu->kernel_count; i++)
        cpu->kernels[i] = (CpuKernelCode){&lowered.kernels[i], &lowered.description.kernels.items[i]};
    return lowered;
}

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
        run_passes(cpu, "always-inline,globaldce,function(" SIMPLIFY ")");
}

static void simplify_scalar_code(const CpuModule *cpu, bool is_interpreted)
{
    EACH_DEFINITION (function, cpu->ir.module) {
        ir_add_text_attribute(function, SCALAR_ATTRIBUTE, "");
        ir_add_attribute(function, "null_pointer_is_valid"); /* so that a store there faults, and is not dropped */
    }
    for (size_t i = 0; i < cpu->kernel_count; i++)
        LLVMSetLinkage(cpu->kernels[i].lowered->function, LLVMExternalLinkage);
    run_passes(cpu, cpu->checked ? checked_scalar_passes : is_interpreted ? interpreted_passes : scalar_passes);
    if (!cpu->checked && !is_interpreted)
        inline_bulky_calls(cpu);
}

static uint32_t local_bytes(LLVMModuleRef module, Value function)
{
    uint64_t bytes = 0;
    for (Value at = LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function)); at; at = LLVMGetNextInstruction(at))
        if (LLVMIsAAllocaInst(at))
            bytes += LLVMABISizeOfType(LLVMGetModuleDataLayout(module), LLVMGetAllocatedType(at));
    return (uint32_t)MIN(bytes, UINT32_MAX);
}

static void choose_paths(CpuModule *cpu, const char *wanted)
{
    const char *refusal = cpu->checked                      ? "its accesses are checked"
                          : string_equal(wanted, "threads") ? "the option cpu_path asks for it"
                          : string_equal(wanted, "draft")   ? "it is long, so wide code can wait for a large launch"
                                                            : NULL;
    if (!refusal)
        simd_compile(cpu);
    for (CpuKernelCode *kernel = cpu->kernels; kernel < cpu->kernels + cpu->kernel_count; kernel++) {
        Value scalar = kernel->lowered->function;
        kernel->info->local_bytes = local_bytes(cpu->ir.module, scalar);
        kernel->reason = refusal ? refusal : kernel->reason;
        if (kernel->entry)
            LLVMSetLinkage(kernel->entry, LLVMExternalLinkage);
        if (!kernel->entry || kernel->record.flags & CPU_KERNEL_NEEDS_WHOLE_ROWS)
            kernel->thread_entry = scalar;
        else
            LLVMSetLinkage(scalar, LLVMInternalLinkage);
    }
    run_passes(cpu, "globaldce");
}

static Value add_constant(const CpuModule *cpu, Value contents)
{
    Value global = LLVMAddGlobal(cpu->ir.module, LLVMTypeOf(contents), "");
    LLVMSetInitializer(global, contents);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, sizeof(uint64_t));
    return global;
}

static void shape_for_translation(const CpuModule *cpu)
{
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    EACH_DEFINITION (function, cpu->ir.module)
        if (cpu_is_scalar(function) && cpu_routine_of(function) < 0)
            LLVMCantFail(LLVMRunPassesOnFunction(function, BYTECODE_SHAPING_PASSES, cpu->machine, options));
    LLVMDisposePassBuilderOptions(options);
}

static void add_bytecode(const CpuModule *cpu)
{
    const Ir *ir = &cpu->ir;
    shape_for_translation(cpu);
    Translation translation = bytecode_translate(cpu);
    VECTOR_EACH (variable, translation.variables)
        *variable = LLVMConstPtrToInt(*variable, ir->i64);
    Value addresses =
        add_constant(cpu, LLVMConstArray2(ir->i64, translation.variables.items, translation.variables.count));
    Value code = add_constant(
        cpu, LLVMConstStringInContext2(ir->context, (const char *)translation.code.data, translation.code.size, true));
    for (CpuKernelCode *kernel = cpu->kernels; kernel < cpu->kernels + cpu->kernel_count; kernel++) {
        if (!kernel->thread_entry)
            continue;
        Value number = ir_i64(ir, bytecode_function_number(&translation, kernel->thread_entry));
        kernel->thread_entry =
            add_constant(cpu, LLVMConstStructInContext(ir->context, VALUES(code, addresses, number), false));
        kernel->thread_record =
            (CpuKernel){.path = CPU_PATH_INTERPRETED, .flags = translation.polls ? CPU_KERNEL_POLLS : 0};
    }
}

/* What is left of each is the number that stands for its address. */
static void remove_scalar_functions(const CpuModule *cpu)
{
    for (Value function = LLVMGetFirstFunction(cpu->ir.module), next; function; function = next) {
        next = LLVMGetNextFunction(function);
        if (!cpu_is_scalar(function))
            continue;
        Value address = ir_i64(&cpu->ir, (int64_t)bytecode_function_address(function));
        LLVMReplaceAllUsesWith(function, LLVMConstIntToPtr(address, LLVMTypeOf(function)));
        LLVMDeleteFunction(function);
    }
}

static Value add_record(const CpuModule *cpu, const CpuKernelCode *kernel, CpuKernel record, Value entry,
                        Value fallback)
{
    const Ir *ir = &cpu->ir;
    record.abi_version = CPU_ABI_VERSION;
    record.dynamic_shared_offset = kernel->lowered->dynamic_shared_offset;
    LLVMSetLinkage(entry, LLVMInternalLinkage);
    Value numbers = LLVMConstStringInContext2(ir->context, (const char *)&record, offsetof(CpuKernel, entry), true);
    return add_constant(cpu, LLVMConstStructInContext(ir->context, VALUES(numbers, entry, fallback), false));
}

static void export_kernel(const CpuModule *cpu, const CpuKernelCode *kernel)
{
    Value record = LLVMConstNull(ir_pointer_type(&cpu->ir, ADDRESS_GENERIC));
    if (kernel->thread_entry)
        record = add_record(cpu, kernel, kernel->thread_record, kernel->thread_entry, record);
    if (kernel->entry)
        record = add_record(cpu, kernel, kernel->record, kernel->entry, record);
    const char *name = arena_printf(cpu->codegen->arena, CPU_KERNEL_PREFIX "%s", kernel->info->name);
    LLVMSetValueName2(record, name, strlen(name));
    LLVMSetLinkage(record, LLVMExternalLinkage);
    report_note(cpu->codegen->reporter, NULL, "kernel '%s' takes the %s path: %s", kernel->info->name,
                kernel->entry ? "SIMD" : "thread", kernel->reason);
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

Bytes cpu_compile(Codegen *codegen, const Module *slice)
{
    const char *target = codegen_option(codegen, "target", NULL), *path = codegen_option(codegen, "cpu_path", "auto");
    LLVMTargetMachineRef machine = codegen_machine(codegen, codegen_machine_spec(codegen, target));
    LLVMModuleRef module = codegen_module(codegen, "slice", machine);
    CpuModule cpu = {.codegen = codegen,
                     .level = cpu_level_find(target),
                     .machine = machine,
                     .ir = ir_open(module, codegen_builder(codegen)),
                     .checked = job_option(codegen->job, "check"),
                     .insists_on_simd = string_equal(path, "simd")};
    Lowered lowered = lower(&cpu, slice);
    if (codegen_emit_option(codegen) == EMIT_NOTHING)
        return (Bytes){0};
    simplify_scalar_code(&cpu, string_equal(path, "threads") || string_equal(path, "draft"));
    if (cpu.checked)
        check_instrument(&cpu);
    choose_paths(&cpu, path);
    bool needs_bytecode = false;
    for (size_t i = 0; i < cpu.kernel_count; i++)
        needs_bytecode |= cpu.kernels[i].thread_entry != NULL;
    if (needs_bytecode)
        add_bytecode(&cpu);
    remove_scalar_functions(&cpu);
    cpu_use_native_layout(&cpu);
    for (size_t i = 0; i < cpu.kernel_count; i++)
        export_kernel(&cpu, &cpu.kernels[i]);
    set_code_attributes(&cpu);
    move_huge_variables_away(module);
    codegen_verify(codegen, module);
    run_passes(&cpu, final_passes);
    cpu_cut_long_blocks(module);

    Buffer *description = codegen_buffer(codegen);
    lowered.description.target = cpu.level->target;
    lowered.description.is_checked = cpu.checked;
    description_write(&lowered.description, description);
    codegen_add_section(codegen, module, DESCRIPTION_SECTION, codegen_buffer_bytes(codegen, description), 8);
    return codegen_emit(codegen, module, machine, codegen_emit_option(codegen));
}
