/* gpulink_wrap: sorts the inputs, links an image for each target, and has the plugin write the registering object. */
#include "container/bundle.h"
#include "offload/call.h"
#include "target/cpu_level.h"

#include <ctype.h>

/* One input's device code. */
typedef struct Supply {
    Input input;
    Pieces pieces;
    bool names_targets; /* it is a container or a finished image; other code joins the link of every target */
} Supply;

typedef struct Wrapping {
    Offload *offload;
    JobInput host; /* empty without a host module */
    VECTOR(Supply) supplies;
    const char *runtime;
    Pieces images;
} Wrapping;

static void add_input(Wrapping *wrapping, Input input)
{
    Offload *offload = wrapping->offload;
    IrFacts facts = {0};
    if (content_is_llvm(container_identify(input.bytes)))
        facts = offload_read_ir(offload, input.name, input.bytes, false);
    if (facts.is_for_host) {
        if (wrapping->host.name)
            offload_fail(offload, GPULINK_ERROR_USAGE, input.name,
                         "%s is the host module already; device code for the CPU must come in a bundle",
                         wrapping->host.name);
        wrapping->host = (JobInput){input.name, input.bytes};
        input.bytes = facts.embedded;
    }
    if (!input.bytes.size)
        return;
    Content content = container_identify(input.bytes);
    Supply supply = {input, offload_list(offload, &input),
                     content_is_container(content) || content_is_finished(content)};
    if (supply.pieces.count)
        VECTOR_PUSH(&offload->arena, wrapping->supplies, supply);
}

static const char *own_runtime(const char *target)
{
    return string_starts_with(target, "sm_") ? "cuda" : string_starts_with(target, "gfx") ? "hip" : "openmp";
}

static bool runtime_takes(const Wrapping *wrapping, const char *target)
{
    return string_equal(wrapping->runtime, "openmp") || string_equal(wrapping->runtime, own_runtime(target));
}

static const char *choose_runtime(const Wrapping *wrapping, const Names *targets)
{
    const char *chosen = offload_option(wrapping->offload, "runtime");
    const Piece *first = wrapping->supplies.items[0].pieces.items;
    return chosen           ? chosen
           : first->runtime ? first->runtime
                            : own_runtime(targets->count ? targets->items[0] : first->target);
}

static bool names_hold(const Names *names, const char *name)
{
    VECTOR_EACH (each, *names) {
        if (string_equal(*each, name))
            return true;
    }
    return false;
}

static Names targets_of_inputs(const Wrapping *wrapping)
{
    Names targets = {0};
    const char *first = NULL;
    VECTOR_EACH (supply, wrapping->supplies) {
        VECTOR_EACH (piece, supply->pieces) {
            if (!*piece->target || !runtime_takes(wrapping, piece->target))
                continue;
            first = first ? first : piece->target;
            if (supply->names_targets && !names_hold(&targets, piece->target))
                VECTOR_PUSH(&wrapping->offload->arena, targets, piece->target);
        }
    }
    if (!first)
        offload_fail(wrapping->offload, GPULINK_ERROR_NO_CODE, NULL,
                     "the inputs name no target that the runtime %s takes, so give one", wrapping->runtime);
    if (!targets.count)
        VECTOR_PUSH(&wrapping->offload->arena, targets, first);
    return targets;
}

/* IR that names no processor is for every target of its family. */
static bool has_piece_for(const Supply *supply, const char *target)
{
    VECTOR_EACH (piece, supply->pieces) {
        if (*piece->target ? string_equal(piece->target, target)
                           : piece->triple && bundle_triple_suits(piece->triple, target))
            return true;
    }
    return false;
}

static void link_image(Wrapping *wrapping, const gpulink_input *inputs, size_t count, const char *target,
                       const char *emit)
{
    Offload *offload = wrapping->offload;
    Names words = {0};
    VECTOR_PUSH(&offload->arena, words, emit);
    if (string_equal(wrapping->runtime, "openmp"))
        VECTOR_PUSH(&offload->arena, words, "constructors=openmp");
    VECTOR_EACH (word, offload->link_words)
        VECTOR_PUSH(&offload->arena, words, *word);
    /* The program may run on another machine than this. */
    target = string_equal(target, "cpu") ? cpu_level_at(0)->target : target;
    Buffer *copy = offload_buffer(offload);
    gpulink_image *image;
    offload_check(offload, gpulink_link(inputs, count, target, words.items, offload->log, &image));
    buffer_append(copy, gpulink_image_data(image), gpulink_image_size(image));
    gpulink_image_free(image);
    Bytes bytes = offload_bytes(offload, copy);
    Content content = container_identify(bytes);
    const char *own_target = container_code_target(&offload->arena, content, bytes);
    VECTOR_PUSH(&offload->arena, wrapping->images,
                (Piece){content, inputs->name, *own_target ? own_target : target, bytes, .runtime = wrapping->runtime});
}

static void link_target(Wrapping *wrapping, const char *target, bool takes_all)
{
    VECTOR(gpulink_input) inputs = {0};
    VECTOR_EACH (supply, wrapping->supplies) {
        const Input *input = &supply->input;
        if (takes_all || !supply->names_targets || has_piece_for(supply, target))
            VECTOR_PUSH(&wrapping->offload->arena, inputs,
                        (gpulink_input){input->bytes.data, input->bytes.size, input->name});
    }
    link_image(wrapping, inputs.items, inputs.count, target, "emit=image");
}

/* CUDA compiles PTX itself, for GPUs that do not exist yet, so one program's PTX and cubins go to it as they are. */
static bool pass_to_cuda(Wrapping *wrapping)
{
    Offload *offload = wrapping->offload;
    Pieces kept = {0};
    size_t ptx_supplies = 0;
    VECTOR_EACH (supply, wrapping->supplies) {
        bool has_ptx = false;
        VECTOR_EACH (piece, supply->pieces) {
            if (*piece->target && !runtime_takes(wrapping, piece->target))
                continue;
            offload_check(offload, container_expand(&offload->arena, piece, offload->log));
            if ((piece->content != CONTENT_PTX && piece->content != CONTENT_CUBIN) ||
                piece->group != supply->pieces.items->group)
                return false;
            has_ptx |= piece->content == CONTENT_PTX;
            VECTOR_EACH (earlier, kept) {
                if (earlier->content == piece->content && string_equal(earlier->target, piece->target))
                    return false;
            }
            VECTOR_PUSH(&offload->arena, kept, *piece);
        }
        ptx_supplies += has_ptx;
    }
    if (!kept.count || ptx_supplies > 1)
        return false;
    VECTOR_EACH (piece, kept) {
        if (piece->content == CONTENT_PTX) /* linked alone, which finds its errors now */
            link_image(wrapping, &(gpulink_input){piece->bytes.data, piece->bytes.size, piece->name}, 1, piece->target,
                       "emit=ptx");
        else
            VECTOR_PUSH(&offload->arena, wrapping->images, *piece);
    }
    return true;
}

static void make_images(Wrapping *wrapping)
{
    Names targets = offload_targets(wrapping->offload);
    bool are_given = targets.count > 0;
    wrapping->runtime = choose_runtime(wrapping, &targets);
    if (!are_given && string_equal(wrapping->runtime, "cuda") && pass_to_cuda(wrapping))
        return;
    if (!are_given)
        targets = targets_of_inputs(wrapping);
    VECTOR_EACH (target, targets) {
        if (!runtime_takes(wrapping, *target))
            offload_fail(wrapping->offload, GPULINK_ERROR_USAGE, NULL, "the runtime %s cannot run code for '%s'",
                         wrapping->runtime, *target);
        link_target(wrapping, *target, are_given);
    }
}

typedef VECTOR(JobInput) JobInputs;

static void add_containers(const Wrapping *wrapping, JobInputs *inputs)
{
    Offload *offload = wrapping->offload;
    bool is_openmp = string_equal(wrapping->runtime, "openmp");
    for (size_t i = 0; i < (is_openmp ? wrapping->images.count : 1); i++) {
        Buffer *container = offload_buffer(offload);
        if (is_openmp)
            offload_binary_write(&(Pieces){&wrapping->images.items[i], 1, 1}, container);
        else if (string_equal(wrapping->runtime, "cuda"))
            fatbin_write(&offload->arena, &wrapping->images, container);
        else
            hip_bundle_write(&offload->arena, &wrapping->images, container);
        VECTOR_PUSH(&offload->arena, *inputs, (JobInput){NULL, offload_bytes(offload, container)});
    }
}

static bool is_c_name(const char *name)
{
    while (isalnum((unsigned char)*name) || *name == '_')
        name++;
    return !*name;
}

/* Images hold variables of their compiler's too, such as strings; C can name none of those. */
static void list_handles(const Wrapping *wrapping, Names *kernels, Names *variables)
{
    Arena *arena = &wrapping->offload->arena;
    Description description = offload_describe(wrapping->offload, wrapping->images.items);
    VECTOR_EACH (kernel, description.kernels)
        VECTOR_PUSH(arena, *kernels, kernel->name);
    VECTOR_EACH (variable, description.variables) {
        if (!string_equal(wrapping->runtime, "openmp") && variable->size && is_c_name(variable->name))
            VECTOR_PUSH(arena, *variables,
                        arena_printf(arena, "%llu %s", (unsigned long long)variable->size, variable->name));
    }
}

static Buffer *wrap(Offload *offload)
{
    Wrapping wrapping = {offload};
    VECTOR_EACH (input, offload->request.inputs)
        add_input(&wrapping, *input);
    if (!wrapping.supplies.count)
        offload_fail(offload, GPULINK_ERROR_NO_CODE, offload->request.inputs.items[0].name,
                     "the inputs hold no device code%s",
                     wrapping.host.name ? "; device code for the CPU must come in a bundle" : "");
    make_images(&wrapping);
    JobInputs inputs = {0};
    VECTOR_PUSH(&offload->arena, inputs, wrapping.host.name ? wrapping.host : (JobInput){"registration"});
    add_containers(&wrapping, &inputs);
    const char *handles = offload_option(offload, "handles"), *emit = offload_option(offload, "emit");
    Names kernels = {0}, variables = {0};
    if (handles)
        list_handles(&wrapping, &kernels, &variables);
    const JobOption options[] = {{"runtime", wrapping.runtime},
                                 {"emit", emit ? emit : "object"},
                                 {"handles", handles},
                                 {"kernels", offload_join(offload, &kernels)},
                                 {"variables", offload_join(offload, &variables)}};
    return offload_run_job(offload, &(Job){JOB_WRAP, options, COUNT_OF(options), inputs.items, inputs.count});
}

gpulink_status gpulink_wrap(const gpulink_input *inputs, size_t input_count, const char *targets,
                            const char *const *options, gpulink_log *log, gpulink_image **object)
{
    static const OffloadRule rules[] = {
        {"runtime", OFFLOAD_RUNTIMES}, {"handles"}, {"emit", "object, llvm, bitcode"}, {0}};
    return offload_run(&(Offload){log, rules, targets}, wrap, inputs, input_count, options, object);
}
