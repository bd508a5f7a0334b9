/* Writing and reading bytes. Both remember a failure, so that callers test once, at the end.
 * Numbers are little-endian, as in every format that gpulink handles. */
#ifndef GPULINK_BASE_BUFFER_H
#define GPULINK_BASE_BUFFER_H

#include "base/common.h"

#include <stdarg.h>

/* Zero is an empty buffer. `data` is from malloc, and a NUL that `size` leaves out follows what was written. */
typedef struct Buffer {
    uint8_t *data;
    size_t size, capacity;
    bool failed; /* memory ran out; later writes do nothing */
} Buffer;

void buffer_free(Buffer *buffer);

/* Adds `size` bytes for the caller to fill, or returns NULL. */
uint8_t *buffer_extend(Buffer *buffer, size_t size);
void buffer_truncate(Buffer *buffer, size_t size);
void buffer_append(Buffer *buffer, const void *data, size_t size);
void buffer_append_string(Buffer *buffer, const char *text);
void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments);
void buffer_append_u32(Buffer *buffer, uint32_t value);
void buffer_append_u64(Buffer *buffer, uint64_t value);

/* A 64-bit size, the bytes and a NUL; reader_field reads it back. */
void buffer_append_field(Buffer *buffer, Bytes bytes);

/* These pad with zeros: to a size, and to a multiple of a power of two. */
void buffer_pad_to(Buffer *buffer, size_t size);
void buffer_align(Buffer *buffer, size_t alignment);

/* Returns the buffer, and leaves it empty. */
static inline Buffer buffer_take(Buffer *buffer)
{
    Buffer taken = *buffer;
    memset(buffer, 0, sizeof *buffer);
    return taken;
}

static inline Bytes buffer_bytes(const Buffer *buffer)
{
    Bytes bytes = {buffer->data, buffer->size};
    return bytes;
}

/* Never NULL. */
static inline const char *buffer_text(const Buffer *buffer)
{
    return buffer->data ? (const char *)buffer->data : "";
}

typedef struct Reader {
    Bytes rest;
    bool failed; /* a read went past the end; it and later reads give zeros and empty results */
} Reader;

/* A reader of `bytes` from `offset` on, which has failed already if that is past the end. */
Reader reader_at(Bytes bytes, uint64_t offset);
Bytes reader_bytes(Reader *reader, uint64_t size);
void reader_copy(Reader *reader, void *destination, size_t size);
uint32_t reader_u32(Reader *reader);
uint64_t reader_u64(Reader *reader);

/* The result is followed by a NUL, even after a failure. */
Bytes reader_field(Reader *reader);

#endif
