/* A wide kernel's entry. It picks the form that suits the block's size, and gives the inner blocks of a run to the
 * inner form. */
#include "codegen/cpu/simd/forms.h"

/* The blocks from x = first up to x = end. */
typedef struct Run {
    Value block, first, end;
} Run;

/* For a form that starts full. */
static Value suits_block(const Ir *ir, Value block, Variant variant)
{
    Value x = cpu_block_special(ir, block, SPECIAL_BLOCK_SIZE_X);
    if (variant.row_lanes == WARP_SIZE)
        return ir_compare_with(ir, LLVMIntEQ, ir_urem_by(ir, x, WARP_SIZE), 0);
    Value threads = cpu_load_fixed(ir, ir->i32, block, offsetof(CpuBlock, launch.block_threads));
    return ir_and(ir, ir_compare_with(ir, LLVMIntEQ, x, variant.row_lanes),
                  ir_compare_with(ir, LLVMIntEQ, ir_urem_by(ir, threads, WARP_SIZE), 0));
}

static Value has_size(const Ir *ir, Value block, const uint32_t size[3])
{
    Value has = NULL;
    for (unsigned axis = 0; axis < 3; axis++)
        has =
            both(ir, has,
                 ir_compare_with(ir, LLVMIntEQ, cpu_block_special(ir, block, SPECIAL_BLOCK_SIZE_X + axis), size[axis]));
    return has;
}

/* A kernel that needs the scheduler takes no runs. */
static void call_form(const Ir *ir, const Form *form, Run run)
{
    if (form->code.program)
        emit_call_pointer(ir, emit_runtime_member(ir, run.block, offsetof(SimdRuntime, run_block)),
                          VALUES(run.block, form->code.program));
    else
        ir_call_function(ir, form->code.function, VALUES(run.block, run.first, run.end));
}

static Value has_blocks(const Ir *ir, Run run)
{
    return ir_compare(ir, LLVMIntULT, run.first, run.end);
}

static void call_general_form(const Ir *ir, const Forms *forms, Run run)
{
    LLVMBasicBlockRef after = ir_if(ir, has_blocks(ir, run));
    for (unsigned i = 0; i + 1 < forms->count; i++) {
        LLVMBasicBlockRef otherwise = ir_if(ir, suits_block(ir, run.block, forms->each[i].variant));
        call_form(ir, &forms->each[i], run);
        LLVMBuildBr(ir->builder, after);
        LLVMPositionBuilderAtEnd(ir->builder, otherwise);
    }
    call_form(ir, &forms->each[forms->count - 1], run);
    ir_continue_in(ir, after);
}

/* Takes blocks off the run's ends until all that are left are inner ones. That may leave none. */
static Run find_inner_blocks(const Ir *ir, Value test, Run all)
{
    Value first = ir_variable(ir, ir->i32), end = ir_variable(ir, ir->i32);
    ir_store(ir, all.first, first, 4);
    ir_store(ir, all.end, end, 4);
    LLVMBasicBlockRef loop = ir_do(ir);
    Run run = {all.block, ir_load(ir, ir->i32, first, 4), ir_load(ir, ir->i32, end, 4)};
    LLVMBasicBlockRef found = ir_if(ir, has_blocks(ir, run)), trims = ir_block(ir);
    LLVMBuildCondBr(ir->builder, ir_call_function(ir, test, VALUES(run.block, run.first, run.end)), found, trims);
    LLVMPositionBuilderAtEnd(ir->builder, trims);
    Value second = ir_add_by(ir, run.first, 1);
    Value starts_inside = ir_call_function(ir, test, VALUES(run.block, run.first, second));
    ir_store(ir, ir_select(ir, starts_inside, run.first, second), first, 4);
    ir_store(ir, ir_select(ir, starts_inside, ir_sub_by(ir, run.end, 1), run.end), end, 4);
    LLVMBuildBr(ir->builder, loop);
    LLVMPositionBuilderAtEnd(ir->builder, found);
    return run;
}

static Value suits_inner_form(const Ir *ir, Value block, const CpuKernelCode *kernel, const Form *form,
                              const InnerKernel *inner)
{
    if (!form->variant.is_fused)
        return suits_block(ir, block, form->variant);
    Value shared_bytes =
        ir_add_by(ir, cpu_block_special(ir, block, SPECIAL_DYNAMIC_SHARED_BYTES), kernel->info->shared_bytes);
    return ir_and(ir, has_size(ir, block, inner->fused_size),
                  ir_compare_with(ir, LLVMIntUGE, shared_bytes, form->code.least_shared_bytes));
}

/* The inner blocks go first, since they bring into the cache much of what those at the ends need. A kernel
 * that could tell keeps their order. */
static void call_both_forms(const Ir *ir, const Forms *general, const Form *form, const InnerKernel *inner, Run all)
{
    Run run = find_inner_blocks(ir, inner->test, all);
    Run before = {all.block, all.first, run.first};
    if (inner->shows_order)
        call_general_form(ir, general, before);
    LLVMBasicBlockRef after = ir_if(ir, has_blocks(ir, run));
    call_form(ir, form, run);
    ir_continue_in(ir, after);
    if (!inner->shows_order)
        call_general_form(ir, general, before);
    call_general_form(ir, general, (Run){all.block, run.end, all.end});
}

/* Starts a function of the block, and gives the run that it is called for. */
static Value begin_entry(const CpuModule *cpu, const CpuKernelCode *kernel, const char *suffix, LLVMTypeRef result,
                         Run *all)
{
    const Ir *ir = &cpu->ir;
    LLVMTypeRef pointer = ir_pointer_type(ir, ADDRESS_GENERIC);
    Value entry = LLVMAddFunction(ir->module, arena_printf(cpu->codegen->arena, "%s.%s", kernel->info->name, suffix),
                                  LLVMFunctionType(result, &pointer, 1, false));
    LLVMPositionBuilderAtEnd(ir->builder, LLVMAppendBasicBlockInContext(ir->context, entry, ""));
    all->block = LLVMGetParam(entry, 0);
    all->first = ir_load(ir, ir->i32, ir_offset(ir, all->block, ir_i64(ir, offsetof(CpuBlock, index))), 4);
    all->end = ir_add(ir, all->first, cpu_load_fixed(ir, ir->i32, all->block, offsetof(CpuBlock, run_length)));
    return entry;
}

Value simd_build_entry(const CpuModule *cpu, const CpuKernelCode *kernel, const Forms *general,
                       const Forms *inner_forms, const InnerKernel *inner)
{
    const Ir *ir = &cpu->ir;
    Run all;
    Value entry = begin_entry(cpu, kernel, "simd", ir->none, &all);
    for (const Form *form = inner_forms->each; form < inner_forms->each + inner_forms->count; form++) {
        LLVMBasicBlockRef otherwise = ir_if(ir, suits_inner_form(ir, all.block, kernel, form, inner));
        call_both_forms(ir, general, form, inner, all);
        LLVMBuildRetVoid(ir->builder);
        LLVMPositionBuilderAtEnd(ir->builder, otherwise);
    }
    call_general_form(ir, general, all);
    LLVMBuildRetVoid(ir->builder);
    return entry;
}

static Value build_test_of_block(const CpuModule *cpu, const CpuKernelCode *kernel, const Forms *forms,
                                 const InnerKernel *inner)
{
    const Ir *ir = &cpu->ir;
    Run all;
    Value function = begin_entry(cpu, kernel, "serves", ir->i32, &all), suits = ir_constant(ir->i1, 0);
    for (const Form *form = forms->each; form < forms->each + forms->count; form++)
        suits = ir_or(ir, suits, suits_block(ir, all.block, form->variant));
    Value is_inner = ir_call_function(ir, inner->test, VALUES(all.block, all.first, ir_add_by(ir, all.first, 1)));
    LLVMBuildRet(ir->builder, ir_resize(ir, ir_and(ir, suits, is_inner), ir->i32, false));
    return function;
}

void simd_describe_checked_code(const CpuModule *cpu, CpuKernelCode *kernel, const Forms *forms,
                                const CheckedKernel *checked)
{
    const Ir *ir = &cpu->ir;
    const CheckedCode *code = &checked->code;
    Value sources = LLVMConstStringInContext2(ir->context, (const char *)code->sources.items,
                                              code->sources.count * sizeof(ParameterSet), true);
    kernel->serves = build_test_of_block(cpu, kernel, forms, &checked->any_size);
    kernel->requirements = LLVMConstStructInContext(ir->context,
                                                    VALUES(ir_constant(ir->i16, code->needs_model),
                                                           ir_constant(ir->i16, code->reads_variables),
                                                           ir_i32(ir, (int64_t)code->sources.count), sources),
                                                    false);
}
