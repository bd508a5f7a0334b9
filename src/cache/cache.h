/* A folder of compiled code, with one file for each key. Any number of threads, processes and machines may share it,
 * without locks. Nothing here fails: a cache that is damaged, full or unwritable only misses. */
#ifndef GPULINK_CACHE_CACHE_H
#define GPULINK_CACHE_CACHE_H

#include "base/buffer.h"
#include "cache/key.h"

#include <limits.h>

typedef struct Cache {
    char folder[PATH_MAX];      /* "" when the cache is off */
    char base_folder[PATH_MAX]; /* read-only, and searched second; "" for none */
    bool is_default;            /* the user did not name the folder, so it must be the user's alone */
    uint64_t limit;             /* in bytes */
} Cache;

/* Reads the settings, and touches no file. `choice` is a folder or "off", or NULL to follow GPULINK_CACHE. */
gpulink_status cache_configure(const char *choice, gpulink_log *log, Cache *cache);

static inline bool cache_is_on(const Cache *cache)
{
    return *cache->folder || *cache->base_folder;
}

/* Fills an empty buffer, or leaves it empty and returns false. */
bool cache_get(const Cache *cache, CacheKey key, Buffer *value);

/* False, with errno set, if the value was not stored. */
bool cache_put(const Cache *cache, CacheKey key, Bytes value);

/* Makes the folder if it is missing. False, with errno set, if entries cannot be stored there. */
bool cache_can_write(const Cache *cache);

typedef struct CacheUsage {
    uint64_t entries, bytes;
} CacheUsage;

/* Removes the entries that were used longest ago until at most `bytes` are left, and tells what is left. It touches
 * only files that gpulink named. False, with errno set, if the folder exists and cannot be read or changed. */
bool cache_trim(const Cache *cache, uint64_t bytes, CacheUsage *usage);

#endif
