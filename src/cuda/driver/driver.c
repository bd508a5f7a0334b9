/* Starts the driver on the device that GPULINK_DEVICE names, which is the only one that a program sees. */
#include "cuda/driver/driver.h"

#include <gpulink/check.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_CAPABILITY = 80 };

/* By this gpulink's NVIDIA device tells this library from the driver, and programs may too. */
GPULINK_API const char gpulink_libcuda_version[] = GPULINK_VERSION;

DeviceFacts device_facts;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum { STOPPED, STARTED, FORKED } state;
static _Atomic(gpulink_device *) spare_device; /* that cuInit opened, for the first context */
static char name[256], target[64], kind[8];

/* As with NVIDIA's driver, a child cannot go on with its parent's device. */
static void mark_forked(void)
{
    state = FORKED;
}

/* The checker lets kernels go on after a race, but the program must not pass. glibc lets a handler call exit again: the
 * other handlers still run, and the later status wins. */
static void fail_after_reports(int status, void *unused)
{
    (void)unused;
    if (status != 0 || state == FORKED || !gpulink_check_report_count())
        return;
    fputs("gpulink: error: the checker has reported faults in this program's kernels\n", stderr);
    exit(EXIT_FAILURE);
}

static CUresult read_capability(void)
{
    const char *setting = getenv("GPULINK_COMPUTE_CAPABILITY");
    device_facts.capability = device_facts.is_nvidia ? (int)device_facts.info.compute_capability : DEFAULT_CAPABILITY;
    if (!setting || !*setting)
        return CUDA_SUCCESS;
    size_t digits = strspn(setting, "0123456789");
    const char *minor = setting + digits + 1;
    if (digits < 1 || digits > 2 || setting[digits] != '.' || *minor < '0' || *minor > '9' || minor[1]) {
        call_explain("GPULINK_COMPUTE_CAPABILITY is '%s'; it must be like 8.0", setting);
        return CUDA_ERROR_INVALID_VALUE;
    }
    device_facts.capability = (int)strtol(setting, NULL, 10) * 10 + (*minor - '0');
    return CUDA_SUCCESS;
}

static CUresult start(void)
{
    gpulink_device *device;
    if (gpulink_device_open(NULL, NULL, this_call->log, &device))
        return CUDA_ERROR_NO_DEVICE;
    gpulink_device_info *info = &device_facts.info;
    *info = *gpulink_device_describe(device);
    snprintf(name, sizeof name, "%s", info->name);
    snprintf(target, sizeof target, "%s", info->target);
    snprintf(kind, sizeof kind, "%s", info->kind);
    info->name = name;
    info->target = target;
    info->kind = kind;
    device_facts.is_nvidia = string_equal(kind, "cuda");
    CUresult result = read_capability();
    if (result) {
        gpulink_device_free(device);
        return result;
    }
    snprintf(device_facts.capability_option, sizeof device_facts.capability_option, "compute_capability=%d.%d",
             device_facts.capability / 10 % 100, device_facts.capability % 10);
    spare_device = device;
    pthread_atfork(NULL, NULL, mark_forked);
    on_exit(fail_after_reports, NULL);
    state = STARTED;
    return CUDA_SUCCESS;
}

CUresult driver_init(unsigned flags)
{
    REQUIRE(flags == 0);
    if (state != STOPPED)
        return driver_check_init();
    pthread_mutex_lock(&lock);
    CUresult result = state == STOPPED ? start() : CUDA_SUCCESS;
    pthread_mutex_unlock(&lock);
    this_call->must_tell = result != CUDA_SUCCESS;
    return result;
}

CUresult driver_check_init(void)
{
    if (state == FORKED)
        call_explain("cuInit was called before this process was forked; start it with spawn instead");
    return state == STARTED ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult driver_open_device(gpulink_device **device)
{
    if ((*device = atomic_exchange(&spare_device, NULL)))
        return CUDA_SUCCESS;
    const char *chosen = getenv("GPULINK_DEVICE");
    bool is_same_kind = chosen && string_starts_with(chosen, kind);
    return result_of(gpulink_device_open(is_same_kind ? chosen : kind, NULL, this_call->log, device));
}

CUresult driver_version(int *version)
{
    REQUIRE(version);
    *version = DRIVER_VERSION;
    return CUDA_SUCCESS;
}

CUresult driver_no_effect(void)
{
    return CUDA_SUCCESS;
}
