/* Finds and loads nvJitLink. A machine often has several. The active virtual environment's is taken first, since its
 * other packages were chosen to suit it; and else the newest, since that knows the most GPUs and the newest PTX. */
#include "base/file.h"
#include "base/library.h"
#include "container/elf.h"
#include "jobs/nvjitlink.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#define FILE_NAME "libnvJitLink.so"

/* ---- Its functions ---- */

static bool bind_function(void *handle, const char *name, unsigned major, void *pointer)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "__nvJitLink%s_%u_0", name, major);
    void *address = dlsym(handle, symbol);
    memcpy(pointer, &address, sizeof address);
    return address;
}

static bool bind_release(void *handle, unsigned major, Nvjitlink *library)
{
    *library = (Nvjitlink){.major = major};
    return bind_function(handle, "Create", major, &library->create) &&
           bind_function(handle, "Destroy", major, &library->destroy) &&
           bind_function(handle, "AddData", major, &library->add_data) &&
           bind_function(handle, "Complete", major, &library->complete) &&
           bind_function(handle, "GetLinkedCubinSize", major, &library->cubin_size) &&
           bind_function(handle, "GetLinkedCubin", major, &library->cubin) &&
           bind_function(handle, "GetErrorLogSize", major, &library->error_log_size) &&
           bind_function(handle, "GetErrorLog", major, &library->error_log) &&
           bind_function(handle, "GetInfoLogSize", major, &library->info_log_size) &&
           bind_function(handle, "GetInfoLog", major, &library->info_log);
}

static const char *bind_library(void *handle, void *table)
{
    Nvjitlink *library = table;
    if (dlsym(handle, "gpulink_stand_in_version"))
        return "this is the stand-in of 'gpulink exec'";
    if (!bind_release(handle, 13, library) && !bind_release(handle, 12, library))
        return "it is not nvJitLink 12 or 13";
    int (*version)(unsigned *, unsigned *) = (int (*)(unsigned *, unsigned *))dlsym(handle, "nvJitLinkVersion");
    if (version) /* from 12.3 on */
        version(&library->major, &library->minor);
    else if (library->major == 12)
        library->minor = dlsym(handle, "__nvJitLinkCreate_12_2") ? 2 : dlsym(handle, "__nvJitLinkCreate_12_1") != NULL;
    return NULL;
}

/* ---- Where it may be ---- */

const char *const nvjitlink_variables[] = {"LD_LIBRARY_PATH", "CUDA_HOME",   "CUDA_PATH",
                                           "CONDA_PREFIX",    "VIRTUAL_ENV", NULL};

typedef struct Candidate {
    const char *path;
    bool is_preferred;
    unsigned release; /* 1305 for 13.5 */
    size_t place;
} Candidate;

typedef struct Search {
    const char *chosen;
    gpulink_log *log;
    Nvjitlink *library;
    char *path; /* for nvjitlink_find */
    Arena arena;
    glob_t matches;
    VECTOR(Candidate) candidates;
} Search;

/* Each release adds entry points with its own number, so the file tells its release without being loaded. */
static unsigned read_release(const char *path)
{
    static const char prefix[] = "__nvJitLinkCreate_";
    Bytes file = file_map(path);
    ElfFile elf;
    ElfSymbols symbols = elf_open(file, &elf) ? elf_symbols(&elf, SHT_DYNSYM) : (ElfSymbols){0};
    unsigned long newest = 0;
    for (size_t i = 0; i < symbols.count; i++) {
        const char *name = elf_symbol(&symbols, i).name;
        char *end = "";
        unsigned long major = string_starts_with(name, prefix) ? strtoul(name + strlen(prefix), &end, 10) : 0;
        if (*end == '_')
            newest = MAX(newest, major * 100 + strtoul(end + 1, NULL, 10));
    }
    file_unmap(file);
    return (unsigned)newest;
}

static void add(Search *search, const char *path, bool is_preferred, unsigned release)
{
    VECTOR_PUSH(&search->arena, search->candidates, (Candidate){path, is_preferred, release, search->candidates.count});
}

/* Only the folder is a pattern, so wildcards in the root are escaped. */
static void add_matches(Search *search, const char *root, const char *folder, bool is_preferred)
{
    if (!root || !*root)
        return;
    char *escaped = arena_alloc(&search->arena, 2 * strlen(root) + 1, 1), *end = escaped;
    for (; *root; *end++ = *root++) {
        if (strchr("\\*?[", *root))
            *end++ = '\\';
    }
    *end = 0;
    const char *pattern = arena_printf(&search->arena, "%s%s/" FILE_NAME ".1[23]", escaped, folder);
    globfree(&search->matches);
    search->matches = (glob_t){0};
    glob(pattern, 0, NULL, &search->matches);
    for (size_t i = 0; i < search->matches.gl_pathc; i++) {
        const char *path = arena_string(&search->arena, search->matches.gl_pathv[i]);
        add(search, path, is_preferred, read_release(path));
    }
}

static void add_usual_places(Search *search)
{
    add_matches(search, getenv("VIRTUAL_ENV"), "/lib/python3*/site-packages/nvidia/*/lib", true);
    const char *folders = getenv("LD_LIBRARY_PATH");
    for (char *rest = folders ? arena_string(&search->arena, folders) : NULL; rest;)
        add_matches(search, strsep(&rest, ":;"), "", false);
    add_matches(search, getenv("CUDA_HOME"), "/lib64", false);
    add_matches(search, getenv("CUDA_PATH"), "/lib64", false);
    add_matches(search, getenv("CONDA_PREFIX"), "/lib", false);
    add_matches(search, "/usr/local", "/cuda*/lib64", false);
    /* What only the loader can find counts as the first release of its series. */
    add(search, FILE_NAME ".13", false, 1300);
    add(search, FILE_NAME ".12", false, 1200);
}

static void add_chosen(Search *search)
{
    static const char *const folders[] = {"", "/lib64", "/lib"};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        add_matches(search, search->chosen, folders[i], false);
    if (search->candidates.count)
        return;
    bool is_folder = file_is_folder(search->chosen);
    add(search, is_folder ? arena_printf(&search->arena, "%s/" FILE_NAME, search->chosen) : search->chosen, false, 0);
}

static int compare_candidates(const void *left, const void *right)
{
    const Candidate *a = left, *b = right;
    if (a->is_preferred != b->is_preferred)
        return a->is_preferred ? -1 : 1;
    if (a->release != b->release)
        return a->release > b->release ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

static void list_candidates(Search *search)
{
    (search->chosen ? add_chosen : add_usual_places)(search);
    qsort(search->candidates.items, search->candidates.count, sizeof(Candidate), compare_candidates);
}

static gpulink_status find_best(void *context)
{
    Search *search = context;
    list_candidates(search);
    const char *best = search->candidates.items[0].path;
    unsigned release = strchr(best, '/') ? read_release(best) : 0;
    *search->library = (Nvjitlink){release / 100, release % 100};
    return release && realpath(best, search->path) ? GPULINK_OK : GPULINK_ERROR_MISSING_LIBRARY;
}

static gpulink_status open_best(void *context)
{
    Search *search = context;
    list_candidates(search);
    size_t count = search->candidates.count;
    const char **paths = ARENA_ARRAY(&search->arena, const char *, count + 1);
    for (size_t i = 0; i < count; i++)
        paths[i] = search->candidates.items[i].path;
    LibrarySearch library = {"nvJitLink", "GPULINK_NVJITLINK or the option nvjitlink", paths, bind_library,
                             .is_resolved = true};
    void *handle;
    return library_open(&library, search->library, search->log, &handle);
}

static gpulink_status run_search(Search search, gpulink_status (*body)(void *search))
{
    gpulink_status status = arena_guard(&search.arena, search.log, body, &search);
    globfree(&search.matches);
    arena_free(&search.arena);
    return status;
}

gpulink_status nvjitlink_open(const char *chosen, gpulink_log *log, Nvjitlink *library)
{
    return run_search((Search){chosen, log, library}, open_best);
}

bool nvjitlink_find(const char *chosen, char *path, Nvjitlink *library) /* NOLINT(readability-non-const-parameter) */
{
    return run_search((Search){chosen, NULL, library, path}, find_best) == GPULINK_OK;
}
