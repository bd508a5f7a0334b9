/* The host may put a handler over ours that passes faults on to what it replaced. When ours goes back in front, it must
 * not pass them to that handler again. So there are several entry points, called layers, and each remembers the action
 * that it replaced. A fault of the host's then goes down the layers as if each were another library's. */
#include "device/cpu/signals.h"

#include "device/cpu/pool.h"
#include "device/protection.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

enum { LAYERS = 8, RARE_CHECK_NANOSECONDS = 1000 * 1000 };

static struct Watched {
    int number;
    int layers_used, top_layer; /* the second is the one that was last seen installed */
    struct sigaction replaced[LAYERS];
} watched[] = {{SIGSEGV}, {SIGBUS}, {SIGILL}, {SIGFPE}};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned users;

/* Other models may allocate at a thread's first access, which a handler must not. */
static _Thread_local SignalCatch *current __attribute__((tls_model("initial-exec")));

void signals_catch(SignalCatch *catch)
{
    current = catch;
}

void signals_prepare_thread(SignalState *previous, void *stack, size_t size)
{
    sigset_t faults;
    sigemptyset(&faults);
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        sigaddset(&faults, watched[i].number);
    pthread_sigmask(SIG_UNBLOCK, &faults, &previous->mask);
    previous->was_blocked = false;
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        previous->was_blocked |= sigismember(&previous->mask, watched[i].number) == 1;
    previous->stack_was_set = stack && sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = size}, &previous->stack) == 0;
}

void signals_restore_thread(const SignalState *previous)
{
    if (previous->stack_was_set)
        sigaltstack(&previous->stack, NULL);
    if (previous->was_blocked)
        pthread_sigmask(SIG_SETMASK, &previous->mask, NULL);
}

/* Does what the system would have done with the host's action. */
static void pass_on(struct sigaction *previous, int number, siginfo_t *info, void *context)
{
    protection_explain(info);
    struct sigaction action = *previous;
    bool was_sent = info->si_code <= 0;
    if (action.sa_handler == SIG_IGN && was_sent)
        return;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        signal(number, SIG_DFL);
        if (was_sent) /* a true fault comes again by itself, with its own address */
            raise(number);
        return;
    }
    if (action.sa_flags & SA_RESETHAND)
        *previous = (struct sigaction){.sa_handler = SIG_DFL};
    if (!(action.sa_flags & SA_NODEFER))
        sigaddset(&action.sa_mask, number);
    pthread_sigmask(SIG_BLOCK, &action.sa_mask, NULL);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, info, context);
    else
        action.sa_handler(number);
}

/* Odd while writers are held. */
static atomic_uint holds;

void signals_hold_writers(void)
{
    signals_reclaim();
    holds++;
}

void signals_release_writers(void)
{
    holds++;
}

/* A thread tries again once for each hold, so a true fault comes back and is then taken as one. */
static bool waited_for_hold(const siginfo_t *info)
{
    static _Thread_local unsigned last_seen __attribute__((tls_model("initial-exec")));
    if (info->si_signo != SIGSEGV || info->si_code != SEGV_ACCERR || holds == last_seen)
        return false;
    while ((last_seen = holds) % 2)
        sched_yield();
    return true;
}

static void handle(int layer, int number, siginfo_t *info, void *context)
{
    if (waited_for_hold(info))
        return;
    SignalCatch *catch = current;
    /* A handler that was put over ours, such as Python's faulthandler, may hand a fault back with raise. */
    bool is_raised = info->si_code == SI_TKILL && info->si_pid == getpid();
    if (catch && (info->si_code > 0 || is_raised)) {
        catch->number = number;
        catch->has_address = !is_raised && info->si_code != SI_KERNEL;
        catch->address = (uintptr_t)info->si_addr;
        /* Or it may call this one, with signals blocked. */
        pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
        fiber_leave(catch->handler, 0);
    }
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        if (watched[i].number == number)
            pass_on(&watched[i].replaced[layer], number, info, context);
}

#define EACH_LAYER(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define DEFINE_LAYER(layer)                                                                                            \
    static void handle_##layer(int number, siginfo_t *info, void *context)                                             \
    {                                                                                                                  \
        handle(layer, number, info, context);                                                                          \
    }
#define NAME_LAYER(layer) handle_##layer,
EACH_LAYER(DEFINE_LAYER)
static void (*const layers[LAYERS])(int number, siginfo_t *info, void *context) = {EACH_LAYER(NAME_LAYER)};

/* The layer that is installed, or -1 for an action of the host's. */
static int find_installed(int number, struct sigaction *action)
{
    sigaction(number, NULL, action);
    int layer = LAYERS - 1;
    while (layer >= 0 && action->sa_sigaction != layers[layer])
        layer--;
    return layer;
}

/* A handler that comes and goes gets the same layer each time, unless that is the one which it would pass faults to. */
static int choose_layer(struct Watched *entry, const struct sigaction *action)
{
    bool passes_on = action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
    for (int layer = 0; layer < entry->layers_used; layer++) {
        if (entry->replaced[layer].sa_handler == action->sa_handler && (layer != entry->top_layer || !passes_on))
            return layer;
    }
    return entry->layers_used < LAYERS ? entry->layers_used++ : 1 + entry->top_layer % (LAYERS - 1);
}

/* Under the lock. */
static void install(void)
{
    for (struct Watched *entry = watched; entry < watched + COUNT_OF(watched); entry++) {
        struct sigaction action;
        int layer = find_installed(entry->number, &action);
        if (layer < 0) {
            layer = choose_layer(entry, &action);
            entry->replaced[layer] = action;
            action =
                (struct sigaction){.sa_sigaction = layers[layer], .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
            sigaction(entry->number, &action, NULL);
        }
        entry->top_layer = layer;
    }
}

void signals_retain(void)
{
    pthread_mutex_lock(&lock);
    users++;
    install();
    pthread_mutex_unlock(&lock);
}

/* Kernels hardly ever raise the other signals, so a rapid run of launches asks only about the first. */
void signals_reclaim(void)
{
    static atomic_uint_fast64_t checked_at;
    struct sigaction action;
    uint64_t now = pool_nanoseconds();
    if (now - checked_at < RARE_CHECK_NANOSECONDS && find_installed(SIGSEGV, &action) >= 0)
        return;
    checked_at = now;
    pthread_mutex_lock(&lock);
    install();
    pthread_mutex_unlock(&lock);
}

/* A handler that the host has put over ours stays, and may still pass signals to ours. */
static void uninstall(void)
{
    for (struct Watched *entry = watched; entry < watched + COUNT_OF(watched); entry++) {
        struct sigaction action;
        int layer = find_installed(entry->number, &action);
        if (layer >= 0)
            sigaction(entry->number, &entry->replaced[layer], NULL);
    }
}

void signals_release(void)
{
    pthread_mutex_lock(&lock);
    if (--users == 0)
        uninstall();
    pthread_mutex_unlock(&lock);
}

static void reset_lock(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_lock);
}

__attribute__((destructor)) static void unload(void)
{
    pthread_mutex_lock(&lock);
    uninstall();
    pthread_mutex_unlock(&lock);
}
