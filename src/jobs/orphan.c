/* A go-between starts the program and ends at once, which leaves the program to init. The go-between shares this
 * process's memory as after vfork, so it costs the same however large the host is. It is made without an exit signal,
 * which also hides it from every wait that does not ask for such children. */
#include "jobs/orphan.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { GO_BETWEEN_STACK_BYTES = 64 << 10 };

/* The C library's clone, under the name that sanitizers leave alone. They would take the go-between for a fork. */
int plain_clone(int (*body)(void *), void *stack, int flags, void *argument) __asm__("__clone");

typedef struct Spawn {
    pid_t *process;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    char *const *arguments, *const *environment;
} Spawn;

static int go_between(void *context)
{
    const Spawn *spawn = context;
    return posix_spawn(spawn->process, spawn->arguments[0], spawn->actions, spawn->attributes, spawn->arguments,
                       spawn->environment);
}

int orphan_spawn(pid_t *process, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
                 char *const *arguments, char *const *environment)
{
    char *stack = malloc(GO_BETWEEN_STACK_BYTES);
    if (!stack)
        return ENOMEM;
    Spawn spawn = {process, actions, attributes, arguments, environment};
    /* The host's handlers must not run in the go-between. */
    sigset_t all, host_mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &host_mask);
    pid_t child = plain_clone(go_between, stack + GO_BETWEEN_STACK_BYTES, CLONE_VM | CLONE_VFORK, &spawn);
    if (child < 0 && errno == EINVAL) /* emulators insist on the signal */
        child = plain_clone(go_between, stack + GO_BETWEEN_STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD, &spawn);
    int error = child < 0 ? errno : 0, status;
    if (child > 0 && waitpid(child, &status, __WALL) == child)
        error = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
    pthread_sigmask(SIG_SETMASK, &host_mask, NULL);
    free(stack);
    return error;
}

bool process_adopts_orphans(void)
{
    int is_subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper || getpid() == 1;
}
