/* Lowers a module: declares its functions, places its variables, then defines the functions. */
#include "codegen/lower/flow.h"
#include "codegen/lower/routine.h"
#include "codegen/lower/symbols.h"

Storage *storage_of(Lowering *lowering, const Symbol *symbol)
{
    void **slot = map_slot(&lowering->globals->storage, lowering->arena, &symbol, sizeof symbol);
    if (!*slot)
        *slot = ARENA_NEW(lowering->arena, Storage);
    return *slot;
}

static bool has_body(const Symbol *symbol)
{
    return symbol->kind != SYMBOL_VARIABLE && symbol->is_defined && !symbol->function->alias_of;
}

static void survey_variable(Lowering *lowering, Symbol *symbol)
{
    Space space = symbol->variable->space;
    lowering->globals->has_local_memory |= space == SPACE_LOCAL;
    if (space == SPACE_GLOBAL || space == SPACE_CONST || space == SPACE_SHARED)
        VECTOR_PUSH(lowering->arena, lowering->globals->variables, symbol);
}

static void survey_instruction(Globals *globals, const Instruction *instruction)
{
    Opcode opcode = instruction->mnemonic->opcode;
    bool in_pair = (opcode == OP_TCGEN05 || opcode == OP_CP) && instruction_has_modifier(instruction, "cta_group::2");
    globals->addresses_hold_rank |= in_pair;
    globals->maps_other_blocks |= opcode == OP_MAPA || in_pair;
    globals->has_local_memory |= instruction->mnemonic->opcode == OP_ALLOCA;
    for (uint32_t i = 0; i < instruction->operand_count; i++) {
        const Operand *operand = &instruction->operands[i];
        if (operand->kind == OPERAND_SPECIAL && string_starts_with(operand->name, "%reserved_smem_"))
            globals->uses_reserved_shared = true;
    }
}

static void survey(Lowering *lowering, Symbol *symbol)
{
    if (symbol->kind == SYMBOL_VARIABLE) {
        survey_variable(lowering, symbol);
        return;
    }
    VECTOR_EACH (statement, symbol->function->body) {
        if (statement->kind == STATEMENT_DECLARATION)
            survey_variable(lowering, statement->symbol);
        if (statement->kind != STATEMENT_INSTRUCTION)
            continue;
        survey_instruction(lowering->globals, &statement->instruction);
        lowering->globals->functions_report_exit |= lowering->machine->exits_by_returning &&
                                                    symbol->kind == SYMBOL_FUNCTION &&
                                                    statement->instruction.mnemonic->opcode == OP_EXIT;
    }
}

static void declare_function(Lowering *lowering, const Symbol *symbol)
{
    const Ir *ir = lowering->ir;
    bool is_kernel = symbol->kind == SYMBOL_KERNEL;
    LLVMTypeRef type =
        is_kernel ? LLVMFunctionType(ir->none, NULL, 0, false) : function_type(lowering, symbol->function);
    /* The prefix keeps LLVM from taking a function for the C library's, and leaves a kernel's name to its entry. */
    Value function =
        LLVMAddFunction(ir->module, arena_printf(lowering->arena, LOWERED_FUNCTION_PREFIX "%s", symbol->name), type);
    LLVMSetLinkage(function, LLVMInternalLinkage);
    ir_add_attribute(function, "nounwind");
    ir_add_attribute(function, "convergent");
    ir_add_attribute(function, "null_pointer_is_valid");
    ir_add_text_attribute(function, "no-builtins", "");
    storage_of(lowering, symbol)->global = function;
}

static void declare_functions(Lowering *lowering)
{
    const Symbols *symbols = &lowering->module->symbols;
    VECTOR_EACH (symbol, *symbols) {
        if ((*symbol)->kind != SYMBOL_VARIABLE && !(*symbol)->function->alias_of)
            declare_function(lowering, *symbol);
    }
    VECTOR_EACH (symbol, *symbols) {
        if ((*symbol)->kind == SYMBOL_FUNCTION && (*symbol)->function->alias_of)
            *storage_of(lowering, *symbol) = *storage_of(lowering, (*symbol)->function->alias_of);
    }
}

static void describe_kernels(Lowering *lowering, Lowered *lowered)
{
    VECTOR(LoweredKernel) kernels = {0};
    VECTOR_EACH (symbol, lowering->module->symbols) {
        if ((*symbol)->kind != SYMBOL_KERNEL || !has_body(*symbol))
            continue;
        VECTOR_PUSH(lowering->arena, lowered->description.kernels, ptx_describe_kernel(lowering->arena, *symbol));
        VECTOR_PUSH(lowering->arena, kernels, (LoweredKernel){*symbol, storage_of(lowering, *symbol)->global});
    }
    lowered->kernels = kernels.items;
}

static void define_functions(Lowering *lowering, const Lowered *lowered)
{
    const LoweredKernel *next_kernel = lowered->kernels;
    VECTOR_EACH (item, lowering->module->symbols) {
        const Symbol *symbol = *item;
        if (has_body(symbol))
            define_function(lowering, symbol, symbol->kind == SYMBOL_KERNEL ? next_kernel++ : NULL);
    }
    VECTOR_EACH (item, lowering->module->symbols) {
        const Symbol *symbol = *item;
        if (symbol->kind == SYMBOL_VARIABLE || symbol->is_defined)
            continue;
        Value function = storage_of(lowering, symbol)->global;
        if (!LLVMGetFirstUse(function))
            LLVMDeleteFunction(function);
        else if (!define_built_in(lowering, symbol))
            report_error(lowering->reporter, GPULINK_ERROR_LINK, symbol->place, "'%s' is not defined", symbol->name);
    }
}

gpulink_status lower_module(Arena *arena, Reporter *reporter, const Module *module, const Machine *machine,
                            const Ir *ir, Lowered *lowered)
{
    *lowered = (Lowered){0};
    Globals globals = {.lowered = lowered};
    Lowering lowering = {.ir = ir,
                         .arena = arena,
                         .reporter = reporter,
                         .machine = machine,
                         .module = module,
                         .globals = &globals,
                         .place = module->source->text,
                         .line = 1};
    VECTOR_EACH (symbol, module->symbols)
        survey(&lowering, *symbol);
    declare_functions(&lowering);
    describe_kernels(&lowering, lowered);
    define_variables(&lowering, &lowered->description);
    lay_out_shared_memory(&lowering, lowered);
    define_functions(&lowering, lowered);
    if (reporter->status == GPULINK_OK)
        define_routines(&lowering);
    return reporter->status;
}
