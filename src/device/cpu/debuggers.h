/* Tells debuggers and profilers the names of loaded machine code, which they cannot find in any file. */
#ifndef GPULINK_DEVICE_CPU_DEBUGGERS_H
#define GPULINK_DEVICE_CPU_DEBUGGERS_H

#include "container/elf.h"

typedef struct DebuggerEntry DebuggerEntry;

/* `base` is where the image was loaded. Returns NULL if memory is short, which the other takes too. */
DebuggerEntry *debuggers_announce(const ElfFile *image, uintptr_t base);
void debuggers_withdraw(DebuggerEntry *entry);

#endif
