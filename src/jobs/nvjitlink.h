/* NVIDIA's compiler and linker, nvJitLink 12 or 13, behind a table of functions that a test can supply instead. */
#ifndef GPULINK_JOBS_NVJITLINK_H
#define GPULINK_JOBS_NVJITLINK_H

#include "jobs/job.h"

/* Each function returns 0 for success. */
typedef struct Nvjitlink {
    unsigned major, minor;
    int (*create)(void **handle, uint32_t option_count, const char *const *options);
    int (*destroy)(void **handle);
    int (*add_data)(void *handle, int input_type, const void *data, size_t size, const char *name);
    int (*complete)(void *handle);
    int (*cubin_size)(void *handle, size_t *size);
    int (*cubin)(void *handle, void *cubin);
    int (*error_log_size)(void *handle, size_t *size);
    int (*error_log)(void *handle, char *text);
    int (*info_log_size)(void *handle, size_t *size);
    int (*info_log)(void *handle, char *text);
} Nvjitlink;

/* `chosen` is a file or a folder, or NULL to search. The library stays loaded for the life of the process. */
gpulink_status nvjitlink_open(const char *chosen, gpulink_log *log, Nvjitlink *library);

/* The file that nvjitlink_open would try first, and the release that its symbols tell, without loading anything. Only
 * `major` and `minor` are set. False if that is left to the loader. `path` has room for PATH_MAX. */
bool nvjitlink_find(const char *chosen, char *path, Nvjitlink *library);

/* The environment variables that steer that search; ends with NULL. */
extern const char *const nvjitlink_variables[];

/* The newest PTX .version that it reads: 87 for 8.7. */
uint32_t nvjitlink_newest_ptx(const Nvjitlink *library);

/* Like job_run: PTX, relocatable cubins and LTO-IR in, a cubin out. A NUL must follow each input of PTX. The job's
 * options are target, max_registers, optimize, line_info, debug and any number of ptxas. ptxas splits its work over
 * `threads`, which leave no trace in the result; 0 asks for no splitting. With emit=object, which only a worker may be
 * given, one input of PTX becomes a relocatable cubin. */
gpulink_status nvjitlink_run(const Nvjitlink *library, const Job *job, unsigned threads, gpulink_log *log,
                             Buffer *cubin);

#endif
