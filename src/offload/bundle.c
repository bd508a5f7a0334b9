/* gpulink_map, gpulink_bundle and gpulink_embed: the steps that compile no device code. */
#include "container/bundle.h"
#include "container/elf.h"
#include "offload/call.h"

static const char *emit_option(const Offload *offload, const Input *input)
{
    const char *emit = offload_option(offload, "emit");
    return emit ? emit : container_identify(input->bytes) == CONTENT_LLVM_TEXT ? "llvm" : "bitcode";
}

/* ---- Map ---- */

static Buffer *map(Offload *offload)
{
    const Input *module = offload->request.inputs.items;
    Content content = container_identify(module->bytes);
    if (!content_is_llvm(content))
        offload_fail(offload, GPULINK_ERROR_FORMAT, module->name, "only LLVM IR can be mapped, and this is %s",
                     content_name(content));
    Names kernels = offload_option_list(offload, "kernel");
    const JobOption options[] = {{"emit", emit_option(offload, module)}, {"kernels", offload_join(offload, &kernels)}};
    return offload_run_job(
        offload, &(Job){JOB_MAP_KERNELS, options, COUNT_OF(options), &(JobInput){module->name, module->bytes}, 1});
}

gpulink_status gpulink_map(const gpulink_input *module, const char *const *options, gpulink_log *log,
                           gpulink_image **mapped)
{
    static const OffloadRule rules[] = {{"kernel"}, {"emit", "llvm, bitcode"}, {0}};
    return offload_run(&(Offload){log, rules}, map, module, 1, options, mapped);
}

/* ---- Bundle ---- */

static void label_piece(Offload *offload, Piece *piece, const char *target, bool must_match)
{
    bool is_open = !*piece->target || string_equal(piece->target, "cpu");
    if (*target && (is_open || must_match)) {
        bool fits = is_open ? !piece->triple || bundle_triple_suits(piece->triple, target)
                            : container_code_runs_on(piece->target, target) || string_equal(piece->target, target);
        if (!fits && (must_match || !*piece->target))
            offload_fail(offload, GPULINK_ERROR_USAGE, piece->name, "this %s is for %s, not for %s",
                         content_name(piece->content), is_open ? piece->triple : piece->target, target);
        if (fits && is_open)
            piece->target = target;
    }
    if (!*piece->target)
        offload_fail(offload, GPULINK_ERROR_USAGE, piece->name, "this %s does not name its target, so give one",
                     content_name(piece->content));
}

/* Appends an input's images, as a bundle must hold them: whole, with a target, and IR as bitcode. */
static void gather(Offload *offload, const Input *input, const char *target, bool must_match, Pieces *gathered)
{
    Pieces pieces = offload_list(offload, input);
    if (!pieces.count)
        offload_fail(offload, GPULINK_ERROR_NO_CODE, input->name, "this holds no device code");
    const char *runtime = offload_option(offload, "runtime");
    VECTOR_EACH (piece, pieces) {
        offload_check(offload, container_expand(&offload->arena, piece, offload->log));
        if (piece->content == CONTENT_AMD_ASSEMBLY)
            offload_fail(offload, GPULINK_ERROR_UNSUPPORTED, piece->name,
                         "a bundle cannot hold assembly; link it first");
        if (piece->content == CONTENT_LLVM_TEXT) {
            piece->bytes = offload_read_ir(offload, piece->name, piece->bytes, true).bitcode;
            piece->content = CONTENT_LLVM_BITCODE;
        } else if (piece->content != CONTENT_PTX && piece->content != CONTENT_LLVM_BITCODE) {
            offload_describe(offload, piece); /* which finds damage */
        }
        label_piece(offload, piece, target, must_match);
        piece->runtime = runtime ? runtime : piece->runtime;
        VECTOR_PUSH(&offload->arena, *gathered, *piece);
    }
}

static void check_format_holds(Offload *offload, const char *format, const Piece *piece)
{
    bool is_cuda_code =
        piece->content == CONTENT_PTX || piece->content == CONTENT_CUBIN || piece->content == CONTENT_RELOCATABLE_CUBIN;
    if (string_equal(format, "fatbin") && !(is_cuda_code && string_starts_with(piece->target, "sm_")))
        offload_fail(offload, GPULINK_ERROR_UNSUPPORTED, piece->name,
                     "a fatbin holds PTX and cubins, and this is %s for %s", content_name(piece->content),
                     piece->target);
    if (string_equal(format, "hip") && !string_starts_with(piece->target, "gfx"))
        offload_fail(offload, GPULINK_ERROR_UNSUPPORTED, piece->name,
                     "a HIP bundle holds code for AMD GPUs, and this is %s for %s", content_name(piece->content),
                     piece->target);
}

/* A runtime would take the first, and never say that it had left the other out. */
static void refuse_twins(Offload *offload, const Pieces *pieces)
{
    Map seen = {0};
    VECTOR_EACH (piece, *pieces) {
        const char *key = arena_printf(&offload->arena, "%s for %s", content_name(piece->content), piece->target);
        const Piece *twin = map_get_string(&seen, key);
        if (twin)
            offload_fail(offload, GPULINK_ERROR_LINK, piece->name, "%s holds %s already; link the two first",
                         twin->name, key);
        map_put_string(&seen, &offload->arena, key, piece);
    }
}

static Compression choose_compression(Offload *offload, const char *format)
{
    const char *method = offload_option(offload, "compress");
    if (!method || string_equal(method, "none"))
        return COMPRESSION_NONE;
    if (string_equal(format, "offload") || (string_equal(format, "hip") && string_equal(method, "lz4")))
        offload_fail(offload, GPULINK_ERROR_USAGE, NULL,
                     "the format %s has no %s; a fatbin takes lz4 and zstd, and a HIP bundle zstd", format, method);
    return string_equal(method, "lz4") ? COMPRESSION_LZ4 : COMPRESSION_ZSTD;
}

static Buffer *write_hip_bundle(Offload *offload, const Pieces *pieces, Compression compression)
{
    Buffer *plain = offload_buffer(offload), *compressed = offload_buffer(offload);
    hip_bundle_write(&offload->arena, pieces, plain);
    if (compression == COMPRESSION_NONE)
        return plain;
    hip_bundle_compress(&offload->arena, offload_bytes(offload, plain), compressed);
    return compressed;
}

static Buffer *make_bundle(Offload *offload)
{
    const Inputs *inputs = &offload->request.inputs;
    Names targets = offload_targets(offload);
    if (targets.count > 1 && targets.count != inputs->count)
        offload_fail(offload, GPULINK_ERROR_USAGE, NULL,
                     "there are %zu targets for %zu inputs; give one, or one for each", targets.count, inputs->count);
    Pieces pieces = {0};
    for (size_t i = 0; i < inputs->count; i++) {
        const char *target = targets.count ? targets.items[MIN(i, targets.count - 1)] : "";
        gather(offload, &inputs->items[i], target, targets.count == inputs->count, &pieces);
    }
    const char *format = offload_option(offload, "format");
    Compression compression = choose_compression(offload, format ? format : "offload");
    Buffer *output = offload_buffer(offload);
    if (!format || string_equal(format, "offload")) {
        offload_binary_write(&pieces, output);
        return output;
    }
    VECTOR_EACH (piece, pieces)
        check_format_holds(offload, format, piece);
    refuse_twins(offload, &pieces);
    if (string_equal(format, "hip"))
        return write_hip_bundle(offload, &pieces, compression);
    VECTOR_EACH (piece, pieces)
        piece->compression = compression;
    fatbin_write(&offload->arena, &pieces, output);
    return output;
}

gpulink_status gpulink_bundle(const gpulink_input *images, size_t image_count, const char *targets,
                              const char *const *options, gpulink_log *log, gpulink_image **bundle)
{
    static const OffloadRule rules[] = {
        {"format", "offload, hip, fatbin"}, {"runtime", OFFLOAD_RUNTIMES}, {"compress", "none, lz4, zstd"}, {0}};
    return offload_run(&(Offload){log, rules, targets}, make_bundle, images, image_count, options, bundle);
}

/* ---- Embed ---- */

/* LLVM's tools expect nothing else in the section. */
static Bytes as_offload_binary(Offload *offload, const Input *input)
{
    Pieces pieces = {0};
    gather(offload, input, "", false, &pieces);
    Content content = container_identify(input->bytes);
    if (content == CONTENT_OFFLOAD_BINARY)
        return input->bytes;
    VECTOR_EACH (piece, pieces)
        piece->runtime = content == CONTENT_FATBIN ? "cuda" : piece->runtime;
    Buffer *binary = offload_buffer(offload);
    offload_binary_write(&pieces, binary);
    return offload_bytes(offload, binary);
}

static Buffer *embed_in_object(Offload *offload, const Input *host, Bytes binary)
{
    ElfFile elf;
    if (container_identify(host->bytes) != CONTENT_HOST_FILE || !elf_open(host->bytes, &elf) ||
        elf.header.e_type != ET_REL || !elf.section_names.size)
        offload_fail(offload, GPULINK_ERROR_FORMAT, host->name,
                     "this is neither LLVM IR nor a whole object for the host");
    const char *emit = offload_option(offload, "emit");
    if (emit && !string_equal(emit, "object"))
        offload_fail(offload, GPULINK_ERROR_USAGE, host->name, "an object cannot be turned back into IR");
    ElfSection section = {
        OFFLOADING_SECTION,
        {.sh_type = OFFLOADING_SECTION_TYPE, .sh_flags = SHF_EXCLUDE, .sh_addralign = sizeof(uint64_t)},
        binary};
    Buffer *object = offload_buffer(offload);
    elf_copy_with_section(&elf, &section, object);
    return object;
}

static Buffer *embed(Offload *offload)
{
    const Input *host = offload->request.inputs.items;
    if (offload->request.inputs.count != 2)
        offload_fail(offload, GPULINK_ERROR_FORMAT, NULL, "a lazy image cannot be embedded; link it first");
    Bytes binary = as_offload_binary(offload, host + 1);
    if (!content_is_llvm(container_identify(host->bytes)))
        return embed_in_object(offload, host, binary);
    const JobInput inputs[] = {{host->name, host->bytes}, {host[1].name, binary}};
    return offload_run_job(
        offload, &(Job){JOB_EMBED, &(JobOption){"emit", emit_option(offload, host)}, 1, inputs, COUNT_OF(inputs)});
}

gpulink_status gpulink_embed(const gpulink_input *host, const gpulink_input *bundle, const char *const *options,
                             gpulink_log *log, gpulink_image **embedded)
{
    static const OffloadRule rules[] = {{"emit", "llvm, bitcode, object"}, {0}};
    const gpulink_input inputs[] = {host ? *host : (gpulink_input){0}, bundle ? *bundle : (gpulink_input){0}};
    return offload_run(&(Offload){log, rules}, embed, inputs, COUNT_OF(inputs), options, embedded);
}
