/* The order of work in streams. A stream with nothing pending runs work in the call that queues it. Work that may
 * block, such as a host function, goes to a thread of the stream's own, and so does all that is queued behind it. */
#ifndef AMDSIM_STREAMS_H
#define AMDSIM_STREAMS_H

#include "hip.h"

#include <stdbool.h>

/* `run` gets a copy of the data. */
void stream_submit(HipStream stream, void (*run)(void *data), const void *data, size_t size, bool may_block);

void stream_finish(HipStream stream);
void streams_finish_all(void);
bool stream_is_busy(HipStream stream);

HipStream stream_create(void);
void stream_destroy(HipStream stream);

HipEvent event_create(void);
void event_destroy(HipEvent event);
void event_record(HipEvent event, HipStream stream);
void event_precede(HipEvent event, HipStream stream);

/* Whether the stream has come to the event's last record, and when, in milliseconds. `time` may be NULL. */
bool event_is_reached(HipEvent event, bool waits, double *time);

#endif
