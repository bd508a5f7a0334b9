/* Turns the lists llvm.global_ctors and llvm.global_dtors into the kernels of container/constructors.h. */
#include "container/constructors.h"
#include "codegen/offload/user_module.h"

#include <stdlib.h>

typedef struct Constructor {
    Value function;
    uint64_t priority;
    size_t place;
} Constructor;

static int compare_constructors(const void *left, const void *right)
{
    const Constructor *a = left, *b = right;
    if (a->priority != b->priority)
        return a->priority < b->priority ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

/* An entry of the list holds a priority, a function, and a variable that only a linker of objects heeds. */
static void turn_into_kernel(Codegen *codegen, const Ir *ir, const char *list_name, const char *kernel_name,
                             bool is_backwards)
{
    Value list = LLVMGetNamedGlobal(ir->module, list_name), entries = list ? LLVMGetInitializer(list) : NULL;
    VECTOR(Constructor) calls = {0};
    for (Value entry; entries && (entry = LLVMGetAggregateElement(entries, (unsigned)calls.count));) {
        Value priority = LLVMIsAConstantInt(LLVMGetAggregateElement(entry, 0));
        Value function = LLVMGetAggregateElement(entry, 1);
        if (!priority || LLVMIsNull(function))
            break;
        Constructor constructor = {function, LLVMConstIntGetZExtValue(priority), calls.count};
        VECTOR_PUSH(codegen->arena, calls, constructor);
    }
    if (!calls.count)
        return;
    qsort(calls.items, calls.count, sizeof *calls.items, compare_constructors);
    LLVMTypeRef type = LLVMFunctionType(ir->none, NULL, 0, false);
    Value kernel = LLVMAddFunction(ir->module, kernel_name, type);
    LLVMSetFunctionCallConv(kernel, LLVMPTXKernelCallConv);
    LLVMPositionBuilderAtEnd(ir->builder, LLVMAppendBasicBlockInContext(ir->context, kernel, ""));
    for (size_t i = 0; i < calls.count; i++) {
        Value function = calls.items[is_backwards ? calls.count - 1 - i : i].function;
        Value call = LLVMBuildCall2(ir->builder, type, function, NULL, 0, "");
        if (LLVMIsAFunction(function))
            LLVMSetInstructionCallConv(call, LLVMGetFunctionCallConv(function));
    }
    LLVMBuildRetVoid(ir->builder);
    LLVMDeleteGlobal(list);
}

void constructors_to_kernels(Codegen *codegen, LLVMModuleRef module)
{
    Ir ir = ir_open(module, codegen_builder(codegen));
    turn_into_kernel(codegen, &ir, "llvm.global_ctors", CONSTRUCTORS_KERNEL, false);
    turn_into_kernel(codegen, &ir, "llvm.global_dtors", DESTRUCTORS_KERNEL, true);
}
