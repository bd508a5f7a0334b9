/* The steps from a linked program to code. nvJitLink gets the program in one piece and splits the work itself. For AMD
 * and the CPU, slices are compiled side by side and LLD joins their objects. */
#include "pipeline/batch.h"
#include "pipeline/carried_ptx.h"
#include "pipeline/compile.h"
#include "pipeline/steps.h"

/* LLD makes nothing but images, so any other form is compiled in one piece. */
static bool joins_objects(const Build *build)
{
    return build->compiler->makes_objects && build->emit == EMIT_IMAGE &&
           (build->link.nodes.count || build->link.has_native_code);
}

gpulink_status cut_slices(Build *build)
{
    if (build->goal == GOAL_LAZY) {
        build->slicing = slice_program(&build->link, SLICES_LOADED_APART, build->target->processor);
    } else if (joins_objects(build)) {
        build->slicing = slice_program(&build->link, SLICES_JOINED, build->target->processor);
        build_lap(build, build->reporter.log, "slice");
    }
    return GPULINK_OK;
}

/* ---- Checking ---- */

static gpulink_status compile_and_drop(Build *build, const LiveSymbols *roots, gpulink_log *log)
{
    Buffer dropped = {0};
    gpulink_status status = compile_slice(build, roots, EMIT_NOTHING, log, &dropped);
    buffer_free(&dropped);
    return status;
}

static gpulink_status rehearse_slice(void *context, size_t slice, gpulink_log *log)
{
    Build *build = context;
    return compile_and_drop(build, &build->slicing.slices.items[slice].roots, log);
}

/* Logs what only the target's compiler finds, as far as that takes no machine code. */
gpulink_status rehearse(Build *build)
{
    if (build->compiler->check_limits)
        build->compiler->check_limits(build);
    /* A check needs no compiler, and says what it can without one. */
    if (!build->target || build->reporter.status != GPULINK_OK || toolchain_open(build, NULL) != GPULINK_OK)
        return GPULINK_OK;
    if (build->slicing.slices.count)
        return batch_run(build, rehearse_slice, build, build->reporter.log);
    /* Compiling no code at all shows whether the compiler knows the target. */
    return build->link.has_native_code ? GPULINK_OK : compile_and_drop(build, &(LiveSymbols){0}, build->reporter.log);
}

/* ---- Compiling ---- */

gpulink_status open_compiler(Build *build)
{
    return build->emit == EMIT_PTX ? GPULINK_OK : toolchain_open(build, build->reporter.log);
}

/* The one object, or the listing that IR became, is the result as it is. */
static gpulink_status pass_on_native_code(Build *build)
{
    const Piece *piece = &build->link.units.items[0]->piece;
    if (build->link.units.count > 1 || (piece->content != CONTENT_LISTING && build->emit != EMIT_OBJECT))
        return log_error(build->reporter.log, GPULINK_ERROR_UNSUPPORTED,
                         "these inputs hold machine code for %s, and cannot be linked into %s", build->target->name,
                         build->emit == EMIT_OBJECT ? "one object" : emit_name(build->emit));
    buffer_append(&build->output, piece->bytes.data, piece->bytes.size);
    return build->output.failed ? log_out_of_memory(build->reporter.log) : GPULINK_OK;
}

static gpulink_status compile_in_one_piece(Build *build)
{
    build->request->slice_count++;
    gpulink_status status = compile_slice(build, &build->link.nodes, build->emit, build->reporter.log, &build->output);
    build->request->slices_done++;
    build_lap(build, build->reporter.log,
              build->emit == EMIT_PTX ? "print"
              : build->jobs_run       ? "compile"
                                      : "find the linked code in the cache");
    return status == GPULINK_OK ? carry_ptx(build, &build->output) : status;
}

static gpulink_status compile_object(void *context, size_t slice, gpulink_log *log)
{
    Build *build = context;
    return compile_slice(build, &build->slicing.slices.items[slice].roots, EMIT_OBJECT, log, &build->objects[slice]);
}

gpulink_status compile_slices(Build *build)
{
    if (joins_objects(build)) {
        build->objects = ARENA_ARRAY(&build->arena, Buffer, build->slicing.slices.count);
        return batch_run(build, compile_object, build, build->reporter.log);
    }
    return build->compiler->makes_objects && build->link.has_native_code ? pass_on_native_code(build)
                                                                         : compile_in_one_piece(build);
}

gpulink_status join_objects(Build *build)
{
    if (!joins_objects(build))
        return GPULINK_OK;
    gpulink_status status = build->slicing.slices.count ? carry_ptx(build, build->objects) : GPULINK_OK;
    if (status != GPULINK_OK)
        return status;
    JobInputs objects = {0};
    for (size_t i = 0; i < build->slicing.slices.count; i++)
        VECTOR_PUSH(&build->arena, objects, (JobInput){.bytes = buffer_bytes(&build->objects[i])});
    add_native_inputs(&build->arena, &build->link, &objects);
    status = compile_link_objects(build, &objects, build->reporter.log, &build->output);
    build_lap(build, build->reporter.log, "join the objects");
    return status;
}
