/* Turns the processor's faults in kernel code into a switch of fibers. Every other signal goes to the handler that the
 * host had, and that handler is put back when the last user leaves or the library is unloaded. */
#ifndef GPULINK_DEVICE_CPU_SIGNALS_H
#define GPULINK_DEVICE_CPU_SIGNALS_H

#include "device/cpu/fiber.h"

#include <signal.h>

typedef struct SignalCatch {
    Fiber *handler; /* is switched to */
    int number;     /* 0 until a signal is caught */
    bool has_address;
    uintptr_t address;
} SignalCatch;

void signals_retain(void);
void signals_release(void);

/* A fault that is blocked ends the process. Returns whether this thread's mask had to change from `previous`. */
bool signals_unblock(sigset_t *previous);

/* Faults of this host thread go to `catch` from now on; with NULL, to the host. */
void signals_catch(SignalCatch *catch);

#endif
