/* Which instruction wrote each source of another, as far as a look at each straight run of PTX tells. It decides which
 * products are fused into sums, and lets instructions take short cuts for sources that are constant or bounded. */
#ifndef GPULINK_CODEGEN_LOWER_FLOW_H
#define GPULINK_CODEGEN_LOWER_FLOW_H

#include "codegen/lower/lower.h"

/* Call it before the function's instructions are lowered. */
void flow_analyse(Lowering *lowering, const Function *function);

bool instruction_has_modifier(const Instruction *instruction, const char *modifier);

/* Other modifiers may follow it, as in add.f32.ftz. TYPE_NONE if it names no type. */
Type instruction_last_type(const Instruction *instruction);

/* What wrote source 1, 2 or 3 of the current instruction, looking through copies; or NULL if that is not certain. */
const Instruction *flow_writer(const Lowering *lowering, unsigned index);

/* Whether it is a literal f32 of at least 2^-70 in size, or a register that only ever gets such literals. */
bool flow_is_sizeable(const Lowering *lowering, const Operand *operand);

/* False for a sink, and for a register that nothing in the function reads. */
bool flow_is_read(const Lowering *lowering, const Operand *operand);

/* read_source, but a register that must hold a literal gives that constant. */
Value flow_read_source(Lowering *lowering, unsigned index, Type type);

/* A product that the current add or sub takes in unrounded. */
typedef struct FusedProduct {
    unsigned index; /* of the source that it stands for */
    bool negated;
    Value factors[2];
} FusedProduct;

/* Keeps the factors of the current mul for the sums that may fuse it. */
void flow_keep_factors(Lowering *lowering, Value a, Value b);
bool flow_fused_product(const Lowering *lowering, FusedProduct *product);

#endif
