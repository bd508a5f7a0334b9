/* A linked program that is compiled a slice at a time: what a device's lazy modules are built on.
 * Any number of threads may use one program. What these functions return lasts until the program is freed. */
#ifndef GPULINK_PIPELINE_PROGRAM_H
#define GPULINK_PIPELINE_PROGRAM_H

#include "pipeline/origin.h"
#include "pipeline/program_index.h"

#include <stdatomic.h>

typedef struct Program Program;

/* Takes what gpulink_link takes, for one target, and reports the same syntax and link errors, but compiles nothing.
 * An input that is loadable already (a cubin, hsaco or CPU image, alone or in a fatbin or bundle) gives a program of
 * one slice. So do inputs that only a native linker can read, which are linked here and now. */
gpulink_status program_open(const gpulink_input *inputs, size_t input_count, const char *target,
                            const char *const *options, gpulink_log *log, Program **program);
void program_free(Program *program);

/* Every kernel, and every .global and .const variable. Of a kernel that is still PTX, shared_bytes, local_bytes and
 * registers are 0: description_read gives them, from its slice's image. */
const Description *program_description(const Program *program);

/* Slices are numbered from 0, and each is loaded on a device as a module of its own, once. */
size_t program_slice_count(const Program *program);

size_t program_kernel_slice(const Program *program, size_t kernel);

/* The memory that the device must allocate for the program's variables; see link/detach.h. */
const Regions *program_regions(const Program *program);
VariablePlace program_variable_place(const Program *program, size_t variable);

/* The loadable image of a slice, from the cache or compiled now. A failure, such as an instruction that the target
 * cannot run, concerns this slice alone. Threads that ask for different slices compile side by side. The caller
 * may fill in the image's address cells. */
gpulink_status program_slice_image(Program *program, size_t slice, gpulink_log *log, Buffer **image);

/* On the CPU a program has two tiers, unless an option chooses one. Its slices are then for the interpreter, and each
 * kernel can be had in wide code as well, in an image that uses the variables of its slice. */
bool program_has_tiers(const Program *program);

/* Checked wide code needs the interpreter beside it. So a checked program keeps both tiers when an option asks for wide
 * code, and each kernel gets that as soon as it is wanted. */
bool program_promotes_at_once(const Program *program);

/* Each fills an empty buffer. The first only asks the cache. The second works in the background: it holds up no other
 * job, and gives up once `cancelled` is set. Its code serves blocks of any size, and those of `block_size` best; that
 * may be NULL. */
bool program_find_wide_image(Program *program, size_t kernel, gpulink_log *log, Buffer *image);
gpulink_status program_make_wide_image(Program *program, size_t kernel, const uint32_t *block_size,
                                       const atomic_bool *cancelled, gpulink_log *log, Buffer *image);

/* Where a line of a slice's text, counted from 1, came from. */
Origin program_origin(Program *program, size_t slice, uint32_t line);

#endif
