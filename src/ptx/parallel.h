/* The front end on several threads, for large modules. */
#ifndef GPULINK_PTX_PARALLEL_H
#define GPULINK_PTX_PARALLEL_H

#include "ptx/ptx.h"

/* Gives what ptx_parse would, and has found each instruction valid but for its calls. It gives NULL for a module that
 * is small or unusual, or has anything to report: ptx_parse and ptx_check then do the work, and report in order.
 * Functions that different threads parsed do not share their mnemonics. */
Module *ptx_parse_on_threads(Arena *arena, const Source *source, unsigned thread_count);

/* The same on one thread, but only the bodies that the named kernels reach are parsed. The others are left empty, and
 * may hold any error. It also gives NULL if those kernels reach much of the module. */
Module *ptx_parse_for_kernels(Arena *arena, const Source *source, const char *const *kernels, size_t kernel_count);

/* What is left of ptx_check for such a module. */
void ptx_check_rest(Arena *arena, Reporter *reporter, const Module *module, const SecondOpinion *second_opinion);

#endif
