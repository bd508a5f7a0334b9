/* Finds NVIDIA's driver. Its name may already stand for gpulink's own libcuda.so.1, in this process or on the library
 * path, so each folder is then tried by its full path. */
#include "device/cuda/nvidia.h"

#include "base/buffer.h"
#include "base/library.h"

#include <dlfcn.h>
#include <stdlib.h>

#define DRIVER_NAME "libcuda.so.1"

enum { MAX_CANDIDATES = 128 };

/* Where distributions, NVIDIA's container runtime, WSL and NixOS put it. */
static const char usual_folders[] = "/usr/lib/*-linux-gnu:/usr/lib64:/usr/lib:/usr/local/nvidia/lib64:/usr/lib/wsl/lib:"
                                    "/run/opengl-driver/lib";

static const char *bind_driver(void *handle, void *table)
{
    NvidiaDriver *driver = table;
    if (dlsym(handle, OWN_LIBCUDA_MARK))
        return "this is gpulink's own library";
#define CALL(name, ...)                                                                                                \
    if (!(driver->name = (int (*)(__VA_ARGS__))dlsym(handle, #name)))                                                  \
        return "it lacks " #name "; a driver for CUDA 12 or later is needed";
    NVIDIA_CALLS(CALL)
#undef CALL
    return NULL;
}

/* Appends the driver's path in each folder of a list, and a NUL after each. */
static void add_paths(Buffer *paths, const char *folders)
{
    for (size_t length; folders && *folders; folders += length + (folders[length] == ':')) {
        length = strcspn(folders, ":");
        if (length)
            buffer_printf(paths, "%.*s/" DRIVER_NAME "%c", (int)length, folders, '\0');
    }
}

gpulink_status nvidia_open(NvidiaDriver *driver, gpulink_log *log)
{
    Buffer paths = {0};
    add_paths(&paths, secure_getenv("LD_LIBRARY_PATH"));
    add_paths(&paths, usual_folders);
    const char *candidates[MAX_CANDIDATES + 1] = {DRIVER_NAME};
    for (size_t count = 1, offset = 0; offset < paths.size && count < MAX_CANDIDATES; count++) {
        candidates[count] = buffer_text(&paths) + offset;
        offset += strlen(candidates[count]) + 1;
    }
    LibrarySearch search = {"NVIDIA's driver", "GPULINK_CUDA_DRIVER", candidates, bind_driver};
    gpulink_status status =
        paths.failed ? log_out_of_memory(log) : library_open(&search, driver, log, &driver->library);
    buffer_free(&paths);
    return status;
}

/* The numbers are those of CUresult. */
static gpulink_status status_of(int result)
{
    switch (result) {
    case 1: return GPULINK_ERROR_USAGE;
    case 2: return GPULINK_ERROR_OUT_OF_MEMORY;
    case 34:  /* a stub for linking, not a driver */
    case 100: /* no device */
    case 101: /* no such device */
    case 500: return GPULINK_ERROR_NOT_FOUND;
    case 200: return GPULINK_ERROR_FORMAT;
    case 209: return GPULINK_ERROR_NO_CODE;
    case 701:
    case 720:
    case 912: return GPULINK_ERROR_LAUNCH_RESOURCES;
    case 700:
    case 717:
    case 718: return GPULINK_FAULT_ADDRESS;
    case 702: return GPULINK_FAULT_DEADLOCK;
    case 710: return GPULINK_FAULT_ASSERT;
    case 714: return GPULINK_FAULT_STACK;
    case 716: return GPULINK_FAULT_ALIGNMENT;
    case 715:
    case 719: return GPULINK_FAULT_TRAP;
    default: return GPULINK_ERROR_DEVICE;
    }
}

gpulink_status nvidia_status(const NvidiaDriver *driver, int result, const char *call, gpulink_log *log)
{
    enum { NOT_READY = 600 };
    if (result == 0 || result == NOT_READY)
        return result ? GPULINK_NOT_READY : GPULINK_OK;
    const char *text = NULL;
    driver->cuGetErrorString(result, &text);
    return log_error(log, status_of(result), "%s (error %d of NVIDIA's driver, from %s)", text ? text : "unknown error",
                     result, call);
}

const NvidiaDriver *nvidia_enter(BackendDevice *device)
{
    NvidiaDevice *gpu = (NvidiaDevice *)device;
    gpu->driver.cuCtxPushCurrent_v2(gpu->context);
    return &gpu->driver;
}

gpulink_status nvidia_leave(BackendDevice *device, int result, const char *call, gpulink_log *log)
{
    NvidiaDevice *gpu = (NvidiaDevice *)device;
    void *popped;
    gpu->driver.cuCtxPopCurrent_v2(&popped);
    return nvidia_status(&gpu->driver, result, call, log);
}
