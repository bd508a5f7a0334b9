/* cuFunc*. Each takes a CUkernel too. */
#include "cuda/driver/module.h"

#include <stdlib.h>

/* Reported where the target has no such figure, since programs divide by it. */
enum { NOMINAL_REGISTERS = 32 };

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const Function *)a)->name, ((const Function *)b)->name);
}

CUresult functions_create(Functions *functions, gpulink_module *loaded, Module *module, Library *library)
{
    size_t count = 0;
    while (gpulink_module_kernel_name(loaded, count))
        count++;
    Function *items = functions->items = calloc(count + 1, sizeof *items);
    if (!items)
        return CUDA_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++)
        items[i].name = (char *)gpulink_module_kernel_name(loaded, i);
    qsort(items, count, sizeof *items, compare_names);
    for (Function *function = items; function < items + count; function++) {
        function->module = module;
        function->library = library;
        /* A library's kernels outlive the module that named them. */
        function->name = strdup(function->name);
        if (!function->name || !handle_add(&function->handle, HANDLE_FUNCTION)) {
            free(function->name);
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        functions->count++;
    }
    return CUDA_SUCCESS;
}

void functions_free(Functions *functions)
{
    for (size_t i = 0; i < functions->count; i++) {
        handle_remove(&functions->items[i].handle);
        free(functions->items[i].name);
    }
    free(functions->items);
}

CUresult functions_find(const Functions *functions, const char *name, Function **function)
{
    REQUIRE(name && *name);
    Function wanted = {.name = (char *)name};
    Function *found = bsearch(&wanted, functions->items, functions->count, sizeof wanted, compare_names);
    if (!found)
        return CUDA_ERROR_NOT_FOUND;
    *function = found;
    return CUDA_SUCCESS;
}

CUresult functions_list(const Functions *functions, Function **list, unsigned capacity)
{
    REQUIRE(list || capacity == 0);
    for (size_t i = 0; i < MIN(functions->count, capacity); i++)
        list[i] = &functions->items[i];
    return CUDA_SUCCESS;
}

static CUresult find_in_context(Function *given, Context *context, Function **function)
{
    TRY(handle_check(given, HANDLE_FUNCTION));
    *function = given;
    if (!given->library)
        return CUDA_SUCCESS;
    Module *module;
    if (!context)
        TRY(context_any(&context));
    TRY(library_module_in(given->library, context, &module));
    *function = &module->functions.items[given - given->library->kernels.items];
    return CUDA_SUCCESS;
}

CUresult function_resolve(Function *given, Context *context, Function **resolved)
{
    Function *function;
    TRY(find_in_context(given, context, &function));
    if (!function->kernel) {
        gpulink_kernel *kernel;
        gpulink_status status =
            gpulink_module_kernel(function->module->loaded, function->name, this_call->log, &kernel);
        /* NVIDIA's driver would have compiled at the load, which has a log. No call that gets here has one. */
        this_call->must_tell |= status != GPULINK_OK;
        TRY(jit_result(status));
        function->kernel = kernel;
    }
    *resolved = function;
    return CUDA_SUCCESS;
}

CUresult function_load(CUfunction function)
{
    return function_resolve(function, NULL, &function);
}

CUresult function_is_loaded(CUfunctionLoadingState *state, CUfunction function)
{
    REQUIRE(state);
    TRY(find_in_context(function, NULL, &function));
    *state = function->kernel ? CU_FUNCTION_LOADING_STATE_LOADED : CU_FUNCTION_LOADING_STATE_UNLOADED;
    return CUDA_SUCCESS;
}

CUresult function_name(const char **name, CUfunction function)
{
    REQUIRE(name);
    TRY(handle_check(function, HANDLE_FUNCTION));
    *name = function->name;
    return CUDA_SUCCESS;
}

CUresult function_module(CUmodule *module, CUfunction function)
{
    REQUIRE(module);
    TRY(find_in_context(function, NULL, &function));
    *module = function->module;
    return CUDA_SUCCESS;
}

CUresult function_parameter(CUfunction function, size_t index, size_t *offset, size_t *size)
{
    TRY(function_resolve(function, NULL, &function));
    const gpulink_kernel_info *info = gpulink_kernel_describe(function->kernel);
    REQUIRE(offset && index < info->parameter_count);
    *offset = info->parameters[index].offset;
    if (size)
        *size = info->parameters[index].size;
    return CUDA_SUCCESS;
}

/* ---- Attributes ---- */

/* A function's own setting goes before that of its CUkernel. NULL if there is neither. */
static const int *find_setting(const Function *function, CUfunction_attribute attribute)
{
    const Module *module = function->module;
    if (!function->settings.is_set[attribute] && module && module->library)
        function = &module->library->kernels.items[function - module->functions.items];
    return function->settings.is_set[attribute] ? &function->settings.values[attribute] : NULL;
}

/* `given` is the resolved function or its CUkernel. */
static int attribute_value(const Function *given, const Function *resolved, CUfunction_attribute attribute)
{
    const gpulink_kernel_info *info = gpulink_kernel_describe(resolved->kernel);
    const int *setting = find_setting(given, attribute);
    if (setting)
        return *setting;
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return (int)info->max_threads;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return (int)info->shared_bytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return (int)info->local_bytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return info->registers ? (int)info->registers : NOMINAL_REGISTERS;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: return info->ptx_target ? (int)info->ptx_target : device_facts.capability;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return device_facts.capability;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return MAX(DEFAULT_SHARED_BYTES - (int)info->shared_bytes, 0);
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return -1;
    case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET: return info->required_cluster[0] != 0;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
        return (int)info->required_cluster[attribute - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH];
    default: return 0;
    }
}

int function_attribute_value(const Function *function, CUfunction_attribute attribute)
{
    return attribute_value(function, function, attribute);
}

CUresult function_attribute(int *value, CUfunction_attribute attribute, CUfunction given)
{
    Function *function;
    REQUIRE(value && attribute < CU_FUNC_ATTRIBUTE_MAX);
    TRY(function_resolve(given, NULL, &function));
    *value = attribute_value(given, function, attribute);
    return CUDA_SUCCESS;
}

static bool can_set(const gpulink_kernel_info *info, CUfunction_attribute attribute, int value)
{
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        return value >= 0 && (uint64_t)value + info->shared_bytes <= device_facts.info.max_shared_bytes;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return value >= -1 && value <= 100;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
    case CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE: return value >= 0;
    default: return false;
    }
}

CUresult function_set_attribute(CUfunction given, CUfunction_attribute attribute, int value)
{
    Function *function;
    TRY(function_resolve(given, NULL, &function));
    const gpulink_kernel_info *info = gpulink_kernel_describe(function->kernel);
    if (info->required_cluster[0] && attribute >= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH &&
        attribute <= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)
        return CUDA_ERROR_NOT_PERMITTED;
    REQUIRE(can_set(info, attribute, value));
    given->settings.values[attribute] = value;
    given->settings.is_set[attribute] = true;
    return CUDA_SUCCESS;
}

CUresult function_set_cache_config(CUfunction function, CUfunc_cache config)
{
    REQUIRE(config <= CU_FUNC_CACHE_PREFER_EQUAL);
    return handle_check(function, HANDLE_FUNCTION);
}

CUresult function_set_bank_size(CUfunction function, CUsharedconfig config)
{
    TRY(context_set_bank_size(config));
    return handle_check(function, HANDLE_FUNCTION);
}

/* Only cuLaunchGrid, which is not supported, would use the shape; PyCUDA sets it before every launch. */
CUresult function_set_block_shape(CUfunction function, int x, int y, int z)
{
    REQUIRE(x > 0 && y > 0 && z > 0);
    return handle_check(function, HANDLE_FUNCTION);
}
