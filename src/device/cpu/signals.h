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

/* Call it before each launch. The host may have replaced the handlers since the last one; then its own are kept for
 * its own faults, and these go back in front. */
void signals_reclaim(void);

/* Between these two calls, a thread that writes to a read-only page waits, and then tries again. So pages can be copied
 * and replaced without losing a write. One thread at a time may do so. */
void signals_hold_writers(void);
void signals_release_writers(void);

typedef struct SignalState {
    sigset_t mask;
    stack_t stack;
    bool was_blocked, stack_was_set;
} SignalState;

/* A fault ends the process if it is blocked, or if a kernel has spoilt the stack pointer. So while a host thread runs
 * kernels it takes those signals, on the given stack unless that is NULL. */
void signals_prepare_thread(SignalState *previous, void *stack, size_t size);
void signals_restore_thread(const SignalState *previous);

/* Faults of this host thread go to `catch` from now on; with NULL, to the host. */
void signals_catch(SignalCatch *catch);

#endif
