/* What a caller asked for: targets, options and inputs. A request is read-only once its inputs are in, but
 * for its atomic fields. */
#ifndef GPULINK_PIPELINE_REQUEST_H
#define GPULINK_PIPELINE_REQUEST_H

#include "cache/cache.h"
#include "pipeline/options.h"
#include "target/target.h"

typedef struct Input {
    const char *name;
    Bytes bytes;
    bool is_borrowed; /* from the caller; other inputs are followed by a NUL */
} Input;

typedef VECTOR(Input) Inputs;

/* Zero before request_start. */
typedef struct Request {
    Arena arena;
    VECTOR(Target) targets;
    Options options;
    Inputs inputs;
    VECTOR(Buffer) storage; /* of the inputs */
    bool borrows_inputs;    /* set for a request that ends within the call which made it */
    Cache cache;
    unsigned threads;
    atomic_bool cancelled;
    atomic_size_t slices_done, slice_count;
} Request;

/* `targets` is a list joined by commas, or NULL for none. Free the request even after a failure. */
gpulink_status request_start(Request *request, const char *targets, const char *const *options, gpulink_log *log);
gpulink_status request_add(Request *request, const gpulink_input *input, gpulink_log *log);
void request_free(Request *request);

/* How the options say that jobs are to be run. */
JobControl request_job_control(const Request *request);

/* Logs and returns GPULINK_ERROR_CANCELLED once the request has been cancelled. */
gpulink_status request_check_cancelled(const Request *request, gpulink_log *log);

#endif
