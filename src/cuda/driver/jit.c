/* Options that only tune NVIDIA's compiler, or that it has retired, are accepted and have no effect. */
#include "cuda/driver/jit.h"

#include "base/file.h"

#include <errno.h>

#include <stdio.h>

enum { MIN_REGISTERS = 16, MAX_REGISTERS = 255, MAX_OPTIMIZATION_LEVEL = 4 };

static void add_word(CodeOptions *code, const char *prefix, unsigned value)
{
    snprintf(code->words[code->count++], sizeof code->words[0], "%s%u", prefix, value);
}

/* `values` is indexed by option, with NULL for one that was not given. */
static unsigned number(void **const *values, CUjit_option option)
{
    return values[option] ? (unsigned)(uintptr_t)*values[option] : 0;
}

static void read_code_options(Jit *jit, void **const *values)
{
    unsigned registers = number(values, CU_JIT_MAX_REGISTERS);
    unsigned bounded = MAX(MIN(registers, MAX_REGISTERS), MIN_REGISTERS);
    if (registers && registers != bounded)
        buffer_printf(&jit->info.text, "warning: the limit of %u registers is out of range, and %u is used\n",
                      registers, bounded);
    if (registers)
        add_word(&jit->code, "max_registers=", bounded);
    if (!device_facts.is_nvidia)
        return;
    if (number(values, CU_JIT_GENERATE_LINE_INFO) || number(values, CU_JIT_GENERATE_DEBUG_INFO))
        add_word(&jit->code, "line_info=", 1);
    if (values[CU_JIT_OPTIMIZATION_LEVEL] && number(values, CU_JIT_OPTIMIZATION_LEVEL) < MAX_OPTIMIZATION_LEVEL - 1)
        add_word(&jit->code, "ptxas=-O", number(values, CU_JIT_OPTIMIZATION_LEVEL));
    unsigned target = number(values, CU_JIT_TARGET);
    const char *variant = target & CU_COMPUTE_ACCELERATED_TARGET_BASE ? "a"
                          : target & CU_COMPUTE_FAMILY_TARGET_BASE    ? "f"
                                                                      : "";
    if (target)
        snprintf(jit->target, sizeof jit->target, "sm_%u%s", target % CU_COMPUTE_ACCELERATED_TARGET_BASE, variant);
}

static JitLog read_log(void **const *values, CUjit_option buffer, CUjit_option size)
{
    return (JitLog){values[buffer] ? *values[buffer] : NULL, number(values, size), values[size]};
}

CUresult jit_parse(Jit *jit, unsigned count, const CUjit_option *options, void **values)
{
    void **given[CU_JIT_NUM_OPTIONS] = {0};
    REQUIRE(count == 0 || (options && values));
    for (unsigned i = 0; i < count; i++) {
        REQUIRE(options[i] < CU_JIT_NUM_OPTIONS);
        given[options[i]] = &values[i];
    }
    if (number(given, CU_JIT_GLOBAL_SYMBOL_COUNT)) {
        call_explain("CU_JIT_GLOBAL_SYMBOL_NAMES is not supported; pass the addresses as arguments");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    *jit = (Jit){.verbose = number(given, CU_JIT_LOG_VERBOSE),
                 .info = read_log(given, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES),
                 .errors = read_log(given, CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES),
                 .time_slot = given[CU_JIT_WALL_TIME]};
    read_code_options(jit, given);
    return CUDA_SUCCESS;
}

void jit_free(Jit *jit)
{
    buffer_free(&jit->info.text);
    buffer_free(&jit->errors.text);
}

void code_options_list(const CodeOptions *code, const char *extra, const char *list[CODE_OPTION_SLOTS])
{
    for (unsigned i = 0; i < code->count; i++)
        list[i] = code->words[i];
    list[code->count] = device_facts.capability_option;
    list[code->count + 1] = extra;
    list[code->count + 2] = NULL;
}

void jit_begin(Jit *jit)
{
    clock_gettime(CLOCK_MONOTONIC, &jit->began);
}

/* As NVIDIA's driver does it: no final newline, and the size leaves out the NUL unless the text was cut. */
static void write_log(const JitLog *log)
{
    size_t length = log->buffer && log->text.size ? log->text.size - 1 : 0;
    size_t copied = length < log->capacity ? length : log->capacity ? log->capacity - 1 : 0;
    if (log->buffer && log->capacity) {
        memcpy(log->buffer, buffer_text(&log->text), copied);
        log->buffer[copied] = '\0';
    }
    if (log->size_slot)
        *log->size_slot = (void *)MIN(length, log->capacity);
}

/* A note goes where the diagnostic before it went. */
static void sort_diagnostics(Jit *jit)
{
    JitLog *log = jit->verbose ? &jit->info : NULL;
    const gpulink_diagnostic *diagnostic;
    for (size_t i = 0; (diagnostic = gpulink_log_get(this_call->log, i)); i++) {
        if (diagnostic->severity != GPULINK_NOTE)
            log = diagnostic->severity == GPULINK_ERROR ? &jit->errors : &jit->info;
        if (log)
            buffer_append_string(&log->text, diagnostic->text);
    }
    if (this_call->explanation)
        buffer_printf(&jit->errors.text, "%s\n", this_call->explanation);
}

CUresult jit_end(Jit *jit, CUresult result)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    jit->milliseconds +=
        (float)(now.tv_sec - jit->began.tv_sec) * 1e3F + (float)(now.tv_nsec - jit->began.tv_nsec) / 1e6F;
    if (jit->time_slot)
        memcpy(jit->time_slot, &jit->milliseconds, sizeof jit->milliseconds);
    sort_diagnostics(jit);
    write_log(&jit->info);
    write_log(&jit->errors);
    if (jit->errors.buffer && jit->errors.capacity)
        this_call->must_tell = false;
    return result;
}

static CUresult refuse_nvidia_code(const char *what)
{
    this_call->must_tell = true;
    call_explain("the %s device needs PTX, and this is %s. Build and start the program under 'gpulink exec', which "
                 "steers nvcc, clang, NVRTC, PyCUDA, numba-cuda, Triton and tinygrad there. For a file of device code, "
                 "ask for PTX (nvcc -ptx, or -gencode arch=compute_80,code=compute_80), without LTO",
                 device_facts.info.kind, what);
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
}

bool code_is(Bytes code, const char *kind)
{
    return string_equal(gpulink_input_kind(code.data, code.size), kind);
}

Bytes code_measure(const void *image)
{
    gpulink_input input = gpulink_input_measure(image);
    return (Bytes){input.data, input.size};
}

CUresult code_read_file(const char *path, Buffer *code)
{
    gpulink_status status = file_read(path, NULL, code);
    if (status)
        call_explain("cannot read '%s': %s", path,
                     status == GPULINK_ERROR_FILE ? strerror(errno) : gpulink_status_text(status));
    return result_of(status);
}

CUresult jit_check_content(Bytes code)
{
    if (code_is(code, "ptx") && !memmem(code.data, code.size, ".version", strlen(".version"))) {
        call_explain("the input is neither PTX, which has a .version directive, nor any other code that gpulink knows");
        return CUDA_ERROR_INVALID_IMAGE;
    }
    if (!device_facts.is_nvidia && (code_is(code, "cubin") || code_is(code, "relocatable-cubin")))
        return refuse_nvidia_code("a cubin, NVIDIA's machine code");
    if (!device_facts.is_nvidia && code_is(code, "lto-ir"))
        return refuse_nvidia_code("LTO-IR, which only NVIDIA's linker reads");
    return CUDA_SUCCESS;
}

CUresult jit_result(gpulink_status status)
{
    if (status == GPULINK_ERROR_NO_CODE && !device_facts.is_nvidia)
        return refuse_nvidia_code("code without it");
    /* These say that the installation is at fault, which no result can. */
    this_call->must_tell |= status == GPULINK_ERROR_MISSING_LIBRARY || status == GPULINK_ERROR_COMPILER;
    return result_of(status);
}
