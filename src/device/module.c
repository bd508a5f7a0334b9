/* Lazy modules: a slice of the program is compiled and loaded when one of its kernels or variables is first wanted. */
#include "base/map.h"
#include "container/constructors.h"
#include "device/profile.h"
#include "device/regions.h"
#include "device/state.h"
#include "target/abi/texture.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct LoadedSlice {
    pthread_mutex_t lock; /* of all below; held while compiling, so that other slices go on */
    Arena arena;
    Bytes bytes;
    Description description;
    Map kernels;         /* name to LoadedKernel, whose `program` is NULL until the back end has been asked */
    BackendImage *image; /* NULL until loaded */
    gpulink_log *log;    /* of the call that is loading */
} LoadedSlice;

typedef struct ModuleTables {
    Arena arena;
    Map kernels;                       /* name to gpulink_kernel */
    Map variables;                     /* name to the program's VariableInfo */
    VECTOR(const char *) kernel_names; /* but for gpulink's own */
    LoadedSlice *slices;
    size_t slice_count;
    RegionTable regions;
} ModuleTables;

static gpulink_status build_tables(void *context)
{
    gpulink_module *module = context;
    ModuleTables *tables = module->tables;
    const Description *description = program_description(module->program);
    gpulink_kernel *kernels = ARENA_ARRAY(&tables->arena, gpulink_kernel, description->kernels.count);
    for (size_t i = 0; i < description->kernels.count; i++) {
        kernels[i].module = module;
        kernels[i].index = i;
        const char *name = description->kernels.items[i].name;
        map_put_string(&tables->kernels, &tables->arena, name, &kernels[i]);
        if (!string_starts_with(name, OWN_KERNEL_PREFIX))
            VECTOR_PUSH(&tables->arena, tables->kernel_names, name);
    }
    for (size_t i = 0; i < description->variables.count; i++) {
        VariableInfo *variable = &description->variables.items[i];
        map_put_string(&tables->variables, &tables->arena, variable->name, variable);
    }
    regions_open(&tables->regions, &tables->arena, module->device, program_regions(module->program));
    size_t slice_count = program_slice_count(module->program);
    tables->slices = ARENA_ARRAY(&tables->arena, LoadedSlice, slice_count);
    for (; tables->slice_count < slice_count; tables->slice_count++)
        pthread_mutex_init(&tables->slices[tables->slice_count].lock, NULL);
    return GPULINK_OK;
}

static gpulink_status open_program(gpulink_module *module, const gpulink_input *inputs, size_t input_count,
                                   const char *const *options, gpulink_log *log)
{
    size_t count = 0;
    while (options && options[count])
        count++;
    const char **all = calloc(count + 2, sizeof *all);
    if (!all)
        return log_out_of_memory(log);
    for (size_t i = 0; i < count; i++)
        all[i] = options[i];
    all[count] = module->device->check ? "check" : NULL;
    uint64_t start = profile_clock();
    gpulink_status status = program_open(inputs, input_count, module->device->info.target, all, log, &module->program);
    if (profile_is_on)
        profile_compile("(linking)", (Span){start, profile_clock()}, false);
    free(all);
    return status;
}

static void destroy(gpulink_module *module)
{
    ModuleTables *tables = module->tables;
    for (size_t i = 0; tables && i < tables->slice_count; i++) {
        LoadedSlice *slice = &tables->slices[i];
        if (slice->image)
            module->device->backend->unload(module->device->handle, slice->image);
        arena_free(&slice->arena);
        pthread_mutex_destroy(&slice->lock);
    }
    if (tables) {
        regions_close(&tables->regions);
        arena_free(&tables->arena);
    }
    free(tables);
    if (module->program)
        program_free(module->program);
    free(module);
}

/* If the module has such a kernel, runs it on one thread, without waiting for the work of any stream. */
static gpulink_status run_own_kernel(gpulink_module *module, const char *name, gpulink_log *log)
{
    if (!map_get_string(&module->tables->kernels, name))
        return GPULINK_OK;
    gpulink_kernel *kernel;
    gpulink_launch launch = {0};
    gpulink_status status;
    if (!(status = gpulink_module_kernel(module, name, log, &kernel)) &&
        !(status = gpulink_stream_create(module->device, log, &launch.stream)) &&
        !(status = gpulink_kernel_launch(kernel, &launch, log)))
        status = gpulink_stream_wait(module->device, launch.stream, log);
    gpulink_stream_free(launch.stream);
    return status;
}

gpulink_status gpulink_module_load(gpulink_device *device, const gpulink_input *inputs, size_t input_count,
                                   const char *const *options, gpulink_log *log, gpulink_module **module)
{
    REFUSE_NULL(device);
    REFUSE_NULL(module);
    *module = NULL;
    gpulink_module *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return log_out_of_memory(log);
    loaded->device = device;
    loaded->tables = calloc(1, sizeof *loaded->tables);
    gpulink_status status =
        loaded->tables ? open_program(loaded, inputs, input_count, options, log) : log_out_of_memory(log);
    if (!status)
        status = arena_guard(&loaded->tables->arena, log, build_tables, loaded);
    if (!status)
        status = run_own_kernel(loaded, CONSTRUCTORS_KERNEL, log);
    if (status) {
        destroy(loaded);
        return status;
    }
    pthread_mutex_lock(&device->lock);
    LIST_INSERT_HEAD(&device->modules, loaded, link);
    pthread_mutex_unlock(&device->lock);
    *module = loaded;
    return GPULINK_OK;
}

static bool has_loaded_slice(const ModuleTables *tables)
{
    for (size_t i = 0; i < tables->slice_count; i++) {
        if (tables->slices[i].image)
            return true;
    }
    return false;
}

void gpulink_module_free(gpulink_module *module)
{
    if (!module)
        return;
    gpulink_device *device = module->device;
    if (has_loaded_slice(module->tables) || regions_are_in_use(&module->tables->regions))
        gpulink_device_wait(device, NULL);
    run_own_kernel(module, DESTRUCTORS_KERNEL, NULL);
    if (profile_is_on && has_loaded_slice(module->tables))
        profile_collect(device, false);
    pthread_mutex_lock(&device->lock);
    LIST_REMOVE(module, link);
    pthread_mutex_unlock(&device->lock);
    memory_remove_variables(module);
    destroy(module);
}

const char *gpulink_module_kernel_name(const gpulink_module *module, size_t index)
{
    return module && index < module->tables->kernel_names.count ? module->tables->kernel_names.items[index] : NULL;
}

static gpulink_status describe_slice(void *context)
{
    LoadedSlice *slice = context;
    gpulink_status status = description_read(&slice->arena, slice->bytes, slice->log, &slice->description);
    if (status)
        return status;
    VECTOR_EACH (info, slice->description.kernels) {
        LoadedKernel *kernel = ARENA_NEW(&slice->arena, LoadedKernel);
        kernel->info = *info;
        map_put_string(&slice->kernels, &slice->arena, info->name, kernel);
    }
    return GPULINK_OK;
}

/* The caller holds the slice's lock. */
static gpulink_status load_slice(gpulink_module *module, size_t index, gpulink_log *log)
{
    LoadedSlice *slice = &module->tables->slices[index];
    if (slice->image)
        return GPULINK_OK;
    gpulink_device *device = module->device;
    BackendImage *image = NULL;
    slice->log = log;
    Buffer *bytes;
    gpulink_status status = program_slice_image(module->program, index, log, &bytes);
    slice->bytes = buffer_bytes(bytes);
    if (!status)
        status = regions_fill_cells(&module->tables->regions, bytes, log);
    if (!status)
        status = arena_guard(&slice->arena, log, describe_slice, slice);
    if (!status)
        status = device->backend->load(device->handle, slice->bytes, &slice->description, log, &image);
    if (!status) {
        slice->image = image;
        return GPULINK_OK;
    }
    arena_free(&slice->arena);
    slice->arena = (Arena){0};
    slice->description = (Description){0};
    slice->kernels = (Map){0};
    return status;
}

/* The caller holds the lock of the slice, which is loaded. */
static gpulink_status load_kernel(gpulink_kernel *kernel, size_t index, gpulink_log *log)
{
    gpulink_module *module = kernel->module;
    gpulink_device *device = module->device;
    LoadedSlice *slice = &module->tables->slices[index];
    const char *name = program_description(module->program)->kernels.items[kernel->index].name;
    LoadedKernel *loaded = map_get_string(&slice->kernels, name);
    if (!loaded)
        return log_error(log, GPULINK_ERROR_COMPILER, "the compiled code lacks the kernel '%s'", name);
    if (!loaded->program) {
        gpulink_kernel_info *info = &loaded->info;
        gpulink_status status = device->backend->kernel(device->handle, slice->image, info, log, &loaded->handle);
        if (status)
            return status;
        if (!info->max_threads || info->max_threads > device->info.max_threads)
            info->max_threads = device->info.max_threads;
        uint32_t ptx_target = program_description(module->program)->kernels.items[kernel->index].ptx_target;
        if (ptx_target)
            info->ptx_target = ptx_target; /* the slice's own is the newest of all that it was linked from */
        if (program_has_tiers(module->program))
            device->backend->offer_promotion(loaded->handle, module->program, kernel->index, log);
        loaded->slice = index;
        loaded->program = module->program;
    }
    kernel->loaded = loaded;
    return GPULINK_OK;
}

gpulink_status kernel_resolve(gpulink_kernel *kernel, gpulink_log *log, const LoadedKernel **loaded)
{
    gpulink_module *module = kernel->module;
    if ((*loaded = kernel->loaded))
        return GPULINK_OK;
    uint64_t start = profile_clock();
    size_t index = program_kernel_slice(module->program, kernel->index);
    LoadedSlice *slice = &module->tables->slices[index];
    pthread_mutex_lock(&slice->lock);
    gpulink_status status = load_slice(module, index, log);
    if (!status)
        status = load_kernel(kernel, index, log);
    pthread_mutex_unlock(&slice->lock);
    *loaded = kernel->loaded;
    if (profile_is_on && !status)
        profile_compile((*loaded)->info.name, (Span){start, profile_clock()}, false);
    return status;
}

gpulink_status gpulink_module_kernel(gpulink_module *module, const char *name, gpulink_log *log,
                                     gpulink_kernel **kernel)
{
    REFUSE_NULL(module);
    REFUSE_NULL(kernel);
    *kernel = NULL;
    gpulink_kernel *found = name ? map_get_string(&module->tables->kernels, name) : NULL;
    if (!found)
        return log_error(log, GPULINK_ERROR_NOT_FOUND, "there is no kernel '%s'", name ? name : "");
    const LoadedKernel *loaded;
    gpulink_status status = kernel_resolve(found, log, &loaded);
    if (!status)
        *kernel = found;
    return status;
}

static gpulink_status find_in_slice(gpulink_module *module, size_t index, const char *name, gpulink_log *log,
                                    uint8_t **address)
{
    LoadedSlice *slice = &module->tables->slices[index];
    pthread_mutex_lock(&slice->lock);
    gpulink_status status = load_slice(module, index, log);
    if (!status)
        status = module->device->backend->variable(module->device->handle, slice->image, name, log, (void **)address);
    pthread_mutex_unlock(&slice->lock);
    return status;
}

gpulink_status gpulink_module_variable(gpulink_module *module, const char *name, gpulink_log *log, void **address,
                                       size_t *size)
{
    REFUSE_NULL(module);
    REFUSE_NULL(address);
    *address = NULL;
    const VariableInfo *variable = name ? map_get_string(&module->tables->variables, name) : NULL;
    if (!variable)
        return log_error(log, GPULINK_ERROR_NOT_FOUND, "there is no variable '%s'", name ? name : "");
    const VariableInfo *first = program_description(module->program)->variables.items;
    VariablePlace place = program_variable_place(module->program, (size_t)(variable - first));
    bool is_detached = place.region != NO_REGION;
    bool is_managed = variable->is_managed && (is_detached || module->device->backend->loads_managed_variables);
    uint8_t *found = NULL;
    gpulink_status status = is_detached ? regions_address(&module->tables->regions, place.region, log, &found)
                                        : find_in_slice(module, place.slice, name, log, &found);
    if (!status)
        status = memory_add_variable(module, is_managed ? GPULINK_MEMORY_MANAGED : GPULINK_MEMORY_DEVICE,
                                     found + place.offset, variable->size, log);
    if (status)
        return status;
    *address = found + place.offset;
    if (size)
        *size = variable->size;
    return GPULINK_OK;
}

/* The index of a program that is one finished image may not list its references. */
gpulink_status gpulink_module_reference(gpulink_module *module, gpulink_reference_kind kind, const char *name,
                                        gpulink_log *log, void **reference)
{
    REFUSE_NULL(module);
    REFUSE_NULL(name);
    REFUSE_NULL(reference);
    *reference = NULL;
    const VariableInfo *variable = map_get_string(&module->tables->variables, name);
    const VariableInfo *first = program_description(module->program)->variables.items;
    VariablePlace place =
        variable ? program_variable_place(module->program, (size_t)(variable - first)) : (VariablePlace){NO_REGION};
    if (place.region != NO_REGION || place.slice >= module->tables->slice_count)
        return log_error(log, GPULINK_ERROR_NOT_FOUND, "there is no reference '%s'", name);
    char *exported;
    if (asprintf(&exported, "%s%s",
                 kind == GPULINK_REFERENCE_SURFACE ? SURFACE_REFERENCE_PREFIX : TEXTURE_REFERENCE_PREFIX, name) < 0)
        return log_out_of_memory(log);
    gpulink_status status = find_in_slice(module, place.slice, exported, log, (uint8_t **)reference);
    free(exported);
    if (status || string_equal(module->device->info.kind, "cuda"))
        return status;
    return memory_add_variable(module, GPULINK_MEMORY_DEVICE, *reference, sizeof(gpulink_texture_descriptor), log);
}

const gpulink_kernel_info *gpulink_kernel_describe(const gpulink_kernel *kernel)
{
    const LoadedKernel *loaded = kernel ? kernel->loaded : NULL;
    return loaded ? &loaded->info : NULL;
}
