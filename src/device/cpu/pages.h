/* Memory straight from the system, between guards that fault when touched, so that a kernel that overruns it does not
 * reach the host's data. */
#ifndef GPULINK_DEVICE_CPU_PAGES_H
#define GPULINK_DEVICE_CPU_PAGES_H

#include "host/host.h"

enum { PAGE_BYTES = CPU_PAGE_BYTES, HUGE_PAGE_BYTES = 2 << 20 };

/* Zero is none. */
typedef struct Pages {
    uint8_t *data;
    size_t size;
    void *mapping;
    size_t mapping_size;
} Pages;

typedef enum PageUse {
    PAGES_DENSE,  /* all of it is likely to be used: it is accounted for, and gets huge pages */
    PAGES_SPARSE, /* only what is touched takes memory */
    PAGES_CLOSED  /* addresses alone, until pages_open */
} PageUse;

/* Makes `pages` at least this large. If that takes a new mapping, it holds zeros; on failure there is none. */
bool pages_ensure(Pages *pages, size_t size, PageUse use);

/* Makes a part of closed pages readable and writable. */
bool pages_open(const Pages *pages, size_t offset, size_t size);
void pages_free(Pages *pages);

/* Returns the whole pages of a range to the system. They hold zeros when they are next touched. */
void pages_discard(void *start, size_t size);

/* Zeros a range of such memory, without touching more than its ends if it is large. */
void pages_clear(void *start, size_t size);

#endif
