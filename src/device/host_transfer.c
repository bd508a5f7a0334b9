#include "device/host_transfer.h"

#include "device/protection.h"
#include "device/state.h"

static void fill_row(void *destination, uint32_t value, size_t element_size, size_t count)
{
    if (element_size == 1 || value == 0) {
        memset(destination, (int)value, count * element_size);
    } else if (element_size == 2) {
        for (uint16_t *element = destination; count--;)
            *element++ = (uint16_t)value;
    } else {
        for (uint32_t *element = destination; count--;)
            *element++ = value;
    }
}

void host_fill(gpulink_device *device, const BackendFill *fill)
{
    int protection = protection_lift();
    for (size_t slice = 0; slice < fill->box.depth; slice++) {
        for (size_t row = 0; row < fill->box.height; row++) {
            uint8_t *destination = fill->destination + pitch_offset(fill->pitch, row, slice);
            fill_row(destination, fill->value, fill->element_size, fill->box.width / fill->element_size);
        }
    }
    protection_restore(protection);
    if (device->check)
        device->backend->note_copy(device->handle, &(BackendCopy){fill->destination, NULL, fill->pitch,
                                                                  .box = fill->box, .order = fill->order});
}

void host_copy(gpulink_device *device, const BackendCopy *copy)
{
    int protection = protection_lift();
    for (size_t slice = 0; slice < copy->box.depth; slice++) {
        for (size_t row = 0; row < copy->box.height; row++) {
            uint8_t *destination = copy->destination + pitch_offset(copy->destination_pitch, row, slice);
            memmove(destination, copy->source + pitch_offset(copy->source_pitch, row, slice), copy->box.width);
        }
    }
    protection_restore(protection);
    if (device->check)
        device->backend->note_copy(device->handle, copy);
}
