/* A link that wants a few kernels of a large module must still check all of it. It need not make the compiler wait for
 * that.
 *
 * So a second build runs ahead on a thread of its own. It parses only what those kernels reach, goes down the same
 * steps, and runs the jobs. All that it keeps is each job's key and outcome. The real build is unchanged, and alone
 * reports anything. Where it comes to a job with the same key, it takes that outcome, since a job is a pure function.
 */
#ifndef GPULINK_PIPELINE_HEAD_START_H
#define GPULINK_PIPELINE_HEAD_START_H

#include "pipeline/compile.h"

/* Steps. The first does nothing unless the link is of that kind. The second waits for the build ahead; in that build it
 * fails unless each live function was parsed. */
gpulink_status take_head_start(Build *build);
gpulink_status meet_head_start(Build *build);

/* Runs a job of either build. */
gpulink_status head_start_run_job(Compilation *compilation, CacheKey key);

/* Stops the build ahead, if there is one, and frees it. */
void head_start_end(Build *build);

#endif
