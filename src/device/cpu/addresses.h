/* Where the lanes of an access in bytecode go. The interpreter and the checker both ask. */
#ifndef GPULINK_DEVICE_CPU_ADDRESSES_H
#define GPULINK_DEVICE_CPU_ADDRESSES_H

#include "target/abi/cpu_bytecode.h"

typedef struct Addresses {
    const void *row;
    uint64_t base; /* with the offset */
    int32_t offset;
    uint32_t shift;
    bool is_signed;
} Addresses;

/* `base` is the block's window, or the base of an index. */
static inline Addresses addresses_in(AddressForm form, const void *row, uint64_t base, unsigned detail, int32_t offset)
{
    Addresses addresses = {row, base + (uint64_t)offset, offset};
    if (form != ADDRESS_IS_WHOLE)
        addresses.shift = detail / ACCESS_SHIFT_UNIT & ACCESS_MAX_SHIFT;
    addresses.is_signed = form == ADDRESS_IS_INDEXED && detail & ACCESS_IS_SIGNED;
    return addresses;
}

static inline Survey *survey_of(const void *row)
{
    return (Survey *)row - 1;
}

/* Only for a row in which the survey has found runs. */
static inline uintptr_t surveyed_address(Addresses addresses, AddressForm form, unsigned lane)
{
    if (form == ADDRESS_IS_WHOLE)
        return addresses.base + ((const uint64_t *)addresses.row)[lane];
    return addresses.base + ((uint64_t)((const uint32_t *)addresses.row)[lane] << addresses.shift);
}

/* An offset in the shared window wraps at 32 bits. */
static inline uintptr_t lane_address(Addresses addresses, AddressForm form, unsigned lane)
{
    if (form == ADDRESS_IS_WHOLE)
        return surveyed_address(addresses, form, lane);
    uint32_t word = ((const uint32_t *)addresses.row)[lane], sign = (uint32_t)addresses.is_signed << 31;
    if (form == ADDRESS_IS_SHARED)
        return addresses.base - (uint64_t)addresses.offset +
               (uint64_t)(int32_t)((word << addresses.shift) + (uint32_t)addresses.offset);
    return addresses.base - ((uint64_t)sign << addresses.shift) + ((uint64_t)(word ^ sign) << addresses.shift);
}

#endif
