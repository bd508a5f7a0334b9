/* Files that lie in memory, through which processes share it. Each has a size that cannot change, so that no process
 * can take pages away from under another's mapping. */
#ifndef GPULINK_BASE_MEMORY_FILE_H
#define GPULINK_BASE_MEMORY_FILE_H

#include "base/common.h"

/* A descriptor of zeros, which take no memory yet; or -1, with errno set. */
int memory_file_create(const char *name, uint64_t size);

/* 0 for a descriptor of anything else. */
uint64_t memory_file_size(int descriptor);

/* Plain bytes by which another process of the same user can open the file, while this one keeps the descriptor. */
typedef struct MemoryFileName {
    uint64_t inode;
    int32_t process, descriptor;
} MemoryFileName;

MemoryFileName memory_file_name(int descriptor);

/* A new descriptor; or -1, with errno set. */
int memory_file_open(MemoryFileName name);

#endif
