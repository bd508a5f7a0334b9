/* The CPU's first tier: it runs bytecode a warp at a time, and takes every kernel. A runner has one Interpreter, in
 * which the warps of its cluster take turns. */
#ifndef GPULINK_DEVICE_CPU_INTERPRETER_INTERPRETER_H
#define GPULINK_DEVICE_CPU_INTERPRETER_INTERPRETER_H

#include "device/cpu/grid.h"

typedef struct Interpreter Interpreter;

/* Fits the runner's interpreter, which it makes if there is none, to its host thread's launch. False if memory is
 * short. */
bool interpreter_prepare(ClusterRunner *runner);
void interpreter_free(Interpreter *interpreter);

/* Runs the runner's blocks to their end. */
void interpreter_run(Interpreter *interpreter);

typedef struct RunningPlace {
    const CpuBlock *block;
    uint32_t thread;
    uint32_t line; /* of the PTX; 0 where unknown */
} RunningPlace;

/* The access or the call of the host that is under way. Of its lanes, the one that touches `address` is named, or else
 * the first. */
RunningPlace interpreter_place(const Interpreter *interpreter, uintptr_t address);

/* For a runner that has yielded: appends what each warp of the block that ran last is doing. */
void interpreter_describe_warps(const Interpreter *interpreter, Buffer *text);

#endif
