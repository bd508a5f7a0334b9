/* What the processes that share an event have in common: how often it was recorded, and how many of those records
 * have been reached. Streams count and wait by calls on the host, so this works on every device. */
#ifndef GPULINK_CUDA_DRIVER_EVENT_SHARED_H
#define GPULINK_CUDA_DRIVER_EVENT_SHARED_H

#include "cuda/driver/stream.h"

typedef struct SharedEvent SharedEvent;

CUresult shared_event_create(SharedEvent **created);
CUresult shared_event_open(const CUipcEventHandle *handle, SharedEvent **opened);
void shared_event_name(const SharedEvent *event, CUipcEventHandle *handle);

/* Accepts NULL. Work that is queued keeps it. */
void shared_event_release(SharedEvent *event);

/* Both come after stream_before_work. */
CUresult shared_event_record(SharedEvent *event, Stream *stream);
CUresult shared_event_precede(SharedEvent *event, Stream *stream);

/* Without `blocks`, CUDA_ERROR_NOT_READY where it would have waited. */
CUresult shared_event_wait(const SharedEvent *event, bool blocks);

#endif
