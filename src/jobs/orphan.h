/* Starts a program that is no child of this process. */
#ifndef GPULINK_JOBS_ORPHAN_H
#define GPULINK_JOBS_ORPHAN_H

#include "base/common.h"

#include <spawn.h>

/* Takes what posix_spawn takes, and returns 0 or an errno value. This process gets no SIGCHLD, and its wait() finds
 * nothing, unless it adopts orphans. */
int orphan_spawn(pid_t *process, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
                 char *const *arguments, char *const *environment);

/* True in the first process of a container, and in one that has asked to be a subreaper. */
bool process_adopts_orphans(void);

#endif
