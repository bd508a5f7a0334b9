/* Gives each register a row of the frame, by a linear scan.
 *
 * The lanes of a warp can be at different places, and all use the same frame. They take turns only at branches and
 * waits, so a register that lives within one stretch between those may be written in all lanes. The others are "kept":
 * only the running lanes write them, so that each lane sees a machine of its own. The two kinds never share a row, nor
 * do rows of different widths, since their lanes would overlap. Taints have rows of their own, which stay zeros while
 * their steps are skipped. */
#include "codegen/cpu/bytecode/translator.h"

enum { MAX_FRAME_BYTES = 1 << 30 };

typedef void Visit(Reg reg, const Step *step, const void *context);

static void visit_operands(const Step *step, Visit *visit, const void *context)
{
    const Reg direct[] = {step->a, step->b, step->c, step->base};
    for (size_t i = 0; i < COUNT_OF(direct); i++)
        if (direct[i])
            visit(true_register(direct[i]), step, context);
    VECTOR_EACH (reg, step->operands)
        visit(true_register(*reg), step, context);
}

static void visit_results(const Step *step, Visit *visit, const void *context)
{
    if (step->d)
        visit(true_register(step->d), step, context);
    VECTOR_EACH (reg, step->results)
        visit(true_register(*reg), step, context);
}

/* ---- Needless steps ---- */

static void count_use(Reg reg, const Step *step, const void *amount)
{
    if (reg != step->d)
        reg->uses += *(const int *)amount;
}

static void drop(Step *step)
{
    step->is_dropped = true;
    visit_operands(step, count_use, &(int){-1});
}

static void drop_unused_steps(Translator *translator)
{
    for (size_t i = translator->function.steps.count; i--;) {
        Step *step = translator->function.steps.items[i];
        if (!step->is_dropped && step->code < DO_FIRST_WITH_EFFECT && !step->d->uses && !step->d->stands_for)
            drop(step);
    }
}

/* ---- Lifetimes ---- */

/* Other lanes of the warp may run before such a step is done, so its operands and results are kept. */
static bool may_wait(const Step *step)
{
    return step->code == DO_CALL || step->code == DO_CALL_INDIRECT ||
           (step->code >= DO_POLL && step->code <= DO_CLUSTER_WAIT && step->code != DO_ACTIVE_MASK);
}

static void extend_life(Reg reg, const Step *step, const void *unused)
{
    (void)unused;
    if (!reg->is_placed)
        reg->first = step->place;
    reg->is_placed = true;
    if (!step->closes_loop || reg != step->d)
        reg->last = step->place;
}

/* What is alive at the head of a loop is so until its end. Heads up to the place `after` are left out. */
static uint32_t end_of_life(const Translator *translator, const CodeBlocks *heads, uint32_t after, uint32_t last)
{
    size_t low = 0;
    for (size_t high = heads->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (heads->items[middle]->first_step <= after)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < heads->count && heads->items[low]->first_step <= last; low++)
        last = MAX(last, translator->function.blocks.items[heads->items[low]->loop_end]->last_step);
    return last;
}

static bool is_computed_here(Reg value, const Step *move)
{
    const Step *definition = value->definition;
    return definition && definition->block == move->block && definition->code < DO_STORE && !value->stands_for &&
           value->is_taint == move->d->is_taint;
}

static void merge(Reg value, Step *move)
{
    Reg phi = value->stands_for = move->d;
    phi->is_surveyed |= value->is_surveyed;
    phi->uses += value->uses;
    phi->first = MIN(phi->first, value->first);
    drop(move);
}

/* The value for a loop's next turn is computed straight into its phi, if that is no longer needed by then. If only
 * lanes that stay in the loop need it, the others may at least take the new value too. */
static void merge_into_loop(const Translator *translator, const CodeBlocks *heads, Step *move)
{
    Reg phi = move->d, value = move->a == phi ? move->b : move->a;
    uint32_t last = end_of_life(translator, heads, phi->phi_of->first_step, phi->last);
    if (is_computed_here(value, move) && last <= value->definition->place) {
        merge(value, move);
    } else if (move->c && last < move->place) {
        move->c->uses--;
        *move = (Step){DO_MOVE_32 + phi->is_wide, .d = phi, .a = value, .line = move->line, .place = move->place,
                       .block = move->block};
    }
}

static void find_lifetimes(Translator *translator)
{
    CodeBlocks heads = {0};
    VECTOR_EACH (block, translator->function.blocks)
        if ((*block)->back_edges)
            VECTOR_PUSH(translator->arena, heads, *block);
    VECTOR_EACH (parameter, translator->function.parameters)
        (*parameter)->is_placed = (*parameter)->is_kept = true;
    VECTOR_EACH (step, translator->function.steps)
        if (!(*step)->is_dropped) {
            visit_operands(*step, extend_life, NULL);
            visit_results(*step, extend_life, NULL);
        }
    VECTOR_EACH (step, translator->function.steps)
        if ((*step)->closes_loop && !(*step)->is_dropped)
            merge_into_loop(translator, &heads, *step);
        else if ((*step)->enters_phi && !(*step)->is_dropped && (*step)->a->uses == 1 &&
                 is_computed_here((*step)->a, *step))
            merge((*step)->a, *step);
    drop_unused_steps(translator);
    VECTOR_EACH (each, translator->function.registers) {
        Reg reg = true_register(*each);
        reg->last = MAX(reg->last, (*each)->last);
        if (reg->phi_of)
            reg->last = MAX(reg->last, reg->phi_of->first_step);
        if (reg->is_placed && !reg->is_preset)
            reg->last = end_of_life(translator, &heads, reg->first, reg->last);
    }
}

static void find_kept_registers(const Translator *translator)
{
    size_t count = translator->function.steps.count;
    uint32_t *stretches = ARENA_ARRAY(translator->arena, uint32_t, count), stretch = 0;
    bool *waits = ARENA_ARRAY(translator->arena, bool, count);
    for (size_t i = 0; i < count; i++) {
        const Step *step = translator->function.steps.items[i];
        waits[i] = may_wait(step);
        stretches[i] = stretch;
        stretch += waits[i] || i == step->block->last_step;
    }
    VECTOR_EACH (each, translator->function.registers) {
        Reg reg = *each;
        reg->is_kept |= reg->phi_of || stretches[reg->first] != stretches[reg->last] || waits[reg->last];
        /* Lanes that come to a loop's head join those that are there, so in a loop of one stretch there are no others.
         */
        const CodeBlock *loop = reg->phi_of;
        reg->stays_in_loop = loop && loop->back_edges && loop->loop_end == loop->order &&
                             reg->last <= loop->last_step && stretches[loop->first_step] == stretches[loop->last_step];
    }
}

/* ---- Rows ---- */

typedef VECTOR(uint32_t) Rows;

typedef struct Frame {
    const Translator *translator;
    uint32_t bytes;
    Rows free_rows[2][2][3]; /* as free_rows_for chooses */
    Reg *ending;             /* for each step, a chain of the registers whose lives end there */
} Frame;

static Rows *free_rows_for(Frame *frame, Reg reg)
{
    return &frame->free_rows[reg->is_kept][reg->is_wide][reg->is_taint ? 2 : reg->is_surveyed];
}

static void give_row(Reg reg, const Step *step, const void *context)
{
    (void)step;
    Frame *frame = (Frame *)context;
    if (reg->row)
        return;
    Rows *free_rows = free_rows_for(frame, reg);
    bool is_alone = reg->is_preset || reg->stays_in_loop;
    if (free_rows->count && !is_alone) {
        reg->row = free_rows->items[--free_rows->count];
    } else {
        reg->row = frame->bytes += reg->is_surveyed ? SURVEY_ROOM : 0;
        frame->bytes += reg->is_wide ? WIDE_ROW_BYTES : ROW_BYTES;
    }
    if (frame->bytes > MAX_FRAME_BYTES)
        codegen_fail(frame->translator->cpu->codegen, GPULINK_ERROR_LIMIT, "a warp would need over 1 GiB of registers");
    if (!is_alone) {
        reg->next_to_end = frame->ending[reg->last];
        frame->ending[reg->last] = reg;
    }
}

/* A result never shares the row of an operand, except where it was merged into a phi. */
uint32_t assign_rows(Translator *translator)
{
    VECTOR_EACH (step, translator->function.steps)
        visit_operands(*step, count_use, &(int){1});
    drop_unused_steps(translator);
    find_lifetimes(translator);
    find_kept_registers(translator);
    Frame frame = {translator, FIRST_ROW,
                   .ending = ARENA_ARRAY(translator->arena, Reg, translator->function.steps.count)};
    VECTOR_EACH (parameter, translator->function.parameters)
        give_row(*parameter, NULL, &frame);
    VECTOR_EACH (step, translator->function.steps) {
        if (!(*step)->is_dropped) {
            visit_operands(*step, give_row, &frame);
            visit_results(*step, give_row, &frame);
        }
        for (Reg reg = frame.ending[(*step)->place]; reg; reg = reg->next_to_end)
            VECTOR_PUSH(translator->arena, *free_rows_for(&frame, reg), reg->row);
    }
    for (size_t i = translator->function.prologue.count; i--;)
        if (translator->function.prologue.items[i]->d->row)
            visit_operands(translator->function.prologue.items[i], give_row, &frame);
    return frame.bytes;
}
