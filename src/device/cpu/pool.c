/* The caller of pool_run starts at once and never waits for a helper to wake, so a short launch costs little more than
 * running it alone. Helpers wake each other, to keep that work off the caller too. */
#include "device/cpu/pool.h"

#include "base/bounds.h"
#include "base/parallel.h"
#include "host/host.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <utlist.h>

enum {
    SPIN_NANOSECONDS = 20000, /* a few times the cost of sleeping and waking */
    WAKE_FAN_OUT = 2
};

/* A counter whose changes can be slept on. */
typedef struct Signal {
    atomic_uint changes;
    atomic_uint sleepers;
} Signal;

typedef struct Task {
    void (*work)(void *context, unsigned seat);
    void *context;
    unsigned seats, seats_taken;
    atomic_uint helpers_at_work;
    struct Task *next;
} Task;

static struct {
    pthread_mutex_t life_lock; /* held while users come and go, and taken before `lock` */
    pthread_mutex_t lock;
    unsigned users;
    bool stopping;
    Task *tasks;
    Signal posted, finished;
    unsigned thread_count;
    pthread_t threads[LIMIT_THREADS];
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

static _Thread_local unsigned own_number;

unsigned pool_thread_number(void)
{
    return own_number;
}

uint64_t pool_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void wake(Signal *signal, unsigned count)
{
    if (count && signal->sleepers)
        syscall(SYS_futex, &signal->changes, FUTEX_WAKE_PRIVATE, count, NULL, NULL, 0);
}

static void await_change(Signal *signal, unsigned seen)
{
    uint64_t deadline = pool_nanoseconds() + SPIN_NANOSECONDS;
    while (signal->changes == seen && pool_nanoseconds() < deadline)
        cpu_relax();
    signal->sleepers++;
    while (signal->changes == seen)
        syscall(SYS_futex, &signal->changes, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    signal->sleepers--;
}

/* Takes a seat, with the lock held, and gives the lock up meanwhile. */
static void help_with(Task *task)
{
    unsigned seat = ++task->seats_taken, seats_left = task->seats - seat;
    task->helpers_at_work++;
    pthread_mutex_unlock(&pool.lock);
    wake(&pool.posted, MIN(seats_left, WAKE_FAN_OUT));
    task->work(task->context, seat);
    pthread_mutex_lock(&pool.lock);
    task->seats = task->seats_taken;
    if (--task->helpers_at_work == 0) {
        pool.finished.changes++;
        wake(&pool.finished, INT_MAX);
    }
}

static void *helper(void *handle)
{
    own_number = 1 + (unsigned)((pthread_t *)handle - pool.threads);
    pthread_setname_np(pthread_self(), "gpulink-cpu");
    pthread_mutex_lock(&pool.lock);
    while (!pool.stopping) {
        Task *task = pool.tasks;
        while (task && task->seats_taken == task->seats)
            task = task->next;
        if (task) {
            help_with(task);
            continue;
        }
        unsigned seen = pool.posted.changes;
        pthread_mutex_unlock(&pool.lock);
        await_change(&pool.posted, seen);
        pthread_mutex_lock(&pool.lock);
    }
    pthread_mutex_unlock(&pool.lock);
    return NULL;
}

static void post(Task *task)
{
    pthread_mutex_lock(&pool.lock);
    while (!pool.stopping && pool.thread_count < MIN(task->seats, LIMIT_THREADS) &&
           thread_start(&pool.threads[pool.thread_count], helper, &pool.threads[pool.thread_count]))
        pool.thread_count++;
    LL_APPEND(pool.tasks, task);
    unsigned sleepers_wanted = MIN(task->seats, WAKE_FAN_OUT);
    pthread_mutex_unlock(&pool.lock);
    pool.posted.changes++;
    wake(&pool.posted, sleepers_wanted);
}

static void withdraw(Task *task)
{
    pthread_mutex_lock(&pool.lock);
    task->seats = task->seats_taken;
    while (task->helpers_at_work) {
        unsigned seen = pool.finished.changes;
        pthread_mutex_unlock(&pool.lock);
        await_change(&pool.finished, seen);
        pthread_mutex_lock(&pool.lock);
    }
    LL_DELETE(pool.tasks, task);
    pthread_mutex_unlock(&pool.lock);
}

void pool_run(void (*work)(void *context, unsigned seat), void *context, unsigned helpers)
{
    Task task = {.work = work, .context = context, .seats = helpers};
    if (helpers)
        post(&task);
    work(context, 0);
    if (helpers)
        withdraw(&task);
}

/* A process may exit while a kernel runs, perhaps for ever; the helpers are left alone then. */
static void stop_helpers(void)
{
    pthread_mutex_lock(&pool.lock);
    bool stopping = pool.stopping = !pool.tasks;
    pthread_mutex_unlock(&pool.lock);
    if (!stopping)
        return;
    pool.posted.changes++;
    wake(&pool.posted, INT_MAX);
    for (unsigned i = 0; i < pool.thread_count; i++)
        pthread_join(pool.threads[i], NULL);
    pthread_mutex_lock(&pool.lock);
    pool.thread_count = 0;
    pool.stopping = false;
    pthread_mutex_unlock(&pool.lock);
}

void pool_retain(void)
{
    pthread_mutex_lock(&pool.life_lock);
    pool.users++;
    pthread_mutex_unlock(&pool.life_lock);
}

void pool_release(void)
{
    pthread_mutex_lock(&pool.life_lock);
    if (--pool.users == 0)
        stop_helpers();
    pthread_mutex_unlock(&pool.life_lock);
}

static void forget_helpers(void)
{
    pool.life_lock = pool.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pool.stopping = false;
    pool.tasks = NULL;
    pool.posted.sleepers = pool.finished.sleepers = 0;
    pool.thread_count = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_helpers);
}

__attribute__((destructor)) static void unload(void)
{
    pthread_mutex_lock(&pool.life_lock);
    stop_helpers();
    pthread_mutex_unlock(&pool.life_lock);
}
