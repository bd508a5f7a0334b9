/* Compiles one slice, or joins objects. Threads may do so side by side for one build. */
#ifndef GPULINK_PIPELINE_COMPILE_H
#define GPULINK_PIPELINE_COMPILE_H

#include "link/output_modules.h"
#include "pipeline/build.h"

typedef VECTOR(JobInput) JobInputs;

/* What a job for the CPU makes of a lazy program's slice. Zero is what the options say. */
typedef struct Tier {
    bool is_first;
    const char *promoted;         /* the kernel to make wide code of */
    const uint32_t *block_size;   /* that it has been launched with, or NULL */
    const atomic_bool *cancelled; /* for a job in the background, which that stops */
} Tier;

/* Each fills an empty buffer. The first two compile the roots and all that they reach, through the cache. */
gpulink_status compile_slice(Build *build, const LiveSymbols *roots, Emit emit, gpulink_log *log, Buffer *output);
gpulink_status compile_tier(Build *build, const LiveSymbols *roots, Tier tier, gpulink_log *log, Buffer *image);
gpulink_status compile_link_objects(Build *build, const JobInputs *objects, gpulink_log *log, Buffer *image);

/* Where a line of the text that compile_slice prints for AMD or the CPU came from, or NULL. Call it under the guard,
 * and free the text afterwards. */
Place compile_find_line(Arena *arena, const Symbols *symbols, uint32_t line, Printed *text);

/* Appends the units that are machine code or IR. */
void add_native_inputs(Arena *arena, const Link *link, JobInputs *inputs);

/* ---- For a Compiler ---- */

/* One job in the making. It has an arena of its own, and runs under that guard. */
struct Compilation {
    Build *build;
    const LiveSymbols *roots;
    Emit emit;
    Tier tier;
    Buffer *output;
    Arena arena;
    Reporter reporter;

    /* What `prepare_job` may set or add to. */
    const char *target;
    JobOptions options;
    JobInputs inputs;
    unsigned threads;     /* over which ptxas may split its work */
    VECTOR(Place) quirks; /* instructions that only ptxas allows, and on which it may do anything */

    Job job;
    gpulink_log *job_log;
    VECTOR(Printed) texts;
    Buffer cached; /* the job's result, in the form that the cache keeps */
};

/* Makes what job_write_result gave the outcome of the job, and returns its status. */
gpulink_status compilation_take_result(Compilation *compilation, Bytes message);

/* Prints a module, and makes it the job's next input. */
void compilation_add_module(Compilation *compilation, const OutputModule *module, bool with_line_info);

#endif
