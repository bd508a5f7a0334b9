/* A build takes a request's inputs to code for one target. build.c lists its steps in order. */
#ifndef GPULINK_PIPELINE_BUILD_H
#define GPULINK_PIPELINE_BUILD_H

#include "link/detach.h"
#include "link/slice.h"
#include "pipeline/compiler.h"
#include "pipeline/request.h"

typedef enum Goal {
    GOAL_CHECK = 1, /* log every problem, and generate no code */
    GOAL_WHOLE = 2, /* fill `output` with what the option "emit" asks for */
    GOAL_LAZY = 4   /* cut slices, which are compiled and loaded one by one; program.h builds on it */
} Goal;

typedef struct IrModule {
    Piece piece;
    bool is_member; /* of an archive */
} IrModule;

typedef VECTOR(IrModule) IrModules;

typedef struct HeadStart HeadStart;

struct Build {
    Request *request;
    const Options *options;
    const Target *target; /* NULL only to check inputs */
    const Compiler *compiler;
    Goal goal; /* a lazy build becomes a whole one if its inputs cannot be cut */
    Emit emit;
    Inputs inputs;
    Toolchain toolchain;
    CacheKey inputs_key;     /* see results.h */
    atomic_bool has_warning; /* which a hit in the cache before parsing would hide */
    atomic_size_t jobs_run;
    double lap_start;
    HeadStart *head_start; /* see head_start.h; both builds have it */
    bool is_ahead;

    /* The steps fill in the rest. After them it is read-only, and threads may share the build. */
    Arena arena;
    Reporter reporter; /* its log is that of the run in progress */
    Link link;
    const Piece *finished; /* the one input, if it is loadable already; then nothing is linked */
    Names unread_members;  /* of archives, each with its reason */
    IrModules ir_modules;
    Map checked_modules; /* whose instructions were found valid as they were parsed */
    Map invalid_modules;
    Detached detached;
    Slicing slicing;
    Buffer *objects; /* of a whole build, by slice */
    Buffer output;
    bool is_done; /* no later step is needed */
};

void build_start(Build *build, Request *request, const Target *target, Goal goal);
void build_free(Build *build);

/* Runs the steps that the goal needs. After a failure it may be called again, and starts afresh. */
gpulink_status build_run(Build *build, gpulink_log *log);

/* With the option "time", notes how long it is since the last lap. */
void build_lap(Build *build, gpulink_log *log, const char *what);
double build_clock_ms(void);

#endif
