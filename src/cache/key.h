/* Names for cache entries: 128-bit hashes of everything that an entry depends on. */
#ifndef GPULINK_CACHE_KEY_H
#define GPULINK_CACHE_KEY_H

#include "base/common.h"

/* Zero is the key of nothing. */
typedef struct CacheKey {
    uint64_t low, high;
} CacheKey;

/* The order and the boundaries of what is added both matter. */
CacheKey key_add(CacheKey key, Bytes bytes);

static inline CacheKey key_add_string(CacheKey key, const char *text)
{
    return key_add(key, bytes_of_string(text));
}

static inline CacheKey key_add_number(CacheKey key, uint64_t number)
{
    return key_add(key, (Bytes){(const uint8_t *)&number, sizeof number});
}

static inline CacheKey key_add_key(CacheKey key, CacheKey other)
{
    return key_add(key, (Bytes){(const uint8_t *)&other, sizeof other});
}

/* Adds the identity of the loaded file that holds an address: its GNU build id, or its layout if it has none. */
CacheKey key_add_loaded_file(CacheKey key, const void *address);

/* Adds what that would add once this file is loaded. */
CacheKey key_add_library_file(CacheKey key, const char *path);

#endif
