/* What the AMD back end and its device runtime agree on. */
#ifndef GPULINK_CODEGEN_AMDGPU_RUNTIME_CALLS_H
#define GPULINK_CODEGEN_AMDGPU_RUNTIME_CALLS_H

#define RUNTIME_CLEAR_BARRIERS "gpulink.amdgpu.clear.barriers"
#define RUNTIME_BARRIER "gpulink.amdgpu.barrier"
#define RUNTIME_COUNT_BLOCK "gpulink.amdgpu.count.block"
#define RUNTIME_GRID_BARRIER "gpulink.amdgpu.grid.barrier"
#define RUNTIME_TAKE_TURN "gpulink.amdgpu.take.turn"
#define RUNTIME_TRAP "gpulink.amdgpu.trap"
#define RUNTIME_CHECK_STACK "gpulink.amdgpu.check.stack"
#define RUNTIME_STOP_AT_FAULT "gpulink.amdgpu.stop.at.fault"
#define RUNTIME_STOP_AT_EARLIER_FAULT "gpulink.amdgpu.stop.at.earlier.fault"
#define RUNTIME_WAVE_BALLOT "gpulink.amdgpu.wave.ballot"

/* The runtime's counters lie at the start of shared memory: a word for each named barrier, and one for bar.red. */
enum { RUNTIME_NAMED_BARRIERS = 16, RUNTIME_SHARED_BYTES = 8 * RUNTIME_NAMED_BARRIERS + 16 };

/* HIP gives a printf buffer only to a code object whose metadata lists some format. Records need not use it. */
#define HIP_PRINTF_PLACEHOLDER "0:0:0,gpulink"

/* Why a lane has come back to the scheduler. */
typedef enum Wait { WAIT_NOTHING, WAIT_SHUFFLE, WAIT_BALLOT, WAIT_WARP, WAIT_BLOCK, WAIT_EXITED } Wait;

/* take_turn's result is the operation's value, with these above it. */
enum { TURN_READY_BIT = 32, TURN_WAVE_LIVES_BIT = 33 };

#endif
