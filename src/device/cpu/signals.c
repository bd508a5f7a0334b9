#include "device/cpu/signals.h"

#include <pthread.h>
#include <unistd.h>

static struct Watched {
    int number;
    bool installed;
    struct sigaction previous;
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

static void handle(int number, siginfo_t *info, void *context)
{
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
            pass_on(&watched[i].previous, number, info, context);
}

void signals_retain(void)
{
    const struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    pthread_mutex_lock(&lock);
    users++;
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        if (!watched[i].installed)
            watched[i].installed = sigaction(watched[i].number, &action, &watched[i].previous) == 0;
    pthread_mutex_unlock(&lock);
}

/* A handler that the host has put over ours stays, and may still pass signals to ours. */
static void uninstall(void)
{
    for (struct Watched *entry = watched; entry < watched + COUNT_OF(watched); entry++) {
        struct sigaction action;
        if (entry->installed && sigaction(entry->number, NULL, &action) == 0 && action.sa_sigaction == handle)
            entry->installed = sigaction(entry->number, &entry->previous, NULL) != 0;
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
