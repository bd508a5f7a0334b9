/* The program's device code, as the constructors that nvcc and clang generate announce it.
 *
 * Registering only notes names, and needs no driver. A binary becomes a CUlibrary when one of its kernels or variables
 * is first used. A library has a module in each context, so its kernels outlive cudaDeviceReset. */
#include "cuda/common/device_kind.h"
#include "cuda/runtime/runtime.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

/* As in the toolkit's fatbinary_section.h. */
typedef struct FatbinWrapper {
    int magic, version;
    const void *fatbin;
    const void *const *objects; /* of a linked one: the fatbins of its objects, which NULL ends */
} FatbinWrapper;
enum { WRAPPER_OF_LINKED_CODE = 2 };

typedef enum EntityKind { ENTITY_KERNEL, ENTITY_VARIABLE, ENTITY_MANAGED } EntityKind;

typedef struct Entity {
    const void *host; /* for a managed variable, the pointer through which the host reaches it */
    const char *name;
    EntityKind kind;
    struct Binary *binary;
    _Atomic(CUkernel) kernel;
    SLIST_ENTRY(Entity) link;
    UT_hash_handle hh;
} Entity;

typedef struct Binary {
    const FatbinWrapper *wrapper;
    pthread_mutex_t lock; /* held while it loads */
    _Atomic(CUlibrary) library;
    cudaError_t failure; /* of a load that would fail again */
    SLIST_HEAD(, Entity) entities;
} Binary;

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static Entity *entities;

static Entity *find(const void *host)
{
    Entity *entity;
    pthread_rwlock_rdlock(&lock);
    HASH_FIND_PTR(entities, &host, entity);
    pthread_rwlock_unlock(&lock);
    return entity;
}

/* ---- Loading ---- */

static const char *file_of(const Binary *binary)
{
    Dl_info file;
    return dladdr(binary->wrapper, &file) ? file.dli_fname : "the program";
}

static cudaError_t load_image(const void *image, CUlibrary *library)
{
    return cuLibraryLoadData(library, image, NULL, NULL, 0, NULL, NULL, 0);
}

typedef struct FatbinHeader {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t body_size;
} FatbinHeader;

static size_t fatbin_size(const void *fatbin)
{
    FatbinHeader header;
    memcpy(&header, fatbin, sizeof header);
    return header.header_size + header.body_size;
}

/* nvlink leaves this function to NVIDIA's driver, whose handles are not gpulink's. The driver refuses such a cubin,
 * compressed or not; looking first spares the user its message. */
static bool sets_conditionals(const void *fatbin)
{
    static const char name[] = "cudaGraphSetConditional";
    return memmem(fatbin, fatbin_size(fatbin), name, sizeof name);
}

static cudaError_t link_objects(const Binary *binary, CUlinkState state, CUlibrary *library)
{
    void *image;
    size_t size;
    for (const void *const *object = binary->wrapper->objects; *object; object++) {
        TRY(cuLinkAddData_v2(state, CU_JIT_INPUT_FATBINARY, (void *)*object, fatbin_size(*object), file_of(binary), 0,
                             NULL, NULL));
    }
    TRY(cuLinkComplete(state, &image, &size));
    return load_image(image, library);
}

/* nvlink's own result is machine code alone, and is empty if it was given only PTX. Unless it serves, the objects' PTX
 * is linked again. */
static cudaError_t load_binary(const Binary *binary, CUlibrary *library)
{
    const FatbinWrapper *wrapper = binary->wrapper;
    if (wrapper->version != WRAPPER_OF_LINKED_CODE || !wrapper->objects || !wrapper->objects[0])
        return load_image(wrapper->fatbin, library);
    CUuuid uuid;
    CUlinkState state;
    TRY(cuDeviceGetUuid_v2(&uuid, 0));
    bool is_empty = fatbin_size(wrapper->fatbin) == sizeof(FatbinHeader);
    if (!is_empty && uuid_is_of_kind(&uuid, "cuda") && !sets_conditionals(wrapper->fatbin) &&
        load_image(wrapper->fatbin, library) == cudaSuccess)
        return cudaSuccess;
    TRY(cuLinkCreate_v2(0, NULL, NULL, &state));
    cudaError_t result = link_objects(binary, state, library);
    cuLinkDestroy(state);
    return result;
}

static cudaError_t place_managed(const Binary *binary, CUlibrary library)
{
    const Entity *entity;
    SLIST_FOREACH(entity, &binary->entities, link)
    {
        if (entity->kind != ENTITY_MANAGED)
            continue;
        /* The link drops a variable that nothing uses. */
        cudaError_t result = cuLibraryGetGlobal((CUdeviceptr *)entity->host, NULL, library, entity->name);
        TRY(result == cudaErrorSymbolNotFound ? cudaSuccess : result);
    }
    return cudaSuccess;
}

static cudaError_t load_once(Binary *binary)
{
    CUlibrary library;
    cudaError_t result = load_binary(binary, &library);
    if (result == cudaErrorNoKernelImageForDevice)
        fprintf(stderr, "note: %s has no code for this device; build it again, from clean, under 'gpulink exec'\n",
                file_of(binary));
    if (result == cudaErrorNoKernelImageForDevice || result == cudaErrorInvalidPtx)
        binary->failure = result;
    TRY(result);
    result = place_managed(binary, library);
    if (result)
        cuLibraryUnload(library);
    else
        binary->library = library;
    return result;
}

static cudaError_t load(Binary *binary)
{
    if (binary->library)
        return cudaSuccess;
    pthread_mutex_lock(&binary->lock);
    cudaError_t result = binary->library || binary->failure ? binary->failure : load_once(binary);
    pthread_mutex_unlock(&binary->lock);
    return result;
}

/* ---- Looking up ---- */

cudaError_t registry_kernel(const void *function, CUkernel *kernel)
{
    REQUIRE_OR(function, cudaErrorInvalidDeviceFunction);
    Entity *entity = find(function);
    if (!entity) {
        *kernel = (CUkernel)function; /* the driver refuses it unless it is a handle */
        return cudaSuccess;
    }
    REQUIRE_OR(entity->kind == ENTITY_KERNEL, cudaErrorInvalidDeviceFunction);
    if ((*kernel = entity->kernel))
        return cudaSuccess;
    TRY(load(entity->binary));
    cudaError_t result = cuLibraryGetKernel(kernel, entity->binary->library, entity->name);
    TRY(result == cudaErrorSymbolNotFound ? cudaErrorInvalidDeviceFunction : result);
    entity->kernel = *kernel;
    return cudaSuccess;
}

void *registry_host_function(CUfunction function)
{
    const void *host = function;
    const char *name;
    if (cuKernelGetName(&name, function) != CUDA_SUCCESS)
        return function;
    pthread_rwlock_rdlock(&lock);
    for (const Entity *entity = entities; entity && host == function; entity = entity->hh.next) {
        CUfunction own;
        if (entity->kernel && string_equal(entity->name, name) &&
            cuKernelGetFunction(&own, entity->kernel) == CUDA_SUCCESS && own == function)
            host = entity->host;
    }
    pthread_rwlock_unlock(&lock);
    return (void *)host;
}

/* On the host, the name of a managed variable is the variable itself. */
static Entity *find_managed(const void *symbol)
{
    pthread_rwlock_rdlock(&lock);
    Entity *entity = entities;
    while (entity && (entity->kind != ENTITY_MANAGED || *(void *const *)entity->host != symbol))
        entity = entity->hh.next;
    pthread_rwlock_unlock(&lock);
    return entity;
}

cudaError_t registry_variable(const void *symbol, CUdeviceptr *address, size_t *size)
{
    Entity *entity = find(symbol);
    if (!entity && symbol)
        entity = find_managed(symbol);
    REQUIRE_OR(entity && entity->kind != ENTITY_KERNEL, cudaErrorInvalidSymbol);
    TRY(load(entity->binary));
    cudaError_t result = cuLibraryGetGlobal(address, size, entity->binary->library, entity->name);
    return result == cudaErrorSymbolNotFound ? cudaErrorInvalidSymbol : result;
}

cudaError_t registry_renew_managed(void)
{
    cudaError_t result = cudaSuccess;
    pthread_rwlock_rdlock(&lock);
    for (const Entity *entity = entities; entity && !result; entity = entity->hh.next) {
        if (entity->kind != ENTITY_MANAGED || !entity->binary->library || !*(void *const *)entity->host)
            continue;
        if (!(result = context_bind(&(CUcontext){NULL})))
            result = cuLibraryGetGlobal((CUdeviceptr *)entity->host, NULL, entity->binary->library, entity->name);
    }
    pthread_rwlock_unlock(&lock);
    return result;
}

/* ---- What generated code calls. Its handle of a binary is a Binary. ---- */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

GPULINK_API Binary *__cudaRegisterFatBinary(const FatbinWrapper *wrapper)
{
    Binary *binary = calloc(1, sizeof *binary);
    if (binary) {
        binary->wrapper = wrapper;
        pthread_mutex_init(&binary->lock, NULL);
    }
    return binary;
}

GPULINK_API void __cudaRegisterFatBinaryEnd(Binary *binary)
{
    (void)binary;
}

/* Each file that uses a template registers its instance, at one address. The first is the one that the linker kept. */
static void add(Binary *binary, const void *host, const char *name, EntityKind kind)
{
    Entity *entity = binary ? calloc(1, sizeof *entity) : NULL, *earlier;
    if (!entity)
        return;
    *entity = (Entity){host, name, kind, binary};
    pthread_rwlock_wrlock(&lock);
    SLIST_INSERT_HEAD(&binary->entities, entity, link);
    HASH_FIND_PTR(entities, &host, earlier);
    if (!earlier)
        HASH_ADD_PTR(entities, host, entity);
    pthread_rwlock_unlock(&lock);
}

/* Each of these three has further parameters, which say what the device code says too. */
GPULINK_API void __cudaRegisterFunction(Binary *binary, const void *host, const char *device, const char *name)
{
    (void)device;
    add(binary, host, name, ENTITY_KERNEL);
}

GPULINK_API void __cudaRegisterVar(Binary *binary, const void *host, const char *device, const char *name)
{
    (void)device;
    add(binary, host, name, ENTITY_VARIABLE);
}

GPULINK_API void __cudaRegisterManagedVar(Binary *binary, void **pointer, const char *device, const char *name)
{
    (void)device;
    add(binary, pointer, name, ENTITY_MANAGED);
}

/* Called before the host first touches a managed variable. */
GPULINK_API char __cudaInitModule(Binary *binary)
{
    cudaError_t result = binary ? call_begin(NEEDS_CONTEXT, false) : cudaErrorMemoryAllocation;
    return (char)(call_end("__cudaInitModule", result ? result : load(binary)) == cudaSuccess);
}

/* nvcc's code keeps the answer for good, so it is the one thing that never changes. */
GPULINK_API cudaError_t __cudaGetKernel(const void **kernel, const void *host)
{
    *kernel = host;
    return cudaSuccess;
}

static bool is_in_main_program(const Binary *binary)
{
    Dl_info file;
    struct link_map *map;
    return dladdr1(binary->wrapper, &file, (void **)&map, RTLD_DL_LINKMAP) && !*map->l_name;
}

/* Called at exit, and by dlclose. The main program's code stays, since destructors that run later may still launch it,
 * but its kernels get to finish their printf. Unloading waits for those of a library, and spoils no capture. */
GPULINK_API void __cudaUnregisterFatBinary(Binary *binary)
{
    if (!binary)
        return;
    if (is_in_main_program(binary)) {
        if (binary->library)
            context_wait();
        return;
    }
    pthread_rwlock_wrlock(&lock);
    for (Entity *entity; (entity = SLIST_FIRST(&binary->entities)); free(entity)) {
        SLIST_REMOVE_HEAD(&binary->entities, link);
        if (entity->hh.tbl)
            HASH_DEL(entities, entity);
    }
    pthread_rwlock_unlock(&lock);
    if (binary->library)
        cuLibraryUnload(binary->library);
    pthread_mutex_destroy(&binary->lock);
    free(binary);
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
