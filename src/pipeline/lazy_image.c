/* After the header come two fields for each input, its name and its bytes, and then two for each option. */
#include "pipeline/lazy_image.h"

enum { LAZY_IMAGE_VERSION = 1 };

void lazy_image_write(const Request *request, Buffer *image)
{
    LazyImageHeader header = {.version = LAZY_IMAGE_VERSION, .input_count = (uint32_t)request->inputs.count};
    memcpy(header.magic, LAZY_IMAGE_MAGIC, sizeof header.magic);
    buffer_append(image, &header, sizeof header);
    VECTOR_EACH (input, request->inputs) {
        buffer_append_field(image, bytes_of_string(input->name));
        buffer_append_field(image, input->bytes);
    }
    VECTOR_EACH (option, request->options.shaping) {
        if (option->value) {
            buffer_append_field(image, bytes_of_string(option->name));
            buffer_append_field(image, bytes_of_string(option->value));
        }
    }
    header.size = image->size;
    if (!image->failed)
        memcpy(image->data, &header, sizeof header);
}

static const char *read_string(Reader *reader)
{
    return (const char *)reader_field(reader).data;
}

static bool read_options(Request *request, Reader *reader)
{
    JobOptions stored = {0};
    while (reader->rest.size && !reader->failed) {
        const char *name = read_string(reader), *value = read_string(reader);
        VECTOR_PUSH(&request->arena, stored, (JobOption){name, value});
    }
    return !reader->failed && options_add_stored(&request->arena, &request->options, &stored);
}

gpulink_status lazy_image_read(Request *request, const Input *image, gpulink_log *log)
{
    Reader reader = reader_at(image->bytes, 0);
    LazyImageHeader header;
    reader_copy(&reader, &header, sizeof header);
    if (!reader.failed && header.version != LAZY_IMAGE_VERSION)
        return log_file_error(log, GPULINK_ERROR_FORMAT, image->name,
                              "this lazy image has version %u, and this gpulink reads version %d", header.version,
                              LAZY_IMAGE_VERSION);
    bool is_whole = !reader.failed && header.size <= image->bytes.size;
    reader = reader_at((Bytes){image->bytes.data, is_whole ? header.size : 0}, sizeof header);
    for (uint32_t i = 0; i < header.input_count && !reader.failed; i++) {
        Input input = {.name = read_string(&reader)};
        input.bytes = reader_field(&reader);
        VECTOR_PUSH(&request->arena, request->inputs, input);
    }
    if (!read_options(request, &reader))
        return log_file_error(log, GPULINK_ERROR_FORMAT, image->name, "the lazy image is damaged or cut short");
    return GPULINK_OK;
}
