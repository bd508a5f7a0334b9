#include "base/library.h"

#include "base/buffer.h"
#include "base/log.h"

#include <dlfcn.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>

static char own_path[PATH_MAX];
static const char *own_folder;

/* At load, since the path may be relative and the host may change its directory later. */
__attribute__((constructor)) static void find_own_folder(void)
{
    Dl_info info;
    struct link_map *map;
    if (dladdr1(own_path, &info, (void **)&map, RTLD_DL_LINKMAP) &&
        realpath(*map->l_name ? map->l_name : "/proc/self/exe", own_path))
        own_folder = dirname(own_path);
}

const char *library_own_folder(void)
{
    return own_folder;
}

static void *try_path(const LibrarySearch *search, const char *path, void *table, Buffer *tried)
{
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        buffer_printf(tried, "\n  %s", dlerror());
        return NULL;
    }
    const char *problem = search->bind(handle, table);
    if (!problem)
        return handle;
    buffer_printf(tried, "\n  %s: %s", path, problem);
    dlclose(handle);
    return NULL;
}

static void *try_pattern(const LibrarySearch *search, const char *pattern, void *table, Buffer *tried)
{
    glob_t matches;
    void *handle = NULL;
    /* Last first: of several versioned folders, the newest. */
    if (glob(pattern, GLOB_NOCHECK, NULL, &matches) == 0) {
        for (size_t i = matches.gl_pathc; i-- > 0 && !handle;)
            handle = try_path(search, matches.gl_pathv[i], table, tried);
    }
    globfree(&matches);
    return handle;
}

gpulink_status library_open(const LibrarySearch *search, void *table, gpulink_log *log, void **handle)
{
    Buffer tried = {0};
    const char *chosen = search->is_resolved ? NULL : getenv(search->setting);
    *handle = NULL;
    if (chosen && *chosen) {
        *handle = try_path(search, chosen, table, &tried);
    } else {
        for (const char *const *candidate = search->candidates; *candidate && !*handle; candidate++)
            *handle = (search->is_resolved ? try_path : try_pattern)(search, *candidate, table, &tried);
    }
    if (!*handle)
        log_error(log, GPULINK_ERROR_MISSING_LIBRARY, "cannot open %s; set %s to its path. Tried:%s", search->what,
                  search->setting, buffer_text(&tried));
    buffer_free(&tried);
    return *handle ? GPULINK_OK : GPULINK_ERROR_MISSING_LIBRARY;
}
