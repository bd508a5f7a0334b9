/* Bad addresses, which end the launch. */
#ifndef GPULINK_DEVICE_CPU_CHECK_FAULTS_H
#define GPULINK_DEVICE_CPU_CHECK_FAULTS_H

#include "device/cpu/check/state.h"

typedef struct Offence {
    const Actor *actor;
    unsigned lane;
    AccessSite site;
    const char *space;
    uintptr_t address; /* as the kernel sees it */
} Offence;

INLINE bool lies_in(uintptr_t address, size_t size, uintptr_t start, size_t room)
{
    return address - start < room && size <= room - (address - start);
}

__attribute__((noreturn)) void refuse_access(Offence offence, gpulink_status status, const char *why);

/* For an access at that offset of something, such as "a variable", which has that size. */
__attribute__((noreturn)) void refuse_near(Offence offence, const char *what, intptr_t offset, size_t size);
void refuse_if_misaligned(Offence offence, AccessManner manner);

#endif
