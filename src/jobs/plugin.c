/* Finds the plugin, and loads it. */
#include "jobs/plugin.h"

#include "base/file.h"
#include "base/library.h"
#include "base/log.h"
#include "container/elf.h"
#include "jobs/job.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

/* `place` is the plugin or its folder. */
static bool try_place(const char *place, const char *subfolder, PluginPath *path, Buffer *tried)
{
    char candidate[PATH_MAX];
    if (!*subfolder && !file_is_folder(place))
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

bool plugin_next_other(const PluginPath *usual, PluginPath *other)
{
    const char *chosen = getenv("GPULINK_PLUGIN"), *usual_name = basename(usual->file);
    if (chosen && *chosen && !file_is_folder(chosen))
        return false;
    char folder[PATH_MAX], best[NAME_MAX + 1] = "";
    snprintf(folder, sizeof folder, "%.*s", (int)(usual_name - usual->file), usual->file);
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (fnmatch("libgpulink-llvm[0-9]*.so", name, 0) == 0 && !string_equal(name, usual_name) &&
            strverscmp(name, best) > 0 && (!*other->file || strverscmp(name, basename(other->file)) < 0))
            snprintf(best, sizeof best, "%s", name);
    }
    if (listing)
        closedir(listing);
    return *best && snprintf(other->file, sizeof other->file, "%s%s", folder, best) < (int)sizeof other->file;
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

static gpulink_status append_build_id(const PluginPath *path, gpulink_log *log, Buffer *id)
{
    Bytes file = file_map(path->file), found;
    if (!file.data && errno == ENOMEM)
        return log_out_of_memory(log);
    if (!file.data)
        return log_file_error(log, GPULINK_ERROR_MISSING_LIBRARY, path->file, "cannot read the LLVM plugin: %m");
    bool has_id = find_build_id(file, &found);
    if (has_id)
        buffer_append(id, found.data, found.size);
    file_unmap(file);
    return has_id ? GPULINK_OK
                  : log_file_error(log, GPULINK_ERROR_MISSING_LIBRARY, path->file,
                                   "this is not gpulink's LLVM plugin; check GPULINK_PLUGIN");
}

gpulink_status job_plugin_build_id(gpulink_log *log, Buffer *id)
{
    PluginPath path, other = {""};
    gpulink_status status = plugin_find(log, &path);
    if (!status)
        status = append_build_id(&path, log, id);
    while (!status && plugin_next_other(&path, &other))
        append_build_id(&other, NULL, id);
    return id->failed ? log_out_of_memory(log) : status;
}
