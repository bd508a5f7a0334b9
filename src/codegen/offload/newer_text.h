/* The text of IR that a newer LLVM printed. */
#ifndef GPULINK_CODEGEN_OFFLOAD_NEWER_TEXT_H
#define GPULINK_CODEGEN_OFFLOAD_NEWER_TEXT_H

#include "codegen/codegen.h"

typedef struct Respelled {
    Bytes text;            /* each line stays where it was */
    unsigned newer_major;  /* the oldest LLVM that can have written it, if that is newer than gpulink's; or 0 */
    const char *processor; /* "gfx942", if the triple named that; or NULL */
} Respelled;

/* Writes what later releases spell differently, but mean alike, as gpulink's LLVM reads it. */
Respelled respell_newer_text(Codegen *codegen, Bytes text);

#endif
