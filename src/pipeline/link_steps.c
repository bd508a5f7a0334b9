/* The steps that work on PTX: they make one program of the units, and find what is wrong with it. */
#include "container/constructors.h"
#include "link/built_ins.h"
#include "link/inline.h"
#include "link/resources.h"
#include "pipeline/steps.h"
#include "ptx/parallel.h"

gpulink_status resolve_symbols(Build *build)
{
    link_resolve(&build->link, &build->options->kernels);
    /* A relocatable cubin is linked with code that is unknown now, which may define or need anything. */
    if (build->emit == EMIT_OBJECT && !build->compiler->makes_objects)
        build->link.has_native_code = build->link.has_opaque_code = true;
    return GPULINK_OK;
}

typedef struct Question {
    Build *build;
    const Module *module;
} Question;

static bool ask_compiler(void *context)
{
    const Question *question = context;
    return question->build->compiler->accepts(question->build, question->module);
}

void check_instructions(Build *build, const Module *module)
{
    SecondOpinion opinion = {ask_compiler, &(Question){build, module}};
    (map_get_pointer(&build->checked_modules, module) ? ptx_check_rest : ptx_check)(
        &build->arena, &build->reporter, module, build->compiler->accepts ? &opinion : NULL);
}

static void check_module(Build *build, const Module *module)
{
    const Header *header = &module->header;
    size_t errors = build->reporter.error_count;
    check_instructions(build, module);
    if (build->reporter.error_count > errors)
        map_put_pointer(&build->invalid_modules, &build->arena, module, build);
    if (build->target && !target_runs_ptx(build->target, header))
        report_error(&build->reporter, GPULINK_ERROR_UNSUPPORTED, header->target_place,
                     "this module is for sm_%u%.1s, which %s cannot run", header->sm, &header->sm_suffix,
                     build->target->name);
}

/* This waits until symbols are resolved, as members of archives that nothing needs must not fail a link. */
gpulink_status check_modules(Build *build)
{
    VECTOR_EACH (unit, build->link.units) {
        if ((*unit)->module)
            check_module(build, (*unit)->module);
    }
    build_lap(build, build->reporter.log, "check and resolve");
    return GPULINK_OK;
}

/* The compiler then gets the modules as they were written. */
static bool keeps_debug_information(const Build *build)
{
    return build->options->debug && build->compiler->is_for_nvidia;
}

gpulink_status inline_calls(Build *build)
{
    bool needs_help = build->compiler->needs_inlining && !keeps_debug_information(build);
    InlineChoice choice = {.across_modules =
                               needs_help && build->link.units.count > 1 && build->options->inlining == INLINE_ON,
                           .several_results = needs_help};
    link_inline(&build->link, choice);
    if (choice.across_modules)
        build_lap(build, build->reporter.log, "inline");
    return GPULINK_OK;
}

gpulink_status find_live_code(Build *build)
{
    size_t errors = build->reporter.error_count;
    link_find_live(&build->link, &build->options->kernels);
    for (size_t i = 0; build->reporter.error_count > errors && i < build->unread_members.count; i++)
        report_note(&build->reporter, NULL, "this member of an archive was left out: %s",
                    build->unread_members.items[i]);
    if (build->target)
        link_check_constants(&build->link);
    build_lap(build, build->reporter.log, "find live code");
    return GPULINK_OK;
}

/* Where gpulink compiles PTX itself, its code and another compiler's follow different conventions. */
gpulink_status check_native_calls(Build *build)
{
    if (!build->link.has_native_code || !build->compiler->makes_objects)
        return GPULINK_OK;
    VECTOR_EACH (node, build->link.nodes) {
        const Symbol *symbol = (*node)->symbol;
        const Global *global = map_get_string(&build->link.globals, symbol->name);
        if (symbol->linkage != LINKAGE_INTERNAL && global && global->named_by_native_code &&
            !link_is_built_in(symbol->name))
            report_error(&build->reporter, GPULINK_ERROR_UNSUPPORTED, symbol->place,
                         "'%s' is shared with machine code or IR for %s; PTX links only with PTX and nvptx64 IR there",
                         symbol->name, build->target->name);
    }
    return GPULINK_OK;
}

static bool is_linked_whole(const Build *build)
{
    return build->link.has_native_code || keeps_debug_information(build);
}

/* An image for a GPU may go to its vendor's runtime, which would skip the constructors of nvptx64 IR in silence. */
gpulink_status check_constructors(Build *build)
{
    const Map *globals = &build->link.globals;
    if ((!map_get_string(globals, CONSTRUCTORS_KERNEL) && !map_get_string(globals, DESTRUCTORS_KERNEL)) ||
        build->target->processor == PROCESSOR_CPU || build->options->constructors == CONSTRUCTORS_GPULINK)
        return GPULINK_OK;
    if (build->goal == GOAL_LAZY) {
        build->has_warning = build->has_warning || is_linked_whole(build); /* or a whole link would find it cached */
        return GPULINK_OK;
    }
    return log_error(
        build->reporter.log, GPULINK_ERROR_UNSUPPORTED,
        "the IR has constructors or destructors, which the runtime of %s would not run; load the inputs on "
        "a gpulink device, or promise with the option constructors=gpulink to load the image there",
        build->target->name);
}

gpulink_status check_support(Build *build)
{
    VECTOR_EACH (node, build->link.nodes) {
        const Symbol *symbol = (*node)->symbol;
        if (build->target && symbol_is_code(symbol) && symbol->is_defined &&
            !map_get_pointer(&build->invalid_modules, symbol->module))
            ptx_check_support(&build->arena, &build->reporter, symbol, build->target->processor);
    }
    return GPULINK_OK;
}

/* Machine code cannot be cut into slices, so a program that holds any is linked whole, here and now. */
gpulink_status detach_variables(Build *build)
{
    if (is_linked_whole(build))
        build->goal = GOAL_WHOLE;
    else
        build->detached = link_detach_variables(&build->link, build->target->processor);
    return GPULINK_OK;
}
