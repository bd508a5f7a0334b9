/* Device memory. It is host memory, with a table of the regions that a kernel may touch. */
#ifndef AMDSIM_MEMORY_H
#define AMDSIM_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Flat addresses with these upper halves reach LDS and scratch. No host address has them. */
#define SHARED_APERTURE UINT64_C(0x0001000000000000)
#define PRIVATE_APERTURE UINT64_C(0x0002000000000000)

/* Where the GPUs that must be told are told that scratch memory lies. A wave's offset carries into the upper half. */
#define SCRATCH_BASE UINT64_C(0x0000f000ffffff00)

/* What registers and memory hold before they are written: a NaN in every float format, a huge
   index and a wild address. */
#define POISON UINT32_C(0xfffbfffd)

typedef enum RegionKind {
    REGION_DEVICE,
    REGION_MANAGED,
    REGION_HOST,
    REGION_REGISTERED,
    REGION_VARIABLES,
    REGION_READ_ONLY
} RegionKind;

/* With AMDSIM_REGISTERED_APART, the device's address of registered memory is the host's plus this. */
#define REGISTERED_DISTANCE UINT64_C(0x0000800000000000)

/* The host's address for one of the device's. */
static inline uint64_t memory_on_host(uint64_t address)
{
    return address - REGISTERED_DISTANCE < REGISTERED_DISTANCE ? address - REGISTERED_DISTANCE : address;
}

typedef struct Region {
    uint8_t *start;
    size_t size;
    RegionKind kind;
} Region;

/* Zeroed memory for the interpreter itself, which ends the test if there is none. */
void *allocate(size_t count, size_t size);

void memory_poison(void *start, size_t size);
void memory_add_region(void *start, size_t size, RegionKind kind);
void memory_remove_region(const void *start);

/* The region that holds an address, or NULL. Valid until a region is added or removed. */
const Region *memory_find_region(uint64_t address);

size_t memory_total(RegionKind kind);

/* A new poisoned region, or NULL if it is too large. */
void *memory_allocate(size_t size, RegionKind kind);
/* Returns false unless memory_allocate gave out this address with this kind. */
bool memory_free(void *start, RegionKind kind);

#endif
