/* Whole files. */
#ifndef GPULINK_BASE_FILE_H
#define GPULINK_BASE_FILE_H

#include "base/buffer.h"

/* Appends the file's bytes. It may be a pipe; past LIMIT_INPUT_BYTES it is refused. */
gpulink_status file_read(const char *path, gpulink_log *log, Buffer *contents);

/* Maps a file for reading. The result is empty, with errno set, after a failure; file_unmap takes that too. */
Bytes file_map(const char *path);
void file_unmap(Bytes file);

bool file_is_folder(const char *path);

/* Writes all of `bytes`, or returns false with errno set. */
bool file_write_all(int descriptor, Bytes bytes);

#endif
