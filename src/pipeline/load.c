/* Turns inputs into the linker's units: picks from each container the code that suits the target, parses PTX, and reads
 * the symbols of native code. */
#include "container/description.h"
#include "container/elf.h"
#include "pipeline/carried_ptx.h"
#include "pipeline/device_runtime.h"
#include "pipeline/steps.h"
#include "ptx/parallel.h"

static const Source *source_of(Build *build, const Input *input, const Piece *piece)
{
    if (input->is_borrowed || piece->bytes.data != input->bytes.data || piece->bytes.size != input->bytes.size)
        return reporter_add_source(&build->reporter, &build->arena, piece->name, piece->bytes);
    /* A whole input outlives the build and ends with a NUL, so it needs no copy. */
    Source *source = ARENA_NEW(&build->arena, Source);
    *source = (Source){piece->name, (const char *)piece->bytes.data, piece->bytes.size};
    VECTOR_PUSH(&build->arena, build->reporter.sources, source);
    return source;
}

static gpulink_status parse_ptx(Build *build, const Input *input, Unit *unit, gpulink_log *log)
{
    const Source *source = source_of(build, input, &unit->piece);
    Reporter reporter = {.log = log, .sources = build->reporter.sources};
    const Names *kernels = &build->options->kernels;
    unsigned threads = build->request->threads - (build->head_start != NULL); /* one is left to the compiler */
    unit->module = build->is_ahead ? ptx_parse_for_kernels(&build->arena, source, kernels->items, kernels->count)
                                   : ptx_parse_on_threads(&build->arena, source, threads);
    if (!unit->module && build->is_ahead)
        return GPULINK_ERROR_CANCELLED;
    if (unit->module)
        map_put_pointer(&build->checked_modules, &build->arena, unit->module, build);
    else
        unit->module = ptx_parse(&build->arena, &reporter, source);
    return reporter.status;
}

static gpulink_status read_native_symbols(Build *build, Unit *unit, gpulink_log *log)
{
    ElfFile elf;
    if (!elf_open(unit->piece.bytes, &elf))
        return log_file_error(log, GPULINK_ERROR_FORMAT, unit->piece.name, "the ELF file is damaged");
    ElfSymbols symbols = elf_symbols(&elf, SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++) {
        ElfSymbol symbol = elf_symbol(&symbols, i);
        unsigned binding = ELF64_ST_BIND(symbol.entry.st_info);
        if (binding == STB_LOCAL)
            continue;
        NativeSymbol native = {.name = symbol.name,
                               .is_defined = symbol.entry.st_shndx != SHN_UNDEF,
                               .is_weak = binding == STB_WEAK || symbol.entry.st_shndx == SHN_COMMON,
                               .is_function = ELF64_ST_TYPE(symbol.entry.st_info) == STT_FUNC};
        VECTOR_PUSH(&build->arena, unit->native_symbols, native);
    }
    return GPULINK_OK;
}

static Processor processor_of(Content content)
{
    if (content == CONTENT_HSACO || content == CONTENT_AMD_OBJECT)
        return PROCESSOR_AMD;
    return content == CONTENT_CPU_IMAGE || content == CONTENT_CPU_OBJECT ? PROCESSOR_CPU : PROCESSOR_NVIDIA;
}

/* Checks are compiled into the code, so they cannot be added to machine code that carries no PTX. */
static gpulink_status refuse_unchecked(Build *build, const Piece *piece, gpulink_log *log)
{
    Description description;
    if (!build->target || build->target->processor != PROCESSOR_CPU || !build->options->check)
        return GPULINK_OK;
    gpulink_status status = description_read_named(&build->arena, piece->name, piece->bytes, log, &description);
    if (status != GPULINK_OK || description.is_checked)
        return status;
    return log_file_error(log, GPULINK_ERROR_UNSUPPORTED, piece->name,
                          "this %s was compiled without checks, so it cannot be checked; give its PTX instead, or link "
                          "that with the option check",
                          content_name(piece->content));
}

static gpulink_status check_processor(Build *build, const Piece *piece, gpulink_log *log)
{
    const Target *target = build->target;
    bool is_machine_code = *piece->target && piece->content != CONTENT_LTO_IR;
    if (!target || (is_machine_code ? container_code_runs_on(piece->target, target->name)
                                    : target->processor == processor_of(piece->content)))
        return refuse_unchecked(build, piece, log);
    return log_file_error(log, GPULINK_ERROR_NO_CODE, piece->name, "this is %s%s%s, which %s cannot use",
                          content_name(piece->content), *piece->target ? " for " : "", piece->target, target->name);
}

static gpulink_status make_unit(Build *build, const Input *input, Unit *unit, gpulink_log *log)
{
    const Piece *piece = &unit->piece;
    gpulink_status status;
    switch (piece->content) {
    case CONTENT_PTX: return parse_ptx(build, input, unit, log);
    case CONTENT_AMD_ASSEMBLY:
        status = *piece->target ? check_processor(build, piece, log) : GPULINK_OK;
        if (status == GPULINK_OK)
            status = load_assembly(build, &unit->piece);
        return status == GPULINK_OK ? read_native_symbols(build, unit, log) : status;
    case CONTENT_RELOCATABLE_CUBIN:
    case CONTENT_AMD_OBJECT:
    case CONTENT_CPU_OBJECT:
        status = check_processor(build, piece, log);
        return status == GPULINK_OK ? read_native_symbols(build, unit, log) : status;
    case CONTENT_LTO_IR: unit->is_opaque = true; return check_processor(build, piece, log);
    case CONTENT_LISTING: unit->is_opaque = true; return GPULINK_OK;
    case CONTENT_CUBIN:
    case CONTENT_HSACO:
    case CONTENT_CPU_IMAGE:
        return log_file_error(log, GPULINK_ERROR_NO_CODE, piece->name,
                              "this %s is linked already, so it cannot be linked with other code",
                              content_name(piece->content));
    case CONTENT_UNKNOWN:
        return log_file_error(log, GPULINK_ERROR_FORMAT, piece->name, "this is no kind of input that gpulink knows");
    default:
        return log_file_error(log, GPULINK_ERROR_UNSUPPORTED, piece->name, "%s cannot be linked",
                              content_name(piece->content));
    }
}

static gpulink_status select_pieces(Build *build, const Input *input, Purpose purpose, gpulink_log *log, Pieces *pieces)
{
    bool wants_ptx = !build->target || build->options->emit == EMIT_PTX;
    Wish wish = {wants_ptx ? NULL : build->target->name, purpose, stand_in_capability(build)};
    gpulink_status status = container_select(&build->arena, input->name, input->bytes, wish, log, pieces);
    if (status == GPULINK_OK)
        prefer_carried_ptx(build, pieces);
    return status;
}

static gpulink_status load_pieces(Build *build, const Input *input, const Pieces *pieces, bool is_member,
                                  gpulink_log *log)
{
    gpulink_status first = GPULINK_OK;
    VECTOR_EACH (piece, *pieces) {
        if (device_runtime_replaces(build, piece))
            continue;
        if (content_is_llvm(piece->content)) {
            VECTOR_PUSH(&build->arena, build->ir_modules, (IrModule){*piece, is_member});
            continue;
        }
        Unit *unit = ARENA_NEW(&build->arena, Unit);
        unit->piece = *piece;
        gpulink_status status = make_unit(build, input, unit, log);
        if (status == GPULINK_OK)
            (is_member ? link_offer_member : link_add_unit)(&build->link, unit);
        first = first == GPULINK_OK ? status : first;
    }
    return first;
}

/* A member that cannot be read matters only if a symbol turns out to be missing. */
static gpulink_status load_archive(Build *build, const Input *archive)
{
    Members members = {0};
    gpulink_status status =
        archive_members(&build->arena, archive->name, archive->bytes, build->reporter.log, &members);
    VECTOR_EACH (member, members) {
        Pieces pieces = {0};
        gpulink_status loaded =
            select_pieces(build, &(Input){member->name, member->bytes}, PURPOSE_LINK, NULL, &pieces);
        if (loaded == GPULINK_OK)
            loaded = load_pieces(build, archive, &pieces, true, NULL);
        if (loaded == GPULINK_ERROR_OUT_OF_MEMORY)
            return log_out_of_memory(build->reporter.log);
        if (loaded != GPULINK_OK)
            VECTOR_PUSH(&build->arena, build->unread_members,
                        arena_printf(&build->arena, "%s (%s)", member->name, gpulink_status_text(loaded)));
    }
    return status;
}

static gpulink_status take_finished(Build *build, const Piece *piece)
{
    if (device_runtime_must_link(build, piece))
        return log_file_error(
            build->reporter.log, GPULINK_ERROR_NO_CODE, piece->name,
            "this cubin calls cudaGraphSetConditional, which gpulink can supply only to PTX; build it with PTX");
    build->finished = piece;
    if (build->options->max_registers || build->options->kernels.count)
        log_add(build->reporter.log, GPULINK_WARNING, (Position){.file = piece->name},
                "this %s is linked already, so it is taken as it is", content_name(piece->content));
    return check_processor(build, piece, build->reporter.log);
}

/* Finished machine code spares a compilation, unless an option asks for something else than it holds. */
static bool prefers_finished(const Build *build)
{
    const Options *options = build->options;
    return build->inputs.count == 1 && !options_shape_code(options) &&
           (options->emit == EMIT_IMAGE || options->emit == EMIT_LAZY);
}

static gpulink_status load_input(Build *build, const Input *input)
{
    if (container_identify(input->bytes) == CONTENT_ARCHIVE)
        return load_archive(build, input);
    gpulink_log *log = build->reporter.log;
    Pieces pieces = {0};
    gpulink_status status =
        select_pieces(build, input, prefers_finished(build) ? PURPOSE_LOAD : PURPOSE_LINK, log, &pieces);
    if (status == GPULINK_OK && prefers_finished(build) &&
        (pieces.count > 1 || (pieces.count && device_runtime_must_link(build, pieces.items)))) {
        pieces.count = 0;
        status = select_pieces(build, input, PURPOSE_LINK, log, &pieces);
    }
    if (status != GPULINK_OK)
        return status;
    if (build->inputs.count == 1 && pieces.count == 1 && content_is_finished(pieces.items[0].content))
        return take_finished(build, pieces.items);
    return load_pieces(build, input, &pieces, false, log);
}

static gpulink_status load_compiled_ir(Build *build)
{
    Piece piece;
    gpulink_status status = load_ir(build, &piece);
    return piece.name ? load_pieces(build, &(Input){0}, &(Pieces){&piece, 1, 1}, false, build->reporter.log) : status;
}

static gpulink_status offer_device_runtime(Build *build)
{
    Pieces pieces = device_runtime_pieces(build);
    return load_pieces(build, &(Input){0}, &pieces, true, build->reporter.log);
}

gpulink_status load_inputs(Build *build)
{
    gpulink_log *log = build->reporter.log;
    if (!build->inputs.count)
        return log_error(log, GPULINK_ERROR_USAGE, "there is no input");
    gpulink_status first = GPULINK_OK;
    VECTOR_EACH (input, build->inputs) {
        gpulink_status status = load_input(build, input);
        first = first == GPULINK_OK ? status : first;
    }
    build_lap(build, log, "parse");
    if (first == GPULINK_OK && build->ir_modules.count)
        first = load_compiled_ir(build);
    if (first == GPULINK_OK)
        first = offer_device_runtime(build);
    /* Linking stops here, so this is the last chance to report what else is wrong. */
    VECTOR_EACH (unit, build->link.units) {
        if (first != GPULINK_OK && (*unit)->module)
            check_instructions(build, (*unit)->module);
    }
    if (first != GPULINK_OK || build->finished)
        return first;
    /* Archives alone are taken whole, so then every member counts. */
    if (!build->link.units.count && build->unread_members.count)
        return log_error(log, GPULINK_ERROR_NO_CODE, "cannot use %s", build->unread_members.items[0]);
    if (!build->link.units.count && !build->link.members.count)
        return log_file_error(log, GPULINK_ERROR_NO_CODE, build->inputs.items[0].name,
                              "the inputs hold no device code");
    return GPULINK_OK;
}

gpulink_status pass_on_finished_image(Build *build)
{
    const Piece *image = build->finished;
    build->is_done = image;
    if (!image || build->goal == GOAL_CHECK)
        return GPULINK_OK;
    if (build->emit != EMIT_IMAGE)
        return log_file_error(build->reporter.log, GPULINK_ERROR_NO_CODE, image->name,
                              "this is a finished %s, which cannot be turned into %s", content_name(image->content),
                              emit_name(build->emit));
    build->goal = GOAL_WHOLE;
    buffer_append(&build->output, image->bytes.data, image->bytes.size);
    return build->output.failed ? log_out_of_memory(build->reporter.log) : GPULINK_OK;
}
