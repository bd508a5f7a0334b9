/* cuModule*. Loading links and checks; a kernel is compiled when its function is asked for. */
#include "cuda/driver/module.h"

#include "cuda/driver/memory.h"
#include "cuda/driver/textures/textures.h"

#include <unistd.h>

static CUresult load(Module *module, Bytes code, const char *name, const CodeOptions *options)
{
    if (code.size == 0) {
        call_explain("'%s' is empty", name);
        return CUDA_ERROR_INVALID_IMAGE;
    }
    TRY(jit_check_content(code));
    const char *words[CODE_OPTION_SLOTS];
    code_options_list(options, NULL, words);
    gpulink_input input = {code.data, code.size, name};
    TRY(jit_result(gpulink_module_load(module->context->device, &input, 1, words, this_call->log, &module->loaded)));
    return functions_create(&module->functions, module->loaded, module, NULL);
}

static void module_destroy(Module *module)
{
    pthread_mutex_lock(&module->context->lock);
    LIST_REMOVE(module, link);
    pthread_mutex_unlock(&module->context->lock);
    library_forget_module(module);
    memory_forget_variables(module);
    references_end_module(module);
    functions_free(&module->functions);
    gpulink_module_free(module->loaded);
    handle_delete(module);
}

CUresult module_create(Context *context, Bytes code, const char *name, const CodeOptions *options, Module **created)
{
    Module *module = handle_new(sizeof *module, HANDLE_MODULE);
    if (!module)
        return CUDA_ERROR_OUT_OF_MEMORY;
    module->context = context;
    pthread_mutex_lock(&context->lock);
    LIST_INSERT_HEAD(&context->modules, module, link);
    pthread_mutex_unlock(&context->lock);
    CUresult result = load(module, code, name, options);
    if (result)
        module_destroy(module);
    else
        *created = module;
    return result;
}

/* A library's module ends with its library or with its context, and two threads may end those at once. */
static pthread_mutex_t ending_lock = PTHREAD_MUTEX_INITIALIZER;

static void destroy_all(Module *const *first)
{
    pthread_mutex_lock(&ending_lock);
    while (*first)
        module_destroy(*first);
    pthread_mutex_unlock(&ending_lock);
}

void modules_end_context(Context *context)
{
    destroy_all(&LIST_FIRST(&context->modules));
}

void modules_end_library(Library *library)
{
    destroy_all(&LIST_FIRST(&library->modules));
}

CUresult module_load_data(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values)
{
    Jit jit;
    REQUIRE(module && image);
    TRY(jit_parse(&jit, count, options, values));
    jit_begin(&jit);
    CUresult result = module_create(this_call->context, code_measure(image), "module", &jit.code, module);
    jit_end(&jit, result);
    jit_free(&jit);
    return result;
}

CUresult module_load_plain(CUmodule *module, const void *image)
{
    return module_load_data(module, image, 0, NULL, NULL);
}

CUresult module_load_file(CUmodule *module, const char *path)
{
    REQUIRE(module && path);
    if (access(path, F_OK) != 0) /* the result says all, and programs look for their caches this way */
        return CUDA_ERROR_FILE_NOT_FOUND;
    Buffer contents = {0};
    CUresult result = code_read_file(path, &contents);
    if (!result)
        result = module_create(this_call->context, buffer_bytes(&contents), path, &(CodeOptions){0}, module);
    buffer_free(&contents);
    return result;
}

CUresult module_unload(CUmodule module)
{
    TRY(handle_check(module, HANDLE_MODULE));
    if (module->library)
        return CUDA_ERROR_NOT_PERMITTED;
    module_destroy(module);
    return CUDA_SUCCESS;
}

CUresult module_loading_mode(CUmoduleLoadingMode *mode)
{
    REQUIRE(mode);
    *mode = CU_MODULE_LAZY_LOADING;
    return CUDA_SUCCESS;
}

CUresult module_function(CUfunction *function, CUmodule module, const char *name)
{
    Function *found;
    REQUIRE(function);
    TRY(handle_check(module, HANDLE_MODULE));
    TRY(functions_find(&module->functions, name, &found));
    TRY(function_load(found));
    *function = found;
    return CUDA_SUCCESS;
}

CUresult module_function_count(unsigned *count, CUmodule module)
{
    REQUIRE(count);
    TRY(handle_check(module, HANDLE_MODULE));
    *count = (unsigned)module->functions.count;
    return CUDA_SUCCESS;
}

CUresult module_functions(CUfunction *functions, unsigned capacity, CUmodule module)
{
    TRY(handle_check(module, HANDLE_MODULE));
    return functions_list(&module->functions, functions, capacity);
}

CUresult module_variable(CUdeviceptr *address, size_t *size, CUmodule module, const char *name)
{
    TRY(handle_check(module, HANDLE_MODULE));
    REQUIRE(name && *name && (address || size));
    void *found;
    size_t found_size;
    gpulink_status status = gpulink_module_variable(module->loaded, name, this_call->log, &found, &found_size);
    if (status == GPULINK_ERROR_NOT_FOUND)
        gpulink_log_clear(this_call->log); /* programs probe for variables */
    this_call->must_tell = status != GPULINK_OK;
    TRY(jit_result(status));
    TRY(memory_add_variable_of(module, found, found_size));
    if (address)
        *address = (uintptr_t)found;
    if (size)
        *size = found_size;
    return CUDA_SUCCESS;
}
