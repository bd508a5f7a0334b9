/* Messages, memory and files for the commands. */
#include "cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int exit_status(gpulink_status status)
{
    return status == GPULINK_OK ? EXIT_DONE : status == GPULINK_ERROR_USAGE ? EXIT_USAGE : EXIT_FAULT;
}

void flush_log(gpulink_log *log)
{
    for (size_t i = 0; i < gpulink_log_count(log); i++) {
        const gpulink_diagnostic *diagnostic = gpulink_log_get(log, i);
        fprintf(stderr, "%s%s", diagnostic->file ? "" : "gpulink: ", diagnostic->text);
    }
    gpulink_log_clear(log);
}

static void print_error(const char *format, va_list arguments)
{
    fputs("gpulink: error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

int fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    return EXIT_FAULT;
}

int usage_error(const char *command, const char *format, ...)
{
    if (format) {
        va_list arguments;
        va_start(arguments, format);
        print_error(format, arguments);
        va_end(arguments);
    }
    fprintf(stderr, "Try '%s --help'.\n", command);
    return EXIT_USAGE;
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        exit(fail("out of memory"));
    return memory;
}

char *format_string(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        exit(fail("out of memory"));
    va_end(arguments);
    return text;
}

typedef struct Input {
    struct Input *next;
    dev_t device;
    ino_t inode;
    char name[];
} Input;

static Input *inputs;

/* Only a regular file has contents to lose. A terminal or /dev/null may well be read and written. */
static bool find_regular_file(const char *path, int standard_descriptor, struct stat *status)
{
    return (strcmp(path, "-") == 0 ? fstat(standard_descriptor, status) : stat(path, status)) == 0 &&
           S_ISREG(status->st_mode);
}

void note_input(const char *path)
{
    struct stat status;
    if (!find_regular_file(path, STDIN_FILENO, &status))
        return;
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    Input *input = allocate(1, sizeof *input + strlen(name) + 1);
    *input = (Input){inputs, status.st_dev, status.st_ino};
    memcpy(input->name, name, strlen(name) + 1);
    inputs = input;
}

bool may_write(const char *path)
{
    struct stat status;
    const Input *input = find_regular_file(path, STDOUT_FILENO, &status) ? inputs : NULL;
    while (input && (input->device != status.st_dev || input->inode != status.st_ino))
        input = input->next;
    if (input)
        fail("writing %s would overwrite the input %s; choose another output",
             strcmp(path, "-") == 0 ? "standard output" : path, input->name);
    return !input;
}

static bool copy_stream(FILE *from, FILE *to)
{
    char block[1 << 16];
    while (!feof(from) && !ferror(from)) {
        size_t count = fread(block, 1, sizeof block, from);
        if (fwrite(block, 1, count, to) != count)
            return false;
    }
    return !ferror(from);
}

bool read_file(const char *path, void **data, size_t *size)
{
    char *contents = NULL;
    note_input(path);
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    FILE *memory = file ? open_memstream(&contents, size) : NULL;
    bool done = memory && copy_stream(file, memory) && fflush(memory) == 0;
    if (!done)
        fail("cannot read %s: %s", path, strerror(errno));
    if (memory)
        fclose(memory);
    if (file && file != stdin)
        fclose(file);
    if (done)
        *data = contents;
    else
        free(contents);
    return done;
}

static bool write_and_close(FILE *file, const void *data, size_t size)
{
    bool written = file && fwrite(data, 1, size, file) == size;
    return file && fclose(file) == 0 && written;
}

static bool replace_file(const char *path, const void *data, size_t size)
{
    char *temporary = format_string("%s.%ld.tmp", path, (long)getpid());
    bool done = write_and_close(fopen(temporary, "wbx"), data, size) && rename(temporary, path) == 0;
    int cause = errno;
    if (!done && cause != EEXIST)
        unlink(temporary);
    free(temporary);
    errno = cause;
    return done;
}

bool write_file(const char *path, const void *data, size_t size)
{
    struct stat existing;
    bool done;
    if (strcmp(path, "-") == 0) {
        done = fwrite(data, 1, size, stdout) == size && fflush(stdout) == 0;
    } else if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode)) {
        done = write_and_close(fopen(path, "wb"), data, size); /* a device or pipe must not be replaced */
    } else {
        char *through_links = realpath(path, NULL);
        done = replace_file(through_links ? through_links : path, data, size);
        free(through_links);
    }
    if (!done)
        fail("cannot write %s: %s", path, strerror(errno));
    return done;
}
