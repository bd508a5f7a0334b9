/* Finds the pattern of a row of addresses, for the accesses and the checker. */
#include "device/cpu/interpreter/handlers/chaining.h"

typedef uint64_t FourWideWords __attribute__((vector_size(sizeof(EightWords)), may_alias));

/* Of values that go up by the step within each eight. */
#define RUN_OF(values, step)                                                                                           \
    ((values)[8] - (values)[0] != 8 * (step) || (values)[24] - (values)[16] != 8 * (step) ? 8                          \
     : (values)[16] - (values)[0] != 16 * (step)                                          ? 16                         \
                                                                                          : 32)

static __attribute__((noinline)) HANDLER(survey_eights)
{
    const uint32_t *words = ROW(uint32_t, op->a), step = words[1] - words[0];
    EightWords steps = (EightWords){0, 1, 2, 3, 4, 5, 6, 7} * step, strays = {0}, bits = {0};
    EACH_VECTOR (i, EIGHTS) {
        strays |= (ROW(EightWords, op->a)[i] - steps) ^ words[8 * i];
        bits |= ROW(EightWords, op->a)[i];
    }
    strays |= bits & -op->c;
    bool has_runs = words_are_zero(&strays) && step < SURVEY_STEP_LIMIT;
    *survey_of(words) = (Survey){step, has_runs ? RUN_OF(words, step) : 1};
    return GO_TO(op + 1);
}

/* Mostly the lanes count up by one, which takes least to see. */
ALWAYS_INLINE const Op *survey_row(HANDLER_PARAMETERS, LooseRow row)
{
    Words strays = {0}, lanes;
    EACH_VECTOR (i, VECTORS) {
        for (unsigned lane = 0; lane < VECTOR_LANES; lane++)
            lanes[lane] = i * VECTOR_LANES + lane;
        strays |= (lanes + row.vectors[0][0]) ^ row.vectors[i];
    }
    EightWords all = {0};
    EACH_VECTOR (i, VECTOR_LANES / 8)
        all |= ((const EightWords *)&strays)[i];
    if (!words_are_zero(&all) || row.vectors[0][0] > op->c - CPU_WARP_LANES)
        return survey_eights(op, frame, result, warp, next);
    *survey_of(frame + op->a) = (Survey){1, CPU_WARP_LANES};
    return GO_TO(op + 1);
}

static HANDLER(survey_words)
{
    return survey_row(op, frame, result, warp, next, read_row(frame + op->a));
}

static CHAINED_HANDLER(survey_words_chaining_a)
{
    return survey_row(op, frame, result, warp, next, CHAINED_ROW(op->a));
}

static HANDLER(survey_wide_words)
{
    const uint64_t *words = ROW(uint64_t, op->a), step = words[1] - words[0];
    FourWideWords steps = {0, step, 2 * step, 3 * step}, strays = {0};
    EACH_VECTOR (i, EIGHTS) {
        const FourWideWords *halves = ROW(FourWideWords, op->a) + (size_t)2 * i;
        strays |= ((halves[0] - steps) ^ words[8 * i]) | ((halves[1] - (steps + 4 * step)) ^ words[8 * i]);
    }
    bool has_runs = words_are_zero((const EightWords *)&strays) && step < SURVEY_STEP_LIMIT;
    *survey_of(words) = (Survey){(uint32_t)step, has_runs ? RUN_OF(words, step) : 1};
    return GO_TO(op + 1);
}

void CLONED(install_surveys)(HandlerTable *table)
{
    table->handlers[DO_SURVEY_32] = survey_words;
    table->variants[CHAINS_A][DO_SURVEY_32] = AS(Handler, survey_words_chaining_a);
    table->handlers[DO_SURVEY_64] = survey_wide_words;
}
