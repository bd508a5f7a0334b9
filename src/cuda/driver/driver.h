/* What the files of the driver API share: the running call, the table of handles, and contexts. */
#ifndef GPULINK_CUDA_DRIVER_DRIVER_H
#define GPULINK_CUDA_DRIVER_DRIVER_H

#include "base/common.h"
#include "base/ranges.h"
#include "cuda/driver/calls.h"

#include <gpulink/device.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

/* Leaves the calling function with any failure. */
#define TRY(expression)                                                                                                \
    do {                                                                                                               \
        CUresult tried = (expression);                                                                                 \
        if (tried != CUDA_SUCCESS)                                                                                     \
            return tried;                                                                                              \
    } while (0)
#define REQUIRE(condition) TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)

enum { DRIVER_VERSION = 13000, WARP_THREADS = 32, DEFAULT_SHARED_BYTES = 48 << 10 };

/* ---- The running call (call.c) ---- */

typedef enum Needs { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } Needs;

typedef struct Call {
    const char *name;
    const void *caller;
    bool per_thread;         /* the null stream is the thread's own */
    struct Context *context; /* the current one, for a call that needs it */
    gpulink_log *log;
    char *explanation; /* follows the log */
    bool must_tell;    /* both go to standard error, whatever GPULINK_TRACE says */
    struct Call *outer;
} Call;

extern _Thread_local Call *this_call;

/* Set while the thread runs a host function for a stream, from which CUDA permits no call. */
extern _Thread_local bool in_host_function;

typedef enum ArgumentKind { ARGUMENT_SIGNED, ARGUMENT_UNSIGNED, ARGUMENT_ADDRESS, ARGUMENT_STRING } ArgumentKind;

typedef struct Argument {
    ArgumentKind kind;
    const void *value; /* NULL ends a list */
    size_t size;
} Argument;

CUresult call_begin(Call *call, Needs needs);
CUresult call_end(Call *call, CUresult result, const Argument *arguments);

/* Says why the call fails, where the result alone does not. */
void call_explain(const char *format, ...) PRINTF_LIKE(1);

CUresult result_of(gpulink_status status);

/* The same for work in a context, which a fault makes unusable. */
CUresult result_in(struct Context *context, gpulink_status status);

/* ---- Handles (handle.c) ----
 *
 * Each handle that a program passes in is looked up first, so one that was destroyed is an error and no crash. */

typedef enum HandleKind {
    HANDLE_CONTEXT,
    HANDLE_LINK,
    HANDLE_MODULE,
    HANDLE_LIBRARY,
    HANDLE_FUNCTION,
    HANDLE_STREAM,
    HANDLE_EVENT,
    HANDLE_POOL,
    HANDLE_PHYSICAL_MEMORY,
    HANDLE_ARRAY,
    HANDLE_MIPMAP,
    HANDLE_TEXTURE_REFERENCE,
    HANDLE_SURFACE_REFERENCE,
    HANDLE_GRAPH,
    HANDLE_NODE,
    HANDLE_EXECUTABLE,
    HANDLE_USER_OBJECT
} HandleKind;

/* The first member of each object. */
typedef struct Handle {
    Range range;
    HandleKind kind;
    unsigned long long id;
} Handle;

bool handle_add(Handle *handle, HandleKind kind);
void handle_remove(Handle *handle);
CUresult handle_check(const void *object, HandleKind kind);

/* For a pointer that was kept while its object may have ended, and another got its address. */
bool handle_lives(const void *object, unsigned long long id);

/* A zeroed object of `size` bytes that is in the table, or NULL; and its end. */
void *handle_new(size_t size, HandleKind kind);
void handle_delete(void *object);

/* Never 0, never the same twice. */
unsigned long long unique_id(void);

/* ---- The device (driver.c) ---- */

typedef struct DeviceFacts {
    gpulink_device_info info;
    bool is_nvidia;
    int capability;             /* as reported: 80 for 8.0 */
    char capability_option[32]; /* the same, as gpulink_link takes it */
} DeviceFacts;

/* Valid once cuInit has succeeded. */
extern DeviceFacts device_facts;

CUresult driver_check_init(void);
CUresult driver_open_device(gpulink_device **device);

static inline CUresult device_check(CUdevice device)
{
    return device == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

/* ---- Contexts (context.c) ---- */

typedef LIST_HEAD(Allocations, Allocation) Allocations;

typedef struct Context {
    Handle handle;
    _Atomic(gpulink_device *) device; /* NULL while the primary context is inactive */
    _Atomic CUresult fault;
    unsigned long long id;
    unsigned flags;
    atomic_uint references;
    CUfunc_cache cache_config;
    size_t limits[CU_LIMIT_MAX]; /* of those that mean nothing here */

    pthread_mutex_t lock; /* of these lists, and of the order between streams */
    LIST_HEAD(, Module) modules;
    LIST_HEAD(, Stream) streams;
    LIST_HEAD(, Event) events;
    struct Stream *legacy_stream;

    Allocations allocations, retired; /* these three are under the lock of memory.c */
    size_t retired_bytes;
} Context;

/* The thread's current context, or why it cannot be used. */
CUresult context_current(Context **context);

/* The current context or, without one, the primary: for libraries, which need none. */
CUresult context_any(Context **context);

/* Each topic frees its part of a context that is ending, whose device is idle and is freed next. */
void modules_end_context(Context *context);
void streams_end_context(Context *context);
void events_end_context(Context *context);
void memory_end_context(Context *context);

#endif
