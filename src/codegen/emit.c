/* From a module to bytes, and from objects to an image. */
#include "codegen/codegen.h"
#include "codegen/lld.h"
#include "container/elf.h"

#include <llvm-c/BitWriter.h>

Emit codegen_emit_option(Codegen *codegen)
{
    static const char *const names[] = {[EMIT_IMAGE] = "image",
                                        [EMIT_OBJECT] = "object",
                                        [EMIT_ASSEMBLY] = "asm",
                                        [EMIT_LLVM_TEXT] = "llvm",
                                        [EMIT_LLVM_BITCODE] = "bitcode"};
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
    case EMIT_IMAGE: break;
    }
    JobInput object = {NULL, generate(codegen, module, machine, LLVMObjectFile)};
    return codegen_link_objects(codegen, &object, 1);
}

/* LLD would read anything that is not ELF as a linker script. */
static uint16_t check_object(Codegen *codegen, JobInput object)
{
    ElfFile elf;
    if (!elf_open(object.bytes, &elf) || elf.header.e_type != ET_REL)
        codegen_fail_in(codegen, GPULINK_ERROR_FORMAT, object.name, "this is not a relocatable object, or is damaged");
    return elf.header.e_machine;
}

Bytes codegen_link_objects(Codegen *codegen, const JobInput *objects, size_t count)
{
    LldInput *inputs = ARENA_ARRAY(codegen->arena, LldInput, count);
    bool is_amd = false;
    for (size_t i = 0; i < count; i++) {
        is_amd |= check_object(codegen, objects[i]) == EM_AMDGPU;
        inputs[i].name = objects[i].name ? objects[i].name : arena_printf(codegen->arena, "object %zu", i + 1);
        inputs[i].bytes = objects[i].bytes;
    }
    static const char *const amd_flags[] = {"--no-undefined", NULL};
    static const char *const cpu_flags[] = {"-Bsymbolic", "--eh-frame-hdr", "--hash-style=both", NULL};
    Buffer *image = codegen_buffer(codegen), *messages = codegen_buffer(codegen);
    bool is_linked = lld_link(inputs, count, is_amd ? amd_flags : cpu_flags, image, messages);
    Bytes bytes = codegen_buffer_bytes(codegen, image);
    while (messages->size && messages->data[messages->size - 1] == '\n')
        buffer_truncate(messages, messages->size - 1);
    if (!is_linked)
        codegen_fail(codegen, GPULINK_ERROR_LINK, "%s", buffer_text(messages));
    if (messages->size)
        report_warning(codegen->reporter, NULL, "%s", buffer_text(messages));
    return bytes;
}

Bytes job_link_objects(Codegen *codegen)
{
    return codegen_link_objects(codegen, codegen->job->inputs, codegen->job->input_count);
}
