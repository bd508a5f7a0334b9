/* From device code to a host program that runs it: bundle, embed, map and wrap; and reading what such files hold.
 *
 * The rules at the head of gpulink.h hold here too. Every result is a gpulink_image. Beside the options named below,
 * each function takes those of a link, such as "in_process". docs/offloading.md walks through the steps. */
#ifndef GPULINK_OFFLOAD_H
#define GPULINK_OFFLOAD_H

#include "gpulink.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Rebuilds the kernels of a module of LLVM IR with the argument list that libomptarget calls: a leading pointer, then
 * 64 bits for each argument, which hold a pointer, a scalar, or the address of anything larger.
 *   kernel=NAME        only this kernel; may be repeated
 *   emit=llvm|bitcode  the default is the input's own form */
GPULINK_API gpulink_status gpulink_map(const gpulink_input *module, const char *const *options, gpulink_log *log,
                                       gpulink_image **mapped);

/* Puts images, or the images of other bundles, into one bundle. Nothing is compiled.
 * `targets` is for inputs that name none, as IR may not: one for all, or one for each, joined by commas; or NULL.
 *   format=offload|hip|fatbin  an LLVM offload binary (the default), a HIP bundle or a CUDA fatbin
 *   runtime=openmp|cuda|hip    what an offload binary says that it is for; the default is openmp
 *   compress=none|lz4|zstd     a fatbin takes both methods, and a HIP bundle zstd; the default is none */
GPULINK_API gpulink_status gpulink_bundle(const gpulink_input *images, size_t image_count, const char *targets,
                                          const char *const *options, gpulink_log *log, gpulink_image **bundle);

/* Adds a bundle to the section .llvm.offloading of a host module or object, where gpulink_wrap and clang find it.
 *   emit=llvm|bitcode|object  the default is the host's own form */
GPULINK_API gpulink_status gpulink_embed(const gpulink_input *host, const gpulink_input *bundle,
                                         const char *const *options, gpulink_log *log, gpulink_image **embedded);

/* Compiles and links the inputs' device code where that is needed, and gives a host object that registers it with a
 * runtime when the program starts. One input may be a host module of IR, which is then compiled into that object.
 * `targets` is a list joined by commas, or NULL for those that the inputs name.
 *   runtime=openmp|cuda|hip   the default is what the inputs say, or else the target's own
 *   handles=PREFIX            define and register a symbol PREFIX + name for each kernel, and with CUDA and HIP for
 *                             each variable; without it, the entries in the section llvm_offload_entries are registered
 *   emit=object|llvm|bitcode  the default is object */
GPULINK_API gpulink_status gpulink_wrap(const gpulink_input *inputs, size_t input_count, const char *targets,
                                        const char *const *options, gpulink_log *log, gpulink_image **object);

/* ---- Contents ---- */

/* The images in an image, a bundle, a fatbin, a host module, an object, an executable, a library or an archive. */
typedef struct gpulink_contents gpulink_contents;

/* Later releases may add fields at the end. A string that does not apply is "". */
typedef struct gpulink_entry {
    const char *source;      /* the input's name, or "libk.a(k.o)" */
    const char *kind;        /* "ptx", "cubin", "hsaco", "bitcode" and so on; docs/offloading.md lists them */
    const char *target;      /* "sm_90", "gfx90a:xnack-", "cpu:x86-64-v3" */
    const char *triple;      /* LLVM's */
    const char *runtime;     /* "openmp", "cuda" or "hip" */
    const char *compression; /* "lz4" or "zstd" */
    uint64_t stored_size;
} gpulink_entry;

/* A file without device code has no entries, which is no error. */
GPULINK_API gpulink_status gpulink_contents_open(const gpulink_input *input, const char *const *options,
                                                 gpulink_log *log, gpulink_contents **contents);
GPULINK_API void gpulink_contents_free(gpulink_contents *contents);
GPULINK_API size_t gpulink_contents_count(const gpulink_contents *contents);

/* NULL past the end. */
GPULINK_API const gpulink_entry *gpulink_contents_entry(const gpulink_contents *contents, size_t index);

/* An entry's bytes, expanded, and its kernels. Of PTX and IR, registers and memory are not known, and are 0. */
GPULINK_API gpulink_status gpulink_contents_extract(const gpulink_contents *contents, size_t index, gpulink_log *log,
                                                    gpulink_image **image);

/* The functions of an image or object for an AMD GPU or a CPU, as text: each name, then an instruction a line. */
GPULINK_API gpulink_status gpulink_disassemble(const gpulink_input *code, const char *const *options, gpulink_log *log,
                                               gpulink_image **text);

#ifdef __cplusplus
}
#endif

#endif
