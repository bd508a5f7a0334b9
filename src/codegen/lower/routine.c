#include "codegen/lower/routine.h"

#include "codegen/llvm/extras.h"
#include "codegen/lower/bits.h"
#include "codegen/lower/marks.h"
#include "codegen/lower/symbols.h"

#include <llvm-c/BitReader.h>

static const uint8_t bitcode[] = {
#include "routines_bitcode.inc"
};

static const struct {
    const char *name;
    size_t argument_bytes;
} routines[] = {
#define X(id, function, Arguments) {ROUTINE_PREFIX #function, sizeof(Arguments)},
    ROUTINES(X)
#undef X
};

void set_argument(const Ir *ir, RoutineArguments *arguments, size_t offset, size_t size, Value value)
{
    if (LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMPointerTypeKind)
        value = ir_from_pointer(ir, value, ir->i32);
    value = ir_resize(ir, value, ir_integer_type(ir, 8 * size), false);
    for (unsigned i = 0; i < size / 4; i++)
        arguments->words[offset / 4 + i] = bits_part(ir, value, i, 32);
}

/* All calls in a function share one variable. Returns its generic address. */
static Value store_arguments(Lowering *lowering, const RoutineArguments *arguments, size_t size)
{
    const Ir *ir = lowering->ir;
    Value *variable = &lowering->frame->routine_arguments;
    if (!*variable) {
        *variable = ir_variable(ir, LLVMArrayType2(ir->i64, howmany(COUNT_OF(arguments->words), 2)));
        LLVMSetAlignment(*variable, 8);
    }
    mark(ir, MARK_INTERNAL, NULL, NULL);
    for (unsigned i = 0; i < size / 4; i++) {
        Value word = i == 0 ? ir_i32(ir, lowering->line) : arguments->words[i] ? arguments->words[i] : ir_i32(ir, 0);
        ir_store(ir, word, pointer_plus(ir, *variable, 4 * (int64_t)i), 4);
    }
    mark(ir, MARK_END, NULL, NULL);
    Value generic = LLVMBuildAddrSpaceCast(ir->builder, *variable, ir_pointer_type(ir, ADDRESS_GENERIC), "");
    return ir_from_pointer(ir, generic, ir->i64);
}

Value call_routine(Lowering *lowering, Routine routine, const RoutineArguments *arguments)
{
    const Ir *ir = lowering->ir;
    Value address = store_arguments(lowering, arguments, routines[routine].argument_bytes);
    if (lowering->machine->processor == PROCESSOR_CPU && !marks_are_requested(ir))
        return placeholder_call(ir, PLACEHOLDER_ROUTINE, VALUES(ir_i32(ir, routine), address));
    Value result = ir_call(ir, routines[routine].name, ir->i32, VALUES(address));
    LLVMBasicBlockRef after = ir_if(ir, ir_compare_with(ir, LLVMIntSLT, result, 0));
    placeholder_call(ir, PLACEHOLDER_TRAP, VALUES(ir_i32(ir, lowering->line)));
    ir_continue_in(ir, after);
    return result;
}

static bool calls_routines(LLVMModuleRef module)
{
    for (size_t i = 0; i < COUNT_OF(routines); i++) {
        if (LLVMGetNamedFunction(module, routines[i].name))
            return true;
    }
    return false;
}

void define_routines(Lowering *lowering)
{
    const Ir *ir = lowering->ir;
    if (!calls_routines(ir->module))
        return;
    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRange((const char *)bitcode, sizeof bitcode, "", false);
    LLVMModuleRef library;
    bool failed = LLVMParseBitcodeInContext2(ir->context, buffer, &library);
    LLVMDisposeMemoryBuffer(buffer);
    if (!failed) {
        LLVMSetTarget(library, LLVMGetTarget(ir->module));
        LLVMSetDataLayout(library, LLVMGetDataLayoutStr(ir->module));
        failed = llvm_link_needed(ir->module, library);
    }
    if (failed)
        report_error(lowering->reporter, GPULINK_ERROR_COMPILER, lowering->place,
                     "gpulink cannot link its own routines; please report this");
}
