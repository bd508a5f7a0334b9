#include "codegen/cpu/exports.h"

#include "codegen/cpu/bytecode/bytecode.h"
#include "codegen/llvm/extras.h"
#include "container/address_cells.h"

#include <llvm-c/Transforms/PassBuilder.h>

#define CALLABLE_LIST "gpulink.callable"

typedef VECTOR(Value) Addresses;

static Value add_constant(const CpuModule *cpu, Value contents)
{
    Value global = LLVMAddGlobal(cpu->ir.module, LLVMTypeOf(contents), "");
    LLVMSetInitializer(global, contents);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, sizeof(uint64_t));
    return global;
}

static Value add_table(const CpuModule *cpu, Value *globals, size_t count)
{
    for (size_t i = 0; i < count; i++)
        globals[i] = LLVMConstPtrToInt(globals[i], cpu->ir.i64);
    return add_constant(cpu, LLVMConstArray2(cpu->ir.i64, globals, count));
}

static void publish(Value global, const char *name)
{
    LLVMSetValueName2(global, name, strlen(name));
    LLVMSetLinkage(global, LLVMExternalLinkage);
}

/* ---- Variables ---- */

/* The lowering makes the same ones in the same order for each tier. */
static Addresses list_variables(const CpuModule *cpu)
{
    Addresses variables = {0};
    for (Value global = LLVMGetFirstGlobal(cpu->ir.module); global; global = LLVMGetNextGlobal(global))
        if (!LLVMIsGlobalConstant(global))
            VECTOR_PUSH(cpu->codegen->arena, variables, global);
    return variables;
}

void cpu_lend_variables(const CpuModule *cpu)
{
    Addresses variables = list_variables(cpu);
    if (variables.count)
        publish(add_table(cpu, variables.items, variables.count), CPU_VARIABLE_TABLE);
}

static bool is_address_taken(Value function)
{
    for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use)) {
        Value user = LLVMGetUser(use);
        if (!LLVMIsACallInst(user) || use != LLVMGetOperandUse(user, LLVMGetNumOperands(user) - 1))
            return true;
    }
    return false;
}

/* A pointer to a function may come from a kernel or a variable that is about to be dropped. */
static void keep_callable_functions(const CpuModule *cpu)
{
    Addresses callable = {0};
    for (Value function = LLVMGetFirstFunction(cpu->ir.module); function; function = LLVMGetNextFunction(function))
        if (is_address_taken(function))
            VECTOR_PUSH(cpu->codegen->arena, callable, function);
    if (callable.count)
        publish(add_table(cpu, callable.items, callable.count), CALLABLE_LIST);
}

void cpu_borrow_variables(const CpuModule *cpu)
{
    keep_callable_functions(cpu);
    for (Value alias = LLVMGetFirstGlobalAlias(cpu->ir.module); alias; alias = LLVMGetNextGlobalAlias(alias)) {
        LLVMSetVisibility(alias, LLVMDefaultVisibility);
        LLVMSetLinkage(alias, LLVMPrivateLinkage);
    }
    Addresses variables = list_variables(cpu);
    for (size_t i = 0; i < variables.count; i++) {
        Value variable = variables.items[i];
        size_t length;
        const char *suffix = is_address_cell_name(LLVMGetValueName2(variable, &length)) ? ADDRESS_CELL_SUFFIX : "";
        publish(variable, arena_printf(cpu->codegen->arena, CPU_BORROWED_PREFIX "%zu%s", i, suffix));
        LLVMSetVisibility(variable, LLVMDefaultVisibility);
        LLVMSetSection(variable, "");
        llvm_drop_definition(variable);
    }
}

/* ---- Kernels ---- */

static void shape_for_translation(const CpuModule *cpu)
{
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    for (Value function = LLVMGetFirstFunction(cpu->ir.module); function; function = LLVMGetNextFunction(function))
        if (cpu_is_scalar(function) && cpu_routine_of(function) < 0)
            LLVMCantFail(LLVMRunPassesOnFunction(function, BYTECODE_SHAPING_PASSES, cpu->machine, options));
    LLVMDisposePassBuilderOptions(options);
}

static Value add_record(const CpuModule *cpu, const CpuKernelCode *kernel, CpuKernel record, Value entry,
                        Value fallback)
{
    const Ir *ir = &cpu->ir;
    record.abi_version = CPU_ABI_VERSION;
    record.flags |= cpu->flushes_subnormals ? CPU_KERNEL_FLUSHES : 0;
    record.dynamic_shared_offset = kernel->lowered->dynamic_shared_offset;
    LLVMSetLinkage(entry, LLVMInternalLinkage);
    Value numbers = LLVMConstStringInContext2(ir->context, (const char *)&record, offsetof(CpuKernel, entry), true);
    Value members[] = {numbers, entry, fallback, kernel->serves, kernel->requirements};
    if (kernel->serves)
        LLVMSetLinkage(kernel->serves, LLVMInternalLinkage);
    return add_constant(cpu, LLVMConstStructInContext(ir->context, members, kernel->serves ? 5 : 3, false));
}

/* Sets the record of each kernel that is interpreted. */
static void add_bytecode(const CpuModule *cpu, Value *records)
{
    const Ir *ir = &cpu->ir;
    if (!cpu->is_shaped)
        shape_for_translation(cpu);
    Translation translation = bytecode_translate(cpu);
    Value addresses = add_table(cpu, translation.variables.items, translation.variables.count);
    Value code = add_constant(
        cpu, LLVMConstStringInContext2(ir->context, (const char *)translation.code.data, translation.code.size, true));
    CpuKernel record = {.path = CPU_PATH_INTERPRETED, .flags = translation.polls ? CPU_KERNEL_POLLS : 0};
    for (size_t i = 0; i < cpu->kernel_count; i++) {
        const CpuKernelCode *kernel = &cpu->kernels[i];
        if (!kernel->is_interpreted)
            continue;
        Value number = ir_i64(ir, bytecode_function_number(&translation, kernel->lowered->function));
        Value entry = add_constant(cpu, LLVMConstStructInContext(ir->context, VALUES(code, addresses, number), false));
        records[i] = add_record(cpu, kernel, record, entry, records[i]);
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

void cpu_export_kernels(const CpuModule *cpu)
{
    Value *records = ARENA_ARRAY(cpu->codegen->arena, Value, cpu->kernel_count);
    bool any_is_interpreted = false;
    for (size_t i = 0; i < cpu->kernel_count; i++) {
        records[i] = LLVMConstNull(ir_pointer_type(&cpu->ir, ADDRESS_GENERIC));
        any_is_interpreted |= cpu->kernels[i].is_interpreted;
    }
    if (any_is_interpreted)
        add_bytecode(cpu, records);
    remove_scalar_functions(cpu);
    for (size_t i = 0; i < cpu->kernel_count; i++) {
        const CpuKernelCode *kernel = &cpu->kernels[i];
        Value record = kernel->entry ? add_record(cpu, kernel, kernel->record, kernel->entry, records[i]) : records[i];
        if (!LLVMIsNull(record))
            publish(record, arena_printf(cpu->codegen->arena, CPU_KERNEL_PREFIX "%s", kernel->info->name));
    }
}
