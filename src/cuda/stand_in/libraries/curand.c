/* cuRAND's generators on the device need undocumented tables of NVIDIA's driver, and those on the host do not. Both
 * make the same sequences. So a program that asks for the first gets the second, whose numbers are copied to the
 * device. */
#include "cuda/driver/types.h"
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

static bool copy_to_device(void *driver, void *destination, const void *source, size_t size, CUstream stream)
{
    CUresult (*get_context)(CUcontext *) = dlsym(driver, "cuCtxGetCurrent");
    CUresult (*retain_primary)(CUcontext *, CUdevice) = dlsym(driver, "cuDevicePrimaryCtxRetain");
    CUresult (*set_context)(CUcontext) = dlsym(driver, "cuCtxSetCurrent");
    CUresult (*copy)(CUdeviceptr, const void *, size_t, CUstream) = dlsym(driver, "cuMemcpyHtoDAsync_v2");
    CUresult (*wait)(CUstream) = dlsym(driver, "cuStreamSynchronize");
    CUcontext context;
    if (get_context(&context) || (!context && (retain_primary(&context, 0) || set_context(context))))
        return false;
    return !copy((uintptr_t)destination, source, size, stream) && !wait(stream);
}

/* Frees `numbers`. Whoever has memory on the device has loaded the driver. */
static curandStatus deliver(curandStatus status, void *output, void *numbers, size_t size, CUstream stream)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!status && !(driver && copy_to_device(driver, output, numbers, size, stream)))
        status = CURAND_STATUS_LAUNCH_FAILURE;
    if (driver)
        dlclose(driver);
    free(numbers);
    return status;
}

/* The last arguments are those of NVIDIA's function from the count on. */
#define GENERATE(name, parameters, ...)                                                                                \
    GPULINK_API curandStatus name parameters                                                                           \
    {                                                                                                                  \
        const Generator *generator = count ? find(handle) : NULL;                                                      \
        void *numbers = generator ? calloc(count, sizeof *output) : output;                                            \
        if (generator && !numbers)                                                                                     \
            return CURAND_STATUS_ALLOCATION_FAILED;                                                                    \
        curandStatus status = CURAND(#name, name, handle, numbers, __VA_ARGS__);                                       \
        return generator ? deliver(status, output, numbers, count * sizeof *output, generator->stream) : status;       \
    }
GENERATE(curandGenerate, (void *handle, unsigned *output, size_t count), count)
GENERATE(curandGenerateLongLong, (void *handle, unsigned long long *output, size_t count), count)
GENERATE(curandGenerateUniform, (void *handle, float *output, size_t count), count)
GENERATE(curandGenerateUniformDouble, (void *handle, double *output, size_t count), count)
GENERATE(curandGenerateNormal, (void *handle, float *output, size_t count, float mean, float spread), count, mean,
         spread)
GENERATE(curandGenerateNormalDouble, (void *handle, double *output, size_t count, double mean, double spread), count,
         mean, spread)
GENERATE(curandGenerateLogNormal, (void *handle, float *output, size_t count, float mean, float spread), count, mean,
         spread)
GENERATE(curandGenerateLogNormalDouble, (void *handle, double *output, size_t count, double mean, double spread), count,
         mean, spread)
GENERATE(curandGeneratePoisson, (void *handle, unsigned *output, size_t count, double mean), count, mean)
