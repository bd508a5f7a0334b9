/* What the matrix instructions share. */
#ifndef GPULINK_CODEGEN_LOWER_MATRIX_H
#define GPULINK_CODEGEN_LOWER_MATRIX_H

#include "codegen/lower/lower.h"
#include "codegen/lower/tile.h"
#include "target/abi/cpu_warp_routines.h"

/* ---- Modifiers and operands ---- */

typedef struct MatrixShape {
    unsigned m, n, k; /* k is 0 for .m8n8 */
} MatrixShape;

/* Also takes .sync and .aligned. */
MatrixShape take_shape(Lowering *lowering);

/* Whether .col comes next, rather than .row. */
bool take_column_major(Lowering *lowering);

/* Takes .sp in either spelling. */
bool take_sparse(Lowering *lowering);

/* The tile for factors of these types and depth `k`, with the modifiers that change how it sums. */
Tile take_tile(Lowering *lowering, Type a_type, Type b_type, unsigned rows, unsigned k);

/* A lane's sums, from number `first` on, in an operand of that type. Halves come in pairs, and are summed as floats. */
void read_sums(Lowering *lowering, unsigned index, Type type, unsigned first, unsigned count, Value *sums);
void write_sums(Lowering *lowering, Type type, unsigned first, unsigned count, const Value *sums);

/* ---- Operations of a whole warp ---- */

/* Adds the product to operands->sums. */
void tile_multiply(Lowering *lowering, const Tile *tile, TileOperands *operands);

/* Spreads an A that has half of the tile's steps over all of them, as the metadata of mma.sp says. */
void tile_expand_sparse(const Ir *ir, const Tile *tile, TileOperands *operands, Value metadata, Value selector);

/* ldmatrix, from offsets in shared memory. */
void load_matrices(Lowering *lowering, Value offset, unsigned count, bool transposes, Value *registers);

/* The shapes of ldmatrix and stmatrix whose elements are bytes. */
void transfer_byte_matrices(Lowering *lowering, Value offset);

/* An operation that is long enough to be built once for the module, as a function. */
typedef struct WarpFunction {
    const char *name;
    WarpRoutine routine; /* that the SIMD path may call in its place, or WARP_ROUTINE_COUNT */
    void (*build)(Lowering *lowering, const void *context, const Value *arguments, Value *results);
    const void *context;
    LLVMTypeRef result_type;
    unsigned result_count;
} WarpFunction;

enum { WARP_FUNCTION_MAX_ARGUMENTS = 1 + TILE_MAX_SUMS + 3 * TILE_MAX_STEPS, WARP_FUNCTION_MAX_RESULTS = 8 };

void call_warp_function(Lowering *lowering, const WarpFunction *function, Value *arguments, unsigned count,
                        Value *results);

static inline bool has_warp_routines(const Lowering *lowering)
{
    return lowering->machine->native && lowering->machine->native->has_warp_routines;
}

/* A loop whose count goes from 0 to below `limit`, and which carries values round. */
typedef struct CountedLoop {
    LLVMBasicBlockRef head;
    Value count, carried[WARP_FUNCTION_MAX_RESULTS];
    unsigned carried_count;
} CountedLoop;

/* Between these, `values` is read and updated by the body. */
CountedLoop counted_loop_begin(const Ir *ir, Value *values, unsigned count);
void counted_loop_end(const Ir *ir, const CountedLoop *loop, Value *values, unsigned limit);

#endif
