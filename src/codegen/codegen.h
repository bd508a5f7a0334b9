/* What the code in the plugin shares: one job's context, and the steps from an LLVM module to bytes.
 *
 * A job runs under its arena's guard. The LLVM objects that it gets from here are disposed when it ends, however it
 * ends, so any code may leave with arena_fail or codegen_fail, as long as no frame of LLVM's lies in between. The steps
 * below leave in that way when they fail. */
#ifndef GPULINK_CODEGEN_CODEGEN_H
#define GPULINK_CODEGEN_CODEGEN_H

#include "base/reporter.h"
#include "jobs/job.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

typedef struct Codegen {
    const Job *job;
    Arena *arena;
    Reporter *reporter; /* LLVM's own errors are counted here too */
    gpulink_log *log;
    LLVMContextRef context;
    gpulink_status llvm_status; /* what an error from LLVM counts as at present */
    const char *llvm_file;      /* the input that it is about, or NULL */
    VECTOR(struct Cleanup) cleanups;
} Codegen;

/* One function a JobKind. It returns the output, in memory that lasts as long as the job; if it has reported an error,
 * the job fails with that error's status. */
Bytes job_compile_ptx(Codegen *codegen);
Bytes job_link_objects(Codegen *codegen);
Bytes job_compile_ir(Codegen *codegen);
Bytes job_read_ir(Codegen *codegen);
Bytes job_map_kernels(Codegen *codegen);
Bytes job_embed(Codegen *codegen);
Bytes job_wrap(Codegen *codegen);
Bytes job_assemble(Codegen *codegen);
Bytes job_disassemble(Codegen *codegen);

/* ---- The job ---- */

/* `fallback` for an option that is absent; if that is NULL too, the job fails. */
const char *codegen_option(Codegen *codegen, const char *name, const char *fallback);

/* The lines of an option's value; none if it is absent. */
typedef VECTOR(const char *) OptionList;
OptionList codegen_option_list(Codegen *codegen, const char *name);

/* "22.1.8" */
const char *codegen_llvm_version(Codegen *codegen);

/* Ends the job unless it has at least that many inputs. */
const JobInput *codegen_inputs(Codegen *codegen, size_t count);

/* Reports an error that has no place, and ends the job. */
__attribute__((noreturn)) void codegen_fail(Codegen *codegen, gpulink_status status, const char *format, ...)
    PRINTF_LIKE(3);

/* The same, for an error in a named input. */
__attribute__((noreturn)) void codegen_fail_in(Codegen *codegen, gpulink_status status, const char *file,
                                               const char *format, ...) PRINTF_LIKE(4);

/* Ends the job if an error has been reported. */
void codegen_stop_on_error(Codegen *codegen);

/* Calls release(object) when the job ends, the latest first. */
void codegen_defer(Codegen *codegen, void (*release)(void *object), void *object);

/* Has a string that LLVM returned disposed when the job ends. NULL gives "". */
const char *codegen_keep_message(Codegen *codegen, char *message);

/* An empty buffer that is freed when the job ends. codegen_buffer_bytes ends the job if the buffer has failed. */
Buffer *codegen_buffer(Codegen *codegen);
Bytes codegen_buffer_bytes(Codegen *codegen, const Buffer *buffer);

/* ---- Target machines ---- */

/* Once in a process, before the first job. */
void codegen_register_targets(void);

typedef struct MachineSpec {
    const char *triple;
    const char *processor; /* "gfx1100", "x86-64-v3", "sm_90" */
    const char *features;  /* "+xnack,-sramecc"; may be NULL */
    LLVMCodeGenOptLevel level;
    bool has_short_pointers; /* on NVPTX: 32 bits in the shared, constant and local spaces */
} MachineSpec;

/* The triple, processor and features of a target such as "gfx90a:xnack-", at LLVMCodeGenLevelDefault. */
MachineSpec codegen_machine_spec(Codegen *codegen, const char *target);

/* Position-independent. The job has it to itself, and later jobs reuse it. A processor that LLVM does not know fails
 * the job. */
LLVMTargetMachineRef codegen_machine(Codegen *codegen, MachineSpec spec);

/* ---- Modules ---- */

/* With the machine's triple and data layout. */
LLVMModuleRef codegen_module(Codegen *codegen, const char *name, LLVMTargetMachineRef machine);
void codegen_set_machine(LLVMModuleRef module, LLVMTargetMachineRef machine);
LLVMModuleRef codegen_clone_module(Codegen *codegen, LLVMModuleRef module);
LLVMBuilderRef codegen_builder(Codegen *codegen);

/* Reads bitcode or text. With `lazily`, function bodies are read only when they are linked in. */
LLVMModuleRef codegen_parse_module(Codegen *codegen, JobInput input, bool lazily);

/* These use `source` up. A library gives only what `destination` refers to; the third makes that internal. */
void codegen_link_modules(Codegen *codegen, LLVMModuleRef destination, LLVMModuleRef source);
void codegen_link_library(Codegen *codegen, LLVMModuleRef destination, LLVMModuleRef source);
void codegen_link_needed(Codegen *codegen, LLVMModuleRef destination, LLVMModuleRef source);

/* Puts bytes into a section of the module's object, where no pass or linker drops them. */
void codegen_add_section(Codegen *codegen, LLVMModuleRef module, const char *section, Bytes bytes, unsigned alignment);

/* What LLVM's verifier says of a module; NULL if it is valid. */
const char *codegen_find_fault(Codegen *codegen, LLVMModuleRef module);

/* For modules that gpulink built: a fault is reported as its own, with GPULINK_ERROR_COMPILER. */
void codegen_verify(Codegen *codegen, LLVMModuleRef module);

/* `pipeline` is as for `opt -passes=`. */
void codegen_run_passes(Codegen *codegen, LLVMModuleRef module, LLVMTargetMachineRef machine, const char *pipeline);
void codegen_run_function_passes(Codegen *codegen, LLVMValueRef function, LLVMTargetMachineRef machine,
                                 const char *pipeline);

/* ---- Output ---- */

typedef enum Emit { EMIT_IMAGE, EMIT_OBJECT, EMIT_ASSEMBLY, EMIT_LLVM_TEXT, EMIT_LLVM_BITCODE, EMIT_NOTHING } Emit;

/* What the option "emit" asks for. */
Emit codegen_emit_option(Codegen *codegen);

/* EMIT_IMAGE is the object put through codegen_link_objects. */
Bytes codegen_emit(Codegen *codegen, LLVMModuleRef module, LLVMTargetMachineRef machine, Emit emit);

/* LLD, in memory: relocatable objects into a shared object, which for AMDGPU is an hsaco. An undefined symbol is an
 * error for AMDGPU; a CPU image may leave symbols to its loader. */
Bytes codegen_link_objects(Codegen *codegen, const JobInput *inputs, size_t count);

#endif
