#include "device/cpu/check/faults.h"

#include <inttypes.h>
#include <stdio.h>

void refuse_access(Offence offence, gpulink_status status, const char *why)
{
    unsigned size = 1u << offence.site.size_shift;
    grid_fault(offence.actor->block->abi, offence.actor->first_thread + offence.lane, status, offence.site.line,
               "%s %s %s of %u byte%s at 0x%" PRIxPTR ": %s",
               status == GPULINK_FAULT_ALIGNMENT ? "misaligned" : "out-of-bounds", offence.space,
               offence.site.writes ? "write" : "read", size, size == 1 ? "" : "s", offence.address, why);
}

void refuse_near(Offence offence, const char *what, intptr_t offset, size_t size)
{
    char why[256];
    snprintf(why, sizeof why, "offset %" PRIdPTR " in %s of %zu bytes", offset, what, size);
    refuse_access(offence, GPULINK_FAULT_ADDRESS, why);
}

void refuse_if_misaligned(Offence offence, AccessManner manner)
{
    unsigned alignment = 1u << manner.alignment_shift;
    if (offence.address % alignment == 0)
        return;
    char why[64];
    snprintf(why, sizeof why, "the address must be a multiple of %u", alignment);
    refuse_access(offence, GPULINK_FAULT_ALIGNMENT, why);
}
