#include "offload/call.h"

#include "pipeline/image.h"

typedef struct Opening {
    Offload *offload;
    const char *const *options;
} Opening;

static void add_option(Offload *offload, const char *word)
{
    size_t length = strcspn(word, "=");
    const OffloadRule *rule = offload->rules;
    while (rule->name && (strlen(rule->name) != length || memcmp(rule->name, word, length) != 0))
        rule++;
    if (!rule->name) {
        VECTOR_PUSH(&offload->arena, offload->link_words, arena_string(&offload->arena, word));
        return;
    }
    const char *value = arena_string(&offload->arena, word[length] ? word + length + 1 : "");
    if (rule->choices && option_find_choice(rule->choices, value) < 0)
        offload_fail(offload, GPULINK_ERROR_USAGE, NULL, "the option %s is '%s'; it must be one of: %s", rule->name,
                     value, rule->choices);
    VECTOR_PUSH(&offload->arena, offload->options, (JobOption){rule->name, value});
}

const char *offload_option(const Offload *offload, const char *name)
{
    return job_option(&(Job){.options = offload->options.items, .option_count = offload->options.count}, name);
}

Names offload_option_list(Offload *offload, const char *name)
{
    Names values = {0};
    VECTOR_EACH (option, offload->options) {
        if (string_equal(option->name, name))
            VECTOR_PUSH(&offload->arena, values, option->value);
    }
    return values;
}

static gpulink_status read_options(void *context)
{
    const Opening *opening = context;
    Offload *offload = opening->offload;
    for (const char *const *word = opening->options; word && *word; word++)
        add_option(offload, *word);
    VECTOR_PUSH(&offload->arena, offload->link_words, NULL);
    return request_start(&offload->request, NULL, offload->link_words.items, offload->log);
}

gpulink_status offload_open(Offload *offload, const gpulink_input *inputs, size_t count, const char *const *options)
{
    gpulink_status status = arena_guard(&offload->arena, offload->log, read_options, &(Opening){offload, options});
    for (size_t i = 0; i < count && status == GPULINK_OK; i++)
        status = request_add(&offload->request, inputs ? &inputs[i] : NULL, offload->log);
    return status;
}

void offload_free(Offload *offload)
{
    VECTOR_EACH (buffer, offload->buffers)
        buffer_free(*buffer);
    request_free(&offload->request);
    arena_free(&offload->arena);
}

typedef struct Running {
    Offload *offload;
    OffloadWork *work;
    gpulink_image **image;
} Running;

static gpulink_status run_work(void *context)
{
    const Running *running = context;
    if (!running->offload->request.inputs.count)
        return log_error(running->offload->log, GPULINK_ERROR_USAGE, "there is no input");
    return image_adopt(running->work(running->offload), running->offload->log, running->image);
}

gpulink_status offload_run(Offload *offload, OffloadWork *work, const gpulink_input *inputs, size_t count,
                           const char *const *options, gpulink_image **image)
{
    if (!image)
        return log_error(offload->log, GPULINK_ERROR_USAGE, "the call needs a place for its result");
    *image = NULL;
    gpulink_status status = offload_open(offload, inputs, count, options);
    if (status == GPULINK_OK)
        status = arena_guard(&offload->arena, offload->log, run_work, &(Running){offload, work, image});
    offload_free(offload);
    return status;
}

void offload_check(Offload *offload, gpulink_status status)
{
    if (status != GPULINK_OK)
        arena_fail(&offload->arena, status);
}

void offload_fail(Offload *offload, gpulink_status status, const char *file, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_vadd(offload->log, GPULINK_ERROR, (Position){.file = file}, format, arguments);
    va_end(arguments);
    arena_fail(&offload->arena, status);
}

Buffer *offload_buffer(Offload *offload)
{
    Buffer *buffer = ARENA_NEW(&offload->arena, Buffer);
    VECTOR_PUSH(&offload->arena, offload->buffers, buffer);
    return buffer;
}

Bytes offload_bytes(Offload *offload, const Buffer *buffer)
{
    offload_check(offload, buffer->failed ? GPULINK_ERROR_OUT_OF_MEMORY : GPULINK_OK);
    return (Bytes){(const uint8_t *)buffer_text(buffer), buffer->size};
}

Buffer *offload_run_job(Offload *offload, const Job *job)
{
    Buffer *output = offload_buffer(offload);
    JobControl control = request_job_control(&offload->request);
    offload_check(offload, job_run(job, &control, offload->log, output));
    return output;
}

Names offload_targets(Offload *offload)
{
    Names names = {0};
    for (char *rest = offload->targets ? arena_string(&offload->arena, offload->targets) : NULL; rest;) {
        const char *name = strsep(&rest, ",");
        Target target = {0};
        if (*name)
            offload_check(offload, target_parse(name, offload->log, &target));
        VECTOR_PUSH(&offload->arena, names, arena_string(&offload->arena, target.name));
    }
    return names;
}

const char *offload_join(Offload *offload, const Names *names)
{
    Buffer *lines = offload_buffer(offload);
    VECTOR_EACH (name, *names)
        buffer_printf(lines, "%s\n", *name);
    return (const char *)offload_bytes(offload, lines).data;
}

IrFacts offload_read_ir(Offload *offload, const char *name, Bytes module, bool wants_bitcode)
{
    Job job = {JOB_READ_IR, &(JobOption){"emit", wants_bitcode ? "bitcode" : NULL}, 1, &(JobInput){name, module}, 1};
    Reader reader = reader_at(buffer_bytes(offload_run_job(offload, &job)), 0);
    IrFacts facts = {(const char *)reader_field(&reader).data, .description.target = ""};
    description_read_records(&offload->arena, reader_field(&reader), &facts.description);
    facts.embedded = reader_field(&reader);
    facts.bitcode = reader_field(&reader);
    facts.is_for_host = facts.embedded.size || string_equal(facts.description.target, "cpu");
    return facts;
}

Pieces offload_list(Offload *offload, const Input *input)
{
    Pieces pieces = {0};
    IrFacts facts = {0};
    if (content_is_llvm(container_identify(input->bytes)))
        facts = offload_read_ir(offload, input->name, input->bytes, false);
    Bytes bytes = facts.embedded.size ? facts.embedded : input->bytes;
    offload_check(offload, container_list(&offload->arena, input->name, bytes, offload->log, &pieces));
    if (facts.triple && !facts.embedded.size) {
        pieces.items[0].target = facts.description.target;
        pieces.items[0].triple = *facts.triple ? facts.triple : NULL;
    }
    Header header;
    if (container_identify(bytes) == CONTENT_PTX && !ptx_peek_header(bytes, &header))
        offload_fail(offload, GPULINK_ERROR_FORMAT, input->name, "this text is neither PTX nor LLVM IR");
    return pieces;
}

/* PTX that gpulink cannot parse can still be extracted, so that is only a warning. */
static Description describe_ptx(Offload *offload, const Piece *piece)
{
    Arena *arena = &offload->arena;
    Description description = {piece->target};
    Reporter quiet = {0};
    const Module *module = ptx_parse(arena, &quiet, reporter_add_source(&quiet, arena, piece->name, piece->bytes));
    if (!module) {
        log_add(offload->log, GPULINK_WARNING, (Position){.file = piece->name},
                "the PTX for %s has errors, so its kernels are not listed", piece->target);
        return description;
    }
    VECTOR_EACH (each, module->symbols) {
        const Symbol *symbol = *each;
        if (symbol->kind == SYMBOL_KERNEL && symbol->is_defined)
            VECTOR_PUSH(arena, description.kernels, ptx_describe_kernel(arena, symbol));
        else if (symbol_is_lasting(symbol))
            VECTOR_PUSH(arena, description.variables, (VariableInfo){symbol->name, symbol->variable->size});
    }
    return description;
}

Description offload_describe(Offload *offload, const Piece *piece)
{
    Description description = {piece->target};
    if (piece->content == CONTENT_PTX)
        return describe_ptx(offload, piece);
    if (content_is_llvm(piece->content))
        return offload_read_ir(offload, piece->name, piece->bytes, false).description;
    if (piece->content != CONTENT_LTO_IR && piece->content != CONTENT_UNKNOWN && piece->content != CONTENT_AMD_ASSEMBLY)
        offload_check(offload,
                      description_read_named(&offload->arena, piece->name, piece->bytes, offload->log, &description));
    return description;
}
