/* The shared memory of a cluster's blocks. Each window ends just before a page that faults, so that an access outside
 * the block's shared memory ends the launch, as on a GPU, with no test in any code. */
#ifndef GPULINK_DEVICE_CPU_WINDOWS_H
#define GPULINK_DEVICE_CPU_WINDOWS_H

#include "device/cpu/pages.h"

/* The powers of two from a page up to 1 MiB. */
enum { WINDOW_SIZE_CLASSES = 21 - __builtin_ctz(PAGE_BYTES) };

/* For each size of window, how many blocks have a place that is open. */
typedef struct OpenPlaces {
    uint8_t blocks[WINDOW_SIZE_CLASSES];
} OpenPlaces;

/* Returns the first of `count` windows of `bytes` each, which lie CPU_WINDOW_STRIDE apart; NULL if memory is short. */
uint8_t *windows_place(Pages *pages, OpenPlaces *open, unsigned count, uint32_t bytes);

#endif
