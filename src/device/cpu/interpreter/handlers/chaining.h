/* Reading a row back takes longer than most operations. So where the host allows, a handler that computes words also
 * hands them to the next as arguments, and CHAINED_ROW gives them to one whose manner says that it chains. */
#ifndef GPULINK_DEVICE_CPU_INTERPRETER_HANDLERS_CHAINING_H
#define GPULINK_DEVICE_CPU_INTERPRETER_HANDLERS_CHAINING_H

#include "device/cpu/interpreter/handlers/clones.h"

/* A row of 32-bit words that the compiler keeps in registers. */
typedef struct LooseRow {
    Words vectors[VECTORS];
} LooseRow;

ALWAYS_INLINE LooseRow read_row(const void *row)
{
    LooseRow loose;
    EACH_VECTOR (i, VECTORS)
        loose.vectors[i] = ((const Words *)row)[i];
    return loose;
}

#ifdef HOST_PASSES_ROWS
#define PASSES_ROWS 1
#else
#define PASSES_ROWS 0
#endif

#if PASSES_ROWS && CLONE == 512
#define ROW_PARAMETERS , Words first, Words second
#define ROW_ARGUMENTS(row) , (row).vectors[0], (row).vectors[1]
#define CHAINED_ROW(offset) ((LooseRow){{first, second}})
#elif PASSES_ROWS
#define ROW_PARAMETERS , Words first, Words second, Words third, Words fourth
#define ROW_ARGUMENTS(row) , (row).vectors[0], (row).vectors[1], (row).vectors[2], (row).vectors[3]
#define CHAINED_ROW(offset) ((LooseRow){{first, second, third, fourth}})
#else
#define ROW_PARAMETERS
#define ROW_ARGUMENTS(row)
#define CHAINED_ROW(offset) read_row(frame + (offset))
#endif

#define CHAINED_HANDLER(name) const Op *name(HANDLER_PARAMETERS ROW_PARAMETERS)
typedef CHAINED_HANDLER(ChainedHandler);
#define AS(Type, function) ((Type *)(void (*)(void))(function))

/* Ends a handler that has written its result. */
ALWAYS_INLINE const Op *pass_row(const Op *op, uint8_t *frame, InterpretedWarp *warp, const Dispatch *next,
                                 __attribute__((unused)) LooseRow row)
{
    op++;
    return AS(ChainedHandler, next->handlers[op->manner << 8 | op->code])(op, frame, frame + op->d, warp,
                                                                          next ROW_ARGUMENTS(row));
}

/* Ends a handler that has yet to write its result, as the manner says: 0, KEEPS_WORDS or ONLY_CHAINS. */
ALWAYS_INLINE const Op *give_row(const Op *op, uint8_t *frame, void *result, InterpretedWarp *warp,
                                 const Dispatch *next, LooseRow row, OpManner manner)
{
    const Words *running = (const Words *)warp->running_words;
    EACH_VECTOR (i, VECTORS) {
        if (manner == KEEPS_WORDS)
            row.vectors[i] = (row.vectors[i] & running[i]) | (RESULT(Words)[i] & ~running[i]);
        if (manner != ONLY_CHAINS || !PASSES_ROWS)
            RESULT(Words)[i] = row.vectors[i];
    }
    return pass_row(op, frame, warp, next, row);
}
#define GIVE_ROW(row, manner) give_row(op, frame, result, warp, next, row, manner)

#endif
