/* The compilers that take linked PTX, as a table: nvJitLink, and gpulink's plugin for AMD and for the CPU. The steps of
 * a build ask the table, and do not test for a processor. */
#ifndef GPULINK_PIPELINE_COMPILER_H
#define GPULINK_PIPELINE_COMPILER_H

#include "cache/cache.h"
#include "jobs/nvjitlink.h"
#include "target/target.h"

#include <gpulink/compiler.h>
#include <limits.h>

typedef struct Build Build;
typedef struct Compilation Compilation;

/* One build's hold on its compiler. Zero is a toolchain that is not open. */
typedef struct Toolchain {
    bool is_open;
    CacheKey identity;             /* of gpulink and the compiler */
    Nvjitlink nvjitlink;           /* for NVIDIA; it has no functions if only workers have loaded it */
    char nvjitlink_file[PATH_MAX]; /* known once it is identified; "" if the file is gone */
} Toolchain;

typedef struct Compiler {
    unsigned emits;      /* a bit for each Emit that it can give */
    bool makes_objects;  /* one for each slice, which LLD joins. Otherwise it links a whole program by itself. */
    bool needs_inlining; /* it inlines nothing across modules, and cannot call a function with several results */
    bool is_for_nvidia;  /* otherwise gpulink stands in for an NVIDIA GPU and its device runtime */
    bool has_tiers;      /* see program.h */

    /* Loads the compiler and sets the toolchain's identity. */
    gpulink_status (*open)(Toolchain *toolchain, const Build *build, gpulink_log *log);
    /* Gives the identity without loading the compiler, if the cache or the compiler's file tells it. May be NULL. */
    bool (*recall)(Toolchain *toolchain, const Build *build, CacheKey *identity);
    /* Says which compiler the build's open toolchain holds. */
    gpulink_status (*describe)(const Build *build, gpulink_log *log, gpulink_compiler_info *info);
    /* Starts a worker if jobs will need one. */
    void (*expect_jobs)(const Build *build);

    /* Whether the compiler takes a module that the instruction table refuses. May be NULL. */
    bool (*accepts)(Build *build, const Module *module);
    /* Reports what the compiler would refuse only after long work. May be NULL. */
    void (*check_limits)(Build *build);

    /* Prints the symbols as the inputs of the job, and sets its target; or reports why they cannot be compiled. */
    void (*prepare_job)(Compilation *compilation, const Symbols *symbols);
    gpulink_status (*run_job)(Compilation *compilation);
    /* Adds notes on where a crash of the compiler may come from. May be NULL. */
    void (*explain_crash)(Compilation *compilation);
} Compiler;

extern const Compiler nvidia_compiler, amd_compiler, cpu_compiler;

/* Without a target, the compiler of a check, which has only `accepts`. */
const Compiler *compiler_for(const Target *target);

/* The compute capability by which a fatbin's PTX is chosen, or 0 to choose by the target alone. */
unsigned stand_in_capability(const Build *build);

/* The identity of gpulink itself. */
CacheKey toolchain_library_key(void);

gpulink_status toolchain_open(Build *build, gpulink_log *log);

/* The identity to look results up by, if possible without opening the toolchain. Store results by the identity of the
 * open one. */
gpulink_status toolchain_identify(Build *build, gpulink_log *log, CacheKey *identity);

/* ---- nvjitlink_search.c, for nvidia_compiler ---- */

gpulink_status nvjitlink_toolchain_open(Toolchain *toolchain, const Build *build, gpulink_log *log);
bool nvjitlink_may_isolate(const Build *build);
void nvjitlink_expect_jobs(const Build *build);
bool nvjitlink_toolchain_recall(Toolchain *toolchain, const Build *build, CacheKey *identity);
gpulink_status nvjitlink_toolchain_describe(const Build *build, gpulink_log *log, gpulink_compiler_info *info);

/* Lets ptxas read a module as the user wrote it, in a worker. */
bool ptxas_accepts(Build *build, const Module *module);

#endif
