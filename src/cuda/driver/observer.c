#include "cuda/driver/observer.h"

#include "cuda/common/launch_observer.h"
#include "cuda/driver/module.h"

static _Atomic(const LaunchObserver *) current_observer;

void gpulink_libcuda_observe(const LaunchObserver *observer)
{
    current_observer = observer;
}

/* A stream that takes no call has failed, and has nothing left to wait for. */
static void call_in_order(Stream *stream, void (*function)(void *entered), void *entered)
{
    if (gpulink_stream_call(stream->context->device, stream->queue, function, entered, NULL))
        function(entered);
}

gpulink_status launch_observed(Stream *stream, const KernelWork *work)
{
    gpulink_launch launch = work->launch;
    launch.stream = stream->queue;
    const LaunchObserver *observer = current_observer;
    if (!observer || !handle_lives(work->function, work->function_id))
        return gpulink_kernel_launch(work->compiled, &launch, this_call->log);

    ObservedLaunch observed = {.function = work->given,
                               .shared_bytes = launch.shared_bytes,
                               .stream = stream->queue ? stream : NULL,
                               .arguments = launch.arguments,
                               .name = work->function->name,
                               .context = stream->context,
                               .context_id = (unsigned)stream->context->id,
                               .stream_id = (unsigned)stream->handle.id};
    memcpy(observed.grid, launch.grid, sizeof observed.grid);
    memcpy(observed.block, launch.block, sizeof observed.block);
    void *entered = observer->enter(&observed);
    if (entered)
        call_in_order(stream, observer->start, entered);
    gpulink_status status = gpulink_kernel_launch(work->compiled, &launch, this_call->log);
    if (entered) {
        call_in_order(stream, observer->end, entered);
        observer->leave(entered, &observed, result_of(status));
    }
    return status;
}
