/* Finds the plugin, and loads it. */
#include "jobs/plugin.h"

#include "base/library.h"
#include "base/log.h"
#include "container/elf.h"
#include "jobs/job.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* `place` is the plugin or its folder. */
static bool try_place(const char *place, const char *subfolder, PluginPath *path, Buffer *tried)
{
    char candidate[PATH_MAX];
    struct stat status;
    bool is_file = !*subfolder && (stat(place, &status) != 0 || !S_ISDIR(status.st_mode));
    if (is_file)
        snprintf(candidate, sizeof candidate, "%s", place);
    else
        snprintf(candidate, sizeof candidate, "%s%s/libgpulink-llvm%d.so", place, subfolder, GPULINK_LLVM_MAJOR);
    if (realpath(candidate, path->file))
        return true;
    buffer_printf(tried, "\n  %s: %m", candidate);
    return false;
}

gpulink_status plugin_find(gpulink_log *log, PluginPath *path)
{
    Buffer tried = {0};
    const char *chosen = getenv("GPULINK_PLUGIN"), *own = library_own_folder();
    bool found = chosen && *chosen ? try_place(chosen, "", path, &tried)
                                   : own && (try_place(own, "/gpulink", path, &tried) ||
                                             try_place(own, "/../lib/gpulink", path, &tried));
    if (!found)
        log_error(log, GPULINK_ERROR_MISSING_LIBRARY,
                  "cannot find the LLVM %d plugin; set GPULINK_PLUGIN to its path. Tried:%s", GPULINK_LLVM_MAJOR,
                  buffer_text(&tried));
    buffer_free(&tried);
    return found ? GPULINK_OK : GPULINK_ERROR_MISSING_LIBRARY;
}

gpulink_status plugin_run(const PluginPath *path, Bytes job, gpulink_log *log, Buffer *result)
{
    /* The plugin is linked with -z nodelete, so only the first dlopen costs anything. */
    void *handle = dlopen(path->file, RTLD_NOW | RTLD_LOCAL);
    PluginEntry *entry = handle ? (PluginEntry *)dlsym(handle, PLUGIN_ENTRY_NAME) : NULL;
    if (entry)
        entry(job, result);
    else
        log_error(log, GPULINK_ERROR_MISSING_LIBRARY, "cannot load the LLVM plugin: %s", dlerror());
    if (handle)
        dlclose(handle);
    return entry ? GPULINK_OK : GPULINK_ERROR_MISSING_LIBRARY;
}

static bool find_build_id(Bytes file, Bytes *id)
{
    ElfFile elf;
    ElfSection notes;
    return elf_open(file, &elf) && elf_find_section(&elf, ".note.gnu.build-id", &notes) &&
           elf_next_note(&notes.bytes, ELF_NOTE_GNU, NT_GNU_BUILD_ID, id);
}

/* Empty, with errno set, on failure. */
static Bytes map_file(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return (Bytes){0};
    struct stat status;
    void *data = MAP_FAILED;
    if (fstat(descriptor, &status) == 0)
        data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    return data == MAP_FAILED ? (Bytes){0} : (Bytes){data, (size_t)status.st_size};
}

gpulink_status job_plugin_build_id(gpulink_log *log, Buffer *id)
{
    PluginPath path;
    gpulink_status status = plugin_find(log, &path);
    if (status)
        return status;
    Bytes file = map_file(path.file), found;
    if (!file.data && errno == ENOMEM)
        return log_out_of_memory(log);
    if (!file.data)
        return log_file_error(log, GPULINK_ERROR_MISSING_LIBRARY, path.file, "cannot read the LLVM plugin: %m");
    if (find_build_id(file, &found))
        buffer_append(id, found.data, found.size);
    else
        status = log_file_error(log, GPULINK_ERROR_MISSING_LIBRARY, path.file,
                                "this is not gpulink's LLVM plugin; check GPULINK_PLUGIN");
    munmap((void *)file.data, file.size);
    return id->failed ? log_out_of_memory(log) : status;
}
