/* What LLVM's C API lacks. Strings that these return are for LLVMDisposeMessage. */
#ifndef GPULINK_CODEGEN_LLVM_EXTRAS_H
#define GPULINK_CODEGEN_LLVM_EXTRAS_H

#include "base/common.h"

#include <llvm-c/TargetMachine.h>

/* After the first, which is called once, a fatal error of LLVM's or LLD's no longer ends the process: it is logged and
 * the second returns false. */
void llvm_catch_fatal_errors(void);
bool llvm_run_until_fatal_error(void (*body)(void *context), void *context, gpulink_log *log);

bool llvm_knows_processor(LLVMTargetRef target, const char *triple, const char *processor);

/* One of LLVM's Boolean command-line options, which hold for the whole process. */
void llvm_set_flag(const char *name, bool value);

/* Constructors go to .init_array instead of .ctors, which only GNU ld still converts. */
void llvm_use_init_array(LLVMTargetMachineRef machine);

/* Gives one variable the large code model. */
void llvm_allow_far_address(LLVMValueRef variable);

/* "LLVM22.1.8"; NULL for anything but bitcode that names its producer. */
char *llvm_bitcode_producer(Bytes bytes);

/* Reads bitcode or text, and logs an error with its line and column. */
gpulink_status llvm_parse_module(LLVMContextRef context, const char *name, Bytes bytes, bool lazily, gpulink_log *log,
                                 LLVMModuleRef *module);

/* Reads the rest of a lazy module. Returns NULL, or what is wrong. */
char *llvm_materialize(LLVMModuleRef module);

/* Drops debug information that is outdated or broken, which is no reason to refuse a module. */
void llvm_strip_unusable_debug_info(LLVMModuleRef module);

/* Turns a function or a variable into a declaration. */
void llvm_drop_definition(LLVMValueRef global);

/* Each adds a function with the same type and attributes to the module; the first with the same body too. */
LLVMValueRef llvm_clone_function(LLVMValueRef function);
LLVMValueRef llvm_declare_like(LLVMValueRef function);

/* LLVMLinkModules2 for a library: only what `destination` refers to. The second makes that internal. */
LLVMBool llvm_link_library(LLVMModuleRef destination, LLVMModuleRef source);
LLVMBool llvm_link_needed(LLVMModuleRef destination, LLVMModuleRef source);

/* A private constant that is listed in llvm.compiler.used. */
LLVMValueRef llvm_add_retained_global(LLVMModuleRef module, LLVMValueRef contents);

#endif
