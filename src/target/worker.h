/* One gpulink-worker process, as its host sees it. The worker's standard input is a socket, over which each side sends
 * a WorkerFrame and then that many bytes. What the worker prints is kept, to explain its death. */
#ifndef GPULINK_TARGET_WORKER_H
#define GPULINK_TARGET_WORKER_H

#include "target/job.h"
#include "target/plugin.h"

#include <sys/types.h>

typedef struct WorkerFrame {
    uint64_t size;
    uint64_t is_last; /* from the worker: it takes no more jobs */
} WorkerFrame;

/* The exit status of a worker that cannot load its compiler. */
enum { WORKER_NO_COMPILER = 127 };

/* The worker's arguments are the plugin's path, or this flag and nvJitLink's. */
#define WORKER_NVJITLINK_FLAG "--nvjitlink"

typedef struct Worker {
    pid_t process; /* 0 once it has been reaped */
    int socket, printed;
    ino_t socket_identity;
    bool is_spent;
} Worker;

/* The program lies beside the plugin. It loads that, unless `nvjitlink` is a path. */
gpulink_status worker_start(const PluginPath *plugin, const char *nvjitlink, gpulink_log *log, Worker *worker);

/* Whether an idle worker can take a job. */
bool worker_is_ready(const Worker *worker);

/* Sends a job and appends the answer. After a failure the worker is spent. */
gpulink_status worker_run(Worker *worker, Bytes job, const JobControl *control, gpulink_log *log, Buffer *result);

/* Closes this process's descriptors, which ends the worker unless another process holds them too. */
void worker_disconnect(Worker *worker);

/* Disconnects, and waits until the process is gone. */
void worker_stop(Worker *worker);

#endif
