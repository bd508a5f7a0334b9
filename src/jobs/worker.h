/* One gpulink-worker process, as its host sees it. The worker's standard input is a socket, over which each side sends
 * a WorkerFrame and then that many bytes. What the worker prints goes to a file in memory, to explain its death.
 *
 * A worker is not a child of its host, so that the host's wait() and SIGCHLD never meet it. The host therefore cannot
 * learn from the system how it ended, nor safely signal it. The worker's first process does both: it runs the compiler
 * in a child, kills that when the socket closes, and writes a WorkerEnd at the start of the file. */
#ifndef GPULINK_JOBS_WORKER_H
#define GPULINK_JOBS_WORKER_H

#include "jobs/job.h"
#include "jobs/plugin.h"

#include <sys/types.h>

typedef struct WorkerFrame {
    uint64_t size;
    uint64_t is_last; /* from the worker: it takes no more jobs */
} WorkerFrame;

typedef struct WorkerEnd {
    int32_t is_known;
    int32_t status; /* as waitpid gives it */
} WorkerEnd;

/* Exit statuses. */
enum { WORKER_WENT_IDLE = 126, WORKER_NO_COMPILER = 127 };

/* The worker's arguments are one of these words, the compiler's path, and one of the next two words. */
#define WORKER_PLUGIN "plugin"
#define WORKER_NVJITLINK "nvjitlink"
#define WORKER_STAYS "stay"
#define WORKER_LEAVES_WHEN_IDLE "leave-when-idle"

typedef struct WorkerProcess {
    pid_t adopted; /* the process, if this one adopts orphans and so must reap it; otherwise 0 */
    int socket, printed;
    ino_t socket_identity;
    bool is_spent;
} WorkerProcess;

/* The program lies beside the plugin. It loads that, unless `nvjitlink` is a path. */
gpulink_status worker_start(const PluginPath *plugin, const char *nvjitlink, gpulink_log *log, WorkerProcess *worker);

/* Whether an idle worker can take a job. */
bool worker_is_ready(const WorkerProcess *worker);

/* Sends a job and appends the answer. After a failure the worker is spent. GPULINK_NOT_READY, with nothing logged,
 * means that the worker left just before the job came, and that another should get it. */
gpulink_status worker_run(WorkerProcess *worker, Bytes job, const JobControl *control, gpulink_log *log,
                          Buffer *result);

/* Closes this process's descriptors, which ends the worker unless another process holds them too. */
void worker_disconnect(WorkerProcess *worker);

/* Ends the worker, whoever else holds its descriptors. */
void worker_stop(WorkerProcess *worker);

#endif
