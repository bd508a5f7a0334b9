/* Stacks that take turns on one host thread, over Boost.Context's C-level switch. Each has its own floating-point mode,
 * which starts as its creator's. A fiber needs no clean-up, so one may be abandoned at any switch. */
#ifndef GPULINK_DEVICE_CPU_FIBER_H
#define GPULINK_DEVICE_CPU_FIBER_H

#include "base/common.h"

typedef struct Fiber {
    void *context;
    void (*body)(void *argument); /* never returns */
    void *argument;
} Fiber;

/* The body starts at the first switch to the fiber. */
void fiber_prepare(Fiber *fiber, uint8_t *stack, size_t size, void (*body)(void *argument), void *argument);

/* Keeps the caller's place in `from`, which needs no preparing. */
void fiber_switch(Fiber *from, Fiber *to);

/* Never comes back. */
__attribute__((noreturn)) void fiber_leave(Fiber *to);

#endif
