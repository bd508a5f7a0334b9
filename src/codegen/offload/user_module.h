/* Modules of LLVM IR that another compiler wrote: what they are for, what they hold, and how each family is compiled.
 */
#ifndef GPULINK_CODEGEN_OFFLOAD_USER_MODULE_H
#define GPULINK_CODEGEN_OFFLOAD_USER_MODULE_H

#include "base/map.h"
#include "codegen/codegen.h"
#include "codegen/llvm/ir.h"
#include "container/description.h"

#define FOR_EACH_FUNCTION(function, module)                                                                            \
    for (Value function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function))
#define FOR_EACH_VARIABLE(variable, module)                                                                            \
    for (Value variable = LLVMGetFirstGlobal(module); variable; variable = LLVMGetNextGlobal(variable))

typedef enum Family { FAMILY_UNSTATED, FAMILY_NVPTX, FAMILY_AMDGCN, FAMILY_HOST, FAMILY_OTHER } Family;

/* By its triple, or without one by its kernels. */
Family user_module_family(LLVMModuleRef module);
Family family_of_target(const char *target);

/* Of a host module: LLVM's name for the oldest processor of its architecture. NULL unless it is for Linux on x86-64 or
 * AArch64, whichever this machine is. */
const char *user_module_host_processor(LLVMModuleRef module);

/* codegen_parse_module, which also takes the text of a newer LLVM, or says that it looks newer. */
LLVMModuleRef user_module_parse(Codegen *codegen, JobInput input, bool lazily);

/* Reads all of a module and has LLVM verify it. */
LLVMModuleRef user_module_read(Codegen *codegen, JobInput input);
void user_module_verify(Codegen *codegen, LLVMModuleRef module, const char *name);

/* The target that its functions name, such as "gfx90a" or "cpu"; "" if they name none. */
const char *user_module_target(Codegen *codegen, LLVMModuleRef module);

/* Whether nvptx64 IR has pointers of 32 bits to shared memory, as Triton's has. */
bool user_module_has_short_pointers(LLVMModuleRef module);

/* Fails if the module keeps a type in memory that `layout` would lay out otherwise than its own. */
void user_module_check_layout(Codegen *codegen, LLVMModuleRef module, const char *name, LLVMTargetDataRef layout);

/* Functions, variables and aliases. */
typedef VECTOR(Value) Globals;
Globals user_module_globals(Codegen *codegen, LLVMModuleRef module);

/* NULL if the module has nothing of that name. */
Value user_module_find(LLVMModuleRef module, const char *name);

const char *global_name(Value global);
bool global_is_local(Value global);

/* A definition that must stay even if nothing in its module uses it. */
bool global_is_exported(Value global);

/* "" if the function has no such attribute. */
const char *function_text_attribute(Codegen *codegen, Value function, const char *name);

/* The instructions that call a function directly, and the name of the function that holds one. */
typedef VECTOR(Value) Calls;
Calls function_calls(Codegen *codegen, Value function);
const char *caller_name(Value call);

/* The host has no calling convention for kernels: there it is any exported function that returns nothing. */
bool function_is_kernel(Value function, Family family);

/* The type of a parameter's value; for one that is `byval` or `byref`, of what it points at. */
typedef struct ParameterShape {
    LLVMTypeRef type;
    unsigned alignment;
    bool is_indirect;
} ParameterShape;

ParameterShape parameter_shape(Value function, unsigned index);

/* With its parameters laid out as in CUDA. */
gpulink_kernel_info describe_kernel(Codegen *codegen, Value function);
Description user_module_describe(Codegen *codegen, LLVMModuleRef module);

/* Makes internal every definition but kernels, and the names in `kept`. Variables stay if they are exported. */
void user_module_internalize(Codegen *codegen, LLVMModuleRef module, const Map *kept);

/* The machine and the passes for the job's option "optimize". */
MachineSpec user_module_machine_spec(Codegen *codegen, const char *target);
void user_module_optimize(Codegen *codegen, LLVMModuleRef module, LLVMTargetMachineRef machine);

/* Ends the job if the module calls an intrinsic that LLVM does not know. */
void user_module_check_intrinsics(Codegen *codegen, LLVMModuleRef module);

/* For nvptx64 IR; see container/constructors.h. */
void constructors_to_kernels(Codegen *codegen, LLVMModuleRef module);

/* These compile a linked module for the job's target. `kept` is as above. The first always gives PTX. */
Bytes nvptx_compile_module(Codegen *codegen, LLVMModuleRef module, const Map *kept);
Bytes amdgcn_compile_module(Codegen *codegen, LLVMModuleRef module, const Map *kept);
Bytes host_compile_module(Codegen *codegen, LLVMModuleRef module);

#endif
