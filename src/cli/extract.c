/* gpulink extract: each image of a file into a file of its own. */
#include "offload_command.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char help[] =
    "usage: gpulink extract FILE -o FOLDER [OPTION...]\n\n"
    "Writes each image that 'gpulink inspect' lists to FOLDER/NUMBER.TARGET.EXTENSION, expanded,\n"
    "and prints those paths.\n\n"
    "  -o, --output FOLDER  made if it is missing\n"
    "  -t, --target TARGET  only the images for this target\n";

static const struct option flags[] = {{"target", required_argument, NULL, 't'}, OFFLOAD_FLAGS, {0}};

static const char *extension(const char *kind)
{
    static const char *const extensions[][2] = {
        {"llvm-ir", "ll"},      {"bitcode", "bc"},   {"lto-ir", "ltoir"}, {"relocatable-cubin", "cubin"},
        {"amdgpu-object", "o"}, {"cpu-object", "o"}, {"cpu-image", "so"}, {"unknown", "bin"}};
    for (size_t i = 0; i < sizeof extensions / sizeof extensions[0]; i++) {
        if (strcmp(kind, extensions[i][0]) == 0)
            return extensions[i][1];
    }
    return kind;
}

/* The target comes from the input, and may be any text. */
static char *path_of(const char *folder, size_t index, const gpulink_entry *entry)
{
    char target[64];
    snprintf(target, sizeof target, "%s", *entry->target ? entry->target : "any");
    for (char *character = target; *character; character++) {
        if (!isalnum((unsigned char)*character) && !strchr("_+-", *character))
            *character = '_';
    }
    return format_string("%s/%zu.%s.%s", folder, index, target, extension(entry->kind));
}

static bool matches(const gpulink_entry *entry, const char *target)
{
    size_t length = target ? strlen(target) : 0;
    return !target || (strncmp(entry->target, target, length) == 0 && strchr(":", entry->target[length]));
}

static int write_image(const char *path, const gpulink_image *image)
{
    /* A link that is there already could lead out of the folder. */
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode) && unlink(path) != 0)
        return fail("cannot replace %s: %s", path, strerror(errno));
    if (!write_file(path, gpulink_image_data(image), gpulink_image_size(image)))
        return EXIT_FAULT;
    puts(path);
    return EXIT_DONE;
}

/* Without a folder, it only tries each image. */
static int extract_all(const gpulink_contents *contents, const char *target, const char *folder, gpulink_log *log)
{
    int status = EXIT_DONE;
    for (size_t i = 0; i < gpulink_contents_count(contents) && status == EXIT_DONE; i++) {
        const gpulink_entry *entry = gpulink_contents_entry(contents, i);
        gpulink_image *image = NULL;
        if (matches(entry, target))
            status = exit_status(gpulink_contents_extract(contents, i, folder ? NULL : log, &image));
        if (image && folder) {
            char *path = path_of(folder, i, entry);
            status = write_image(path, image);
            free(path);
        }
        gpulink_image_free(image);
    }
    return status;
}

static int extract_file(const char *path, const gpulink_contents *contents, const char *target, const char *folder,
                        gpulink_log *log)
{
    size_t count = 0;
    for (size_t i = 0; i < gpulink_contents_count(contents); i++) {
        const gpulink_entry *entry = gpulink_contents_entry(contents, i);
        char *output = path_of(folder, i, entry);
        bool is_refused = matches(entry, target) && !may_write(output);
        free(output);
        if (is_refused)
            return EXIT_FAULT;
        count += matches(entry, target);
    }
    if (!count)
        return fail("%s holds no device code%s%s", path, target ? " for " : "", target ? target : "");
    /* So that a damaged image leaves no files behind. */
    int status = extract_all(contents, target, NULL, log);
    if (status == EXIT_DONE && mkdir(folder, 0777) != 0 && errno != EEXIST)
        return fail("cannot make the folder %s: %s", folder, strerror(errno));
    return status == EXIT_DONE ? extract_all(contents, target, folder, log) : status;
}

int command_extract(int argc, char **argv, gpulink_log *log)
{
    const char *target = NULL, *folder = NULL;
    for (int flag; (flag = getopt_long(argc, argv, "t:o:h", flags, NULL)) != -1;) {
        if (flag == 't')
            target = optarg;
        else if (flag == 'o')
            folder = optarg;
        else
            return flag == 'h' ? fputs(help, stdout) < 0 : usage_error(argv[0], NULL);
    }
    if (argc - optind != 1 || !folder)
        return usage_error(argv[0], "%s", argc - optind != 1 ? "give one input" : "-o FOLDER is missing");
    gpulink_contents *contents;
    int status = open_contents(argv[optind], log, &contents);
    if (status == EXIT_DONE)
        status = extract_file(argv[optind], contents, target, folder, log);
    gpulink_contents_free(contents);
    return status;
}
