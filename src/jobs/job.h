/* A compile job is a pure function: a kind, options and bytes in; a status, bytes and diagnostics out. The LLVM plugin
 * or nvJitLink computes it, in a worker process or in this one. */
#ifndef GPULINK_JOBS_JOB_H
#define GPULINK_JOBS_JOB_H

#include "base/arena.h"
#include "base/buffer.h"

#include <stdatomic.h>

/* Options that several kinds take:
 *   target  "gfx1100", "gfx90a:xnack-", "cpu:x86-64-v3" or "sm_90"; never a bare "cpu", which depends on the machine
 *   emit    "image" (the default: an hsaco or a CPU shared object), "object", "asm", "llvm" or "bitcode";
 *           or "nothing", which stops once no more errors can come up */
typedef enum JobKind {
    JOB_COMPILE_PTX,  /* one slice of PTX text, for an AMD or CPU target; takes target and emit */
    JOB_LINK_OBJECTS, /* relocatable objects into an hsaco or a CPU shared object; takes target */
    /* Links modules of LLVM IR. The answer is two fields: "ptx" for NVPTX, whatever the target, else "code", or "" if
     * nothing was needed; then the bytes. Without a target, only NVPTX is compiled.
     * It takes target, emit, max_registers, optimize, wave_size, constructors, and these lists, with an item a line:
     *   used, defined  the names that inputs of other kinds refer to, and define
     *   kernels        the only ones that are wanted
     *   members        the numbers, from 0, of the inputs that come from archives */
    JOB_COMPILE_IR,
    /* One module of IR. The answer is four fields: its triple; a record as description_write gives it; the bundles that
     * are embedded in it; and with emit=bitcode, the module. */
    JOB_READ_IR,
    JOB_MAP_KERNELS, /* one module of IR; takes emit, and the list "kernels" */
    JOB_EMBED,       /* a host module of IR and an offload binary; takes emit */
    /* A host module of IR, which may be empty, and images: offload binaries for the runtime "openmp", one fatbin for
     * "cuda", one bundle for "hip". It takes runtime, emit, handles (a prefix) and for those the lists "kernels" and
     * "variables", whose items are a size, a space and a name. */
    JOB_WRAP,
    JOB_ASSEMBLE,     /* AMD assembly into an object; takes target and wave_size */
    JOB_DISASSEMBLE,  /* an ELF file into text; for AMD it takes target */
    JOB_TELL_VERSION, /* of LLVM or nvJitLink, as text */
    JOB_KIND_COUNT
} JobKind;

typedef struct JobOption {
    const char *name;
    const char *value; /* NULL: as if the option were absent */
} JobOption;

typedef struct JobInput {
    const char *name; /* the `file` of diagnostics about this input; may be NULL */
    Bytes bytes;
} JobInput;

typedef struct Job {
    JobKind kind;
    const JobOption *options;
    size_t option_count;
    const JobInput *inputs;
    size_t input_count;
} Job;

/* NULL for an option that is absent. */
const char *job_option(const Job *job, const char *name);

/* Appends all that the result depends on but the plugin's build id, so the two together make a cache key. */
void job_write(const Job *job, Buffer *message);

/* The job points into `message`, where a NUL follows each input. False if it is damaged. */
bool job_read(Arena *arena, Bytes message, Job *job);

/* A job's outcome as bytes, and back. Reading adds the diagnostics to `log`, and `output` points into `message`. */
void job_write_result(gpulink_status status, gpulink_log *diagnostics, Bytes output, Buffer *message);
gpulink_status job_read_result(Bytes message, gpulink_log *log, Bytes *output);

/* How a job is run, which has no bearing on its result. Zero is a worker and no limit. */
typedef struct JobControl {
    bool in_process;              /* for the plugin; such a job cannot be stopped once it has begun */
    unsigned time_limit_ms;       /* 0 for none */
    const atomic_bool *cancelled; /* may be NULL; another thread sets it */
    const char *nvjitlink;        /* a path: the worker calls nvjitlink_run, with the job's option "threads" */
    bool spends_worker;           /* the job may damage its worker unnoticed, so that takes no other */
    bool is_background;           /* nobody waits for it: it never holds up another job, and has half the seats */
} JobControl;

bool job_is_cancelled(const JobControl *control);
gpulink_status job_report_cancelled(gpulink_log *log);

/* Appends the result to `output`, and the diagnostics to `log` with the input's name, line and column. Any number of
 * threads may call it; past GPULINK_THREADS they take turns. A worker that dies or passes the time limit fails this job
 * alone, with GPULINK_ERROR_COMPILER. `control` may be NULL. */
gpulink_status job_run(const Job *job, const JobControl *control, gpulink_log *log, Buffer *output);

/* Appends the GNU build id of each installed plugin. It reads the files' headers, and starts and loads nothing. */
gpulink_status job_plugin_build_id(gpulink_log *log, Buffer *id);

/* Starts a worker unless one is idle, and does not wait for it: call it as soon as a job is likely.
 * `nvjitlink` is as in JobControl. False if none can start. */
bool job_prepare_worker(const char *nvjitlink);

#endif
