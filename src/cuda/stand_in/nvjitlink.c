/* Stands in for libnvJitLink under `gpulink exec`, where the device runs no cubin: what it gives as the "cubin" is a
 * lazy image of the PTX, which gpulink's libcuda.so.1 loads.
 *
 * numba-cuda and cuda.core choose LTO-IR and nvJitLink if dlsym finds nvJitLinkVersion, and PTX and cuLink* otherwise.
 * So that symbol has a version that is not its default, which only programs that were linked with it can see.
 *
 * It is preloaded into every process of the program, so it depends on nothing, and opens libgpulink when it is used. */
#include <dlfcn.h>
#include <gpulink/gpulink.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* The values of nvJitLinkResult and nvJitLinkInputType. */
typedef enum Result {
    SUCCESS = 0,
    MISSING_ARCH = 2,
    INVALID_INPUT = 3,
    PTX_COMPILE = 4,
    INTERNAL = 6,
    NULL_INPUT = 10
} Result;
enum { INPUT_CUBIN = 1, INPUT_PTX = 2, INPUT_LTOIR = 3 };

#define GPULINK_CALLS(CALL)                                                                                            \
    CALL(log_create)                                                                                                   \
    CALL(log_free)                                                                                                     \
    CALL(log_text)                                                                                                     \
    CALL(linker_create)                                                                                                \
    CALL(linker_free) CALL(linker_add) CALL(linker_link) CALL(image_data) CALL(image_size) CALL(image_free)

typedef struct Link {
#define CALL(name) __typeof__(gpulink_##name) *name;
    GPULINK_CALLS(CALL)
#undef CALL
    gpulink_log *log;
    gpulink_linker *linker;
    gpulink_image *image;
    const char *refusal; /* the error log, if it is not gpulink's */
} Link;

/* By this gpulink's NVIDIA target tells this library from nvJitLink. */
GPULINK_API const char gpulink_stand_in_version[] = GPULINK_VERSION;

static bool open_gpulink(Link *link)
{
    void *library = dlopen(GPULINK_SONAME, RTLD_NOW);
#define CALL(name) &&(link->name = (__typeof__(link->name))dlsym(library, "gpulink_" #name))
    return library GPULINK_CALLS(CALL);
#undef CALL
}

static Result refuse(Link *link, Result result, const char *why)
{
    link->refusal = why;
    return result;
}

static Result result_of(gpulink_status status)
{
    switch (status) {
    case GPULINK_OK: return SUCCESS;
    case GPULINK_ERROR_FILE:
    case GPULINK_ERROR_FORMAT:
    case GPULINK_ERROR_NO_CODE: return INVALID_INPUT;
    case GPULINK_ERROR_INVALID_CODE: return PTX_COMPILE;
    default: return INTERNAL;
    }
}

/* The options concern NVIDIA's code generator. The inputs are checked for the CPU, which takes whatever HIP does. */
static Result create(Link **created, unsigned count, const char **options)
{
    if (!created || (count && !options))
        return NULL_INPUT;
    Link *link = *created = calloc(1, sizeof *link);
    if (!link)
        return INTERNAL;
    if (!open_gpulink(link) || !(link->log = link->log_create()))
        return refuse(link, INTERNAL, "gpulink's stand-in for nvJitLink cannot open " GPULINK_SONAME "\n");
    bool has_arch = false;
    for (unsigned i = 0; i < count; i++)
        has_arch |= options[i] && strncmp(options[i], "-arch=", strlen("-arch=")) == 0;
    if (!has_arch)
        return refuse(link, MISSING_ARCH, "the option -arch is missing\n");
    return result_of(link->linker_create("cpu", (const char *[]){"emit=lazy", NULL}, link->log, &link->linker));
}

static Result destroy(Link **handle)
{
    if (!handle || !*handle)
        return NULL_INPUT;
    Link *link = *handle;
    if (link->log) {
        link->image_free(link->image);
        link->linker_free(link->linker);
        link->log_free(link->log);
    }
    free(link);
    *handle = NULL;
    return SUCCESS;
}

static Result add(Link *link, int type, const gpulink_input *input)
{
    if (!link->linker || link->image)
        return INTERNAL;
    if (type == INPUT_CUBIN && input->data && input->size >= 4 && memcmp(input->data, "\177ELF", 4) == 0)
        return refuse(link, INVALID_INPUT, "under gpulink this device needs PTX, not a cubin; compile to PTX\n");
    if (type == INPUT_LTOIR)
        return refuse(link, INVALID_INPUT,
                      "under gpulink this device needs PTX, and only NVIDIA's linker reads LTO-IR; "
                      "compile to PTX, without link-time optimisation\n");
    return result_of(link->linker_add(link->linker, input));
}

static Result add_data(Link *link, int type, const void *data, size_t size, const char *name)
{
    if (!link || !data)
        return NULL_INPUT;
    return add(link, type, &(gpulink_input){data, type == INPUT_PTX ? strnlen(data, size) : size, name});
}

static Result add_file(Link *link, int type, const char *path)
{
    return link && path ? add(link, type, &(gpulink_input){.name = path}) : NULL_INPUT;
}

static Result complete(Link *link)
{
    if (!link)
        return NULL_INPUT;
    if (!link->linker || link->image || link->refusal)
        return INTERNAL;
    return result_of(link->linker_link(link->linker, &link->image));
}

/* ---- Outputs ---- */

static Result image_size(Link *link, size_t *size)
{
    if (!link || !size)
        return NULL_INPUT;
    if (!link->image)
        return INTERNAL;
    *size = link->image_size(link->image);
    return SUCCESS;
}

static Result copy_image(Link *link, void *buffer)
{
    size_t size;
    Result result = buffer ? image_size(link, &size) : NULL_INPUT;
    if (result == SUCCESS)
        memcpy(buffer, link->image_data(link->image), size);
    return result;
}

static const char *error_log(Link *link)
{
    return link->refusal ? link->refusal : link->image ? "" : link->log_text(link->log);
}

/* What a link that succeeded has logged are warnings. */
static const char *info_log(Link *link)
{
    return link->image ? link->log_text(link->log) : "";
}

/* A size counts the NUL, and is 0 for an empty log. */
#define LOG_CALLS(log)                                                                                                 \
    static Result log##_size(Link *link, size_t *size)                                                                 \
    {                                                                                                                  \
        if (!link || !size)                                                                                            \
            return NULL_INPUT;                                                                                         \
        *size = *log(link) ? strlen(log(link)) + 1 : 0;                                                                \
        return SUCCESS;                                                                                                \
    }                                                                                                                  \
    static Result copy_##log(Link *link, char *buffer)                                                                 \
    {                                                                                                                  \
        size_t size;                                                                                                   \
        Result result = buffer ? log##_size(link, &size) : NULL_INPUT;                                                 \
        if (result == SUCCESS)                                                                                         \
            memcpy(buffer, log(link), size);                                                                           \
        return result;                                                                                                 \
    }
LOG_CALLS(error_log)
LOG_CALLS(info_log)

static Result after_lto(Link *link, void *output)
{
    return link && output ? refuse(link, INVALID_INPUT, "gpulink's stand-in for nvJitLink does no LTO\n") : NULL_INPUT;
}

/* ---- The symbols ---- */

#define ALIAS(symbol, function) GPULINK_API __typeof__(function) symbol __attribute__((alias(#function)));
#define OF_RELEASE(name, major, minor, function) ALIAS(__nvJitLink##name##_##major##_##minor, function)
#define OF_RELEASES(name, major, function)                                                                             \
    OF_RELEASE(name, major, 0, function)                                                                               \
    OF_RELEASE(name, major, 1, function)                                                                               \
    OF_RELEASE(name, major, 2, function)                                                                               \
    OF_RELEASE(name, major, 3, function)                                                                               \
    OF_RELEASE(name, major, 4, function)                                                                               \
    OF_RELEASE(name, major, 5, function)                                                                               \
    OF_RELEASE(name, major, 6, function)                                                                               \
    OF_RELEASE(name, major, 7, function) OF_RELEASE(name, major, 8, function) OF_RELEASE(name, major, 9, function)
#define EXPORT(name, function) ALIAS(nvJitLink##name, function) OF_RELEASES(name, NVJITLINK_MAJOR, function)

EXPORT(Create, create)
EXPORT(Destroy, destroy)
EXPORT(AddData, add_data)
EXPORT(AddFile, add_file)
EXPORT(Complete, complete)
EXPORT(GetLinkedCubinSize, image_size)
EXPORT(GetLinkedCubin, copy_image)
EXPORT(GetLinkedPtxSize, after_lto)
EXPORT(GetLinkedPtx, after_lto)
EXPORT(GetLinkedLTOIRSize, after_lto)
EXPORT(GetLinkedLTOIR, after_lto)
EXPORT(GetErrorLogSize, error_log_size)
EXPORT(GetErrorLog, copy_error_log)
EXPORT(GetInfoLogSize, info_log_size)
EXPORT(GetInfoLog, copy_info_log)

__asm__(".symver stand_in_version, nvJitLinkVersion@" NVJITLINK_SONAME ", remove");
GPULINK_API Result stand_in_version(unsigned *major, unsigned *minor)
{
    if (!major || !minor)
        return NULL_INPUT;
    *major = NVJITLINK_MAJOR;
    *minor = 0;
    return SUCCESS;
}
