/* Opens a shared library into a table of function pointers. */
#ifndef GPULINK_BASE_LIBRARY_H
#define GPULINK_BASE_LIBRARY_H

#include "base/common.h"

typedef struct LibrarySearch {
    const char *what;    /* "nvJitLink", for the error */
    const char *setting; /* the environment variable that names the library; once set, nothing else is tried */
    const char *const *candidates; /* file names for dlopen, or paths with wildcards; ends with NULL */
    /* Fills the table from an opened library. Returns NULL, or why this library will not do. */
    const char *(*bind)(void *handle, void *table);
    bool is_resolved; /* the caller has heeded the setting and expanded the wildcards */
} LibrarySearch;

/* The error lists each place tried with its reason, and names the setting. `handle` is for dlclose. */
gpulink_status library_open(const LibrarySearch *search, void *table, gpulink_log *log, void **handle);

/* The folder of the file that holds gpulink's own code, or NULL. */
const char *library_own_folder(void);

#endif
