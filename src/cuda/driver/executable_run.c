/* Puts a plan on a stream.
 *
 * The host decides at each conditional node: it waits for the value, and queues a body. On the CPU that is a call in
 * the stream, which runs the bodies on a stream of its own, so the launch returns at once. A GPU's runtime permits no
 * such call, and there the launch itself waits. So it does under the checker, which orders launches as they are queued.
 */
#include "cuda/driver/executable.h"

#include <gpulink/check.h>
#include <stdlib.h>

typedef CUresult (*StepVisitor)(const Step *step, Stream *stream);

static CUresult each_step(const Plan *plan, Stream *stream, StepVisitor visit)
{
    for (const Step *step = plan->steps; step < plan->steps + plan->count; step++) {
        if (!step->is_disabled)
            TRY(visit(step, stream));
    }
    return CUDA_SUCCESS;
}

static CUresult each_body(const Step *step, Stream *stream, StepVisitor visit)
{
    for (size_t i = 0; i < step->body_count; i++)
        TRY(each_step(&step->bodies[i], stream, visit));
    return CUDA_SUCCESS;
}

/* ---- Conditional nodes ---- */

static CUresult run_deciding(const Step *step, Stream *stream);

static CUresult read_condition(const Step *step, Stream *stream, unsigned *value)
{
    gpulink_device *device = stream->context->device;
    const void *cell = (const void *)graph_memory_address(step->work.memory.block);
    TRY(stream_before_work(stream));
    TRY(stream_after_work(stream,
                          gpulink_memory_copy(device, stream->queue, value, cell, sizeof *value, this_call->log)));
    return result_in(stream->context, gpulink_stream_wait(device, stream->queue, this_call->log));
}

static CUresult decide(const Step *step, Stream *stream)
{
    CUgraphConditionalNodeType type = step->work.memory.conditional;
    do {
        unsigned value;
        TRY(read_condition(step, stream, &value));
        size_t chosen = type == CU_GRAPH_COND_TYPE_SWITCH ? value : !value;
        if (chosen >= step->body_count)
            break;
        TRY(each_step(&step->bodies[chosen], stream, run_deciding));
    } while (type == CU_GRAPH_COND_TYPE_WHILE);
    return CUDA_SUCCESS;
}

static CUresult run_deciding(const Step *step, Stream *stream)
{
    if (step->work.type == CU_GRAPH_NODE_TYPE_CONDITIONAL)
        return decide(step, stream);
    return step->body_count ? each_body(step, stream, run_deciding) : work_submit(stream, &step->work);
}

typedef struct Decision {
    Step step; /* a copy, since the executable may change or end meanwhile */
    Context *context;
} Decision;

static CUresult decide_aside(const Decision *decision)
{
    Context *context = decision->context;
    Stream aside = {.context = context, .flags = CU_STREAM_NON_BLOCKING};
    TRY(result_in(context, gpulink_stream_create(context->device, this_call->log, &aside.queue)));
    CUresult result = decide(&decision->step, &aside);
    gpulink_stream_wait(context->device, aside.queue, NULL);
    gpulink_stream_free(aside.queue);
    return result;
}

/* No caller is left to take a failure, so it becomes the context's fault. */
static void make_decision(void *argument)
{
    Decision *decision = argument;
    Call call = {"cuGraphLaunch"};
    CUresult result = call_begin(&call, NEEDS_NOTHING), none = CUDA_SUCCESS;
    if (!result)
        result = decide_aside(decision);
    if (result)
        call.must_tell |= atomic_compare_exchange_strong(&decision->context->fault, &none, result);
    step_free(&decision->step);
    free(decision);
    call_end(&call, result, &(const Argument){0});
}

static CUresult queue_decision(const Step *step, Stream *stream)
{
    TRY(stream_before_work(stream));
    Decision *decision = malloc(sizeof *decision);
    if (!decision)
        return CUDA_ERROR_OUT_OF_MEMORY;
    decision->context = stream->context;
    CUresult result = step_copy(&decision->step, step);
    Step copy = decision->step;
    if (result)
        free(decision);
    else
        result = work_queue_call(stream, make_decision, decision);
    if (result)
        step_free(&copy);
    return result;
}

/* ---- Launches ---- */

static CUresult run_plan(const Plan *plan, Stream *stream);

static CUresult run_step(const Step *step, Stream *stream)
{
    switch (step->work.type) {
    case CU_GRAPH_NODE_TYPE_GRAPH: return step->body_count ? run_plan(step->bodies, stream) : CUDA_SUCCESS;
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
        return device_is_cpu() && !device_is_checked() ? queue_decision(step, stream) : decide(step, stream);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: return graph_memory_set_live(step->work.memory.block, true);
    case CU_GRAPH_NODE_TYPE_MEM_FREE: return graph_memory_set_live(step->work.memory.block, false);
    default: return work_submit(stream, &step->work);
    }
}

static bool has_branches(const Plan *plan)
{
    for (size_t position = 1; position < plan->count; position++) {
        const Step *step = &plan->steps[position];
        bool follows_last = false;
        for (size_t i = 0; i < step->dependency_count; i++)
            follows_last |= step->dependencies[i] == position - 1;
        if (!follows_last)
            return true;
    }
    return false;
}

static CUresult mark_place(Stream *stream, gpulink_event **event)
{
    TRY(result_in(stream->context, gpulink_event_create(stream->context->device, this_call->log, event)));
    return result_in(stream->context, gpulink_event_record(*event, stream->queue, this_call->log));
}

/* `ends` has an event for each step, and then one for the plan's start. */
static CUresult run_branch_step(const Plan *plan, size_t position, Stream *stream, gpulink_event **ends)
{
    const Step *step = &plan->steps[position];
    gpulink_check_forget_order(stream->context->device, stream->queue);
    for (size_t i = 0; i < MAX(step->dependency_count, 1); i++) {
        gpulink_event *earlier = ends[step->dependency_count ? step->dependencies[i] : plan->count];
        TRY(result_in(stream->context, gpulink_event_precede(earlier, stream->queue, this_call->log)));
    }
    if (!step->is_disabled)
        TRY(run_step(step, stream));
    return mark_place(stream, &ends[position]);
}

/* The steps run one after the other, but the checker learns only of the order that their edges give. */
static CUresult run_plan(const Plan *plan, Stream *stream)
{
    if (stream->capture || !device_is_checked() || !has_branches(plan))
        return each_step(plan, stream, run_step);
    TRY(stream_before_work(stream));
    gpulink_event **ends = (gpulink_event **)calloc(plan->count + 1, sizeof *ends);
    CUresult result = ends ? mark_place(stream, &ends[plan->count]) : CUDA_ERROR_OUT_OF_MEMORY;
    for (size_t position = 0; !result && position < plan->count; position++)
        result = run_branch_step(plan, position, stream, ends);
    for (size_t position = 0; ends && position <= plan->count; position++) {
        if (ends[position])
            gpulink_event_precede(ends[position], stream->queue, NULL);
        gpulink_event_free(ends[position]);
    }
    free((void *)ends);
    return result;
}

static CUresult check_step(const Step *step, Stream *stream)
{
    CUgraphNodeType type = step->work.type;
    if (stream->capture && (type == CU_GRAPH_NODE_TYPE_CONDITIONAL || type == CU_GRAPH_NODE_TYPE_MEM_ALLOC ||
                            type == CU_GRAPH_NODE_TYPE_MEM_FREE))
        return capture_fail(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    TRY(work_check_kept(&step->work));
    if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC && graph_memory_is_live(step->work.memory.block)) {
        call_explain("what the graph allocated at its last launch has not been freed");
        return CUDA_ERROR_INVALID_VALUE;
    }
    return each_body(step, stream, check_step);
}

static CUresult free_left_over(const Step *step, Stream *stream)
{
    if (step->work.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        graph_memory_set_live(step->work.memory.block, false);
    return each_body(step, stream, free_left_over);
}

/* CUDA leaves a value without a default undefined. Here it starts as 0. */
static CUresult set_conditions(const Plan *plan, Stream *stream)
{
    EACH_CONDITION (condition, &plan->conditions) {
        Work work;
        unsigned value = condition->has_initial_value ? condition->initial_value : 0;
        TRY(work_of_fill(
            &(CUDA_MEMSET_NODE_PARAMS){graph_memory_address(condition->cell), 0, value, sizeof value, 1, 1}, &work));
        TRY(work_submit(stream, &work));
    }
    for (const Step *step = plan->steps; step < plan->steps + plan->count; step++) {
        for (size_t i = 0; i < step->body_count; i++)
            TRY(set_conditions(&step->bodies[i], stream));
    }
    return CUDA_SUCCESS;
}

CUresult plan_launch(const Plan *plan, Stream *stream, bool frees_first)
{
    if (frees_first && !stream->capture)
        each_step(plan, stream, free_left_over);
    TRY(each_step(plan, stream, check_step));
    TRY(set_conditions(plan, stream));
    return run_plan(plan, stream);
}
