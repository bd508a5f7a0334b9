/* Ends launches that run past the device's timeout, or that go on after the user has pressed Ctrl-C. One thread looks
 * at all launches a few times a second, and sleeps while there are none. */
#ifndef GPULINK_DEVICE_CPU_WATCHDOG_H
#define GPULINK_DEVICE_CPU_WATCHDOG_H

#include "base/common.h"

#include <stdatomic.h>

struct Grid;

/* The watchdog's part of a Grid. */
typedef struct Watch {
    struct Grid *previous, *next;
    uint64_t first_seen;
    atomic_bool is_stopping; /* the first host thread to see this records the fault */
    char reason[256];
} Watch;

/* Once for each open device. */
void watchdog_retain(void);
void watchdog_release(void);

void watchdog_enter(struct Grid *grid);
void watchdog_leave(struct Grid *grid);

#endif
