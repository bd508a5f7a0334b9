/* cuTexObject* and cuSurfObject*. An object's handle is the address of its descriptor, or the number that NVIDIA's
 * driver gave it. */
#include "cuda/driver/textures/textures.h"
#include "cuda/driver/vendor.h"

#include <stdlib.h>

typedef struct TextureObject {
    Range range; /* starts at the handle */
    LIST_ENTRY(TextureObject) link;
    Context *context;
    TextureRequest request;
} TextureObject;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, TextureObject) objects;
static Ranges handles[2]; /* of textures, and of surfaces */

static CUresult create_on_nvidia(Context *context, const TextureRequest *request, unsigned long long *handle)
{
    CUDA_RESOURCE_DESC resource = request->resource;
    TRY(resource_check(&resource));
    if (resource.resType == CU_RESOURCE_TYPE_ARRAY)
        resource.res.array.hArray = resource.res.array.hArray->vendor;
    else if (resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY)
        resource.res.mipmap.hMipmappedArray = resource.res.mipmap.hMipmappedArray->vendor;
    if (request->is_surface)
        return VENDOR_CALL(context, cuSurfObjectCreate, handle, &resource);
    return VENDOR_CALL(context, cuTexObjectCreate, handle, &resource, &request->sampling,
                       request->has_view ? &request->view : NULL);
}

/* After a failure, `handle` may still hold memory to release. */
static CUresult create_descriptor(Context *context, const TextureRequest *request, unsigned long long *handle)
{
    gpulink_texture_descriptor descriptor;
    void *address;
    TRY(request_encode(request, &descriptor));
    TRY(result_in(context, gpulink_memory_allocate(context->device, GPULINK_MEMORY_DEVICE, sizeof descriptor,
                                                   this_call->log, &address)));
    *handle = (uintptr_t)address;
    return descriptor_upload(context, address, &descriptor);
}

static void free_object(TextureObject *object)
{
    uintptr_t handle = object->range.start;
    if (handle && !device_facts.is_nvidia)
        gpulink_memory_free(object->context->device, (void *)handle, NULL);
    else if (handle && object->request.is_surface)
        VENDOR_CALL(object->context, cuSurfObjectDestroy, handle);
    else if (handle)
        VENDOR_CALL(object->context, cuTexObjectDestroy, handle);
    free(object);
}

static CUresult publish(TextureObject *object)
{
    pthread_mutex_lock(&lock);
    bool added = ranges_add(&handles[object->request.is_surface], &object->range);
    if (added)
        LIST_INSERT_HEAD(&objects, object, link);
    pthread_mutex_unlock(&lock);
    return added ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult create(const TextureRequest *request, unsigned long long *created)
{
    TextureObject *object = malloc(sizeof *object);
    if (!object)
        return CUDA_ERROR_OUT_OF_MEMORY;
    unsigned long long handle = 0;
    CUresult result =
        (device_facts.is_nvidia ? create_on_nvidia : create_descriptor)(this_call->context, request, &handle);
    *object = (TextureObject){{handle, 1}, .context = this_call->context, *request};
    if (!result)
        result = publish(object);
    if (result)
        free_object(object);
    else
        *created = handle;
    return result;
}

/* The caller holds the lock. */
static void withdraw(TextureObject *object)
{
    ranges_remove(&handles[object->request.is_surface], &object->range);
    LIST_REMOVE(object, link);
}

static CUresult destroy(unsigned long long handle, bool is_surface)
{
    if (!handle)
        return CUDA_SUCCESS;
    pthread_mutex_lock(&lock);
    TextureObject *object = (TextureObject *)ranges_find(&handles[is_surface], handle, 1);
    if (object)
        withdraw(object);
    pthread_mutex_unlock(&lock);
    REQUIRE(object);
    free_object(object);
    return CUDA_SUCCESS;
}

static CUresult find_request(unsigned long long handle, bool is_surface, TextureRequest *request)
{
    pthread_mutex_lock(&lock);
    const TextureObject *object = (const TextureObject *)ranges_find(&handles[is_surface], handle, 1);
    if (object)
        *request = object->request;
    pthread_mutex_unlock(&lock);
    return object ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult find_resource(unsigned long long handle, bool is_surface, CUDA_RESOURCE_DESC *resource)
{
    TextureRequest request;
    REQUIRE(resource);
    TRY(find_request(handle, is_surface, &request));
    *resource = request.resource;
    return CUDA_SUCCESS;
}

void texture_objects_end_context(Context *context)
{
    pthread_mutex_lock(&lock);
    for (TextureObject *object = LIST_FIRST(&objects), *next; object; object = next) {
        next = LIST_NEXT(object, link);
        if (object->context == context) {
            withdraw(object);
            free_object(object);
        }
    }
    pthread_mutex_unlock(&lock);
}

/* ---- Textures ---- */

CUresult texture_create(CUtexObject *texture, const CUDA_RESOURCE_DESC *resource, const CUDA_TEXTURE_DESC *sampling,
                        const CUDA_RESOURCE_VIEW_DESC *view)
{
    REQUIRE(texture && resource && sampling);
    TextureRequest request = {.has_view = view, *resource, *sampling};
    if (view)
        request.view = *view;
    return create(&request, texture);
}

CUresult texture_destroy(CUtexObject texture)
{
    return destroy(texture, false);
}

CUresult texture_resource(CUDA_RESOURCE_DESC *resource, CUtexObject texture)
{
    return find_resource(texture, false, resource);
}

CUresult texture_sampling(CUDA_TEXTURE_DESC *sampling, CUtexObject texture)
{
    TextureRequest request;
    REQUIRE(sampling);
    TRY(find_request(texture, false, &request));
    *sampling = request.sampling;
    return CUDA_SUCCESS;
}

CUresult texture_view(CUDA_RESOURCE_VIEW_DESC *view, CUtexObject texture)
{
    TextureRequest request;
    TRY(find_request(texture, false, &request));
    REQUIRE(view);
    *view = request.view;
    return CUDA_SUCCESS;
}

/* ---- Surfaces ---- */

CUresult surface_create(CUsurfObject *surface, const CUDA_RESOURCE_DESC *resource)
{
    REQUIRE(surface && resource && resource->resType == CU_RESOURCE_TYPE_ARRAY);
    return create(&(TextureRequest){.is_surface = true, .resource = *resource}, surface);
}

CUresult surface_destroy(CUsurfObject surface)
{
    return destroy(surface, true);
}

CUresult surface_resource(CUDA_RESOURCE_DESC *resource, CUsurfObject surface)
{
    return find_resource(surface, true, resource);
}
