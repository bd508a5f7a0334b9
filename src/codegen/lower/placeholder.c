/* Declares and recognises the calls that back ends resolve. */
#include "codegen/lower/lowered.h"

typedef enum Effect { PURE, ORDERED, CONVERGENT, BARRIER, FINAL, MEMORY } Effect;

static const struct {
    const char *name, *result, *parameters;
    Effect effect;
} placeholders[] = {
#define X(id, name, result, parameters, effect) {"gpulink." name, result, parameters, effect},
    PLACEHOLDERS(X)
#undef X
};

static LLVMTypeRef type_of_letter(const Ir *ir, char letter)
{
    switch (letter) {
    case 'b': return ir->i1;
    case 'w': return ir->i32;
    case 'x': return ir->i64;
    case 'p': return ir_pointer_type(ir, ADDRESS_GENERIC);
    case 'c': return ir_pointer_type(ir, ADDRESS_CONSTANT);
    default: return ir->none;
    }
}

static void touch_only_hidden_memory(const Ir *ir, Value function)
{
    enum { INACCESSIBLE_READ_WRITE = 3 << 2 }; /* llvm::MemoryEffects: two bits a location, and this is the second */
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            ir_attribute(ir->context, "memory", INACCESSIBLE_READ_WRITE));
}

static void describe_effect(const Ir *ir, Value function, Effect effect)
{
    ir_add_attribute(function, "nounwind");
    ir_add_attribute(function, "nocallback");
    ir_add_attribute(function, effect == FINAL ? "noreturn" : "willreturn");
    if (effect == PURE) {
        ir_add_attribute(function, "memory");
        ir_add_attribute(function, "speculatable");
    }
    if (effect == ORDERED || effect == CONVERGENT)
        touch_only_hidden_memory(ir, function);
    if (effect == CONVERGENT || effect == BARRIER)
        ir_add_attribute(function, "convergent");
}

static Value declare(const Ir *ir, Placeholder placeholder)
{
    LLVMTypeRef parameters[8];
    unsigned count = 0;
    for (const char *letter = placeholders[placeholder].parameters; *letter; letter++)
        parameters[count++] = type_of_letter(ir, *letter);
    LLVMTypeRef result = type_of_letter(ir, *placeholders[placeholder].result);
    Value function =
        LLVMAddFunction(ir->module, placeholders[placeholder].name, LLVMFunctionType(result, parameters, count, false));
    describe_effect(ir, function, placeholders[placeholder].effect);
    return function;
}

Value placeholder_function(LLVMModuleRef module, Placeholder placeholder)
{
    return LLVMGetNamedFunction(module, placeholders[placeholder].name);
}

Value placeholder_declare(const Ir *ir, Placeholder placeholder)
{
    Value function = placeholder_function(ir->module, placeholder);
    return function ? function : declare(ir, placeholder);
}

Value placeholder_call(const Ir *ir, Placeholder placeholder, Value *arguments, unsigned count)
{
    return ir_call_function(ir, placeholder_declare(ir, placeholder), arguments, count);
}

Value placeholder_special(const Ir *ir, Special special)
{
    return placeholder_call(ir, PLACEHOLDER_SPECIAL, VALUES(ir_i32(ir, special)));
}

Placeholder placeholder_called_by(Value instruction)
{
    if (!LLVMIsACallInst(instruction))
        return PLACEHOLDER_NONE;
    size_t length;
    const char *name = LLVMGetValueName2(LLVMGetCalledValue(instruction), &length);
    Placeholder placeholder = 0;
    while (placeholder < PLACEHOLDER_NONE && !string_equal(name, placeholders[placeholder].name))
        placeholder++;
    return placeholder;
}
