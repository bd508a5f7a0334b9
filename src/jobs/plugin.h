/* The LLVM plugin as the library and the worker see it: where it lies, and its one entry point. */
#ifndef GPULINK_JOBS_PLUGIN_H
#define GPULINK_JOBS_PLUGIN_H

#include "base/buffer.h"

#include <limits.h>

#define PLUGIN_ENTRY_NAME "gpulink_plugin_run"

/* Runs a job, as job_write wrote it, and appends the outcome as job_write_result does. Returns false if the plugin has
 * been left unfit for more. */
typedef bool PluginEntry(Bytes job, Buffer *result);

typedef struct PluginPath {
    char file[PATH_MAX]; /* absolute */
} PluginPath;

/* The error lists every place searched. */
gpulink_status plugin_find(gpulink_log *log, PluginPath *path);

/* Plugins of other releases of LLVM may lie beside the one that was found, to read IR that it cannot. This moves
 * `other` on to the next older of them, or from an empty path to the newest. False past the last, and if
 * GPULINK_PLUGIN names one file. */
bool plugin_next_other(const PluginPath *usual, PluginPath *other);

/* Loads the plugin into this process, for good, and runs a job there. */
gpulink_status plugin_run(const PluginPath *path, Bytes job, gpulink_log *log, Buffer *result);

#endif
