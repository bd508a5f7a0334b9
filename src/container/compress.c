/* Compresses what bundles hold. A bundle is written once and read often, so size counts for more than time. */
#include "container/bundle.h"

#include <lz4hc.h>
#include <zstd.h>

enum { ZSTD_LEVEL = 9 };

Bytes bundle_compress(Arena *arena, Compression compression, Bytes bytes)
{
    bool is_zstd = compression == COMPRESSION_ZSTD;
    size_t room = is_zstd ? ZSTD_compressBound(bytes.size) : (size_t)LZ4_compressBound((int)bytes.size);
    char *packed = arena_alloc(arena, room, 1);
    size_t size = is_zstd ? ZSTD_compress(packed, room, bytes.data, bytes.size, ZSTD_LEVEL)
                          : (size_t)LZ4_compress_HC((const char *)bytes.data, packed, (int)bytes.size, (int)room,
                                                    LZ4HC_CLEVEL_DEFAULT);
    if (!size || ZSTD_isError(size))
        arena_fail(arena, GPULINK_ERROR_OUT_OF_MEMORY);
    return (Bytes){(const uint8_t *)packed, size};
}
