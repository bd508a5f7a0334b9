/* Puts a function's steps into their final order.
 *
 * A register that holds addresses is surveyed right after it is written, so a loop that only adds offsets to it never
 * looks at its lanes again. Accesses of words that differ only in their offsets come together, to share the work of one
 * operation. Steps on taints are held back until something needs them, so that one operation can skip
 * many. */
#include "codegen/cpu/bytecode/translator.h"

typedef VECTOR(Step *) Steps;

typedef struct Schedule {
    Translator *translator;
    Steps held;
    bool held_read_phis; /* other than taints */
} Schedule;

/* ---- Accesses that come together ---- */

static bool is_plain_word_access(const Step *step)
{
    return step->is_plain && (step->code - DO_LOAD) % 4 == 2;
}

static bool can_follow(const Step *step, const Step *leader)
{
    unsigned misalignment = step->detail & ACCESS_MISALIGNMENT, differences = step->detail ^ leader->detail;
    return step->code == leader->code && step->a == leader->a && step->base == leader->base &&
           differences % ACCESS_FOLLOWER_UNIT <= ACCESS_MISALIGNMENT &&
           leader->detail / ACCESS_FOLLOWER_UNIT < ACCESS_MAX_FOLLOWERS &&
           !(misalignment & (~(unsigned)leader->detail | (step->number_c - leader->number_c)));
}

static void follow(Step *step, Step *leader)
{
    leader->detail += ACCESS_FOLLOWER_UNIT;
    while (leader->follower)
        leader = leader->follower;
    leader->follower = step;
    step->is_follower = true;
}

/* A load moves up past other plain loads and arithmetic. A store follows only one that is right before it. */
static void find_followers(Step **steps, uint32_t count)
{
    enum { MAX_LEADERS = 4 };
    Step *leaders[MAX_LEADERS];
    unsigned leader_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        Step *step = steps[i];
        bool is_store = step->code >= DO_STORE, follows_store = leader_count && leaders[0]->code >= DO_STORE;
        unsigned found = is_plain_word_access(step) ? 0 : leader_count;
        while (found < leader_count && !can_follow(step, leaders[found]))
            found++;
        if (found < leader_count) {
            follow(step, leaders[found]);
            continue;
        }
        if (is_store || follows_store || (step->code >= DO_LOAD && !step->is_plain))
            leader_count = 0;
        if (is_plain_word_access(step)) {
            leader_count %= MAX_LEADERS;
            leaders[leader_count++] = step;
        }
    }
}

/* ---- The order ---- */

static void place(Translator *translator, Step *step)
{
    step->place = (uint32_t)translator->function.steps.count;
    VECTOR_PUSH(translator->arena, translator->function.steps, step);
}

static void survey(Translator *translator, Reg reg)
{
    if (reg->is_surveyed)
        add_step(translator, (Step){DO_SURVEY_32 + reg->is_wide, .a = reg,
                                    .number_c = reg->is_offset ? SURVEY_OFFSET_LIMIT : SURVEY_INDEX_LIMIT});
}

static void release_held(Schedule *schedule)
{
    if (!schedule->held.count)
        return;
    add_step(schedule->translator,
             (Step){DO_SKIP_TAINTS, .last_skipped = schedule->held.items[schedule->held.count - 1]});
    VECTOR_EACH (step, schedule->held)
        place(schedule->translator, *step);
    schedule->held.count = 0;
    schedule->held_read_phis = false;
}

static bool is_computed_taint(Reg reg)
{
    return reg && reg->is_taint && (reg->definition || reg->phi_of);
}

static bool needs_held(const Schedule *schedule, const Step *step)
{
    bool needs = is_computed_taint(step->b) || (step->d && step->d->phi_of && schedule->held_read_phis);
    VECTOR_EACH (reg, step->operands)
        needs |= is_computed_taint(*reg);
    return needs;
}

static void hold(Schedule *schedule, Step *step)
{
    const Reg operands[] = {step->a, step->b, step->c};
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        schedule->held_read_phis |= operands[i] && operands[i]->phi_of && !operands[i]->is_taint;
    VECTOR_PUSH(schedule->translator->arena, schedule->held, step);
}

/* This comes last, since the translator looks for shifts by their first form. */
static void take_shift_as_number(Step *step)
{
    if ((step->code != DO_SHL_32 && step->code != DO_LSHR_32 && step->code != DO_ASHR_32) || !is_constant(step->b))
        return;
    step->code = step->code == DO_SHL_32 ? DO_SHL_BY_32 : step->code == DO_LSHR_32 ? DO_LSHR_BY_32 : DO_ASHR_BY_32;
    step->number_b = step->b->preset.value % 32;
    step->b = NULL;
}

static void schedule_step(Schedule *schedule, Step *step, bool ends_block)
{
    Translator *translator = schedule->translator;
    bool reports_taint = step->code == DO_HOOK && step->number_b == HOOK_USE;
    translator->function.line = step->line;
    if (reports_taint || (step->d && step->d->is_taint)) {
        hold(schedule, step);
        if (reports_taint) /* before the access that may fault on it */
            release_held(schedule);
        return;
    }
    if (ends_block || needs_held(schedule, step))
        release_held(schedule);
    take_shift_as_number(step);
    for (Step *member = step; member; member = member->follower)
        place(translator, member);
    for (const Step *member = step; member; member = member->follower)
        if (member->d && !member->d->phi_of)
            survey(translator, member->d);
    VECTOR_EACH (reg, step->results)
        survey(translator, *reg);
}

void schedule_steps(Translator *translator)
{
    Step **given = translator->function.steps.items;
    Schedule schedule = {translator};
    memset(&translator->function.steps, 0, sizeof translator->function.steps);
    VECTOR_EACH (each, translator->function.blocks) {
        CodeBlock *block = translator->function.block = *each;
        uint32_t first = block->first_step, last = block->last_step;
        block->first_step = (uint32_t)translator->function.steps.count;
        translator->function.line = given[first]->line;
        Regs inputs = block->order ? block->phis : translator->function.parameters;
        VECTOR_EACH (reg, inputs)
            survey(translator, *reg);
        find_followers(given + first, last - first);
        for (uint32_t i = first; i <= last; i++)
            if (!given[i]->is_follower)
                schedule_step(&schedule, given[i], i == last);
        block->last_step = (uint32_t)translator->function.steps.count - 1;
    }
}
