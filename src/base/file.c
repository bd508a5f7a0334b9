#include "base/file.h"

#include "base/bounds.h"
#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_STEP = 64 << 10 };

static gpulink_status read_to_end(int descriptor, const char *path, gpulink_log *log, Buffer *contents)
{
    struct stat facts;
    size_t start = contents->size, expected = fstat(descriptor, &facts) == 0 ? (size_t)facts.st_size : 0;
    while (MAX(expected, contents->size - start) <= LIMIT_INPUT_BYTES) {
        size_t filled = contents->size, so_far = filled - start;
        size_t step = expected && so_far <= expected ? expected - so_far + 1 : READ_STEP;
        uint8_t *room = buffer_extend(contents, step);
        if (!room)
            return log_out_of_memory(log);
        ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, room, step));
        buffer_truncate(contents, filled + (size_t)MAX(count, 0));
        if (count < 0)
            return log_file_error(log, GPULINK_ERROR_FILE, path, "cannot read: %m");
        if (count == 0)
            return GPULINK_OK;
    }
    return log_file_error(log, GPULINK_ERROR_LIMIT, path, "larger than the limit of %llu MiB", LIMIT_INPUT_BYTES >> 20);
}

gpulink_status file_read(const char *path, gpulink_log *log, Buffer *contents)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return log_file_error(log, GPULINK_ERROR_FILE, path, "cannot open: %m");
    gpulink_status status = read_to_end(descriptor, path, log, contents);
    close(descriptor);
    return status;
}

Bytes file_map(const char *path)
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

void file_unmap(Bytes file)
{
    if (file.data)
        munmap((void *)file.data, file.size);
}

bool file_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_write_all(int descriptor, Bytes bytes)
{
    while (bytes.size) {
        ssize_t count = TEMP_FAILURE_RETRY(write(descriptor, bytes.data, bytes.size));
        if (count < 0)
            return false;
        bytes = (Bytes){bytes.data + count, bytes.size - (size_t)count};
    }
    return true;
}
