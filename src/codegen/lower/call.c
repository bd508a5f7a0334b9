/* Calls and returns. An argument travels as an i32, an i64 or an array of i32, chosen by its size alone, so a prototype
 * and a definition that agree in PTX's terms agree in LLVM's. An unsized array travels as its local address. */
#include "codegen/lower/symbols.h"

static LLVMTypeRef carrier_type(const Lowering *lowering, const Symbol *formal)
{
    const Ir *ir = lowering->ir;
    const Variable *variable = formal->variable;
    uint64_t size =
        variable->space == SPACE_REG ? variable->vector * MAX(type_bits(variable->type), 8) / 8 : variable->size;
    return size <= 4 ? ir->i32 : size <= 8 ? ir->i64 : LLVMArrayType2(ir->i32, (size + 3) / 4);
}

static LLVMTypeRef *carrier_types(Lowering *lowering, const Symbols *formals)
{
    LLVMTypeRef *types = ARENA_ARRAY(lowering->arena, LLVMTypeRef, formals->count + 1);
    for (size_t i = 0; i < formals->count; i++)
        types[i] = carrier_type(lowering, formals->items[i]);
    return types;
}

/* With the one that reports an exit, where there is such. A single result is returned as it is, and more as a struct.
 */
static unsigned result_count(const Lowering *lowering, const Function *signature)
{
    return (unsigned)signature->results.count + lowering->globals->functions_report_exit;
}

LLVMTypeRef function_type(Lowering *lowering, const Function *signature)
{
    unsigned count = result_count(lowering, signature);
    LLVMTypeRef *results = carrier_types(lowering, &signature->results);
    results[signature->results.count] = lowering->ir->i1;
    LLVMTypeRef result = count == 0   ? lowering->ir->none
                         : count == 1 ? results[0]
                                      : LLVMStructTypeInContext(lowering->ir->context, results, count, false);
    return LLVMFunctionType(result, carrier_types(lowering, &signature->parameters),
                            (unsigned)signature->parameters.count, false);
}

static Operand operand_naming(Symbol *symbol)
{
    return (Operand){.kind = symbol->variable->space == SPACE_REG ? OPERAND_REGISTER : OPERAND_SYMBOL,
                     .symbol = symbol};
}

static bool is_parameter_variable(const Operand *operand)
{
    return operand->kind == OPERAND_SYMBOL && operand->symbol->kind == SYMBOL_VARIABLE &&
           operand->symbol->variable->space == SPACE_PARAM;
}

static Value parameter_memory(Lowering *lowering, const Operand *operand)
{
    Operand item = *operand, address = {.kind = OPERAND_ADDRESS, .items = &item, .count = 1};
    return address_pointer(lowering, &address, (Window){SPACE_PARAM});
}

/* Registers and literals pass through memory too, which SROA removes. Their parts have this type. */
static Type part_type(const Operand *operand, const Symbol *formal)
{
    bool has_own_type =
        operand->kind == OPERAND_REGISTER && (formal->variable->is_array || operand_part_count(operand) > 1);
    Type type = has_own_type ? operand->symbol->variable->type : formal->variable->type;
    return type == TYPE_PRED ? TYPE_B8 : type;
}

static Value pack(Lowering *lowering, const Operand *operand, const Symbol *formal)
{
    const Ir *ir = lowering->ir;
    LLVMTypeRef carrier = carrier_type(lowering, formal);
    if (formal->variable->is_unsized)
        return operand->kind == OPERAND_NONE ? ir_i32(ir, 0) : read_operand(lowering, operand, TYPE_U32);
    if (is_parameter_variable(operand))
        return ir_load(ir, carrier, parameter_memory(lowering, operand), operand->symbol->variable->alignment);
    Value memory = ir_variable(ir, carrier);
    Type type = part_type(operand, formal);
    ir_store(ir, LLVMConstNull(carrier), memory, 1);
    for (unsigned i = 0; i < operand_part_count(operand); i++) {
        Operand part = operand_part(operand, i);
        ir_store(ir, read_operand(lowering, &part, type), pointer_plus(ir, memory, i * type_bits(type) / 8), 1);
    }
    return ir_load(ir, carrier, memory, 1);
}

static void unpack(Lowering *lowering, const Operand *operand, const Symbol *formal, Value value)
{
    const Ir *ir = lowering->ir;
    if (is_parameter_variable(operand)) {
        ir_store(ir, value, parameter_memory(lowering, operand), 4);
        return;
    }
    Value memory = ir_variable(ir, LLVMTypeOf(value));
    Type type = part_type(operand, formal);
    ir_store(ir, value, memory, 1);
    for (unsigned i = 0; i < operand_part_count(operand); i++) {
        Operand part = operand_part(operand, i);
        Value pointer = pointer_plus(ir, memory, i * type_bits(type) / 8);
        write_operand(lowering, &part, ir_load(ir, llvm_type(lowering, type), pointer, 1), type);
    }
}

void receive_parameters(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    const Frame *frame = lowering->frame;
    const Symbols *formals = &frame->symbol->function->parameters;
    for (size_t i = 0; i < formals->count; i++) {
        Symbol *formal = formals->items[i];
        if (frame->kernel) {
            local_of(lowering, formal)->offset = frame->kernel_info->parameters[i].offset;
            local_of(lowering, formal)->is_kernel_parameter = true;
            continue;
        }
        Value argument = LLVMGetParam(ir_current_function(ir), (unsigned)i);
        Operand operand = operand_naming(formal);
        if (formal->variable->is_unsized)
            local_of(lowering, formal)->pointer = window_pointer(lowering, argument, (Window){SPACE_LOCAL});
        else
            unpack(lowering, &operand, formal, argument);
    }
    /* A function may leave its result unset; see unset.h. */
    VECTOR_EACH (result, frame->symbol->function->results) {
        if ((*result)->variable->space == SPACE_PARAM)
            ir_store(ir, LLVMConstNull(carrier_type(lowering, *result)), local_pointer(lowering, *result), 4);
    }
}

/* `values` has room for one more. */
static void return_values(Lowering *lowering, const Symbol *function, Value *values, bool has_exited)
{
    LLVMBuilderRef builder = lowering->ir->builder;
    unsigned count = function->kind == SYMBOL_KERNEL ? 0 : result_count(lowering, function->function);
    values[function->function->results.count] = ir_constant(lowering->ir->i1, has_exited);
    if (count == 0)
        LLVMBuildRetVoid(builder);
    else if (count == 1)
        LLVMBuildRet(builder, values[0]);
    else
        LLVMBuildAggregateRet(builder, values, count);
}

void return_results(Lowering *lowering)
{
    const Symbols *formals = &lowering->frame->symbol->function->results;
    Value *values = ARENA_ARRAY(lowering->arena, Value, formals->count + 1);
    for (size_t i = 0; i < formals->count; i++) {
        Operand operand = operand_naming(formals->items[i]);
        values[i] = pack(lowering, &operand, formals->items[i]);
    }
    return_values(lowering, lowering->frame->symbol, values, false);
}

void exit_thread(Lowering *lowering)
{
    if (!lowering->frame->kernel && !lowering->globals->functions_report_exit) {
        placeholder_call(lowering->ir, PLACEHOLDER_EXIT, NULL, 0);
        LLVMBuildUnreachable(lowering->ir->builder);
        return;
    }
    const Symbols *formals = &lowering->frame->symbol->function->results;
    Value *values = ARENA_ARRAY(lowering->arena, Value, formals->count + 1);
    for (size_t i = 0; i < formals->count; i++)
        values[i] = LLVMConstNull(carrier_type(lowering, formals->items[i]));
    return_values(lowering, lowering->frame->symbol, values, true);
}

void lower_ret(Lowering *lowering)
{
    take(lowering, "uni");
    return_results(lowering);
    start_dead_block(lowering);
}

/* From a function, a prototype, or the first entry of a list or table of targets. */
static const Function *signature_of(Lowering *lowering, const Operand *operand)
{
    const Symbol *symbol = operand->kind == OPERAND_SYMBOL ? operand->symbol : NULL;
    if (symbol && symbol->kind == SYMBOL_CALL_TARGETS && symbol->targets->count)
        symbol = symbol->targets->items[0];
    else if (symbol && symbol->kind == SYMBOL_VARIABLE && symbol->variable->relocations.count)
        symbol = symbol->variable->relocations.items[0].symbol;
    if (!symbol || (symbol->kind != SYMBOL_FUNCTION && symbol->kind != SYMBOL_PROTOTYPE))
        refuse(lowering, "it names no function or prototype");
    return symbol->function;
}

static Value result_of_call(Lowering *lowering, Value call, const Function *signature, unsigned index)
{
    return result_count(lowering, signature) == 1 ? call
                                                  : LLVMBuildExtractValue(lowering->ir->builder, call, index, "");
}

void lower_call(Lowering *lowering)
{
    static const Operand empty_list = {.kind = OPERAND_LIST};
    const Ir *ir = lowering->ir;
    take(lowering, "uni");
    unsigned next = 0;
    const Operand *results =
        operand_at(lowering, next)->kind == OPERAND_LIST ? operand_at(lowering, next++) : &empty_list;
    const Operand *target = operand_at(lowering, next++);
    const Operand *arguments =
        operand_at(lowering, next)->kind == OPERAND_LIST ? operand_at(lowering, next++) : &empty_list;
    bool is_direct = target->kind == OPERAND_SYMBOL;
    const Function *signature = signature_of(lowering, is_direct ? target : operand_at(lowering, next));

    unsigned count = (unsigned)signature->parameters.count;
    Value *values = ARENA_ARRAY(lowering->arena, Value, count);
    for (unsigned i = 0; i < count; i++) {
        Operand argument = operand_part(arguments, i);
        values[i] = pack(lowering, &argument, signature->parameters.items[i]);
    }
    Value callee = is_direct ? storage_of(lowering, target->symbol)->global
                             : window_pointer(lowering, read_wide_address(lowering, target), (Window){SPACE_GENERIC});
    Value call = LLVMBuildCall2(ir->builder, function_type(lowering, signature), callee, values, count, "");
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, ir_attribute(ir->context, "convergent", 0));
    if (lowering->globals->functions_report_exit) {
        LLVMBasicBlockRef goes_on =
            ir_if(ir, result_of_call(lowering, call, signature, (unsigned)signature->results.count));
        exit_thread(lowering);
        LLVMPositionBuilderAtEnd(ir->builder, goes_on);
    }
    for (unsigned i = 0; i < MIN(results->count, signature->results.count); i++)
        unpack(lowering, &results->items[i], signature->results.items[i], result_of_call(lowering, call, signature, i));
}

bool define_built_in(Lowering *lowering, const Symbol *symbol)
{
    static const struct {
        const char *name;
        Placeholder placeholder;
    } built_ins[] = {{"vprintf", PLACEHOLDER_VPRINTF},
                     {"__assertfail", PLACEHOLDER_ASSERTFAIL},
                     {"malloc", PLACEHOLDER_MALLOC},
                     {"free", PLACEHOLDER_FREE}};
    const Ir *ir = lowering->ir;
    size_t found = 0;
    while (found < COUNT_OF(built_ins) && !string_equal(symbol->name, built_ins[found].name))
        found++;
    if (found == COUNT_OF(built_ins))
        return false;

    /* A wrapper, since the function's address may have been taken. The linker has seen to its signature. */
    Value wrapper = storage_of(lowering, symbol)->global;
    Value placeholder = placeholder_declare(ir, built_ins[found].placeholder);
    unsigned count = LLVMCountParams(wrapper);
    Value *arguments = ARENA_ARRAY(lowering->arena, Value, count);
    LLVMGetParams(wrapper, arguments);
    ir_add_attribute(wrapper, "alwaysinline");
    LLVMPositionBuilderAtEnd(ir->builder, LLVMAppendBasicBlockInContext(ir->context, wrapper, ""));
    Value results[2] = {ir_call_function(ir, placeholder, arguments, count)};
    return_values(lowering, symbol, results, false);
    return true;
}
