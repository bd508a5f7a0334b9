/* One call of a function of <gpulink/offload.h>. Its work runs under a guard, and leaves through offload_check or
 * offload_fail when a step fails; the call owns all memory. */
#ifndef GPULINK_OFFLOAD_CALL_H
#define GPULINK_OFFLOAD_CALL_H

#include "container/container.h"
#include "container/description.h"
#include "pipeline/request.h"

#include <gpulink/offload.h>

/* An option that one function has, beside those of a link. A list of them ends with a NULL name. */
typedef struct OffloadRule {
    const char *name;
    const char *choices; /* joined by ", "; NULL for any value */
} OffloadRule;

#define OFFLOAD_RUNTIMES "openmp, cuda, hip"

/* Set the first three fields and leave the rest zero. */
typedef struct Offload {
    gpulink_log *log;
    const OffloadRule *rules;
    const char *targets;
    Arena arena;
    Request request; /* the inputs, and the options of a link */
    Names link_words;
    JobOptions options; /* those of `rules` */
    VECTOR(Buffer *) buffers;
} Offload;

gpulink_status offload_open(Offload *offload, const gpulink_input *inputs, size_t count, const char *const *options);
void offload_free(Offload *offload);

/* Opens the call, runs `work`, makes an image of the buffer that it returns, and frees the call. */
typedef Buffer *OffloadWork(Offload *offload);
gpulink_status offload_run(Offload *offload, OffloadWork *work, const gpulink_input *inputs, size_t count,
                           const char *const *options, gpulink_image **image);

/* The value of one of `rules`, or NULL; and all its values. */
const char *offload_option(const Offload *offload, const char *name);
Names offload_option_list(Offload *offload, const char *name);

void offload_check(Offload *offload, gpulink_status status);
__attribute__((noreturn)) void offload_fail(Offload *offload, gpulink_status status, const char *file,
                                            const char *format, ...) PRINTF_LIKE(4);

/* offload_bytes fails if the buffer has. */
Buffer *offload_buffer(Offload *offload);
Bytes offload_bytes(Offload *offload, const Buffer *buffer);
Buffer *offload_run_job(Offload *offload, const Job *job);

/* The items of `targets`, checked; an empty one stays "". */
Names offload_targets(Offload *offload);

/* Names, one a line, for a job's option. */
const char *offload_join(Offload *offload, const Names *names);

typedef struct IrFacts {
    const char *triple;
    bool is_for_host;
    Description description;
    Bytes embedded; /* bundles */
    Bytes bitcode;  /* if it was asked for */
} IrFacts;

IrFacts offload_read_ir(Offload *offload, const char *name, Bytes module, bool wants_bitcode);

/* container_list, which also asks bare IR for its target, and looks into a host module that has bundles embedded. */
Pieces offload_list(Offload *offload, const Input *input);

/* The kernels and variables of an expanded piece. */
Description offload_describe(Offload *offload, const Piece *piece);

#endif
