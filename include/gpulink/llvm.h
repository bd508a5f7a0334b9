/* The steps of offload.h on a compiler's live modules, with no file.
 *
 * These functions are compiled into the caller, against the caller's own LLVM, and libgpulink never sees its objects: a
 * module crosses as bytes in memory. A module that is passed in stays the caller's, and is not changed. One that comes
 * out is new, in the same context, and takes the other's place. Options are those of offload.h, except "emit".
 *
 * The caller's LLVM must be release 22 or later, since no LLVM reads the bitcode of a later one. */
#ifndef GPULINK_LLVM_H
#define GPULINK_LLVM_H

#include "offload.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Core.h>
#include <llvm/Config/llvm-config.h>
#include <stdlib.h>
#include <string.h>

#if LLVM_VERSION_MAJOR < 22
#error "gpulink/llvm.h needs LLVM 22 or later; with an older one, pass bitcode to the functions of gpulink/offload.h"
#endif

/* A module as an input of any function of gpulink's, such as gpulink_link or gpulink_bundle. */
typedef struct gpulink_llvm_input {
    gpulink_input input;
    LLVMMemoryBufferRef bitcode;
    char *text;
} gpulink_llvm_input;

/* The input is named after the module, which must outlive it. A later LLVM sends text, which gpulink can respell. */
static inline gpulink_llvm_input gpulink_llvm_input_create(LLVMModuleRef module)
{
    size_t length;
    gpulink_llvm_input made = {{NULL, 0, LLVMGetModuleIdentifier(module, &length)}, NULL, NULL};
    if (LLVM_VERSION_MAJOR > 22) {
        made.input.data = made.text = LLVMPrintModuleToString(module);
        made.input.size = strlen(made.text);
    } else {
        made.bitcode = LLVMWriteBitcodeToMemoryBuffer(module);
        made.input.data = LLVMGetBufferStart(made.bitcode);
        made.input.size = LLVMGetBufferSize(made.bitcode);
    }
    return made;
}

static inline void gpulink_llvm_input_free(gpulink_llvm_input *input)
{
    LLVMDisposeMemoryBuffer(input->bitcode);
    LLVMDisposeMessage(input->text);
}

/* ---- What the steps below share ---- */

typedef struct gpulink_llvm_step_ {
    LLVMModuleRef module;
    gpulink_llvm_input source;
    const char **options;
    gpulink_image *bitcode;
} gpulink_llvm_step_;

static inline gpulink_status gpulink_llvm_begin_(gpulink_llvm_step_ *step, LLVMModuleRef module,
                                                 const char *const *options, LLVMModuleRef *result)
{
    if (result)
        *result = NULL;
    if (!module || !result)
        return GPULINK_ERROR_USAGE;
    size_t count = 0;
    while (options && options[count])
        count++;
    step->options = (const char **)calloc(count + 2, sizeof *step->options);
    if (!step->options)
        return GPULINK_ERROR_OUT_OF_MEMORY;
    step->options[0] = "emit=bitcode"; /* the first of an option's values counts */
    for (size_t i = 0; i < count; i++)
        step->options[i + 1] = options[i];
    step->module = module;
    step->source = gpulink_llvm_input_create(module);
    step->bitcode = NULL;
    return GPULINK_OK;
}

static inline gpulink_status gpulink_llvm_end_(gpulink_llvm_step_ *step, gpulink_status status, LLVMModuleRef *result)
{
    if (status == GPULINK_OK) {
        LLVMMemoryBufferRef bytes =
            LLVMCreateMemoryBufferWithMemoryRange((const char *)gpulink_image_data(step->bitcode),
                                                  gpulink_image_size(step->bitcode), step->source.input.name, 0);
        if (LLVMParseBitcodeInContext2(LLVMGetModuleContext(step->module), bytes, result))
            status = GPULINK_ERROR_FORMAT;
        LLVMDisposeMemoryBuffer(bytes);
    }
    gpulink_image_free(step->bitcode);
    gpulink_llvm_input_free(&step->source);
    free((void *)step->options);
    return status;
}

/* ---- The steps ---- */

/* As gpulink_map. */
static inline gpulink_status gpulink_llvm_map(LLVMModuleRef device, const char *const *options, gpulink_log *log,
                                              LLVMModuleRef *mapped)
{
    gpulink_llvm_step_ step;
    gpulink_status status = gpulink_llvm_begin_(&step, device, options, mapped);
    if (status != GPULINK_OK)
        return status;
    return gpulink_llvm_end_(&step, gpulink_map(&step.source.input, step.options, log, &step.bitcode), mapped);
}

/* As gpulink_bundle, of one module. `target` may be NULL if the module names it. */
static inline gpulink_status gpulink_llvm_bundle(LLVMModuleRef device, const char *target, const char *const *options,
                                                 gpulink_log *log, gpulink_image **bundle)
{
    if (!device)
        return gpulink_bundle(NULL, 0, target, options, log, bundle);
    gpulink_llvm_input source = gpulink_llvm_input_create(device);
    gpulink_status status = gpulink_bundle(&source.input, 1, target, options, log, bundle);
    gpulink_llvm_input_free(&source);
    return status;
}

/* As gpulink_embed. */
static inline gpulink_status gpulink_llvm_embed(LLVMModuleRef host, const gpulink_image *bundle,
                                                const char *const *options, gpulink_log *log, LLVMModuleRef *embedded)
{
    gpulink_input code = {gpulink_image_data(bundle), gpulink_image_size(bundle), bundle ? "bundle" : NULL};
    gpulink_llvm_step_ step;
    gpulink_status status = gpulink_llvm_begin_(&step, host, options, embedded);
    if (status != GPULINK_OK)
        return status;
    return gpulink_llvm_end_(&step, gpulink_embed(&step.source.input, &code, step.options, log, &step.bitcode),
                             embedded);
}

/* As gpulink_wrap, of a host module with bundles embedded. The result registers them when the program starts. */
static inline gpulink_status gpulink_llvm_wrap(LLVMModuleRef host, const char *targets, const char *const *options,
                                               gpulink_log *log, LLVMModuleRef *wrapped)
{
    gpulink_llvm_step_ step;
    gpulink_status status = gpulink_llvm_begin_(&step, host, options, wrapped);
    if (status != GPULINK_OK)
        return status;
    return gpulink_llvm_end_(&step, gpulink_wrap(&step.source.input, 1, targets, step.options, log, &step.bitcode),
                             wrapped);
}

#endif
