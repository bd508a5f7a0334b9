/* What a kind of device supplies. The layer above it (the files of this folder) compiles lazily, validates launches and
 * ranges, packs arguments, remembers faults, and frees whatever is left before it closes a device.
 *
 * Any thread may call any operation, several at once. One that fails logs why. A kernel's fault is a GPULINK_FAULT_
 * status from whichever operation learns of it. Each back end defines the handle types as it likes, and casts. */
#ifndef GPULINK_DEVICE_BACKEND_H
#define GPULINK_DEVICE_BACKEND_H

#include "base/common.h"
#include "container/description.h"
#include "device/launch_order.h"

#include <gpulink/device.h>

struct Program;

typedef struct BackendDevice BackendDevice;
typedef struct BackendImage BackendImage;
typedef struct BackendKernel BackendKernel;
typedef struct BackendStream BackendStream;
typedef struct BackendEvent BackendEvent;

typedef struct BackendSettings {
    unsigned ordinal;       /* which GPU */
    bool check;             /* images were compiled with the option "check" */
    double timeout_seconds; /* for one launch, or 0; only the CPU has one */
    /* Takes what kernels print, from any thread. A failed assert's text belongs in the fault's message instead. */
    void (*print)(void *context, const char *text, size_t size);
    void *print_context;
} BackendSettings;

/* Valid for the kernel and the device: no dimension is 0, and clusters divide the grid. */
typedef struct BackendLaunch {
    BackendKernel *kernel;
    const gpulink_kernel_info *info;
    uint32_t grid[3], block[3], cluster[3];
    bool has_cluster; /* the launch or the kernel asked for one; otherwise `cluster` is all ones */
    bool cooperative;
    uint32_t shared_bytes;  /* dynamic */
    const void *parameters; /* info->parameter_bytes of them, aligned to 16 */
    struct Family *family;  /* for `run`: it takes the kernel's calls of the device runtime; see family.h */
    LaunchOrder order;      /* under the checker */
} BackendLaunch;

/* The layer above logs it as "FILE:LINE: error: kernel 'NAME': MESSAGE", with the source line from .loc. */
typedef struct BackendFault {
    uint32_t line; /* in the PTX of the slice that the image was compiled from; 0 where unknown */
    char message[1024];
} BackendFault;

/* No size of a box is 0. Rows that adjoin have been joined, so a plain range has a height and a depth of 1. */
typedef struct BackendCopy {
    uint8_t *destination;
    const uint8_t *source;
    gpulink_pitch destination_pitch, source_pitch;
    gpulink_box box;
    bool may_wait;     /* the destination is the host's ordinary memory */
    LaunchOrder order; /* under the checker */
} BackendCopy;

/* A back end that learns of a fault only by waiting points this, while it calls the host, at a word which is not 0 once
 * a kernel has trapped. gpulink_device_fault then tells of that. */
extern _Thread_local const _Atomic uint32_t *trap_notice_of_host_call;

typedef struct BackendFill {
    uint8_t *destination;
    gpulink_pitch pitch;
    gpulink_box box;
    uint32_t value, element_size;
    LaunchOrder order; /* under the checker */
} BackendFill;

static inline size_t pitch_offset(gpulink_pitch pitch, size_t row, size_t slice)
{
    return (slice * pitch.slice_rows + row) * pitch.row_bytes;
}

static inline bool box_is_one_row(gpulink_box box)
{
    return box.height == 1 && box.depth == 1;
}

static inline bool box_is_empty(gpulink_box box)
{
    return !box.width || !box.height || !box.depth;
}

/* Gives the bytes from a box's first to past its last, and the least value to a pitch that the box does not need.
 * False if the box does not fit the pitch. */
bool box_measure(gpulink_box box, gpulink_pitch *pitch, size_t *extent);

/* For a device with queues of its own. Streams never wait for each other unasked. Nothing blocks but the waits, and
 * copies from or to the host's ordinary memory, which has been read or written when `copy` returns. Freeing a stream or
 * an event lets its work finish. What kernels printed has been passed on when a wait, or a query that says OK, returns.
 */
typedef struct BackendQueues {
    gpulink_status (*stream_create)(BackendDevice *device, gpulink_log *log, BackendStream **stream);
    void (*stream_free)(BackendDevice *device, BackendStream *stream);
    /* Without `block`, this and event_wait return GPULINK_NOT_READY, logging nothing, where they would have waited. */
    gpulink_status (*stream_wait)(BackendDevice *device, BackendStream *stream, bool block, gpulink_log *log);
    gpulink_status (*device_wait)(BackendDevice *device, gpulink_log *log);

    gpulink_status (*launch)(BackendDevice *device, BackendStream *stream, const BackendLaunch *launch,
                             gpulink_log *log);
    gpulink_status (*copy)(BackendDevice *device, BackendStream *stream, const BackendCopy *copy, gpulink_log *log);
    gpulink_status (*fill)(BackendDevice *device, BackendStream *stream, const BackendFill *fill, gpulink_log *log);
    gpulink_status (*call)(BackendDevice *device, BackendStream *stream, void (*function)(void *context), void *context,
                           gpulink_log *log);

    /* The last three see only events that have been recorded, and event_elapsed only those that were reached. */
    gpulink_status (*event_create)(BackendDevice *device, gpulink_log *log, BackendEvent **event);
    void (*event_free)(BackendDevice *device, BackendEvent *event);
    gpulink_status (*event_record)(BackendDevice *device, BackendEvent *event, BackendStream *stream, gpulink_log *log);
    gpulink_status (*event_wait)(BackendDevice *device, BackendEvent *event, bool block, gpulink_log *log);
    gpulink_status (*event_precede)(BackendDevice *device, BackendEvent *event, BackendStream *stream,
                                    gpulink_log *log);
    gpulink_status (*event_elapsed)(BackendDevice *device, BackendEvent *start, BackendEvent *end, gpulink_log *log,
                                    double *milliseconds);
} BackendQueues;

typedef struct Backend {
    const char *kind;
    bool loads_managed_variables; /* the host can reach a .managed variable that lies in an image */

    /* Fills all of `info` but its kind; the strings last until close. Returns GPULINK_ERROR_MISSING_LIBRARY or
     * GPULINK_ERROR_NOT_FOUND where the machine has no such device. It copies the settings. */
    gpulink_status (*open)(const BackendSettings *settings, gpulink_log *log, gpulink_device_info *info,
                           BackendDevice **device);
    void (*close)(BackendDevice *device);
    gpulink_status (*get_limit)(BackendDevice *device, gpulink_limit limit, gpulink_log *log, size_t *value);
    gpulink_status (*set_limit)(BackendDevice *device, gpulink_limit limit, size_t value, gpulink_log *log);

    /* For GPULINK_MEMORY_REGISTERED, `*address` comes in as the host's address and goes out as the device's, and
     * `release` gets the host's. The device is idle when memory is released or an image unloaded. */
    gpulink_status (*allocate)(BackendDevice *device, gpulink_memory_kind kind, size_t size, gpulink_log *log,
                               void **address);
    void (*release)(BackendDevice *device, gpulink_memory_kind kind, void *address, size_t size);
    gpulink_status (*available)(BackendDevice *device, gpulink_log *log, size_t *bytes);
    /* May be NULL. Zeros a part of a new allocation at once, without making its pages take memory. */
    void (*clear)(void *address, size_t size);
    /* Both may be NULL, and are for the checker. The first follows each copy; without a source it stands for any other
     * write that is not a kernel's. The second says that an allocation ends at that place in the order of launches. */
    void (*note_copy)(BackendDevice *device, const BackendCopy *copy);
    void (*note_free)(BackendDevice *device, const void *address, LaunchOrder order);

    /* Each load has variables of its own. The bytes and the description last until unload. */
    gpulink_status (*load)(BackendDevice *device, Bytes bytes, const Description *description, gpulink_log *log,
                           BackendImage **image);
    void (*unload)(BackendDevice *device, BackendImage *image);
    /* Asked once for a kernel, which lasts as long as its image. `info` is a copy of the description's, and lasts as
     * long; the back end may correct its figures, such as max_threads. */
    gpulink_status (*kernel)(BackendDevice *device, BackendImage *image, gpulink_kernel_info *info, gpulink_log *log,
                             BackendKernel **kernel);
    /* Follows `kernel` for a program with tiers, which outlasts the image: this is its kernel of that index. */
    void (*offer_promotion)(BackendKernel *kernel, struct Program *program, size_t index, gpulink_log *log);
    gpulink_status (*variable)(BackendDevice *device, BackendImage *image, const char *name, gpulink_log *log,
                               void **address);
    /* Blocks that one processor holds at once. */
    gpulink_status (*occupancy)(BackendDevice *device, BackendKernel *kernel, uint32_t block_threads,
                                uint32_t shared_bytes, gpulink_log *log, uint32_t *blocks);

    /* A back end has one of these two. With `run`, its memory is the host's, and host_queue.c supplies streams, events,
     * copies and fills. `run` returns when the kernel has ended, and explains any failure in `fault`. It is called on
     * a stream's thread or on one that waits for the stream, and for different streams at once. */
    const BackendQueues *queues;
    gpulink_status (*run)(BackendDevice *device, const BackendLaunch *launch, BackendFault *fault);
    /* Goes with `run`. Whether the range lies in memory that kernels may use, their own allocations included. */
    bool (*reaches)(BackendDevice *device, const void *address, size_t size);
} Backend;

extern const Backend cpu_backend;
extern const Backend hip_backend;
extern const Backend cuda_backend;

#endif
