/* Each launch on a GPU lies between two events. They are read once they have been reached, at a later launch or at the
 * end, so the program waits no more than it would without a profile. One more event for each device, whose time on the
 * host's clock is known, places them in the trace. */
#include "device/profile.h"
#include "device/state.h"

#include <stdlib.h>

typedef struct TimedLaunch {
    STAILQ_ENTRY(TimedLaunch) link;
    struct TimedDevice *owner;
    BackendLaunch launch;
    gpulink_stream *stream;
    gpulink_event *start, *end;
} TimedLaunch;

typedef struct TimedDevice {
    LIST_ENTRY(TimedDevice) link;
    gpulink_device *device;
    gpulink_event *origin;
    uint64_t origin_time;
    STAILQ_HEAD(, TimedLaunch) launches;
} TimedDevice;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, TimedDevice) devices;

static void discard(TimedLaunch *timed)
{
    gpulink_event_free(timed->start);
    gpulink_event_free(timed->end);
    free(timed);
}

/* Here and below, the caller holds the lock. A launch that faulted has no times. */
static void read_events(TimedDevice *owner, bool blocks)
{
    for (TimedLaunch *timed; (timed = STAILQ_FIRST(&owner->launches)); discard(timed)) {
        double before = 0, during = 0;
        if ((blocks ? gpulink_event_wait : gpulink_event_query)(timed->end, NULL) == GPULINK_NOT_READY)
            return;
        STAILQ_REMOVE_HEAD(&owner->launches, link);
        gpulink_event_elapsed(owner->origin, timed->start, NULL, &before);
        gpulink_event_elapsed(timed->start, timed->end, NULL, &during);
        uint64_t start = owner->origin_time + (uint64_t)(MAX(before, 0) * 1e6);
        const void *track = timed->stream ? (const void *)timed->stream : owner;
        profile_launch(&timed->launch, TIER_GPU, track, (Span){start, start + (uint64_t)(during * 1e6)});
    }
}

/* It is registered after the GPU's runtime has started, and so runs before that ends. */
static void read_all_events(void)
{
    TimedDevice *owner;
    if (!profile_is_on)
        return;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (owner, &devices, link)
        read_events(owner, true);
    pthread_mutex_unlock(&lock);
}

static TimedDevice *find_device(const gpulink_device *device)
{
    TimedDevice *owner;
    LIST_FOREACH (owner, &devices, link) {
        if (owner->device == device)
            break;
    }
    return owner;
}

static TimedDevice *add_device(gpulink_device *device)
{
    static bool is_watching_exit;
    gpulink_stream *idle = NULL;
    TimedDevice *owner = calloc(1, sizeof *owner);
    if (owner && !gpulink_stream_create(device, NULL, &idle) && !gpulink_event_create(device, NULL, &owner->origin) &&
        !gpulink_event_record(owner->origin, idle, NULL))
        gpulink_event_wait(owner->origin, NULL);
    gpulink_stream_free(idle);
    if (!owner)
        return NULL;
    owner->device = device;
    owner->origin_time = profile_clock();
    STAILQ_INIT(&owner->launches);
    LIST_INSERT_HEAD(&devices, owner, link);
    is_watching_exit = is_watching_exit || atexit(read_all_events) == 0;
    return owner;
}

TimedLaunch *profile_begin_launch(gpulink_device *device, gpulink_stream *stream, const BackendLaunch *launch)
{
    pthread_mutex_lock(&lock);
    TimedDevice *owner = find_device(device);
    if (owner)
        read_events(owner, false);
    else
        owner = add_device(device);
    pthread_mutex_unlock(&lock);
    TimedLaunch *timed = owner ? malloc(sizeof *timed) : NULL;
    if (!timed)
        return NULL;
    *timed = (TimedLaunch){.owner = owner, .launch = *launch, .stream = stream};
    if (!gpulink_event_create(device, NULL, &timed->start) && !gpulink_event_create(device, NULL, &timed->end) &&
        !gpulink_event_record(timed->start, stream, NULL))
        return timed;
    discard(timed);
    return NULL;
}

void profile_end_launch(TimedLaunch *timed, bool is_queued)
{
    if (!timed)
        return;
    if (!is_queued || gpulink_event_record(timed->end, timed->stream, NULL)) {
        discard(timed);
        return;
    }
    pthread_mutex_lock(&lock);
    STAILQ_INSERT_TAIL(&timed->owner->launches, timed, link);
    pthread_mutex_unlock(&lock);
}

void profile_collect(gpulink_device *device, bool device_ends)
{
    pthread_mutex_lock(&lock);
    TimedDevice *owner = find_device(device);
    if (owner)
        read_events(owner, true);
    if (owner && device_ends) {
        LIST_REMOVE(owner, link);
        gpulink_event_free(owner->origin);
        free(owner);
    }
    pthread_mutex_unlock(&lock);
}
