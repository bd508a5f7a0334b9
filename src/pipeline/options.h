/* The options of a link, as docs/c-api.md lists them. Call what takes an arena under its guard. */
#ifndef GPULINK_PIPELINE_OPTIONS_H
#define GPULINK_PIPELINE_OPTIONS_H

#include "jobs/job.h"
#include "link/link.h"

/* EMIT_NOTHING is not the user's to ask for: it compiles only as far as errors can come up. */
typedef enum Emit { EMIT_IMAGE, EMIT_OBJECT, EMIT_ASM, EMIT_LLVM, EMIT_PTX, EMIT_LAZY, EMIT_NOTHING } Emit;
typedef enum Inlining { INLINE_ON, INLINE_OFF } Inlining;
typedef enum Isolation { ISOLATE_AUTO, ISOLATE_ON, ISOLATE_OFF } Isolation;
typedef enum TierChoice { TIER_CHOICE_BOTH, TIER_CHOICE_WIDE, TIER_CHOICE_INTERPRETER } TierChoice;

typedef enum Optimization { OPTIMIZE_USUAL, OPTIMIZE_0, OPTIMIZE_1, OPTIMIZE_2, OPTIMIZE_3 } Optimization;
typedef enum WaveSize { WAVE_USUAL, WAVE_32, WAVE_64 } WaveSize;

/* Who runs the constructors of nvptx64 IR in a whole image. */
typedef enum Constructors { CONSTRUCTORS_UNSTATED, CONSTRUCTORS_GPULINK, CONSTRUCTORS_OPENMP } Constructors;

typedef VECTOR(JobOption) JobOptions;

/* Zero is the default of each. */
typedef struct Options {
    Names kernels, ptxas;
    Emit emit;
    Inlining inlining;
    Isolation isolation;
    Optimization optimization;
    WaveSize wave_size;
    Constructors constructors;
    TierChoice cpu_path;
    unsigned max_registers, threads, time_limit_ms;
    unsigned capability; /* 80 for "8.0" */
    bool line_info, debug, check, in_process, time;
    const char *cache, *nvjitlink;
    /* Those that change the code, as text and in the order given, for cache keys, lazy images and jobs. A flag's value
     * is "1". That of a flag which was turned off, or of a number which is 0, is NULL. */
    JobOptions shaping;
} Options;

/* Checks "name=value" or "name", and sets it. */
gpulink_status options_add(Arena *arena, Options *options, const char *word, gpulink_log *log);

/* Sets the options that environment variables stand for. */
gpulink_status options_from_environment(Arena *arena, Options *options, gpulink_log *log);

/* Sets options that were stored with a program, except those that are set already. False if one is not valid, or does
 * not shape code. */
bool options_add_stored(Arena *arena, Options *options, const JobOptions *stored);

/* Whether any option asks for other code than the default. */
bool options_shape_code(const Options *options);

/* Appends those that the jobs of a processor take. */
void options_for_jobs(Arena *arena, const Options *options, Processor processor, JobOptions *taken);

/* The same for the jobs that compile IR and assembly. */
void options_for_ir_jobs(Arena *arena, const Options *options, JobOptions *taken);

const char *emit_name(Emit emit);

/* The place of a value among choices that are joined by ", ", or -1. */
int option_find_choice(const char *choices, const char *value);

#endif
