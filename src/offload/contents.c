/* gpulink_contents. Opening only lists the images, so that a library with gigabytes of them costs little; each is
 * expanded and described when it is extracted. */
#include "offload/call.h"
#include "pipeline/image.h"

#include <stdlib.h>

struct gpulink_contents {
    Offload offload;
    Pieces pieces;
    gpulink_entry *entries;
};

static const OffloadRule no_rules[] = {{0}};

static gpulink_entry entry_of(const Piece *piece)
{
    static const char *const compressions[] = {
        [COMPRESSION_NONE] = "", [COMPRESSION_LZ4] = "lz4", [COMPRESSION_ZSTD] = "zstd", [COMPRESSION_ZLIB] = "zlib"};
    return (gpulink_entry){piece->name,
                           content_name(piece->content),
                           piece->target,
                           piece->triple ? piece->triple : "",
                           piece->runtime ? piece->runtime : "",
                           compressions[piece->compression],
                           piece->bytes.size};
}

static gpulink_status list(void *context)
{
    gpulink_contents *contents = context;
    Offload *offload = &contents->offload;
    VECTOR_EACH (input, offload->request.inputs) {
        Pieces pieces = offload_list(offload, input);
        VECTOR_EACH (piece, pieces)
            VECTOR_PUSH(&offload->arena, contents->pieces, *piece);
    }
    contents->entries = ARENA_ARRAY(&offload->arena, gpulink_entry, contents->pieces.count);
    for (size_t i = 0; i < contents->pieces.count; i++)
        contents->entries[i] = entry_of(&contents->pieces.items[i]);
    return GPULINK_OK;
}

gpulink_status gpulink_contents_open(const gpulink_input *input, const char *const *options, gpulink_log *log,
                                     gpulink_contents **contents)
{
    if (!contents)
        return log_error(log, GPULINK_ERROR_USAGE, "gpulink_contents_open needs a place for the contents");
    gpulink_contents *opened = *contents = calloc(1, sizeof *opened);
    if (!opened)
        return log_out_of_memory(log);
    opened->offload = (Offload){log, no_rules};
    gpulink_status status = offload_open(&opened->offload, input, 1, options);
    if (status == GPULINK_OK)
        status = arena_guard(&opened->offload.arena, log, list, opened);
    opened->offload.log = NULL;
    if (status != GPULINK_OK) {
        gpulink_contents_free(opened);
        *contents = NULL;
    }
    return status;
}

void gpulink_contents_free(gpulink_contents *contents)
{
    if (contents)
        offload_free(&contents->offload);
    free(contents);
}

size_t gpulink_contents_count(const gpulink_contents *contents)
{
    return contents ? contents->pieces.count : 0;
}

const gpulink_entry *gpulink_contents_entry(const gpulink_contents *contents, size_t index)
{
    return index < gpulink_contents_count(contents) ? &contents->entries[index] : NULL;
}

typedef struct Extraction {
    Offload offload;
    Piece piece;
    gpulink_image **image;
} Extraction;

static gpulink_status extract(void *context)
{
    Extraction *extraction = context;
    Offload *offload = &extraction->offload;
    Piece *piece = &extraction->piece;
    offload_check(offload, container_expand(&offload->arena, piece, offload->log));
    Description description = offload_describe(offload, piece);
    Buffer *record = offload_buffer(offload), *bytes = offload_buffer(offload);
    description_write(&description, record);
    buffer_append(bytes, piece->bytes.data, piece->bytes.size);
    return image_adopt_described(bytes, offload_bytes(offload, record), offload->log, extraction->image);
}

static Buffer *disassemble(Offload *offload)
{
    const Input *code = offload->request.inputs.items;
    Content content = container_identify(code->bytes);
    if (content != CONTENT_HSACO && content != CONTENT_AMD_OBJECT && content != CONTENT_CPU_IMAGE &&
        content != CONTENT_CPU_OBJECT && content != CONTENT_HOST_FILE)
        offload_fail(offload, GPULINK_ERROR_UNSUPPORTED, code->name,
                     "gpulink disassembles machine code for AMD and the CPU, and this is %s", content_name(content));
    JobOption target = {"target", container_code_target(&offload->arena, content, code->bytes)};
    return offload_run_job(offload, &(Job){JOB_DISASSEMBLE, &target, 1, &(JobInput){code->name, code->bytes}, 1});
}

gpulink_status gpulink_disassemble(const gpulink_input *code, const char *const *options, gpulink_log *log,
                                   gpulink_image **text)
{
    return offload_run(&(Offload){log, no_rules}, disassemble, code, 1, options, text);
}

gpulink_status gpulink_contents_extract(const gpulink_contents *contents, size_t index, gpulink_log *log,
                                        gpulink_image **image)
{
    if (image)
        *image = NULL;
    if (!image || index >= gpulink_contents_count(contents))
        return log_error(log, GPULINK_ERROR_USAGE, "gpulink_contents_extract needs an entry and a place for the image");
    Extraction extraction = {{log, no_rules}, contents->pieces.items[index], image};
    gpulink_status status = offload_open(&extraction.offload, NULL, 0, contents->offload.link_words.items);
    if (status == GPULINK_OK)
        status = arena_guard(&extraction.offload.arena, log, extract, &extraction);
    offload_free(&extraction.offload);
    return status;
}
