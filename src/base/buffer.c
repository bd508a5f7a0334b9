#include "base/buffer.h"

#include <stdio.h>
#include <stdlib.h>

void buffer_free(Buffer *buffer)
{
    free(buffer->data);
    *buffer = (Buffer){0};
}

uint8_t *buffer_extend(Buffer *buffer, size_t size)
{
    buffer->failed |= size > PTRDIFF_MAX / 2 - buffer->size;
    if (buffer->failed)
        return NULL;
    size_t needed = buffer->size + size + 1;
    if (needed > buffer->capacity) {
        size_t capacity = MAX(needed, MAX(buffer->capacity * 2, 256));
        uint8_t *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    buffer->data[buffer->size] = 0;
    return buffer->data + buffer->size - size;
}

void buffer_truncate(Buffer *buffer, size_t size)
{
    if (size < buffer->size) {
        buffer->size = size;
        buffer->data[size] = 0;
    }
}

void buffer_append(Buffer *buffer, const void *data, size_t size)
{
    uint8_t *room = buffer_extend(buffer, size);
    if (room && size)
        memcpy(room, data, size);
}

void buffer_append_string(Buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    uint8_t *room = buffer_extend(buffer, (size_t)length); /* a negative length fails the buffer */
    if (room)
        vsnprintf((char *)room, (size_t)length + 1, format, again);
    va_end(again);
}

void buffer_printf(Buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_append_u32(Buffer *buffer, uint32_t value)
{
    buffer_append(buffer, &value, sizeof value);
}

void buffer_append_u64(Buffer *buffer, uint64_t value)
{
    buffer_append(buffer, &value, sizeof value);
}

void buffer_append_field(Buffer *buffer, Bytes bytes)
{
    buffer_append_u64(buffer, bytes.size);
    buffer_append(buffer, bytes.data, bytes.size);
    buffer_append(buffer, "", 1);
}

void buffer_pad_to(Buffer *buffer, size_t size)
{
    size_t padding = size - MIN(size, buffer->size);
    uint8_t *room = buffer_extend(buffer, padding);
    if (room)
        memset(room, 0, padding);
}

void buffer_align(Buffer *buffer, size_t alignment)
{
    buffer_pad_to(buffer, align_up(buffer->size, alignment));
}

Reader reader_at(Bytes bytes, uint64_t offset)
{
    Reader reader = {.rest = bytes};
    reader_bytes(&reader, offset);
    return reader;
}

Bytes reader_bytes(Reader *reader, uint64_t size)
{
    reader->failed |= size > reader->rest.size;
    if (reader->failed || size == 0)
        return bytes_of_string("");
    Bytes taken = {reader->rest.data, size};
    reader->rest = (Bytes){taken.data + size, reader->rest.size - size};
    return taken;
}

void reader_copy(Reader *reader, void *destination, size_t size)
{
    Bytes taken = reader_bytes(reader, size);
    if (reader->failed)
        memset(destination, 0, size);
    else
        memcpy(destination, taken.data, size);
}

uint32_t reader_u32(Reader *reader)
{
    uint32_t value;
    reader_copy(reader, &value, sizeof value);
    return value;
}

uint64_t reader_u64(Reader *reader)
{
    uint64_t value;
    reader_copy(reader, &value, sizeof value);
    return value;
}

Bytes reader_field(Reader *reader)
{
    Bytes field = reader_bytes(reader, reader_u64(reader));
    reader->failed |= reader_bytes(reader, 1).data[0] != 0;
    return reader->failed ? bytes_of_string("") : field;
}
