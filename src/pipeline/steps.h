/* The steps that build.c lists. Each runs under the guard of the build's arena, and logs to its reporter. A step that
 * returns a failure ends the build; one that only reports errors lets later steps find more. */
#ifndef GPULINK_PIPELINE_STEPS_H
#define GPULINK_PIPELINE_STEPS_H

#include "pipeline/build.h"

/* ---- load.c ---- */

/* Makes a unit of each piece of code in the inputs. */
gpulink_status load_inputs(Build *build);
gpulink_status pass_on_finished_image(Build *build);

/* ---- load_ir.c ---- */

/* For load_inputs: compiles `ir_modules` into one piece, once all other units are in. Its name is NULL if nothing of
 * them is needed. */
gpulink_status load_ir(Build *build, Piece *result);

/* For load_inputs: turns a piece of AMD assembly into an object. */
gpulink_status load_assembly(Build *build, Piece *piece);

/* ---- link_steps.c ---- */

gpulink_status resolve_symbols(Build *build);
gpulink_status check_modules(Build *build);
gpulink_status inline_calls(Build *build);
gpulink_status find_live_code(Build *build);
gpulink_status check_native_calls(Build *build);
gpulink_status check_constructors(Build *build);
gpulink_status check_support(Build *build);
gpulink_status detach_variables(Build *build);

/* Holds one module against the instruction table, with the compiler's second opinion. */
void check_instructions(Build *build, const Module *module);

/* ---- device_runtime.c ---- */

/* In a program that launches from kernels on the CPU, puts a token for each address of a kernel. */
gpulink_status replace_kernel_addresses(Build *build);

/* ---- code_steps.c ---- */

gpulink_status cut_slices(Build *build);
gpulink_status rehearse(Build *build);
gpulink_status open_compiler(Build *build);
gpulink_status compile_slices(Build *build);
gpulink_status join_objects(Build *build);

#endif
