/* The vector ALU. vector.c widens each source to 64-bit integers or to doubles, applies every kind of
   modifier and narrows the result, so one function here serves an operation in all its types and encodings. */
#ifndef AMDSIM_VECTOR_H
#define AMDSIM_VECTOR_H

#include "wave.h"

typedef union Value {
    uint64_t bits; /* an integer, extended as its type says */
    double real;
} Value;

struct Lanes {
    const Wave *wave;
    const Instruction *instruction;
    unsigned count;
    Type type; /* of the first source */
    uint64_t written;
    Value sources[4][MAX_LANES];
    Value results[2][MAX_LANES];
};

typedef struct VectorOperation {
    const char *names, *signature;
    ComputeLanes *compute;
    unsigned variant;
} VectorOperation;

/* A variant: in f32, the operation knows no denormals whatever the mode. */
enum { VECTOR_NO_DENORMALS = 1 << 8 };

/* Each ends with a row without names. The last has the other instructions with a float type in their name. */
extern const VectorOperation extreme_operations[], integer_operations[], float_operations[];

void vector_execute(Wave *wave, const Instruction *instruction);
void vector_compare(Lanes *lanes);
void vector_classify(Lanes *lanes);
void vector_fma_f32(Lanes *lanes);

/* Defines an operation by its result in one lane, from that lane's sources a, b and c. */
#define LANE_OPERATION(name, Source, source_field, result_field, expression)                                           \
    static void name(Lanes *lanes)                                                                                     \
    {                                                                                                                  \
        const Type type = lanes->type;                                                                                 \
        const unsigned bits = type_bits(type), variant = lanes->instruction->variant, count = lanes->count;            \
        for (unsigned lane = 0; lane < count; lane++) {                                                                \
            const Source a = lanes->sources[0][lane].source_field, b = lanes->sources[1][lane].source_field,           \
                         c = lanes->sources[2][lane].source_field;                                                     \
            (void)a, (void)b, (void)c, (void)bits, (void)variant;                                                      \
            lanes->results[0][lane].result_field = (expression);                                                       \
        }                                                                                                              \
    }

/* The nearest value that a type of at most 32 bits can hold. */
static inline uint64_t saturate(int64_t value, Type type)
{
    int64_t most = (int64_t)low_bits(type_bits(type) - type_is_signed(type)),
            least = type_is_signed(type) ? -most - 1 : 0;
    return (uint64_t)(value < least ? least : value > most ? most : value);
}

#endif
