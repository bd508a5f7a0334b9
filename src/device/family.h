/* Launches from kernels, on a back end that runs kernels in the host's memory.
 *
 * CUDA promises a kernel nothing about when the work that it queues starts, and gives it no way to wait for that. So
 * the work is only collected while the grid runs. Afterwards it runs in the order of the calls, tail launches last, and
 * each grid's own work before the next. That one order keeps every order that streams and events could ask for.
 *
 * A GPU starts the work sooner, though, and some kernels poll memory for its results. When a grid only waits, a second
 * thread therefore runs what it has queued so far, but for tail launches, in the same order. */
#ifndef GPULINK_DEVICE_FAMILY_H
#define GPULINK_DEVICE_FAMILY_H

#include "base/buffer.h"
#include "device/state.h"
#include "target/abi/device_calls.h"

typedef enum ChildKind { CHILD_LAUNCH, CHILD_COPY, CHILD_FILL } ChildKind;

typedef struct Child {
    STAILQ_ENTRY(Child) link;
    ChildKind kind;
    union {
        struct {
            const char *name;
            gpulink_launch launch;
        } kernel;
        BackendCopy copy;
        BackendFill fill;
    };
    _Alignas(16) uint8_t parameters[];
} Child;

typedef STAILQ_HEAD(Children, Child) Children;

/* A launch by the host, with all that descends from it. One grid of it runs at a time; work that starts early is a
 * family of its own. */
typedef struct Family {
    gpulink_device *device;
    const Program *program;
    const void *stream;     /* for the profile */
    gpulink_module *module; /* found at the first call of a kernel */
    Children waiting;

    pthread_mutex_t lock; /* of the rest, while a grid runs */
    Buffer kernels;       /* that were looked up by their tokens */
    uint64_t last_handle; /* of a stream or an event */

    /* These are the running grid's. */
    Children ordinary, tails;
    atomic_bool has_ordinary, runs_early; /* the second is set while the thread below has work */
    bool has_early_thread;                /* that has not been joined */
    pthread_t early_thread;
    Ranges buffers;     /* of parameters, which were handed out and not yet launched */
    Buffer chunks;      /* the device's memory that those are cut from */
    size_t chunk_bytes; /* that are used of the last */
    void *errors;       /* a tree of the threads that have had one */
} Family;

/* Runs a launch and all that descends from it. A failure becomes the device's fault. */
void family_run(gpulink_device *device, const void *stream, const BackendLaunch *launch);

/* For a grid that has long been waiting for memory to change: starts the work that it has queued. Returns the device's
 * fault, after which nothing will end the wait. */
gpulink_status family_end_wait(Family *family);

/* ---- family_calls.c ---- */

/* Answers a kernel's call, on its thread. It follows the kernel's pointers only while it holds no lock. */
uint32_t family_serve(Family *family, DeviceCall *given);

/* Frees what the calls of a grid that has ended left behind. */
void family_forget_grid(Family *family);

#endif
