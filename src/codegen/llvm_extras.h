/* What LLVM's C API lacks. Strings that these return are for LLVMDisposeMessage. */
#ifndef GPULINK_CODEGEN_LLVM_EXTRAS_H
#define GPULINK_CODEGEN_LLVM_EXTRAS_H

#include "base/common.h"

#include <llvm-c/TargetMachine.h>

bool llvm_knows_processor(LLVMTargetRef target, const char *triple, const char *processor);

/* Constructors go to .init_array instead of .ctors, which only GNU ld still converts. */
void llvm_use_init_array(LLVMTargetMachineRef machine);

/* "LLVM22.1.8"; NULL for anything but bitcode that names its producer. */
char *llvm_bitcode_producer(Bytes bytes);

/* Reads bitcode or text, and logs an error with its line and column. */
gpulink_status llvm_parse_module(LLVMContextRef context, const char *name, Bytes bytes, bool lazily, gpulink_log *log,
                                 LLVMModuleRef *module);

/* LLVMLinkModules2 for a library: only what `destination` refers to, made internal. */
LLVMBool llvm_link_needed(LLVMModuleRef destination, LLVMModuleRef source);

/* A private constant that is listed in llvm.used. */
LLVMValueRef llvm_add_retained_global(LLVMModuleRef module, LLVMValueRef contents);

#endif
