/* cuLink*. For NVIDIA the result is a cubin; for other devices it is a lazy image, whose kernels are compiled when they
 * are asked for. Once an input has failed, so does cuLinkComplete, where NVIDIA's driver would leave the input out. */
#include "cuda/driver/jit.h"

#include <stdio.h>

typedef struct LinkState {
    Handle handle;
    Jit jit;
    gpulink_log *log; /* the linker's */
    gpulink_linker *linker;
    gpulink_image *image;
    unsigned input_count;
    CUresult failure;
    bool closed; /* cuLinkComplete has been called */
} LinkState;

static const char *target_of(const LinkState *state)
{
    return *state->jit.target ? state->jit.target : device_facts.info.target;
}

/* The linker keeps one log for life; each call reports from its own. */
static CUresult linker_result(LinkState *state, gpulink_status status)
{
    gpulink_log_append(this_call->log, state->log);
    gpulink_log_clear(state->log);
    return status == GPULINK_ERROR_LINK ? CUDA_ERROR_UNKNOWN : jit_result(status);
}

static void destroy(LinkState *state)
{
    gpulink_image_free(state->image);
    gpulink_linker_free(state->linker);
    gpulink_log_free(state->log);
    jit_free(&state->jit);
    handle_delete(state);
}

static CUresult start_linker(LinkState *state)
{
    const char *options[CODE_OPTION_SLOTS];
    code_options_list(&state->jit.code, device_facts.is_nvidia ? "constructors=gpulink" : "emit=lazy", options);
    if (!(state->log = gpulink_log_create()))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return linker_result(state, gpulink_linker_create(target_of(state), options, state->log, &state->linker));
}

CUresult link_create(unsigned count, CUjit_option *options, void **values, CUlinkState *created)
{
    REQUIRE(created);
    LinkState *state = handle_new(sizeof *state, HANDLE_LINK);
    if (!state)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = jit_parse(&state->jit, count, options, values);
    if (!result) {
        jit_begin(&state->jit);
        result = jit_end(&state->jit, start_linker(state));
    }
    if (result)
        destroy(state);
    else
        *created = state;
    return result;
}

CUresult link_destroy(CUlinkState state)
{
    TRY(handle_check(state, HANDLE_LINK));
    destroy(state);
    return CUDA_SUCCESS;
}

/* ---- Inputs ---- */

static CUresult check_input_options(LinkState *state, unsigned count, const CUjit_option *options, void **values)
{
    REQUIRE(count == 0 || (options && values));
    for (unsigned i = 0; i < count; i++) {
        CUjit_option option = options[i];
        bool is_reported = option >= CU_JIT_WALL_TIME && option <= CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES;
        REQUIRE(option < CU_JIT_NUM_OPTIONS && option != CU_JIT_TARGET && !is_reported);
        if (option == CU_JIT_MAX_REGISTERS && state->jit.verbose)
            buffer_append_string(&state->jit.info.text,
                                 "warning: CU_JIT_MAX_REGISTERS counts only when it is given to cuLinkCreate\n");
    }
    return CUDA_SUCCESS;
}

static CUresult refuse_type(const char *name, const char *wanted, CUresult result)
{
    call_explain("'%s' was given as %s, and is not", name, wanted);
    return result;
}

/* Content decides how an input is read; its stated type is held against it only where NVIDIA's driver does so. */
static CUresult check_type(CUjitInputType type, Bytes code, const char *name)
{
    if (code_is(code, "lazy-image"))
        return CUDA_SUCCESS;
    if (type == CU_JIT_INPUT_CUBIN && code_is(code, "ptx"))
        return refuse_type(name, "a cubin", CUDA_ERROR_INVALID_IMAGE);
    if (type == CU_JIT_INPUT_OBJECT && code_is(code, "ptx"))
        return refuse_type(name, "an object", CUDA_ERROR_UNKNOWN);
    if (type == CU_JIT_INPUT_LIBRARY && !code_is(code, "archive"))
        return refuse_type(name, "a library", CUDA_ERROR_UNKNOWN);
    if (type == CU_JIT_INPUT_NVVM && code_is(code, "ptx"))
        return refuse_type(name, "NVVM IR", CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
    TRY(jit_check_content(code));
    if (code_is(code, "cubin"))
        return refuse_type(name, "relocatable code", CUDA_ERROR_NO_BINARY_FOR_GPU);
    return CUDA_SUCCESS;
}

/* The linker reads its inputs at the end, but callers expect bad PTX to fail at once. What it lacks may yet come. */
static CUresult check_syntax(const gpulink_input *input)
{
    gpulink_linker *checker;
    gpulink_status status = gpulink_linker_create(NULL, NULL, this_call->log, &checker);
    if (!status)
        status = gpulink_linker_add(checker, input);
    if (!status)
        status = gpulink_linker_check(checker);
    gpulink_linker_free(checker);
    if (status && status != GPULINK_ERROR_LINK)
        return result_of(status);
    gpulink_log_clear(this_call->log);
    return CUDA_SUCCESS;
}

static CUresult add(LinkState *state, CUjitInputType type, Bytes code, const char *name)
{
    char numbered[24];
    snprintf(numbered, sizeof numbered, "input %u", state->input_count + 1);
    name = name && *name ? name : numbered;
    Bytes text = {code.data, strnlen((const char *)code.data, code.size)};
    bool is_ptx = (text.size == 0 || code_is(text, "ptx")) && (code_is(code, "ptx") || code_is(code, "unknown"));
    if (is_ptx)
        code = text;
    if (code.size == 0) {
        call_explain("'%s' is empty", name);
        return CUDA_ERROR_INVALID_IMAGE;
    }
    gpulink_input input = {code.data, code.size, name};
    TRY(check_type(type, code, name));
    if (is_ptx)
        TRY(check_syntax(&input));
    TRY(linker_result(state, gpulink_linker_add(state->linker, &input)));
    state->input_count++;
    return CUDA_SUCCESS;
}

static CUresult add_data(LinkState *state, CUjitInputType type, const void *data, size_t size, const char *name)
{
    REQUIRE(type < CU_JIT_NUM_INPUT_TYPES && data && size);
    return add(state, type, (Bytes){data, size}, name);
}

static CUresult add_file(LinkState *state, CUjitInputType type, const char *path)
{
    REQUIRE(type < CU_JIT_NUM_INPUT_TYPES && path);
    Buffer contents = {0};
    CUresult result = code_read_file(path, &contents);
    if (!result)
        result = add(state, type, (Bytes){(const uint8_t *)buffer_text(&contents), contents.size}, path);
    buffer_free(&contents);
    return result;
}

static CUresult begin_input(LinkState *state)
{
    TRY(handle_check(state, HANDLE_LINK));
    REQUIRE(!state->closed);
    jit_begin(&state->jit);
    return CUDA_SUCCESS;
}

static CUresult end_input(LinkState *state, CUresult result)
{
    if (!state->failure)
        state->failure = result;
    return jit_end(&state->jit, result);
}

CUresult link_add_data(CUlinkState state, CUjitInputType type, void *data, size_t size, const char *name,
                       unsigned count, CUjit_option *options, void **values)
{
    TRY(begin_input(state));
    CUresult result = check_input_options(state, count, options, values);
    return end_input(state, result ? result : add_data(state, type, data, size, name));
}

CUresult link_add_file(CUlinkState state, CUjitInputType type, const char *path, unsigned count, CUjit_option *options,
                       void **values)
{
    TRY(begin_input(state));
    CUresult result = check_input_options(state, count, options, values);
    return end_input(state, result ? result : add_file(state, type, path));
}

/* ---- The link ---- */

static CUresult link_inputs(LinkState *state)
{
    static const char empty_module[] = ".version 7.0\n.target sm_52\n.address_size 64\n";
    if (state->failure && !state->closed)
        call_explain("an input failed, and gpulink leaves none out of a link");
    TRY(state->failure);
    if (state->input_count == 0)
        TRY(add(state, CU_JIT_INPUT_PTX, bytes_of_string(empty_module), "empty module"));
    TRY(linker_result(state, gpulink_linker_link(state->linker, &state->image)));
    if (state->jit.verbose)
        buffer_printf(&state->jit.info.text, "note: linked %u inputs for %s into %zu bytes\n", state->input_count,
                      target_of(state), gpulink_image_size(state->image));
    return CUDA_SUCCESS;
}

CUresult link_complete(CUlinkState state, void **image, size_t *size)
{
    TRY(handle_check(state, HANDLE_LINK));
    REQUIRE(image);
    if (state->image)
        return CUDA_ERROR_INVALID_HANDLE;
    jit_begin(&state->jit);
    state->failure = jit_end(&state->jit, link_inputs(state));
    state->closed = true;
    TRY(state->failure);
    *image = (void *)gpulink_image_data(state->image);
    if (size)
        *size = gpulink_image_size(state->image);
    return CUDA_SUCCESS;
}
