/* Finds nvJitLink, which is known by its build id and version. Loading it takes longer than all the rest of a warm
 * link, and as long as parsing a large module. So the cache remembers which file a search found, and the library stays
 * closed while that file has not changed. On a miss a worker loads it while the inputs are parsed. This process loads
 * it only if no worker may, or can. */
#include "pipeline/build.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* What the cache remembers of a search for nvJitLink. The library's path follows it. */
typedef struct Sighting {
    CacheKey identity, file_stamp;
} Sighting;

static CacheKey add_file_stamp(CacheKey key, const char *path)
{
    struct stat file = {0};
    stat(path, &file);
    uint64_t stamp[] = {file.st_ino, (uint64_t)file.st_size, (uint64_t)file.st_ctim.tv_sec,
                        (uint64_t)file.st_ctim.tv_nsec};
    return key_add(key, (Bytes){(const uint8_t *)stamp, sizeof stamp});
}

/* Of what steers the search: the option, the environment, the loader's index, and the program with its run path. */
static CacheKey search_key(const Build *build)
{
    CacheKey key = add_file_stamp(add_file_stamp(toolchain_library_key(), "/etc/ld.so.cache"), "/proc/self/exe");
    const char *chosen = build->options->nvjitlink;
    if (chosen)
        key = add_file_stamp(key_add_string(key, chosen), chosen);
    for (const char *const *name = nvjitlink_variables; *name; name++) {
        const char *value = getenv(*name);
        key = key_add_string(key, value ? value : "");
    }
    return key;
}

static void note_nvjitlink_file(Toolchain *toolchain, const char *file)
{
    if (!realpath(file, toolchain->nvjitlink_file))
        toolchain->nvjitlink_file[0] = 0;
}

static void remember_nvjitlink(const Toolchain *toolchain, const char *file, const Build *build)
{
    Sighting sighting = {toolchain->identity, add_file_stamp((CacheKey){0}, file)};
    Buffer entry = {0};
    buffer_append(&entry, &sighting, sizeof sighting);
    buffer_append_string(&entry, file);
    if (!entry.failed)
        cache_put(&build->request->cache, search_key(build), buffer_bytes(&entry));
    buffer_free(&entry);
}

static bool recall_sighting(Toolchain *toolchain, const Build *build, CacheKey *identity)
{
    Buffer entry = {0};
    Sighting sighting;
    bool found = cache_get(&build->request->cache, search_key(build), &entry) && entry.size > sizeof sighting;
    if (found) {
        memcpy(&sighting, entry.data, sizeof sighting);
        const char *file = buffer_text(&entry) + sizeof sighting;
        CacheKey stamp = add_file_stamp((CacheKey){0}, file);
        found = memcmp(&stamp, &sighting.file_stamp, sizeof stamp) == 0;
        note_nvjitlink_file(toolchain, file);
        *identity = sighting.identity;
    }
    buffer_free(&entry);
    return found;
}

static CacheKey add_release(CacheKey key, const Nvjitlink *library)
{
    return key_add_number(key, library->major * 1000 + library->minor);
}

static CacheKey identity_of_file(const char *file, const Nvjitlink *library)
{
    return add_release(key_add_library_file(toolchain_library_key(), file), library);
}

/* The file may turn out not to load. Whatever the cache has under its identity was made by it all the same. */
bool nvjitlink_toolchain_recall(Toolchain *toolchain, const Build *build, CacheKey *identity)
{
    char file[PATH_MAX];
    Nvjitlink library;
    if (recall_sighting(toolchain, build, identity))
        return true;
    if (!nvjitlink_find(build->options->nvjitlink, file, &library))
        return false;
    *identity = identity_of_file(file, &library);
    return true;
}

bool nvjitlink_may_isolate(const Build *build)
{
    return build->options->isolation != ISOLATE_OFF && !build->options->in_process;
}

void nvjitlink_expect_jobs(const Build *build)
{
    char file[PATH_MAX];
    if (!nvjitlink_may_isolate(build))
        return;
    if (nvjitlink_find(build->options->nvjitlink, file, &(Nvjitlink){0}))
        job_prepare_worker(file);
    else if (*build->toolchain.nvjitlink_file)
        job_prepare_worker(build->toolchain.nvjitlink_file);
}

static bool open_in_worker(Toolchain *toolchain, const Build *build)
{
    char *file = toolchain->nvjitlink_file, *minor;
    Nvjitlink *library = &toolchain->nvjitlink;
    if (!nvjitlink_may_isolate(build) || !nvjitlink_find(build->options->nvjitlink, file, library))
        return false;
    JobControl control = request_job_control(build->request);
    control.nvjitlink = file;
    Buffer version = {0};
    bool has_loaded = job_run(&(Job){JOB_TELL_VERSION}, &control, NULL, &version) == GPULINK_OK;
    if (has_loaded) {
        library->major = (unsigned)strtoul(buffer_text(&version), &minor, 10);
        library->minor = (unsigned)strtoul(minor + 1, NULL, 10);
        toolchain->identity = identity_of_file(file, library);
        remember_nvjitlink(toolchain, file, build);
    }
    buffer_free(&version);
    return has_loaded;
}

gpulink_status nvjitlink_toolchain_open(Toolchain *toolchain, const Build *build, gpulink_log *log)
{
    Nvjitlink *library = &toolchain->nvjitlink;
    if (open_in_worker(toolchain, build))
        return GPULINK_OK;
    gpulink_status status = nvjitlink_open(build->options->nvjitlink, log, library);
    if (status != GPULINK_OK)
        return status;
    toolchain->identity =
        add_release(key_add_loaded_file(toolchain_library_key(), (const void *)library->create), library);
    Dl_info file = {""};
    bool has_file = dladdr((const void *)library->create, &file);
    note_nvjitlink_file(toolchain, file.dli_fname);
    if (has_file)
        remember_nvjitlink(toolchain, file.dli_fname, build);
    return GPULINK_OK;
}

gpulink_status nvjitlink_toolchain_describe(const Build *build, gpulink_log *log, gpulink_compiler_info *info)
{
    (void)log;
    const Toolchain *toolchain = &build->toolchain;
    *info = (gpulink_compiler_info){.name = "nvJitLink"};
    snprintf(info->version, sizeof info->version, "%u.%u", toolchain->nvjitlink.major, toolchain->nvjitlink.minor);
    snprintf(info->path, sizeof info->path, "%s", toolchain->nvjitlink_file);
    return GPULINK_OK;
}
