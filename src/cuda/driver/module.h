/* Modules, libraries and their functions. */
#ifndef GPULINK_CUDA_DRIVER_MODULE_H
#define GPULINK_CUDA_DRIVER_MODULE_H

#include "cuda/driver/jit.h"

/* What cuFuncSetAttribute can change. */
typedef struct FunctionSettings {
    bool is_set[CU_FUNC_ATTRIBUTE_MAX];
    int values[CU_FUNC_ATTRIBUTE_MAX];
} FunctionSettings;

/* A CUfunction has a module. A CUkernel has a library instead, and stands for that function in each context. */
typedef struct Function {
    Handle handle;
    struct Module *module;
    struct Library *library;
    char *name;
    _Atomic(gpulink_kernel *) kernel; /* NULL until it is compiled */
    FunctionSettings settings;
} Function;

/* In the order of their names. */
typedef struct Functions {
    Function *items;
    size_t count;
} Functions;

typedef struct Module {
    Handle handle;
    LIST_ENTRY(Module) link;
    Context *context;
    gpulink_module *loaded;
    struct Library *library; /* that it was loaded for, or NULL */
    LIST_ENTRY(Module) library_link;
    Allocations variables; /* whose addresses the program has */
    Functions functions;
} Module;

typedef struct Library {
    Handle handle;
    Buffer code;
    char *name;
    CodeOptions options;
    Functions kernels;
    pthread_mutex_t lock; /* of the list; held while a module is loaded */
    LIST_HEAD(, Module) modules;
} Library;

/* `name` is for diagnostics. */
CUresult module_create(Context *context, Bytes code, const char *name, const CodeOptions *options, Module **created);
void modules_end_library(Library *library);

/* The library's module in a context, which is loaded if need be. */
CUresult library_module_in(Library *library, Context *context, Module **module);
void library_forget_module(Module *module);

/* Lists a module's kernels, as its functions or as its library's. */
CUresult functions_create(Functions *functions, gpulink_module *loaded, Module *module, Library *library);
void functions_free(Functions *functions);
CUresult functions_find(const Functions *functions, const char *name, Function **function);
CUresult functions_list(const Functions *functions, Function **list, unsigned capacity);

/* Takes a CUfunction or a CUkernel, and gives the compiled function. A CUkernel's is that of `context`, for which NULL
 * means context_any. */
CUresult function_resolve(Function *given, Context *context, Function **resolved);

/* Of a resolved function. */
int function_attribute_value(const Function *function, CUfunction_attribute attribute);

#endif
