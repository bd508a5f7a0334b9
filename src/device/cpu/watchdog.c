/* The interpreter looks for a stop by itself. Machine code does not, so its pages lose the right to run until the
 * launch is over: each thread then faults in the kernel's own code, where it holds no lock.
 *
 * A host such as Python only notes a signal, and acts on it when the call that waits for the kernel has returned. So
 * while a launch runs for long, a handler goes in front of the host's, to tell the watchdog too. */
#include "device/cpu/watchdog.h"

#include "base/parallel.h"
#include "device/cpu/pool.h"
#include "device/cpu/promotion.h"

#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    NANOSECONDS_PER_SECOND = 1000 * 1000 * 1000,
    TICK = NANOSECONDS_PER_SECOND / 20,
    GRACE = NANOSECONDS_PER_SECOND /* after a signal, for the kernel to end by itself */
};

static struct Watchdog {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    pthread_t thread;
    bool has_thread, is_asleep, had_launch;
    unsigned users, generation; /* a thread ends when the second changes */
    Grid *grids;
    uint64_t signalled_at;
} watchdog = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

/* ---- Signals ---- */

static struct Overheard {
    int number;
    const char *name;
    bool is_wanted, is_installed;
    struct sigaction hosts;
} overheard[] = {{SIGINT, "Ctrl-C", true}, {SIGALRM, "the test's alarm"}};

static _Atomic(const char *) signal_heard;

static void overhear(int number, siginfo_t *info, void *context)
{
    const struct Overheard *entry = &overheard[number == SIGALRM];
    signal_heard = entry->name;
    if (entry->hosts.sa_flags & SA_SIGINFO)
        entry->hosts.sa_sigaction(number, info, context);
    else
        entry->hosts.sa_handler(number);
}

/* A signal that the host does not handle ends the process anyway, or is not meant to do anything. */
static void listen_for_signals(bool listens)
{
    for (struct Overheard *entry = overheard; entry < overheard + COUNT_OF(overheard); entry++) {
        struct sigaction action;
        if (!entry->is_wanted || entry->is_installed == listens || sigaction(entry->number, NULL, &action))
            continue;
        entry->is_installed = listens;
        bool is_ours = action.sa_sigaction == overhear;
        if (!listens && is_ours)
            sigaction(entry->number, &entry->hosts, NULL);
        if (!listens || is_ours || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
            continue;
        entry->hosts = action;
        action.sa_sigaction = overhear;
        action.sa_flags |= SA_SIGINFO;
        sigaction(entry->number, &action, NULL);
    }
    if (!listens) {
        signal_heard = NULL;
        watchdog.signalled_at = 0;
    }
}

/* ---- Stopping ---- */

static void let_code_run(const Grid *grid, bool may_run)
{
    loader_let_run(grid->kernel->image, may_run);
    if (grid->kernel->wide)
        loader_let_run(&grid->kernel->wide_image, may_run);
}

#define EACH_GRID(grid) for (Grid *grid = watchdog.grids; grid; grid = grid->watch.next)

static void stop_with(Grid *grid, const Grid *cause)
{
    snprintf(grid->watch.reason, sizeof grid->watch.reason, "ended together with the kernel '%.80s' (%.120s)",
             cause->info->name, cause->watch.reason);
    grid->watch.is_stopping = true;
}

/* The device's other launches may share its code, and the fault is the whole device's anyway. */
static void stop_if_due(Grid *grid, uint64_t now)
{
    double limit = grid->device->settings.timeout_seconds;
    const char *heard = signal_heard;
    if (limit > 0 && (double)(now - grid->watch.first_seen) >= limit * NANOSECONDS_PER_SECOND)
        snprintf(grid->watch.reason, sizeof grid->watch.reason, "timeout: it ran for more than %g s", limit);
    else if (heard && watchdog.signalled_at && now - MAX(watchdog.signalled_at, grid->watch.first_seen) >= GRACE)
        snprintf(grid->watch.reason, sizeof grid->watch.reason, "interrupted by %s", heard);
    else
        return;
    grid->watch.is_stopping = true;
    EACH_GRID(other)
    if (other->device == grid->device && !other->watch.is_stopping)
        stop_with(other, grid);
}

static void look_at_launches(void)
{
    uint64_t now = pool_nanoseconds();
    bool any_is_long = false;
    if (signal_heard && !watchdog.signalled_at)
        watchdog.signalled_at = now;
    EACH_GRID(grid)
    {
        any_is_long |= grid->watch.first_seen != 0;
        if (!grid->watch.first_seen)
            grid->watch.first_seen = now;
        if (!grid->watch.is_stopping)
            stop_if_due(grid, now);
    }
    EACH_GRID(grid)
    if (grid->watch.is_stopping)
        let_code_run(grid, false);
    listen_for_signals(any_is_long);
}

/* ---- The thread ---- */

static void *keep_watch(void *generation)
{
    pthread_mutex_lock(&watchdog.lock);
    while (watchdog.generation == (uintptr_t)generation) {
        look_at_launches();
        watchdog.is_asleep = !watchdog.grids && !watchdog.had_launch;
        watchdog.had_launch = false;
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + TICK) / NANOSECONDS_PER_SECOND;
        until.tv_nsec = (until.tv_nsec + TICK) % NANOSECONDS_PER_SECOND;
        if (watchdog.is_asleep)
            pthread_cond_wait(&watchdog.wake, &watchdog.lock);
        else
            pthread_cond_timedwait(&watchdog.wake, &watchdog.lock, &until);
    }
    pthread_mutex_unlock(&watchdog.lock);
    return NULL;
}

/* It is called under the lock, and gives that up. */
static void end_thread(void)
{
    bool had_thread = watchdog.has_thread;
    pthread_t thread = watchdog.thread;
    watchdog.has_thread = false;
    watchdog.generation++;
    listen_for_signals(false);
    pthread_cond_broadcast(&watchdog.wake);
    pthread_mutex_unlock(&watchdog.lock);
    if (had_thread)
        pthread_join(thread, NULL);
}

void watchdog_retain(void)
{
    pthread_mutex_lock(&watchdog.lock);
    watchdog.users++;
    /* An alarm may mean anything to another host, but pytest-timeout's means that time is up. */
    overheard[1].is_wanted |= getenv("PYTEST_VERSION") || getenv("PYTEST_CURRENT_TEST");
    pthread_mutex_unlock(&watchdog.lock);
}

void watchdog_release(void)
{
    pthread_mutex_lock(&watchdog.lock);
    if (--watchdog.users == 0)
        end_thread();
    else
        pthread_mutex_unlock(&watchdog.lock);
}

void watchdog_enter(Grid *grid)
{
    pthread_mutex_lock(&watchdog.lock);
    EACH_GRID(other)
    if (other->device == grid->device && other->watch.is_stopping && !grid->watch.is_stopping)
        stop_with(grid, other);
    DL_APPEND2(watchdog.grids, grid, watch.previous, watch.next);
    watchdog.had_launch = true;
    if (!watchdog.has_thread)
        watchdog.has_thread = thread_start(&watchdog.thread, keep_watch, (void *)(uintptr_t)watchdog.generation);
    else if (watchdog.is_asleep)
        pthread_cond_broadcast(&watchdog.wake);
    watchdog.is_asleep = false;
    pthread_mutex_unlock(&watchdog.lock);
}

/* If another launch that is being stopped shares the code, the next look takes the right away again. */
void watchdog_leave(Grid *grid)
{
    pthread_mutex_lock(&watchdog.lock);
    DL_DELETE2(watchdog.grids, grid, watch.previous, watch.next);
    if (grid->watch.is_stopping)
        let_code_run(grid, true);
    if (!watchdog.grids)
        listen_for_signals(false);
    pthread_mutex_unlock(&watchdog.lock);
}

static void forget_parent(void)
{
    watchdog = (struct Watchdog){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .users = watchdog.users};
    listen_for_signals(false);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

__attribute__((destructor)) static void unload(void)
{
    pthread_mutex_lock(&watchdog.lock);
    end_thread();
}
