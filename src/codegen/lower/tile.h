/* The product that mma, wmma and wgmma are all made of: D = A * B + C over one warp, with 8 columns and 8 or 16 rows.
 *
 * A register of all lanes holds eight rows of four words: a lane's row is its number over 4, and its word the rest. A
 * word is 32 bits of elements, or one double. Each step takes one register of B, whose rows are B's columns, and one of
 * A for each eight rows. Of each eight rows of C and D, a lane has two neighbouring sums. */
#ifndef GPULINK_CODEGEN_LOWER_TILE_H
#define GPULINK_CODEGEN_LOWER_TILE_H

#include "codegen/lower/real.h"

enum { TILE_MAX_STEPS = 4, TILE_MAX_SUMS = 4, TILE_ROWS = 8, TILE_WORDS = 4 };

typedef struct Tile {
    Type a_type, b_type;
    unsigned halves; /* of eight rows */
    unsigned steps;
    Rounding rounding; /* of doubles */
    bool saturates;    /* integers */
    bool xors;         /* single bits, whose product is otherwise their and */
} Tile;

/* Everything is an i32, or an i64 in a tile of doubles. Sums are the bits of floats, doubles or integers. */
typedef struct TileOperands {
    Value a[TILE_MAX_STEPS][2], b[TILE_MAX_STEPS];
    Value sums[TILE_MAX_SUMS];
} TileOperands;

static inline Type tile_word_type(const Tile *tile)
{
    return tile->a_type == TYPE_F64 ? TYPE_B64 : TYPE_B32;
}

/* Where the current thread is within a register. */
typedef struct LanePlace {
    Value lane, row, word;
} LanePlace;

static inline LanePlace tile_lane_place(const Ir *ir)
{
    Value lane = placeholder_special(ir, SPECIAL_LANE);
    return (LanePlace){lane, ir_lshr_by(ir, lane, 2), ir_and_by(ir, lane, 3)};
}

/* Another lane's i32 or i64. Matrix instructions need the whole warp. */
Value tile_shuffle(const Ir *ir, Value value, Value lane);

/* That word of that row of a register. */
static inline Value tile_word(const Ir *ir, Value value, Value row, Value word)
{
    return tile_shuffle(ir, value, ir_add(ir, ir_shl_by(ir, row, 2), word));
}

static inline void tile_sync(const Ir *ir)
{
    placeholder_call(ir, PLACEHOLDER_WARP_SYNC, VALUES(ir_i32(ir, -1)));
}

#endif
