/* Follows the order that streams, events and the host's waits give to launches, so that the checker can tell a race
 * between two of them whichever ran first. All of the host's threads count as one. */
#include "device/state.h"

#include <gpulink/check.h>

LaunchOrder order_launch(gpulink_device *device, gpulink_stream *stream)
{
    if (!device->check)
        return (LaunchOrder){0};
    pthread_mutex_lock(&device->lock);
    LaunchOrder *view = stream_view(device, stream);
    *view = order_as_of(order_join(*view, device->host_view), ++device->last_launch);
    view->unordered &= ~1ull;
    LaunchOrder order = *view;
    pthread_mutex_unlock(&device->lock);
    return order;
}

void order_after(gpulink_device *device, LaunchOrder *view, const LaunchOrder *earlier)
{
    if (!device->check)
        return;
    pthread_mutex_lock(&device->lock);
    *view = order_join(*view, *earlier);
    pthread_mutex_unlock(&device->lock);
}

void gpulink_check_note_free(gpulink_device *device, gpulink_stream *stream, const void *address)
{
    if (device && device->check)
        device->backend->note_free(device->handle, address, order_launch(device, stream));
}

void gpulink_check_forget_order(gpulink_device *device, gpulink_stream *stream)
{
    if (!device || !device->check)
        return;
    pthread_mutex_lock(&device->lock);
    *stream_view(device, stream) = (LaunchOrder){0};
    pthread_mutex_unlock(&device->lock);
}

void order_host_after_all(gpulink_device *device)
{
    if (!device->check)
        return;
    pthread_mutex_lock(&device->lock);
    device->host_view = (LaunchOrder){device->last_launch};
    pthread_mutex_unlock(&device->lock);
}
