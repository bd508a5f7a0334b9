/* The pipeline for one target. build.c lists its steps; load.c, compile.c and generate.c hold the long ones. */
#ifndef GPULINK_SESSION_BUILD_H
#define GPULINK_SESSION_BUILD_H

#include "link/detach.h"
#include "link/slice.h"
#include "session/request.h"
#include "session/toolchain.h"

typedef struct IrModule {
    Piece piece;
    bool is_member; /* of an archive */
} IrModule;

typedef VECTOR(IrModule) IrModules;

typedef struct Build {
    Request *request;
    const Target *target; /* NULL only to check inputs */
    unsigned capability;  /* that AMD or the CPU stands in for, or 0 */
    bool is_lazy;         /* its slices are loaded one by one, on gpulink's own devices */
    Inputs inputs;
    Arena arena;
    Reporter reporter; /* its log is that of the call in progress */
    Link link;
    const Piece *finished; /* the one input, if it is loadable already; then nothing is linked */
    Names unread_members;  /* of archives, each with its reason */
    IrModules ir_modules;
    Map invalid_modules;
    Detached detached;
    Slicing slicing;
    Toolchain toolchain;
    atomic_bool has_warning; /* which a hit in the cache before parsing would hide */
    atomic_size_t jobs_run;
    double lap_start;
} Build;

void build_start(Build *build, Request *request, const Target *target);
void build_free(Build *build);

/* Forgets what linking has done so far, so that it can start again. */
void build_reset(Build *build);

/* Runs steps, a list that ends with NULL, under the arena's guard until one fails or reports an error. */
typedef gpulink_status BuildStep(Build *build);
gpulink_status build_run(Build *build, BuildStep *const *steps, gpulink_log *log);

/* Parses, checks and links. After it a build is read-only, and threads may share it. */
gpulink_status build_link(Build *build, gpulink_log *log);

/* Logs every problem, without generating code. */
gpulink_status build_check(Build *build, gpulink_log *log);

/* After build_check: logs what only the target's compiler finds, as far as that takes no machine code. */
gpulink_status build_rehearse(Build *build, gpulink_log *log);

/* After build_link: fills an empty buffer with the whole program, in the form that `emit` names. */
gpulink_status build_generate(Build *build, const char *emit, gpulink_log *log, Buffer *output);

/* Fills an empty buffer with what the option "emit" asks for: from the cache, or by the whole pipeline. */
gpulink_status build_output(Build *build, gpulink_log *log, Buffer *output);

/* The key of the inputs, the options and the target. It leaves out the toolchain and the inputs' names. */
CacheKey build_key(const Build *build);

/* Lets a worker start up while the inputs are parsed. */
void build_expect_jobs(const Build *build);

/* Whether the options send all of nvJitLink's jobs to workers, of which it starts one once the toolchain is
 * identified. */
bool build_isolates_nvjitlink(const Build *build);

/* With the option "time", notes how long it is since the last lap. */
void build_lap(Build *build, gpulink_log *log, const char *what);
double build_clock_ms(void);

/* ---- load.c ---- */

/* Makes a unit of each piece of code in the inputs. */
gpulink_status load_inputs(Build *build);

/* ---- load_ir.c ---- */

/* Compiles `ir_modules` into one piece, once all other units are in. Its name is NULL if nothing of them is needed. */
gpulink_status load_ir(Build *build, Piece *result);

/* ---- referee.c ---- */

/* ptx_check, with ptxas as its referee unless the target is another processor. */
void referee_check(Build *build, const Module *module);

/* ---- compile.c ---- */

/* Compiles the roots and all that they reach, through the cache, into an empty buffer. `emit` is a job's, or "ptx".
 * Threads may call these side by side. */
gpulink_status compile_slice(Build *build, const Nodes *roots, const char *emit, gpulink_log *log, Buffer *output);
gpulink_status compile_draft(Build *build, const Nodes *roots, gpulink_log *log, Buffer *image);
gpulink_status compile_link_objects(Build *build, const JobInput *objects, size_t count, gpulink_log *log,
                                    Buffer *image);

/* Where a line of the text that compile_slice prints for AMD or the CPU came from, or NULL. Call it under the guard,
 * and free the text afterwards. */
Place compile_find_line(Arena *arena, const Symbols *symbols, uint32_t line, Printed *text);

/* ---- generate.c ---- */

/* build_generate, for a program that is not finished already. */
gpulink_status generate_whole(Build *build, const char *emit, gpulink_log *log, Buffer *output);

/* Calls `compile` for each slice, in parallel and slowest first, and logs in the order of the slices. */
typedef gpulink_status SliceTask(void *context, size_t slice, gpulink_log *log);
gpulink_status generate_slices(Build *build, SliceTask *compile, void *context, gpulink_log *log);

#endif
