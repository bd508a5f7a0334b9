/* Opens and closes devices, and keeps what belongs to one as a whole: its limits, its output and its fault. */
#include "device/host_queue.h"
#include "device/profile.h"
#include "device/reports.h"
#include "device/state.h"

#include <stdio.h>
#include <stdlib.h>

/* In the order of preference. */
static const Backend *const backends[] = {&cuda_backend, &hip_backend, &cpu_backend};

static void print_output(void *context, const char *text, size_t size)
{
    gpulink_device *device = context;
    pthread_mutex_lock(&device->output_lock);
    if (device->write) {
        device->write(device->write_context, text, size);
    } else {
        fwrite(text, 1, size, stdout);
        fflush(stdout);
    }
    pthread_mutex_unlock(&device->output_lock);
}

static gpulink_status open_backend(gpulink_device *device, const Backend *backend, unsigned ordinal, gpulink_log *log)
{
    BackendSettings settings = {ordinal, device->check, device->timeout_seconds, print_output, device};
    gpulink_status status = backend->open(&settings, log, &device->info, &device->handle);
    if (status)
        return status;
    if (device->timeout_seconds > 0 && backend != &cpu_backend) {
        backend->close(device->handle);
        return log_error(log, GPULINK_ERROR_USAGE, "only the CPU device can end a kernel at a timeout, and this is %s",
                         backend->kind);
    }
    device->backend = backend;
    device->info.kind = backend->kind;
    return GPULINK_OK;
}

static gpulink_status open_named(gpulink_device *device, const char *name, gpulink_log *log)
{
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        const Backend *backend = backends[i];
        if (!string_starts_with(name, backend->kind))
            continue;
        const char *rest = name + strlen(backend->kind);
        size_t digits = *rest == ':' ? strspn(rest + 1, "0123456789") : 0;
        if (*rest && (digits == 0 || digits > 4 || rest[1 + digits]))
            break;
        unsigned ordinal = digits ? (unsigned)strtoul(rest + 1, NULL, 10) : 0;
        if (backend == &cpu_backend && ordinal)
            break;
        if (backend != &cpu_backend && device->check)
            return log_error(log, GPULINK_ERROR_USAGE, "only the CPU device checks accesses, and '%s' was asked for",
                             name);
        return open_backend(device, backend, ordinal, log);
    }
    return log_error(log, GPULINK_ERROR_NOT_FOUND,
                     "there is no device '%s'; the names are cpu, hip and cuda, or hip:N and cuda:N", name);
}

/* A GPU that is there but fails is an error, not a reason to take the CPU. */
static gpulink_status open_best(gpulink_device *device, gpulink_log *log)
{
    gpulink_log *attempt = gpulink_log_create();
    if (!attempt)
        return log_out_of_memory(log);
    gpulink_status status = GPULINK_ERROR_NOT_FOUND;
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        gpulink_log_clear(attempt);
        status = open_backend(device, backends[i], 0, attempt);
        if (status != GPULINK_ERROR_MISSING_LIBRARY && status != GPULINK_ERROR_NOT_FOUND)
            break;
    }
    gpulink_log_append(log, attempt);
    gpulink_log_free(attempt);
    return status;
}

/* By hand, since strtod would follow the host's locale. */
static gpulink_status read_timeout(gpulink_device *device, const char *text, gpulink_log *log)
{
    const char *at = text;
    double seconds = 0, unit = 1;
    for (; *at >= '0' && *at <= '9'; at++)
        seconds = 10 * seconds + (*at - '0');
    for (at += *at == '.'; *at >= '0' && *at <= '9'; at++)
        seconds += (unit /= 10) * (*at - '0');
    if (*at || !text[strspn(text, ".")])
        return log_error(log, GPULINK_ERROR_USAGE, "a timeout is a number of seconds, such as 2.5, not '%s'", text);
    device->timeout_seconds = seconds;
    return GPULINK_OK;
}

static gpulink_status read_options(gpulink_device *device, const char *const *options, gpulink_log *log)
{
    const char *check = getenv("GPULINK_CHECK");
    device->check = check && *check && !string_equal(check, "0");
    const char *timeout = getenv("GPULINK_TIMEOUT");
    timeout = timeout && *timeout ? timeout : "0";
    for (; options && *options; options++) {
        if (string_equal(*options, "check"))
            device->check = true;
        else if (string_starts_with(*options, "timeout="))
            timeout = *options + strlen("timeout=");
        else
            return log_error(log, GPULINK_ERROR_USAGE, "'%s' is not an option of a device", *options);
    }
    return read_timeout(device, timeout, log);
}

static gpulink_status open_queues(gpulink_device *device, gpulink_log *log)
{
    device->queues = device->backend->run ? &host_queues : device->backend->queues;
    device->queue_owner = device->backend->run ? host_queues_create(device) : device->handle;
    if (device->backend->run && !device->queue_owner)
        return log_out_of_memory(log);
    return device->queues->stream_create(device->queue_owner, log, &device->own_stream);
}

gpulink_status gpulink_device_open(const char *name, const char *const *options, gpulink_log *log,
                                   gpulink_device **device)
{
    REFUSE_NULL(device);
    *device = NULL;
    gpulink_device *opened = calloc(1, sizeof *opened);
    if (!opened)
        return log_out_of_memory(log);
    pthread_mutex_init(&opened->lock, NULL);
    pthread_mutex_init(&opened->output_lock, NULL);
    opened->fault_log = gpulink_log_create();
    gpulink_status status = opened->fault_log ? read_options(opened, options, log) : log_out_of_memory(log);
    if (!status && opened->check)
        status = reports_check_settings(log);
    if (!name)
        name = getenv("GPULINK_DEVICE");
    if (!name || !*name)
        name = opened->check ? "cpu" : NULL;
    if (!status)
        status = name ? open_named(opened, name, log) : open_best(opened, log);
    if (!status)
        status = open_queues(opened, log);
    if (status)
        gpulink_device_free(opened);
    else
        *device = opened;
    return status;
}

static void free_contents(gpulink_device *device)
{
    device->queues->device_wait(device->queue_owner, NULL);
    while (!LIST_EMPTY(&device->modules))
        gpulink_module_free(LIST_FIRST(&device->modules));
    if (profile_is_on)
        profile_collect(device, true);
    while (!LIST_EMPTY(&device->events))
        gpulink_event_free(LIST_FIRST(&device->events));
    while (!LIST_EMPTY(&device->streams))
        gpulink_stream_free(LIST_FIRST(&device->streams));
    memory_free_all(device);
    device->queues->stream_free(device->queue_owner, device->own_stream);
    if (device->setup_stream)
        device->queues->stream_free(device->queue_owner, device->setup_stream);
}

void gpulink_device_free(gpulink_device *device)
{
    if (!device)
        return;
    if (device->own_stream)
        free_contents(device);
    if (device->queues == &host_queues)
        host_queues_free(device->queue_owner);
    if (device->backend)
        device->backend->close(device->handle);
    gpulink_log_free(device->fault_log);
    pthread_mutex_destroy(&device->lock);
    pthread_mutex_destroy(&device->output_lock);
    free(device);
}

const gpulink_device_info *gpulink_device_describe(const gpulink_device *device)
{
    return device ? &device->info : NULL;
}

gpulink_status gpulink_device_wait(gpulink_device *device, gpulink_log *log)
{
    REFUSE_NULL(device);
    /* Even after a fault, since callers go on to free what other streams may still be using. */
    bool faulted = device->fault;
    gpulink_status status = device->queues->device_wait(device->queue_owner, faulted ? NULL : log);
    order_host_after_all(device);
    return device_outcome(device, faulted ? GPULINK_OK : status, log);
}

static gpulink_status check_limit(gpulink_limit limit, gpulink_log *log)
{
    if ((unsigned)limit > GPULINK_LIMIT_HEAP_BYTES)
        return log_error(log, GPULINK_ERROR_USAGE, "%d is not a gpulink_limit", limit);
    return GPULINK_OK;
}

gpulink_status gpulink_device_get_limit(gpulink_device *device, gpulink_limit limit, gpulink_log *log, size_t *value)
{
    REFUSE_NULL(device);
    REFUSE_NULL(value);
    gpulink_status status = check_limit(limit, log);
    return status ? status : device->backend->get_limit(device->handle, limit, log, value);
}

gpulink_status gpulink_device_set_limit(gpulink_device *device, gpulink_limit limit, size_t value, gpulink_log *log)
{
    REFUSE_NULL(device);
    gpulink_status status = check_limit(limit, log);
    if (!status)
        status = gpulink_device_wait(device, log);
    return status ? status : device->backend->set_limit(device->handle, limit, value, log);
}

void gpulink_device_set_output(gpulink_device *device, void (*write)(void *context, const char *text, size_t size),
                               void *context)
{
    if (!device)
        return;
    pthread_mutex_lock(&device->output_lock);
    device->write = write;
    device->write_context = context;
    pthread_mutex_unlock(&device->output_lock);
}

_Thread_local const _Atomic uint32_t *trap_notice_of_host_call;

gpulink_status gpulink_device_fault(gpulink_device *device, gpulink_log *log)
{
    REFUSE_NULL(device);
    gpulink_status fault = device->fault;
    if (fault)
        gpulink_log_append(log, device->fault_log);
    else if (trap_notice_of_host_call && *trap_notice_of_host_call)
        return log_error(log, GPULINK_FAULT_TRAP, "a kernel has faulted; the next wait says where");
    return fault;
}

gpulink_status device_setup_stream(gpulink_device *device, gpulink_log *log, BackendStream **stream)
{
    pthread_mutex_lock(&device->lock);
    gpulink_status status = device->setup_stream
                                ? GPULINK_OK
                                : device->queues->stream_create(device->queue_owner, log, &device->setup_stream);
    *stream = device->setup_stream;
    pthread_mutex_unlock(&device->lock);
    return status;
}

gpulink_status gpulink_device_recover(gpulink_device *device, gpulink_log *log)
{
    REFUSE_NULL(device);
    gpulink_device_wait(device, NULL);
    if (device->fault && !string_equal(device->info.kind, "cpu"))
        return log_error(log, GPULINK_ERROR_UNSUPPORTED, "a GPU cannot go on after a fault; open the device anew");
    device->fault = GPULINK_OK;
    gpulink_log_clear(device->fault_log);
    return GPULINK_OK;
}

void device_set_fault(gpulink_device *device, gpulink_status status, gpulink_log *explanation)
{
    pthread_mutex_lock(&device->lock);
    if (!device->fault) {
        if (explanation)
            gpulink_log_append(device->fault_log, explanation);
        else
            log_error(device->fault_log, status, "%s", gpulink_status_text(status));
        device->fault = status;
    }
    pthread_mutex_unlock(&device->lock);
}

gpulink_status device_outcome(gpulink_device *device, gpulink_status status, gpulink_log *log)
{
    if (status == GPULINK_OK || status == GPULINK_NOT_READY)
        return device->fault ? gpulink_device_fault(device, log) : status;
    if (status >= GPULINK_FAULT_ADDRESS && status <= GPULINK_FAULT_DEADLOCK) {
        /* The caller's log may hold earlier matters too; the back end's message is its last. */
        const gpulink_diagnostic *last = log ? gpulink_log_get(log, gpulink_log_count(log) - 1) : NULL;
        gpulink_log *explanation = last ? gpulink_log_create() : NULL;
        if (explanation)
            log_error(explanation, status, "%s", last->message);
        device_set_fault(device, status, explanation);
        gpulink_log_free(explanation);
    }
    return status;
}
