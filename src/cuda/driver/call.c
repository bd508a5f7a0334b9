/* What surrounds every call: its preconditions, its log, the trace, and the result that stands for a status.
 *
 * CUDA's calls return a bare number, so this is the one place where gpulink's libraries write to standard error. */
#include "base/buffer.h"
#include "cuda/driver/driver.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

_Thread_local Call *this_call;
_Thread_local bool in_host_function;

static enum { TRACE_NOTHING, TRACE_ERRORS, TRACE_CALLS } trace;

__attribute__((constructor)) static void read_trace_setting(void)
{
    const char *setting = getenv("GPULINK_TRACE");
    if (setting && *setting && !string_equal(setting, "off"))
        trace = string_equal(setting, "errors") ? TRACE_ERRORS : TRACE_CALLS;
}

CUresult call_begin(Call *call, Needs needs)
{
    call->outer = this_call;
    this_call = call;
    if (!(call->log = gpulink_log_create()))
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (needs == NEEDS_NOTHING)
        return CUDA_SUCCESS;
    TRY(driver_check_init());
    if (in_host_function)
        return CUDA_ERROR_NOT_PERMITTED;
    return needs == NEEDS_CONTEXT ? context_current(&call->context) : CUDA_SUCCESS;
}

static void print_argument(Buffer *line, const Argument *argument)
{
    uint64_t value = 0;
    memcpy(&value, argument->value, MIN(argument->size, sizeof value));
    if (argument->kind == ARGUMENT_SIGNED)
        buffer_printf(line, "%d", (int)value);
    else if (argument->kind == ARGUMENT_UNSIGNED)
        buffer_printf(line, "%" PRIu64, value);
    else if (argument->kind == ARGUMENT_STRING && value)
        buffer_printf(line, "\"%s\"", (const char *)value);
    else
        buffer_printf(line, "%#" PRIx64, value);
}

static void print_call(const Call *call, CUresult result, const Argument *arguments)
{
    Buffer line = {0};
    const char *name;
    result_name(result, &name);
    buffer_printf(&line, "gpulink: %s", call->name);
    if (trace == TRACE_CALLS) {
        buffer_append_string(&line, "(");
        for (const Argument *argument = arguments; argument->value; argument++) {
            buffer_append_string(&line, argument == arguments ? "" : ", ");
            print_argument(&line, argument);
        }
        buffer_append_string(&line, ")");
    }
    buffer_printf(&line, " = %s\n%s", name, call->log ? gpulink_log_text(call->log) : "");
    if (call->explanation)
        buffer_printf(&line, "%s\n", call->explanation);
    fputs(buffer_text(&line), stderr);
    buffer_free(&line);
}

CUresult call_end(Call *call, CUresult result, const Argument *arguments)
{
    bool is_wanted = call->must_tell || (result && trace == TRACE_ERRORS);
    if (trace == TRACE_CALLS || (is_wanted && (call->explanation || gpulink_log_count(call->log))))
        print_call(call, result, arguments);
    gpulink_log_free(call->log);
    free(call->explanation);
    this_call = call->outer;
    return result;
}

void call_explain(const char *format, ...)
{
    Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_append_string(&text, gpulink_log_count(this_call->log) ? "note: " : "error: ");
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    free(this_call->explanation);
    this_call->explanation = (char *)text.data;
}

CUresult result_of(gpulink_status status)
{
    switch (status) {
    case GPULINK_OK: return CUDA_SUCCESS;
    case GPULINK_ERROR_USAGE:
    case GPULINK_ERROR_LAUNCH_RESOURCES: return CUDA_ERROR_INVALID_VALUE;
    case GPULINK_ERROR_OUT_OF_MEMORY: return CUDA_ERROR_OUT_OF_MEMORY;
    case GPULINK_ERROR_FILE: return CUDA_ERROR_FILE_NOT_FOUND;
    case GPULINK_ERROR_FORMAT: return CUDA_ERROR_INVALID_IMAGE;
    case GPULINK_ERROR_INVALID_CODE:
    case GPULINK_ERROR_LINK:
    case GPULINK_ERROR_UNSUPPORTED:
    case GPULINK_ERROR_COMPILER:
    case GPULINK_ERROR_LIMIT: return CUDA_ERROR_INVALID_PTX;
    case GPULINK_ERROR_NO_CODE: return CUDA_ERROR_NO_BINARY_FOR_GPU;
    case GPULINK_ERROR_NOT_FOUND: return CUDA_ERROR_NOT_FOUND;
    case GPULINK_ERROR_MISSING_LIBRARY: return CUDA_ERROR_JIT_COMPILER_NOT_FOUND;
    case GPULINK_NOT_READY: return CUDA_ERROR_NOT_READY;
    case GPULINK_FAULT_ADDRESS: return CUDA_ERROR_ILLEGAL_ADDRESS;
    case GPULINK_FAULT_ALIGNMENT: return CUDA_ERROR_MISALIGNED_ADDRESS;
    case GPULINK_FAULT_TRAP: return CUDA_ERROR_LAUNCH_FAILED;
    case GPULINK_FAULT_ASSERT: return CUDA_ERROR_ASSERT;
    case GPULINK_FAULT_STACK: return CUDA_ERROR_ILLEGAL_ADDRESS;
    case GPULINK_FAULT_DEADLOCK: return CUDA_ERROR_LAUNCH_TIMEOUT;
    default: return CUDA_ERROR_UNKNOWN;
    }
}

CUresult result_in(Context *context, gpulink_status status)
{
    CUresult result = result_of(status), none = CUDA_SUCCESS;
    if (status >= GPULINK_FAULT_ADDRESS && status <= GPULINK_FAULT_DEADLOCK)
        this_call->must_tell |= atomic_compare_exchange_strong(&context->fault, &none, result);
    return result;
}

typedef struct ResultWords {
    CUresult result;
    const char *name, *text;
} ResultWords;

static const ResultWords *words_of(CUresult result)
{
    static const ResultWords unknown;
    static const ResultWords table[] = {
#define RESULT(name, value, text) {name, #name, text},
#include "cuda/driver/results.def"
#undef RESULT
    };
    for (const ResultWords *words = table; words < table + COUNT_OF(table); words++) {
        if (words->result == result)
            return words;
    }
    return &unknown;
}

CUresult result_name(CUresult result, const char **name)
{
    REQUIRE(name && (*name = words_of(result)->name));
    return CUDA_SUCCESS;
}

CUresult result_text(CUresult result, const char **text)
{
    REQUIRE(text && (*text = words_of(result)->text));
    return CUDA_SUCCESS;
}
