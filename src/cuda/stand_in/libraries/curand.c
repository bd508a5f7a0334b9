/* cuRAND's generators on the device need undocumented tables of NVIDIA's driver, and those on the host do not. Both
 * make the same sequences. So a program that asks for the first gets the second, whose numbers are copied to the
 * device. In a capture, the graph gets a node that makes new numbers at each launch. */
#include "cuda/common/own_wait.h"
#include "cuda/stand_in/libraries/next.h"

#include <gpulink/gpulink.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/queue.h>

typedef enum curandStatus {
    CURAND_STATUS_SUCCESS = 0,
    CURAND_STATUS_ALLOCATION_FAILED = 102,
    CURAND_STATUS_LAUNCH_FAILURE = 201,
    CURAND_STATUS_INTERNAL_ERROR = 999
} curandStatus;

/* One that the program believes to be on the device. */
typedef struct Generator {
    void *handle;
    CUstream stream;
    LIST_ENTRY(Generator) link;
} Generator;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, Generator) generators;

static void *curand_function(const char *name)
{
    return next_function(name, (const char *[]){"libcurand.so.10", NULL});
}

/* Calls NVIDIA's function `name`, which has the type of `like`. */
#define CURAND(name, like, ...)                                                                                        \
    (curand_function(name) ? ((__typeof__(like) *)curand_function(name))(__VA_ARGS__) : CURAND_STATUS_INTERNAL_ERROR)

static Generator *find(const void *handle)
{
    Generator *generator;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (generator, &generators, link) {
        if (generator->handle == handle)
            break;
    }
    pthread_mutex_unlock(&lock);
    return generator;
}

GPULINK_API curandStatus curandCreateGenerator(void **handle, int type)
{
    Generator *generator = calloc(1, sizeof *generator);
    curandStatus status = generator ? CURAND("curandCreateGeneratorHost", curandCreateGenerator, handle, type)
                                    : CURAND_STATUS_ALLOCATION_FAILED;
    if (status) {
        free(generator);
        return status;
    }
    generator->handle = *handle;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&generators, generator, link);
    pthread_mutex_unlock(&lock);
    return CURAND_STATUS_SUCCESS;
}

GPULINK_API curandStatus curandDestroyGenerator(void *handle)
{
    Generator *generator = find(handle);
    if (generator) {
        pthread_mutex_lock(&lock);
        LIST_REMOVE(generator, link);
        pthread_mutex_unlock(&lock);
        free(generator);
    }
    return CURAND("curandDestroyGenerator", curandDestroyGenerator, handle);
}

GPULINK_API curandStatus curandSetStream(void *handle, CUstream stream)
{
    Generator *generator = find(handle);
    if (!generator)
        return CURAND("curandSetStream", curandSetStream, handle, stream);
    generator->stream = stream;
    return CURAND_STATUS_SUCCESS;
}

/* ---- Making numbers ---- */

/* One call, with room for its numbers. */
typedef struct Request {
    curandStatus (*generate)(const struct Request *request, void *numbers);
    void *handle, *output;
    size_t count, size;
    double mean, spread;
    void *numbers;
} Request;

/* Whoever has memory on the device has loaded the driver, so this library does not need it. */
typedef struct Driver {
    CUresult (*get_context)(CUcontext *);
    CUresult (*retain_primary)(CUcontext *, CUdevice);
    CUresult (*set_context)(CUcontext);
    CUresult (*copy)(CUdeviceptr, const void *, size_t, CUstream);
    CUresult (*exchange_mode)(CUstreamCaptureMode *);
    CUresult (*synchronize)(CUstream);
    CUresult (*capture_info)(CUstream, unsigned *, cuuint64_t *, CUgraph *, const CUgraphNode **, size_t *);
    CUresult (*call_on_host)(CUstream, CUhostFn, void *);
    CUresult (*create_object)(CUuserObject *, void *, CUhostFn, unsigned, unsigned);
    CUresult (*release_object)(CUuserObject, unsigned);
    CUresult (*give_object)(CUgraph, CUuserObject, unsigned, unsigned);
} Driver;

/* The driver is never unloaded. The thread gets a context if it has none. */
static bool enter_driver(Driver *driver)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return false;
    *driver = (Driver){dlsym(library, "cuCtxGetCurrent"),
                       dlsym(library, "cuDevicePrimaryCtxRetain"),
                       dlsym(library, "cuCtxSetCurrent"),
                       dlsym(library, "cuMemcpyHtoDAsync_v2"),
                       dlsym(library, "cuThreadExchangeStreamCaptureMode"),
                       dlsym(library, "cuStreamSynchronize"),
                       dlsym(library, "cuStreamGetCaptureInfo_v2"),
                       dlsym(library, "cuLaunchHostFunc"),
                       dlsym(library, "cuUserObjectCreate"),
                       dlsym(library, "cuUserObjectRelease"),
                       dlsym(library, "cuGraphRetainUserObject")};
    dlclose(library);
    CUcontext context;
    return !driver->get_context(&context) &&
           (context || (!driver->retain_primary(&context, 0) && !driver->set_context(context)));
}

static void request_free(void *context)
{
    Request *request = context;
    free(request->numbers);
    free(request);
}

static void request_generate(void *context)
{
    const Request *request = context;
    request->generate(request, request->numbers);
}

/* The graph takes the request over, whatever becomes of the call. */
static bool capture(const Driver *driver, Request *request, CUstream stream, CUgraph graph)
{
    CUuserObject owner;
    if (driver->create_object(&owner, request, request_free, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)) {
        request_free(request);
        return false;
    }
    if (driver->give_object(graph, owner, 1, CU_GRAPH_USER_OBJECT_MOVE)) {
        driver->release_object(owner, 1);
        return false;
    }
    return !driver->call_on_host(stream, request_generate, request) &&
           !driver->copy((uintptr_t)request->output, request->numbers, request->size, stream);
}

/* It waits first too, since a graph in the stream may be using the generator. */
static curandStatus run_now(const Driver *driver, const Request *request, CUstream stream)
{
    if (own_wait_through(driver->exchange_mode, driver->synchronize, stream))
        return CURAND_STATUS_LAUNCH_FAILURE;
    curandStatus status = request->generate(request, request->numbers);
    if (!status && (driver->copy((uintptr_t)request->output, request->numbers, request->size, stream) ||
                    own_wait_through(driver->exchange_mode, driver->synchronize, stream)))
        return CURAND_STATUS_LAUNCH_FAILURE;
    return status;
}

static curandStatus serve(Request given, size_t number_size)
{
    const Generator *generator = given.count ? find(given.handle) : NULL;
    if (!generator)
        return given.generate(&given, given.output);
    Driver driver;
    unsigned capturing;
    CUgraph graph;
    if (!enter_driver(&driver) || driver.capture_info(generator->stream, &capturing, NULL, &graph, NULL, NULL))
        return CURAND_STATUS_LAUNCH_FAILURE;
    Request *request = malloc(sizeof *request);
    if (!request || !(given.numbers = calloc(given.count, number_size))) {
        free(request);
        return CURAND_STATUS_ALLOCATION_FAILED;
    }
    given.size = given.count * number_size;
    *request = given;
    if (capturing == CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return capture(&driver, request, generator->stream, graph) ? CURAND_STATUS_SUCCESS
                                                                   : CURAND_STATUS_LAUNCH_FAILURE;
    curandStatus status = run_now(&driver, request, generator->stream);
    request_free(request);
    return status;
}

/* Each kind of distribution has its parameters, the members of a request that keep them, and its arguments. */
#define PLAIN_PARAMETERS(Number)
#define PLAIN_MEMBERS
#define PLAIN_ARGUMENTS(Number)
#define NORMAL_PARAMETERS(Number) , Number mean, Number spread
#define NORMAL_MEMBERS .mean = mean, .spread = spread
#define NORMAL_ARGUMENTS(Number) , (Number)request->mean, (Number)request->spread
#define POISSON_PARAMETERS(Number) , double mean
#define POISSON_MEMBERS .mean = mean
#define POISSON_ARGUMENTS(Number) , request->mean

/* NOLINTBEGIN(bugprone-macro-parentheses): Number is a type. */
#define GENERATE(name, Number, KIND)                                                                                   \
    GPULINK_API curandStatus name(void *handle, Number *output, size_t count KIND##_PARAMETERS(Number));               \
    static curandStatus name##_on_host(const Request *request, void *numbers)                                          \
    {                                                                                                                  \
        return CURAND(#name, name, request->handle, numbers, request->count KIND##_ARGUMENTS(Number));                 \
    }                                                                                                                  \
    curandStatus name(void *handle, Number *output, size_t count KIND##_PARAMETERS(Number))                            \
    {                                                                                                                  \
        return serve((Request){name##_on_host, handle, output, count, KIND##_MEMBERS}, sizeof *output);                \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
GENERATE(curandGenerate, unsigned, PLAIN)
GENERATE(curandGenerateLongLong, unsigned long long, PLAIN)
GENERATE(curandGenerateUniform, float, PLAIN)
GENERATE(curandGenerateUniformDouble, double, PLAIN)
GENERATE(curandGenerateNormal, float, NORMAL)
GENERATE(curandGenerateNormalDouble, double, NORMAL)
GENERATE(curandGenerateLogNormal, float, NORMAL)
GENERATE(curandGenerateLogNormalDouble, double, NORMAL)
GENERATE(curandGeneratePoisson, unsigned, POISSON)
