#include "device/cpu/fiber.h"

/* boost/context/detail/fcontext.hpp, which is C++, declares these. */
typedef struct Transfer {
    void *context;
    void *data;
} Transfer;
Transfer jump_fcontext(void *to, void *data);
void *make_fcontext(void *stack_top, size_t size, void (*start)(Transfer transfer));

typedef struct Switch {
    Fiber *from, *to;
} Switch;

/* Only the side that is switched to learns where the other one stopped. */
static Fiber *arrive(Transfer transfer)
{
    const Switch *change = transfer.data;
    change->from->context = transfer.context;
    return change->to;
}

static void start(Transfer transfer)
{
    Fiber *fiber = arrive(transfer);
    fiber->body(fiber->argument);
}

void fiber_prepare(Fiber *fiber, uint8_t *stack, size_t size, void (*body)(void *argument), void *argument)
{
    *fiber = (Fiber){make_fcontext(stack + size, size, start), body, argument};
}

void fiber_switch(Fiber *from, Fiber *to)
{
    Switch change = {from, to};
    arrive(jump_fcontext(to->context, &change));
}

void fiber_leave(Fiber *to)
{
    Fiber abandoned;
    fiber_switch(&abandoned, to);
    __builtin_unreachable();
}
