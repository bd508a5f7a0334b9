/* Filling the cache ahead of time with what loading a program would compile. */
#ifndef GPULINK_PIPELINE_PRECOMPILE_H
#define GPULINK_PIPELINE_PRECOMPILE_H

#include "pipeline/program.h"
#include "pipeline/request.h"

gpulink_status precompile_request(Request *request, const Target *target, gpulink_log *log);

/* As program_open. The request and the inputs must outlive the program. */
gpulink_status program_open_within(Request *request, const Target *target, const Inputs *inputs, gpulink_log *log,
                                   Program **program);

/* Compiles every slice into the cache, and keeps none in memory. A slice that fails does not stop the others. */
gpulink_status program_precompile(Program *program, gpulink_log *log);

#endif
