/* From a module to bytes. */
#include "codegen/backends.h"
#include "codegen/codegen.h"
#include "target/cpu_level.h"

#include <llvm-c/BitWriter.h>

Emit codegen_emit_option(Codegen *codegen)
{
    static const char *const names[] = {[EMIT_IMAGE] = "image",          [EMIT_OBJECT] = "object",
                                        [EMIT_ASSEMBLY] = "asm",         [EMIT_LLVM_TEXT] = "llvm",
                                        [EMIT_LLVM_BITCODE] = "bitcode", [EMIT_NOTHING] = "nothing"};
    const char *name = codegen_option(codegen, "emit", names[EMIT_IMAGE]);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (string_equal(name, names[i]))
            return (Emit)i;
    }
    codegen_fail(codegen, GPULINK_ERROR_USAGE, "cannot emit '%s'", name);
}

static void release_memory_buffer(void *buffer)
{
    LLVMDisposeMemoryBuffer(buffer);
}

static Bytes keep_memory_buffer(Codegen *codegen, LLVMMemoryBufferRef buffer)
{
    codegen_defer(codegen, release_memory_buffer, buffer);
    return (Bytes){(const uint8_t *)LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

static Bytes generate(Codegen *codegen, LLVMModuleRef module, LLVMTargetMachineRef machine, LLVMCodeGenFileType type)
{
    char *message = NULL;
    LLVMMemoryBufferRef buffer;
    if (string_starts_with(LLVMGetTarget(module), "amdgcn"))
        amdgpu_avoid_llvm_faults(codegen, module, machine);
    if (cpu_is_host_triple(LLVMGetTarget(module)))
        cpu_avoid_llvm_faults(codegen, module);
    bool failed = LLVMTargetMachineEmitToMemoryBuffer(machine, module, type, &message, &buffer);
    Bytes bytes = keep_memory_buffer(codegen, buffer);
    if (failed)
        codegen_fail(codegen, GPULINK_ERROR_COMPILER, "%s", codegen_keep_message(codegen, message));
    codegen_stop_on_error(codegen); /* after an error LLVM goes on, and reports success */
    return bytes;
}

Bytes codegen_emit(Codegen *codegen, LLVMModuleRef module, LLVMTargetMachineRef machine, Emit emit)
{
    codegen_stop_on_error(codegen);
    switch (emit) {
    case EMIT_LLVM_TEXT: return bytes_of_string(codegen_keep_message(codegen, LLVMPrintModuleToString(module)));
    case EMIT_LLVM_BITCODE: return keep_memory_buffer(codegen, LLVMWriteBitcodeToMemoryBuffer(module));
    case EMIT_ASSEMBLY: return generate(codegen, module, machine, LLVMAssemblyFile);
    case EMIT_OBJECT: return generate(codegen, module, machine, LLVMObjectFile);
    case EMIT_NOTHING: return (Bytes){0};
    case EMIT_IMAGE: break;
    }
    JobInput object = {NULL, generate(codegen, module, machine, LLVMObjectFile)};
    return codegen_link_objects(codegen, &object, 1);
}
