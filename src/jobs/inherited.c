/* The packages run on glibc 2.28, which has no closefrom, and on kernels without close_range. */
#include "jobs/inherited.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

void close_inherited_files(void)
{
    DIR *open_files = opendir("/proc/self/fd");
    if (!open_files) {
        for (long descriptor = sysconf(_SC_OPEN_MAX); descriptor > STDERR_FILENO; descriptor--)
            close((int)descriptor);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(open_files));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (descriptor > STDERR_FILENO && descriptor != dirfd(open_files))
            close(descriptor);
    }
    closedir(open_files);
}
