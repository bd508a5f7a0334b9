/* The cache functions of gpulink.h. */
#include "cache/cache.h"
#include "base/log.h"

#include <errno.h>
#include <stdio.h>

static gpulink_status trim_to(uint64_t bytes, gpulink_log *log, Cache *cache, CacheUsage *usage)
{
    gpulink_status status = cache_configure(NULL, log, cache);
    *usage = (CacheUsage){0};
    if (status == GPULINK_OK && *cache->folder && !cache_trim(cache, bytes, usage))
        return log_error(log, GPULINK_ERROR_FILE, "cannot %s the cache %s: %s", bytes ? "read" : "clear", cache->folder,
                         strerror(errno));
    return status;
}

gpulink_status gpulink_cache_query(gpulink_log *log, gpulink_cache_info *info)
{
    if (!info)
        return log_error(log, GPULINK_ERROR_USAGE, "gpulink_cache_query needs a place for its answer");
    Cache cache;
    CacheUsage usage;
    gpulink_status status = trim_to(UINT64_MAX, log, &cache, &usage);
    if (status != GPULINK_OK)
        return status;
    *info = (gpulink_cache_info){.entries = usage.entries, .bytes = usage.bytes, .limit = cache.limit};
    snprintf(info->folder, sizeof info->folder, "%s", cache.folder);
    return GPULINK_OK;
}

gpulink_status gpulink_cache_clear(gpulink_log *log)
{
    Cache cache;
    CacheUsage usage;
    return trim_to(0, log, &cache, &usage);
}
