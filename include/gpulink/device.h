/* gpulink: load code on an NVIDIA GPU, an AMD GPU or the CPU, and run it.
 *
 * The rules at the head of gpulink.h hold here, and these:
 * - Threads may share a device and all that was made on it, but must not use a thing while another frees it.
 * - NULL for a handle or for the place of a result is GPULINK_ERROR_USAGE, unless a comment allows it. A function that
 *   returns a pointer then returns NULL.
 * - The host and the device share one address space, so a device address is a pointer.
 * - Once a kernel has faulted, every call that queues work or waits for it returns that fault and logs it again.
 *   To go on, call gpulink_device_recover, or free the device and open it anew.
 * - Freeing a device frees its memory, modules, streams and events. A forked child opens devices of its own. */
#ifndef GPULINK_DEVICE_H
#define GPULINK_DEVICE_H

#include <gpulink/gpulink.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Devices ---- */

typedef struct gpulink_device gpulink_device;

/* Later releases may add fields at the end. */
typedef struct gpulink_device_info {
    const char *kind;   /* "cpu", "hip" or "cuda" */
    const char *name;   /* for people */
    const char *target; /* as gpulink_link takes it */
    uint64_t memory_bytes;
    uint32_t processors;         /* multiprocessors, compute units or host threads */
    uint32_t max_threads;        /* in a block */
    uint32_t max_shared_bytes;   /* of a block, static and dynamic together */
    uint32_t max_cluster_blocks; /* 1 without clusters */
    uint32_t clock_khz;          /* 0 where unknown */
    uint32_t compute_capability; /* 90 for sm_90; 0 unless the device is NVIDIA's */
    uint32_t cooperative_launch; /* 1 if it takes GPULINK_LAUNCH_COOPERATIVE */
} gpulink_device_info;

/* `name` is "cpu", "hip" or "cuda"; "cuda:1" is the second such GPU. NULL means GPULINK_DEVICE or, if that is unset,
 * a GPU if one is found, else the CPU. The option "check", like GPULINK_CHECK=1, makes the CPU check every access. */
GPULINK_API gpulink_status gpulink_device_open(const char *name, const char *const *options, gpulink_log *log,
                                               gpulink_device **device);

/* Waits for queued work first. */
GPULINK_API void gpulink_device_free(gpulink_device *device);
GPULINK_API const gpulink_device_info *gpulink_device_describe(const gpulink_device *device);

/* Waits for the work of every stream. */
GPULINK_API gpulink_status gpulink_device_wait(gpulink_device *device, gpulink_log *log);

/* Returns and logs the fault that is known so far, and waits for nothing. A GPU's becomes known at a wait. */
GPULINK_API gpulink_status gpulink_device_fault(gpulink_device *device, gpulink_log *log);

/* Waits, and then forgets the fault, so that work can be queued again. Memory stays as the kernel left it, and work
 * that was queued behind the kernel never runs. No other thread may use the device meanwhile. Only the CPU can do
 * this; a GPU that has faulted gives GPULINK_ERROR_UNSUPPORTED. */
GPULINK_API gpulink_status gpulink_device_recover(gpulink_device *device, gpulink_log *log);

/* Later releases may add values. */
typedef enum gpulink_limit {
    GPULINK_LIMIT_STACK_BYTES = 0,  /* of a thread, for calls and alloca */
    GPULINK_LIMIT_PRINTF_BYTES = 1, /* what kernels may print between two waits, where a device buffers it */
    GPULINK_LIMIT_HEAP_BYTES = 2    /* for malloc in kernels; set it before the first of them runs */
} gpulink_limit;

GPULINK_API gpulink_status gpulink_device_get_limit(gpulink_device *device, gpulink_limit limit, gpulink_log *log,
                                                    size_t *value);
GPULINK_API gpulink_status gpulink_device_set_limit(gpulink_device *device, gpulink_limit limit, size_t value,
                                                    gpulink_log *log);

/* Sends what kernels print to `write`, which any thread may call, one at a time, and which must not call gpulink.
 * NULL restores standard output. NVIDIA's driver always writes there itself. */
GPULINK_API void gpulink_device_set_output(gpulink_device *device,
                                           void (*write)(void *context, const char *text, size_t size), void *context);

/* ---- Streams and events ----
 *
 * Work on a stream runs in order; streams run independently of each other. Wherever a device is passed too, a NULL
 * stream is the device's own, which is like any other. */

typedef struct gpulink_stream gpulink_stream;
typedef struct gpulink_event gpulink_event;

GPULINK_API gpulink_status gpulink_stream_create(gpulink_device *device, gpulink_log *log, gpulink_stream **stream);

/* Work that is queued still runs. */
GPULINK_API void gpulink_stream_free(gpulink_stream *stream);
GPULINK_API gpulink_status gpulink_stream_wait(gpulink_device *device, gpulink_stream *stream, gpulink_log *log);

/* GPULINK_NOT_READY while work is left. */
GPULINK_API gpulink_status gpulink_stream_query(gpulink_device *device, gpulink_stream *stream, gpulink_log *log);

/* Queues a call on the host, from some thread. Of this device it may ask only gpulink_device_fault: on the CPU and
 * AMD, it runs even if a kernel before it has faulted. */
GPULINK_API gpulink_status gpulink_stream_call(gpulink_device *device, gpulink_stream *stream,
                                               void (*function)(void *context), void *context, gpulink_log *log);

/* An event stands for the work that a stream held when it was last recorded; before that, for none. */
GPULINK_API gpulink_status gpulink_event_create(gpulink_device *device, gpulink_log *log, gpulink_event **event);
GPULINK_API void gpulink_event_free(gpulink_event *event);
GPULINK_API gpulink_status gpulink_event_record(gpulink_event *event, gpulink_stream *stream, gpulink_log *log);
GPULINK_API gpulink_status gpulink_event_wait(gpulink_event *event, gpulink_log *log);
GPULINK_API gpulink_status gpulink_event_query(gpulink_event *event, gpulink_log *log);

/* Makes the stream's later work wait for what the event stands for now. */
GPULINK_API gpulink_status gpulink_event_precede(gpulink_event *event, gpulink_stream *stream, gpulink_log *log);

/* Both must have been recorded; GPULINK_NOT_READY until both have been reached. */
GPULINK_API gpulink_status gpulink_event_elapsed(gpulink_event *start, gpulink_event *end, gpulink_log *log,
                                                 double *milliseconds);

/* ---- Memory ---- */

typedef enum gpulink_memory_kind {
    GPULINK_MEMORY_DEVICE = 0,    /* for kernels and copies alone */
    GPULINK_MEMORY_PINNED = 1,    /* the host's, which kernels can reach */
    GPULINK_MEMORY_MANAGED = 2,   /* moves to whichever uses it */
    GPULINK_MEMORY_REGISTERED = 3 /* the caller's own, pinned by gpulink_memory_register */
} gpulink_memory_kind;

/* The memory is aligned to 256 and holds no particular value. The size is not 0. */
GPULINK_API gpulink_status gpulink_memory_allocate(gpulink_device *device, gpulink_memory_kind kind, size_t size,
                                                   gpulink_log *log, void **address);

/* Lets kernels reach the caller's memory, at `device_address`, until it is given to gpulink_memory_free. */
GPULINK_API gpulink_status gpulink_memory_register(gpulink_device *device, void *address, size_t size, gpulink_log *log,
                                                   void **device_address);

/* Waits for queued work first. An address that starts no allocation is an error. */
GPULINK_API gpulink_status gpulink_memory_free(gpulink_device *device, void *address, gpulink_log *log);
GPULINK_API gpulink_status gpulink_memory_available(gpulink_device *device, gpulink_log *log, size_t *bytes);

/* The kind of the memory that holds an address: an allocation, or a variable that gpulink_module_variable has given.
 * GPULINK_ERROR_NOT_FOUND for any other address. */
GPULINK_API gpulink_status gpulink_memory_query(gpulink_device *device, const void *address, gpulink_log *log,
                                                gpulink_memory_kind *kind);

/* Queues a copy in any direction. The host's ordinary memory, neither allocated nor registered here, has been read or
 * written by the time that the call returns. A range that runs past the end of its allocation is an error. */
GPULINK_API gpulink_status gpulink_memory_copy(gpulink_device *device, gpulink_stream *stream, void *destination,
                                               const void *source, size_t size, gpulink_log *log);

/* Queues the writing of `count` elements of 1, 2 or 4 bytes. */
GPULINK_API gpulink_status gpulink_memory_fill(gpulink_device *device, gpulink_stream *stream, void *destination,
                                               uint32_t value, size_t element_size, size_t count, gpulink_log *log);

/* A part of a volume: `depth` slices of `height` rows of `width` bytes. */
typedef struct gpulink_box {
    size_t width, height, depth;
} gpulink_box;

/* How the volume around a box lies in memory. Neither is less than the box's own size, where the box needs it. */
typedef struct gpulink_pitch {
    size_t row_bytes;  /* from one row to the next */
    size_t slice_rows; /* from one slice to the next */
} gpulink_pitch;

/* The same two calls for a box, whose first byte is at the address. The bytes between its rows are left alone. */
GPULINK_API gpulink_status gpulink_memory_copy_box(gpulink_device *device, gpulink_stream *stream, void *destination,
                                                   gpulink_pitch destination_pitch, const void *source,
                                                   gpulink_pitch source_pitch, gpulink_box box, gpulink_log *log);
GPULINK_API gpulink_status gpulink_memory_fill_box(gpulink_device *device, gpulink_stream *stream, void *destination,
                                                   gpulink_pitch pitch, uint32_t value, size_t element_size,
                                                   gpulink_box box, gpulink_log *log);

/* ---- Modules and kernels ---- */

typedef struct gpulink_module gpulink_module;
typedef struct gpulink_kernel gpulink_kernel;

/* Takes whatever gpulink_link takes, with its options, or one image. It resolves symbols, and compiles nothing. */
GPULINK_API gpulink_status gpulink_module_load(gpulink_device *device, const gpulink_input *inputs, size_t input_count,
                                               const char *const *options, gpulink_log *log, gpulink_module **module);

/* Waits for queued work first. */
GPULINK_API void gpulink_module_free(gpulink_module *module);

/* NULL past the last. */
GPULINK_API const char *gpulink_module_kernel_name(const gpulink_module *module, size_t index);

/* Compiles the kernel, if that is still to do. It lasts as long as its module. */
GPULINK_API gpulink_status gpulink_module_kernel(gpulink_module *module, const char *name, gpulink_log *log,
                                                 gpulink_kernel **kernel);

/* A .global or .const variable, of which each module has one instance. A .managed one is managed memory. `size` may be
 * NULL. */
GPULINK_API gpulink_status gpulink_module_variable(gpulink_module *module, const char *name, gpulink_log *log,
                                                   void **address, size_t *size);

/* Its max_threads is what this device allows it, and never 0. */
GPULINK_API const gpulink_kernel_info *gpulink_kernel_describe(const gpulink_kernel *kernel);

/* How many blocks one processor holds at once. Times the processors, that bounds a cooperative launch. */
GPULINK_API gpulink_status gpulink_kernel_occupancy(gpulink_kernel *kernel, uint32_t block_threads,
                                                    uint32_t shared_bytes, gpulink_log *log, uint32_t *blocks);

enum { GPULINK_LAUNCH_COOPERATIVE = 1 /* all blocks run at once, so that they may wait for each other */ };

/* What is left zero has its default; a zero dimension is 1. Later releases may give `reserved` a meaning. */
typedef struct gpulink_launch {
    uint32_t grid[3];      /* in blocks */
    uint32_t block[3];     /* in threads */
    uint32_t cluster[3];   /* in blocks; zeros: what the kernel requires, if anything */
    uint32_t shared_bytes; /* dynamic shared memory of a block */
    uint32_t flags;
    gpulink_stream *stream;
    void *const *arguments; /* a pointer to each argument's value; or NULL, and then: */
    const void *packed;     /* all of them, laid out as gpulink_kernel_info says */
    size_t packed_size;
    uint64_t reserved[4];
} gpulink_launch;

/* Queues the kernel. The arguments have been copied by the time that the call returns. */
GPULINK_API gpulink_status gpulink_kernel_launch(gpulink_kernel *kernel, const gpulink_launch *launch,
                                                 gpulink_log *log);

/* Refuses what gpulink_kernel_launch would of the shape and the arguments, and queues nothing. */
GPULINK_API gpulink_status gpulink_kernel_check_launch(gpulink_kernel *kernel, const gpulink_launch *launch,
                                                       gpulink_log *log);

#ifdef __cplusplus
}
#endif

#endif
