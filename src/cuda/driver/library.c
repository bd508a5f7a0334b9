/* cuLibrary*. A library keeps its code, and is a module in each context that uses it. */
#include "cuda/driver/memory.h"
#include "cuda/driver/module.h"

#include <stdlib.h>

static CUresult load_module(Library *library, Context *context, Module **module)
{
    TRY(module_create(context, buffer_bytes(&library->code), library->name, &library->options, module));
    (*module)->library = library;
    LIST_INSERT_HEAD(&library->modules, *module, library_link);
    return CUDA_SUCCESS;
}

CUresult library_module_in(Library *library, Context *context, Module **module)
{
    Module *found;
    pthread_mutex_lock(&library->lock);
    LIST_FOREACH (found, &library->modules, library_link) {
        if (found->context == context)
            break;
    }
    CUresult result = found ? CUDA_SUCCESS : load_module(library, context, &found);
    pthread_mutex_unlock(&library->lock);
    if (!result)
        *module = found;
    return result;
}

void library_forget_module(Module *module)
{
    if (!module->library)
        return;
    pthread_mutex_lock(&module->library->lock);
    LIST_REMOVE(module, library_link);
    pthread_mutex_unlock(&module->library->lock);
}

static void destroy(Library *library)
{
    modules_end_library(library);
    functions_free(&library->kernels);
    buffer_free(&library->code);
    free(library->name);
    pthread_mutex_destroy(&library->lock);
    handle_delete(library);
}

/* From the file `name` if there is no image. */
static CUresult fill(Library *library, const void *image, const char *name)
{
    Context *context;
    Module *module;
    if (image) {
        Bytes code = code_measure(image);
        buffer_append(&library->code, code.data, code.size);
    } else {
        TRY(code_read_file(name, &library->code));
    }
    if (library->code.failed || !(library->name = strdup(name)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    TRY(context_any(&context));
    TRY(library_module_in(library, context, &module));
    return functions_create(&library->kernels, module->loaded, NULL, library);
}

static CUresult create(CUlibrary *created, const void *image, const char *name, const CodeOptions *options)
{
    Library *library = handle_new(sizeof *library, HANDLE_LIBRARY);
    if (!library)
        return CUDA_ERROR_OUT_OF_MEMORY;
    pthread_mutex_init(&library->lock, NULL);
    library->options = *options;
    CUresult result = fill(library, image, name);
    if (result)
        destroy(library);
    else
        *created = library;
    return result;
}

static CUresult load(CUlibrary *library, const void *image, const char *name, CUjit_option *options, void **values,
                     unsigned count)
{
    Jit jit;
    TRY(jit_parse(&jit, count, options, values));
    jit_begin(&jit);
    CUresult result = jit_end(&jit, create(library, image, name, &jit.code));
    jit_free(&jit);
    return result;
}

/* Both of a library's own options are hints. */
static CUresult check_hints(const CUlibraryOption *hints, void **values, unsigned count)
{
    REQUIRE(count == 0 || (hints && values));
    for (unsigned i = 0; i < count; i++)
        REQUIRE(hints[i] < CU_LIBRARY_NUM_OPTIONS);
    return CUDA_SUCCESS;
}

CUresult library_load_data(CUlibrary *library, const void *image, CUjit_option *options, void **values, unsigned count,
                           CUlibraryOption *hints, void **hint_values, unsigned hint_count)
{
    REQUIRE(library && image);
    TRY(check_hints(hints, hint_values, hint_count));
    return load(library, image, "library", options, values, count);
}

CUresult library_load_file(CUlibrary *library, const char *path, CUjit_option *options, void **values, unsigned count,
                           CUlibraryOption *hints, void **hint_values, unsigned hint_count)
{
    REQUIRE(library && path);
    TRY(check_hints(hints, hint_values, hint_count));
    return load(library, NULL, path, options, values, count);
}

CUresult library_unload(CUlibrary library)
{
    TRY(handle_check(library, HANDLE_LIBRARY));
    destroy(library);
    return CUDA_SUCCESS;
}

CUresult library_kernel(CUkernel *kernel, CUlibrary library, const char *name)
{
    REQUIRE(kernel);
    TRY(handle_check(library, HANDLE_LIBRARY));
    return functions_find(&library->kernels, name, kernel);
}

CUresult library_kernel_count(unsigned *count, CUlibrary library)
{
    REQUIRE(count);
    TRY(handle_check(library, HANDLE_LIBRARY));
    *count = (unsigned)library->kernels.count;
    return CUDA_SUCCESS;
}

CUresult library_kernels(CUkernel *kernels, unsigned capacity, CUlibrary library)
{
    TRY(handle_check(library, HANDLE_LIBRARY));
    return functions_list(&library->kernels, kernels, capacity);
}

CUresult library_module(CUmodule *module, CUlibrary library)
{
    REQUIRE(module);
    TRY(handle_check(library, HANDLE_LIBRARY));
    return library_module_in(library, this_call->context, module);
}

CUresult library_variable(CUdeviceptr *address, size_t *size, CUlibrary library, const char *name)
{
    Module *module;
    TRY(library_module(&module, library));
    return module_variable(address, size, module, name);
}

CUresult library_managed_variable(CUdeviceptr *address, size_t *size, CUlibrary library, const char *name)
{
    Context *context;
    Module *module;
    CUdeviceptr found;
    Allocation variable;
    REQUIRE(address || size);
    TRY(handle_check(library, HANDLE_LIBRARY));
    TRY(context_any(&context));
    TRY(library_module_in(library, context, &module));
    TRY(module_variable(&found, NULL, module, name));
    if (!memory_find(found, &variable) || variable.kind != GPULINK_MEMORY_MANAGED)
        return CUDA_ERROR_NOT_FOUND;
    return module_variable(address, size, module, name);
}

/* ---- Kernels ---- */

CUresult kernel_function(CUfunction *function, CUkernel kernel)
{
    REQUIRE(function);
    return function_resolve(kernel, this_call->context, function);
}

CUresult kernel_library(CUlibrary *library, CUkernel kernel)
{
    TRY(handle_check(kernel, HANDLE_FUNCTION));
    REQUIRE(library && kernel->library);
    *library = kernel->library;
    return CUDA_SUCCESS;
}

CUresult kernel_attribute(int *value, CUfunction_attribute attribute, CUkernel kernel, CUdevice device)
{
    TRY(device_check(device));
    return function_attribute(value, attribute, kernel);
}

CUresult kernel_set_attribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice device)
{
    TRY(device_check(device));
    return function_set_attribute(kernel, attribute, value);
}

CUresult kernel_set_cache_config(CUkernel kernel, CUfunc_cache config, CUdevice device)
{
    TRY(device_check(device));
    return function_set_cache_config(kernel, config);
}
