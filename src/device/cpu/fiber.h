/* Stacks that take turns on one host thread. A fiber needs no clean-up, so one may be abandoned at any switch. */
#ifndef GPULINK_DEVICE_CPU_FIBER_H
#define GPULINK_DEVICE_CPU_FIBER_H

#include "host/host.h"

typedef struct Fiber {
    void *stopped_at;
} Fiber;

/* The body starts at the first switch to the fiber, and must never return. */
static inline void fiber_prepare(Fiber *fiber, uint8_t *stack_top, void (*body)(void *argument), void *argument)
{
    fiber->stopped_at = cpu_prepare_stack(stack_top, body, argument);
}

/* Keeps the caller's place in `from`, which needs no preparing. The call that stopped `to` returns `value`. */
static inline uint32_t fiber_switch(Fiber *from, const Fiber *to, uint32_t value)
{
    return cpu_switch_stack(&from->stopped_at, to->stopped_at, value);
}

__attribute__((noreturn)) static inline void fiber_leave(const Fiber *to, uint32_t value)
{
    Fiber abandoned;
    fiber_switch(&abandoned, to, value);
    __builtin_unreachable();
}

#endif
