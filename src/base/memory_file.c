#include "base/memory_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIXED_SIZE = F_SEAL_SHRINK | F_SEAL_GROW };

int memory_file_create(const char *name, uint64_t size)
{
    /* Going past this limit would raise a signal. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
        errno = EFBIG;
        return -1;
    }
    int descriptor = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor < 0 || (ftruncate(descriptor, (off_t)size) == 0 && fcntl(descriptor, F_ADD_SEALS, FIXED_SIZE) == 0))
        return descriptor;
    close(descriptor);
    return -1;
}

uint64_t memory_file_size(int descriptor)
{
    struct stat status;
    int seals = fcntl(descriptor, F_GET_SEALS);
    bool is_fixed = seals >= 0 && (seals & FIXED_SIZE) == FIXED_SIZE;
    return is_fixed && fstat(descriptor, &status) == 0 ? (uint64_t)status.st_size : 0;
}

MemoryFileName memory_file_name(int descriptor)
{
    struct stat status = {0};
    fstat(descriptor, &status);
    return (MemoryFileName){status.st_ino, getpid(), descriptor};
}

/* The descriptor may stand for something else by now, which must not even be opened. */
int memory_file_open(MemoryFileName name)
{
    char path[48];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", name.process, name.descriptor);
    if (stat(path, &status) != 0)
        return -1;
    errno = ESTALE;
    int descriptor = S_ISREG(status.st_mode) && status.st_ino == name.inode ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (descriptor < 0 || (memory_file_size(descriptor) && memory_file_name(descriptor).inode == name.inode))
        return descriptor;
    close(descriptor);
    errno = ESTALE;
    return -1;
}
