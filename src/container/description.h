/* What an image says of itself. Each AMD or CPU object that gpulink compiles carries one record in the section below;
 * LLD joins the sections, so an image holds a run of records. */
#ifndef GPULINK_CONTAINER_DESCRIPTION_H
#define GPULINK_CONTAINER_DESCRIPTION_H

#include "base/arena.h"
#include "base/buffer.h"

#define DESCRIPTION_SECTION ".gpulink"

/* A .global or .const variable. The image's dynamic symbol of that name gives its address. */
typedef struct VariableInfo {
    const char *name;
    uint64_t size;
    bool is_managed;
} VariableInfo;

typedef struct Description {
    const char *target; /* "sm_90", "gfx1100", "cpu:x86-64-v3" */
    VECTOR(gpulink_kernel_info) kernels;
    VECTOR(VariableInfo) variables;
    bool is_checked;          /* all of its code was compiled with the option "check" */
    uint8_t bytecode_version; /* of a CPU image; 0 if its records do not say, or disagree */
} Description;

enum { DESCRIPTION_NO_BYTECODE = UINT8_MAX };

/* Appends one record, which holds its format's version and its own size. */
void description_write(const Description *description, Buffer *section);

/* Adds what a run of records says. Returns NULL, or what is wrong with them. */
const char *description_read_records(Arena *arena, Bytes section, Description *description);

/* Describes a cubin, an hsaco or a CPU image, from gpulink or another compiler. Call it under the arena's guard. */
gpulink_status description_read(Arena *arena, Bytes image, gpulink_log *log, Description *description);
gpulink_status description_read_named(Arena *arena, const char *name, Bytes image, gpulink_log *log,
                                      Description *description);

#endif
