/* The options that cuLink*, cuModuleLoadDataEx and cuLibraryLoad* take, and the values that they write back. */
#ifndef GPULINK_CUDA_DRIVER_JIT_H
#define GPULINK_CUDA_DRIVER_JIT_H

#include "base/buffer.h"
#include "cuda/driver/driver.h"

#include <time.h>

/* What the options ask of the compiler. It holds no pointer, and may be copied. */
typedef struct CodeOptions {
    char words[4][32];
    unsigned count;
} CodeOptions;

typedef struct JitLog {
    char *buffer; /* the caller's, or NULL */
    size_t capacity;
    void **size_slot;
    Buffer text;
} JitLog;

typedef struct Jit {
    CodeOptions code;
    char target[16]; /* empty without CU_JIT_TARGET */
    bool verbose;
    JitLog info, errors;
    void **time_slot;
    float milliseconds;
    struct timespec began;
} Jit;

/* Keeps pointers into `values`. After a failure there is nothing to free or to write back. */
CUresult jit_parse(Jit *jit, unsigned count, const CUjit_option *options, void **values);
void jit_free(Jit *jit);

/* These enclose the work of one call. The second moves the call's log into the caller's buffers, and returns `result`.
 */
void jit_begin(Jit *jit);
CUresult jit_end(Jit *jit, CUresult result);

/* Lists the options as gpulink_link takes them, followed by `extra` unless that is NULL. */
enum { CODE_OPTION_SLOTS = 7 };
void code_options_list(const CodeOptions *code, const char *extra, const char *list[CODE_OPTION_SLOTS]);

/* Refuses, naming the way out, what this device can do nothing with. */
CUresult jit_check_content(Bytes code);

/* `kind` is one that gpulink_input_kind gives. */
bool code_is(Bytes code, const char *kind);
Bytes code_measure(const void *image);
CUresult code_read_file(const char *path, Buffer *code);

/* The result of loading or linking, with the way out for inputs that hold no PTX. */
CUresult jit_result(gpulink_status status);

#endif
