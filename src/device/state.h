/* The objects of device.h, as the files of this folder share them. */
#ifndef GPULINK_DEVICE_STATE_H
#define GPULINK_DEVICE_STATE_H

#include "base/ranges.h"
#include "device/backend.h"
#include "pipeline/program.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

struct gpulink_device {
    const Backend *backend;
    BackendDevice *handle;
    const BackendQueues *queues; /* the back end's or the host's, which take `queue_owner` for a device */
    BackendDevice *queue_owner;
    BackendStream *own_stream;
    BackendStream *setup_stream; /* made at first use, under `lock` */
    gpulink_device_info info;
    bool check;
    double timeout_seconds;

    _Atomic gpulink_status fault; /* the first; `fault_log` is complete before this is set */
    gpulink_log *fault_log;

    pthread_mutex_t lock; /* of the four below, and of setting the fault */
    Ranges allocations;
    LIST_HEAD(, gpulink_stream) streams;
    LIST_HEAD(, gpulink_event) events;
    LIST_HEAD(, gpulink_module) modules;
    /* Under the checker; see order.c. The lock also covers the views of streams and events. */
    uint64_t last_launch;
    LaunchOrder host_view, own_stream_view;

    pthread_mutex_t output_lock;
    void (*write)(void *context, const char *text, size_t size);
    void *write_context;
};

struct gpulink_stream {
    LIST_ENTRY(gpulink_stream) link;
    gpulink_device *device;
    BackendStream *handle;
    LaunchOrder view;
};

struct gpulink_event {
    LIST_ENTRY(gpulink_event) link;
    gpulink_device *device;
    BackendEvent *handle;
    atomic_bool recorded;
    LaunchOrder view;
};

struct gpulink_module {
    LIST_ENTRY(gpulink_module) link;
    gpulink_device *device;
    Program *program;
    struct ModuleTables *tables;
    struct Allocation *variables; /* whose addresses the host has; under the device's lock */
};

/* A kernel in one loaded slice. */
typedef struct LoadedKernel {
    gpulink_kernel_info info; /* first, so that a BackendLaunch leads back here */
    BackendKernel *handle;
    Program *program;
    size_t slice;
} LoadedKernel;

struct gpulink_kernel {
    gpulink_module *module;
    size_t index; /* in the program's description */
    _Atomic(const LoadedKernel *) loaded;
};

/* Opens a public function that has a `log`: the parameter must not be NULL. */
#define REFUSE_NULL(parameter)                                                                                         \
    do {                                                                                                               \
        if (!(parameter))                                                                                              \
            return log_error(log, GPULINK_ERROR_USAGE, "%s was given NULL for '%s'", __func__, #parameter);            \
    } while (0)

/* Makes a failure the device's fault, unless it has one. */
void device_set_fault(gpulink_device *device, gpulink_status status, gpulink_log *explanation);

/* The status of every wait passes through here, so that a fault is remembered and none is missed. */
gpulink_status device_outcome(gpulink_device *device, gpulink_status status, gpulink_log *log);

/* The same for queueing, which succeeds however soon the work faults. */
static inline gpulink_status device_queued(gpulink_device *device, gpulink_status status, gpulink_log *log)
{
    return status ? device_outcome(device, status, log) : GPULINK_OK;
}

/* A stream that holds none of the user's work, for setting up a module's variables. */
gpulink_status device_setup_stream(gpulink_device *device, gpulink_log *log, BackendStream **stream);

/* The stream to queue on, or why nothing can be queued. */
gpulink_status stream_resolve(gpulink_device *device, gpulink_stream *stream, gpulink_log *log, BackendStream **handle);

/* The kernel in its slice, which is compiled and loaded if need be. */
gpulink_status kernel_resolve(gpulink_kernel *kernel, gpulink_log *log, const LoadedKernel **loaded);

/* Compiles a launch's kernel if need be, and checks it. Fills all of `checked` but its parameters. */
gpulink_status launch_prepare(gpulink_kernel *kernel, const gpulink_launch *launch, gpulink_log *log,
                              BackendLaunch *checked);

/* What can be said of a launch's shape before its kernel is compiled. */
bool launch_has_valid_shape(gpulink_device *device, const gpulink_kernel_info *info, const gpulink_launch *launch);

/* Where a line of a launch's kernel came from. The kernel may be NULL, and the line 0. */
Origin kernel_origin(const gpulink_kernel_info *kernel, uint32_t line);

/* ---- order.c. These do nothing unless the device checks. ---- */

static inline LaunchOrder *stream_view(gpulink_device *device, gpulink_stream *stream)
{
    return stream ? &stream->view : &device->own_stream_view;
}

/* Numbers a launch that is about to be queued, and gives what comes before it. */
LaunchOrder order_launch(gpulink_device *device, gpulink_stream *stream);

/* Makes one view come after all that another does. */
void order_after(gpulink_device *device, LaunchOrder *view, const LaunchOrder *earlier);

/* Makes the host come after every launch so far. */
void order_host_after_all(gpulink_device *device);

/* ---- */

/* Runs one grid on a back end without queues. A failure becomes the device's fault. */
void launch_run(gpulink_device *device, const BackendLaunch *launch);

/* Enters a module's variable among the allocations, unless it is there, and takes all of a module's out again. */
gpulink_status memory_add_variable(gpulink_module *module, gpulink_memory_kind kind, void *address, size_t size,
                                   gpulink_log *log);
void memory_remove_variables(gpulink_module *module);

/* Whether the address lies in memory that was allocated, registered or handed out as a variable here. */
bool memory_is_known(gpulink_device *device, const void *address);
/* The size of the allocation of this kind that starts at the address, or 0. */
size_t memory_size_at(gpulink_device *device, const void *address, gpulink_memory_kind kind);
void memory_free_all(gpulink_device *device);

#endif
