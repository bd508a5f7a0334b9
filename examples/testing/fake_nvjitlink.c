/* An nvJitLink for a host's tests, on machines that lack NVIDIA's. Build it with `cc -shared -fPIC`, and name the
 * result with the option nvjitlink. This one compiles nothing: its cubin is the text of the options that it was given,
 * and it refuses PTX that holds the word "refuse". */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef MINOR
#define MINOR 0
#endif

/* gpulink calls the entry points of release 13.0 or 12.0, and takes a library's release from the newest that it has. */
#define ENTRY(name) __nvJitLink##name##_13_0
#define ENTRY_OF_RELEASE(minor) ENTRY_OF_RELEASE_(minor)
#define ENTRY_OF_RELEASE_(minor) __nvJitLinkCreate_13_##minor

enum { SUCCESS = 0, PTX_COMPILE_ERROR = 4, TEXT_BYTES = 4096 };

typedef struct Link {
    char cubin[TEXT_BYTES], errors[TEXT_BYTES], infos[1];
} Link;

int nvJitLinkVersion(unsigned *major, unsigned *minor)
{
    *major = 13;
    *minor = MINOR;
    return SUCCESS;
}

int ENTRY(Create)(Link **link, uint32_t option_count, const char *const *options)
{
    *link = calloc(1, sizeof **link);
    for (uint32_t i = 0; i < option_count; i++) {
        size_t length = strlen((*link)->cubin);
        snprintf((*link)->cubin + length, TEXT_BYTES - length, "%s\n", options[i]);
    }
    return SUCCESS;
}

#if MINOR
int ENTRY_OF_RELEASE(MINOR)(Link **link, uint32_t option_count, const char *const *options)
{
    return ENTRY(Create)(link, option_count, options);
}
#endif

int ENTRY(Destroy)(Link **link)
{
    free(*link);
    return SUCCESS;
}

int ENTRY(AddData)(Link *link, int input_type, const void *data, size_t size, const char *name)
{
    if (!strstr(data, "refuse"))
        return SUCCESS;
    snprintf(link->errors, TEXT_BYTES, "error   : refused %s, of type %d and %zu bytes\n", name, input_type, size);
    return PTX_COMPILE_ERROR;
}

int ENTRY(Complete)(Link *link)
{
    (void)link;
    return SUCCESS;
}

#define RESULT(name, field)                                                                                            \
    int __nvJitLinkGet##name##Size_13_0(Link *link, size_t *size)                                                      \
    {                                                                                                                  \
        *size = strlen(link->field);                                                                                   \
        return SUCCESS;                                                                                                \
    }                                                                                                                  \
    int __nvJitLinkGet##name##_13_0(Link *link, void *bytes)                                                           \
    {                                                                                                                  \
        memcpy(bytes, link->field, strlen(link->field));                                                               \
        return SUCCESS;                                                                                                \
    }
RESULT(LinkedCubin, cubin)
RESULT(ErrorLog, errors)
RESULT(InfoLog, infos)
