/* HIP's buffered printf, as its runtime reads it after a launch. */
#ifndef AMDSIM_PRINTF_H
#define AMDSIM_PRINTF_H

#include <stdint.h>

enum { PRINTF_CAPACITY = 1 << 20 };

typedef struct PrintfBuffer {
    uint32_t used, capacity;
    uint8_t records[PRINTF_CAPACITY];
} PrintfBuffer;

void printf_flush(const PrintfBuffer *buffer);

#endif
