/* The memory of a module's variables, which its slices share; link/detach.h explains it. A region is allocated and
 * given its initial value when a slice or the host first needs it. Any thread may call these. */
#ifndef GPULINK_DEVICE_REGIONS_H
#define GPULINK_DEVICE_REGIONS_H

#include "base/map.h"
#include "link/detach.h"

#include <gpulink/device.h>
#include <pthread.h>

typedef struct RegionTable {
    gpulink_device *device;
    pthread_mutex_t lock;
    struct LoadedRegion *regions;
    size_t count;
    Map by_cell;
    struct LoadedRegion *unfinished; /* a list of those that are wanted, and do not hold their values yet */
} RegionTable;

/* Call it under the arena's guard. The table points into the arena and at the regions. */
void regions_open(RegionTable *table, Arena *arena, gpulink_device *device, const Regions *regions);

/* Accepts a table of zeros. The device must be idle if regions_are_in_use. */
void regions_close(RegionTable *table);
bool regions_are_in_use(const RegionTable *table);

gpulink_status regions_address(RegionTable *table, size_t region, gpulink_log *log, uint8_t **address);

/* Writes into each address cell of a slice's image the address of its region. */
gpulink_status regions_fill_cells(RegionTable *table, Buffer *image, gpulink_log *log);

#endif
