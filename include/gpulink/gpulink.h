/* gpulink: link PTX, LLVM IR, objects and fatbins into code for an NVIDIA GPU, an AMD GPU or the CPU.
 *
 * Rules for every function of gpulink:
 * - It never prints or exits. One that can fail returns a status and explains itself in the log that it was given,
 *   which may be NULL. After a failure its outputs are NULL or untouched.
 * - It reads exactly the bytes that it is given, and keeps no pointer to them.
 * - Any thread may call it. One linker serves one thread at a time; logs and images may be shared.
 * - Each free function accepts NULL. */
#ifndef GPULINK_GPULINK_H
#define GPULINK_GPULINK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPULINK_VERSION "0.1.0"
#define GPULINK_API __attribute__((visibility("default")))

/* The version of the library that is running, which may be later than GPULINK_VERSION. */
GPULINK_API const char *gpulink_version(void);

/* Later releases may add values. */
typedef enum gpulink_status {
    GPULINK_OK = 0,
    GPULINK_ERROR_USAGE = 1, /* a wrong argument, option or order of calls */
    GPULINK_ERROR_OUT_OF_MEMORY = 2,
    GPULINK_ERROR_FILE = 3,             /* a file cannot be read or written */
    GPULINK_ERROR_FORMAT = 4,           /* an input is damaged, or of no known kind */
    GPULINK_ERROR_INVALID_CODE = 5,     /* PTX or IR breaks its language's rules */
    GPULINK_ERROR_LINK = 6,             /* a symbol is undefined, defined twice or mismatched */
    GPULINK_ERROR_UNSUPPORTED = 7,      /* valid input that this target cannot run */
    GPULINK_ERROR_NO_CODE = 8,          /* an input holds nothing for this target */
    GPULINK_ERROR_NOT_FOUND = 9,        /* no such kernel, variable or device */
    GPULINK_ERROR_MISSING_LIBRARY = 10, /* nvJitLink, a driver or the plugin cannot be opened */
    GPULINK_ERROR_COMPILER = 11,        /* a compiler failed, crashed or ran out of time */
    GPULINK_ERROR_LIMIT = 12,           /* an input is past one of gpulink's stated limits */
    GPULINK_ERROR_CANCELLED = 13,
    GPULINK_ERROR_DEVICE = 14,           /* the device or its driver failed */
    GPULINK_ERROR_LAUNCH_RESOURCES = 15, /* a launch asks for more than the kernel or the device allows */
    GPULINK_NOT_READY = 16,              /* no error: queued work has not finished */
    GPULINK_FAULT_ADDRESS = 17,          /* a kernel accessed memory that is not its own */
    GPULINK_FAULT_ALIGNMENT = 18,
    GPULINK_FAULT_TRAP = 19,
    GPULINK_FAULT_ASSERT = 20,
    GPULINK_FAULT_STACK = 21,
    GPULINK_FAULT_DEADLOCK = 22 /* a barrier can never complete */
} gpulink_status;

/* A few words on a status, in static storage. */
GPULINK_API const char *gpulink_status_text(gpulink_status status);

/* ---- Logs ---- */

typedef struct gpulink_log gpulink_log;

typedef enum gpulink_severity { GPULINK_NOTE = 0, GPULINK_WARNING = 1, GPULINK_ERROR = 2 } gpulink_severity;

/* Later releases may add fields at the end. */
typedef struct gpulink_diagnostic {
    gpulink_severity severity;
    const char *file;      /* the input's name, or NULL */
    uint32_t line, column; /* from 1; 0 where unknown */
    const char *message;
    const char *text; /* all of it for people: "file:line:column: error: message\n", the source line and a caret */
} gpulink_diagnostic;

/* Returns NULL when memory is short. */
GPULINK_API gpulink_log *gpulink_log_create(void);
GPULINK_API void gpulink_log_free(gpulink_log *log);
GPULINK_API void gpulink_log_clear(gpulink_log *log);

/* Adds copies of the diagnostics of `other`, which is not the same log. */
GPULINK_API void gpulink_log_append(gpulink_log *log, gpulink_log *other);

GPULINK_API size_t gpulink_log_count(gpulink_log *log);

/* NULL past the end. The diagnostic lasts until the log is cleared or freed. */
GPULINK_API const gpulink_diagnostic *gpulink_log_get(gpulink_log *log, size_t index);

/* Every diagnostic's text, joined; never NULL. It lasts until the log next changes. */
GPULINK_API const char *gpulink_log_text(gpulink_log *log);

/* ---- Images ---- */

/* What a link gives: a cubin, an hsaco, a CPU image, a bundle of those, or what the option "emit" asked for. */
typedef struct gpulink_image gpulink_image;

typedef struct gpulink_parameter {
    uint32_t offset, size; /* in the kernel's parameter buffer, laid out as in CUDA */
} gpulink_parameter;

/* Later releases may add fields at the end. */
typedef struct gpulink_kernel_info {
    const char *name;
    const gpulink_parameter *parameters;
    uint32_t parameter_count;
    uint32_t parameter_bytes;
    uint32_t shared_bytes;        /* static shared memory of a block */
    uint32_t local_bytes;         /* of a thread */
    uint32_t registers;           /* 0 where the target has no such figure */
    uint32_t max_threads;         /* in a block; 0 without a bound */
    uint32_t required_block[3];   /* zeros without .reqntid */
    uint32_t required_cluster[3]; /* zeros without .reqnctapercluster */
    uint32_t ptx_target;          /* 80 if its PTX has .target sm_80; 0 where unknown */
} gpulink_kernel_info;

/* Copies bytes that a link gave earlier, or that another compiler wrote, and reads their description. */
GPULINK_API gpulink_status gpulink_image_open(const void *data, size_t size, gpulink_log *log, gpulink_image **image);
GPULINK_API void gpulink_image_free(gpulink_image *image);

/* The bytes are aligned to 16 and followed by a NUL that the size leaves out. */
GPULINK_API const void *gpulink_image_data(const gpulink_image *image);
GPULINK_API size_t gpulink_image_size(const gpulink_image *image);
GPULINK_API size_t gpulink_image_kernel_count(const gpulink_image *image);

/* NULL past the end. */
GPULINK_API const gpulink_kernel_info *gpulink_image_kernel(const gpulink_image *image, size_t index);

/* ---- Linking ----
 *
 * A target is "sm_90", "gfx1100", "cpu" and so on; several, joined by commas, give one bundle.
 * Options are a list of "name=value" or "name" that ends with NULL, or NULL for none. docs/c-api.md lists them. */

typedef struct gpulink_input {
    const void *data; /* told apart by content; NULL: read the file called `name` */
    size_t size;
    const char *name; /* for diagnostics; may be NULL beside data */
} gpulink_input;

/* What some bytes are, by their content: "ptx", "cubin", "fatbin", "archive", "lazy-image", "unknown" and so on;
 * docs/offloading.md lists the kinds. Any text that is not LLVM IR counts as "ptx". */
GPULINK_API const char *gpulink_input_kind(const void *data, size_t size);

/* The data and size of an image that is known only by its address, as in CUDA's calls: from its headers, or up to the
 * NUL of text. For the struct in which nvcc wraps a fatbin, that is the fatbin. Unlike other calls, this one must trust
 * the headers. */
GPULINK_API gpulink_input gpulink_input_measure(const void *image);

/* The whole link in one call. */
GPULINK_API gpulink_status gpulink_link(const gpulink_input *inputs, size_t input_count, const char *target,
                                        const char *const *options, gpulink_log *log, gpulink_image **image);

/* The same in steps. The log must outlive the linker. */
typedef struct gpulink_linker gpulink_linker;

/* A NULL target suits gpulink_linker_check alone, which then asks only whether the inputs are valid. */
GPULINK_API gpulink_status gpulink_linker_create(const char *target, const char *const *options, gpulink_log *log,
                                                 gpulink_linker **linker);
GPULINK_API void gpulink_linker_free(gpulink_linker *linker);

/* Once an input has failed, so does every later check and link: none is left out in silence. */
GPULINK_API gpulink_status gpulink_linker_add(gpulink_linker *linker, const gpulink_input *input);

/* Logs every problem of the inputs so far, without generating machine code. */
GPULINK_API gpulink_status gpulink_linker_check(gpulink_linker *linker);
GPULINK_API gpulink_status gpulink_linker_link(gpulink_linker *linker, gpulink_image **image);

/* From any thread: makes the running link, and every later one, return GPULINK_ERROR_CANCELLED soon. A compiler
 * that is at work within this process (with in_process or isolate=off) first finishes its job. */
GPULINK_API void gpulink_linker_cancel(gpulink_linker *linker);

/* From any thread: how many slices the running call has compiled, and how many it has found so far. */
GPULINK_API void gpulink_linker_progress(const gpulink_linker *linker, size_t *done, size_t *total);

/* ---- The cache (docs/cache.md) ---- */

/* Stores every kernel of the inputs so far as loading them would compile it. A kernel that fails does not stop the
 * others. A lone executable or library is taken as the separate modules that it holds. */
GPULINK_API gpulink_status gpulink_linker_precompile(gpulink_linker *linker);

typedef struct gpulink_cache_info {
    char folder[4096]; /* "" when the cache is off */
    uint64_t entries, bytes, limit;
} gpulink_cache_info;

/* These concern the folder that the environment names, and only the files that gpulink put there. */
GPULINK_API gpulink_status gpulink_cache_query(gpulink_log *log, gpulink_cache_info *info);
GPULINK_API gpulink_status gpulink_cache_clear(gpulink_log *log);

#ifdef __cplusplus
}
#endif

#endif
