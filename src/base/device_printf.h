/* Formats a kernel's printf on the host, as CUDA does. */
#ifndef GPULINK_BASE_DEVICE_PRINTF_H
#define GPULINK_BASE_DEVICE_PRINTF_H

#include "base/buffer.h"

/* Appends the string at a device address, which is not 0, without its NUL and at most `limit` bytes of it. */
typedef void DeviceStringReader(void *context, uint64_t address, size_t limit, Buffer *text);

/* `argument_bytes` is vprintf's buffer: each value at its natural alignment, with float widened to double and what is
 * smaller than int to int. Only what the format asks for is read, so the size may be SIZE_MAX where it is unknown.
 * Returns what the kernel's printf returns: the number of arguments. */
int device_printf(Buffer *output, const char *format, Bytes argument_bytes, DeviceStringReader *read_string,
                  void *context);

#endif
