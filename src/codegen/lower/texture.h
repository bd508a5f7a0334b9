/* Textures and surfaces in plain arithmetic, loads and stores. All that is known only at run time comes from a
 * descriptor (target/abi/texture.h). Its fields are nearly always the same for all threads, so a branch on one is
 * cheap, and the code branches round whatever a texture does not use.
 *
 *     texture.c               tex, tld4, txq, suq and istypep
 *     texture_sampler.c       the function that a tex or tld4 calls: levels, footprints and weights
 *     texture_coordinates.c   from coordinates to texels, and from gradients to a level
 *     texture_texels.c        loads, formats and the filter's arithmetic
 *     texture_surface.c       suld, sust and sured
 *     texture_references.c    .texref, .samplerref and .surfref variables
 *
 * Where the manual is silent, the arithmetic is what recordings of NVIDIA's hardware showed. */
#ifndef GPULINK_CODEGEN_LOWER_TEXTURE_H
#define GPULINK_CODEGEN_LOWER_TEXTURE_H

#include "codegen/lower/bits.h"
#include "codegen/lower/lower.h"
#include "codegen/lower/real.h"
#include "target/abi/texture.h"

enum { CHANNEL_COUNT = 4, FOOTPRINT = 4 /* the texels of a 2 by 2 square, x first */ };

/* ---- Descriptors ---- */

typedef struct Texture {
    const Ir *ir;
    Value descriptor, sampler; /* pointers, the same unless the instruction names a sampler */
    bool loads_whole_words;    /* also those that a narrow texel shares with its neighbours */
} Texture;

/* From handles, of which `sampler` may be NULL. */
Texture texture_open(Lowering *lowering, Value handle, Value sampler);

/* An i64 from a register, a reference or a parameter that holds one. */
Value texture_handle(Lowering *lowering, const Operand *operand);

Value descriptor_load(const Ir *ir, Value pointer, size_t offset, LLVMTypeRef type);

/* Each gives an i32, but for the tests. */
#define DESCRIPTOR_FIELD(texture, pointer, field)                                                                      \
    descriptor_load((texture)->ir, (texture)->pointer, offsetof(TextureDescriptor, field), (texture)->ir->i32)
#define TEXTURE_FIELD(texture, field) DESCRIPTOR_FIELD(texture, descriptor, field)
#define SAMPLER_FIELD(texture, field) DESCRIPTOR_FIELD(texture, sampler, field)
#define TEXTURE_TEST(texture, field) ir_compare_with((texture)->ir, LLVMIntNE, TEXTURE_FIELD(texture, field), 0)
#define SAMPLER_TEST(texture, field) ir_compare_with((texture)->ir, LLVMIntNE, SAMPLER_FIELD(texture, field), 0)

/* ---- Instructions ---- */

typedef enum GeometryKind { GEOMETRY_PLAIN, GEOMETRY_CUBE, GEOMETRY_MULTISAMPLE } GeometryKind;

typedef struct Geometry {
    GeometryKind kind;
    unsigned coordinate_count; /* without the layer; 3 for a cube */
    bool is_layered;
} Geometry;

Geometry take_geometry(Lowering *lowering);

/* What stands in the brackets of an instruction. */
typedef struct TexelAddress {
    Value handle, sampler; /* the second may be NULL */
    Value layer;           /* NULL without layers */
    Value coordinates[3];  /* of the given type */
} TexelAddress;

TexelAddress read_texel_address(Lowering *lowering, unsigned index, Geometry geometry, Type type);

/* ---- The sampler ---- */

/* A value that the instruction lacks is NULL. */
typedef struct Lookup {
    Geometry geometry;
    bool has_integer_coordinates; /* then the level is an integer too */
    bool gathers;
    unsigned channels; /* a bit for each that is wanted; tld4 wants one */
    TexelAddress address;
    Value offsets[3];
    Value level;
    Value gradients[2][3];
} Lookup;

/* Gives the bits of four results, as i32s. */
void texture_look_up(Lowering *lowering, const Lookup *lookup, Value *results);

/* ---- Coordinates ---- */

/* The two texels between which a coordinate falls. Without filtering, the first is the one that it lies in. */
typedef struct Axis {
    Value indices[2];   /* always within the texture */
    Value is_border[2]; /* then the border colour stands in */
    Value fraction;     /* the second's share */
    Value position;     /* of the first texel and the fraction together, before the address mode is applied */
} Axis;

typedef struct AxisInput {
    unsigned index;
    Value coordinate, level, size, is_linear;
    Value offset;     /* in texels, or NULL */
    bool is_centered; /* the coordinate is normalized, and 0 is the middle */
    bool is_of_volume;
} AxisInput;

Axis texture_axis(const Texture *texture, AxisInput input);

typedef struct CubePoint {
    Value face;
    Value s, t;  /* on that face */
    Value major; /* the distance of the face, which is the largest of the three magnitudes */
} CubePoint;

CubePoint cube_point(const Ir *ir, const Value *direction);

/* Moves a texel that is one step past one edge of its face to the next face. `texel` is x, y and the face. */
void cube_cross_edge(const Ir *ir, Value size, Value *texel);

/* The level of detail that gradients ask for, before the bias. */
Value texture_gradient_level(const Texture *texture, const Lookup *lookup);

/* ---- Texels ---- */

/* Where a level lies. */
typedef struct Layout {
    Value address, row_bytes, slice_bytes;
} Layout;

Layout texture_layout(const Texture *texture, Value level);

/* The address of a row, as an i64. `slice` may be NULL. */
Value layout_row(const Ir *ir, Layout layout, Value row, Value slice);

/* Reads the channels of up to four texels, in rising order of channel. */
typedef struct TexelReader {
    const Texture *texture;
    unsigned count;
    Value addresses[FOOTPRINT], is_border[FOOTPRINT];
    Value words[FOOTPRINT], offset; /* variables: the word of each texel that was loaded last, and its place */
} TexelReader;

/* Call it once the fields above `words` are set. */
void texels_open(TexelReader *reader);

/* What is built until ir_continue_in(ir, the result) runs only if the texture has the channel, and may use `raw`. */
LLVMBasicBlockRef texels_if_channel(TexelReader *reader, unsigned channel, Value *raw);

/* Turns raw values into the bits that an instruction gets: one for tex, or a footprint for tld4. */
void texels_decode(const Texture *texture, unsigned channel, Value *values, unsigned count);

/* The weighted sum of a channel over one or more footprints, in variables. */
typedef struct Filter {
    unsigned channel;
    Value whole_sum, real_sum, exponent;
} Filter;

/* A texel is touched if it would have weight without rounding. An infinity or a NaN then shows in the result. */
typedef struct Weight {
    Value share; /* of 256 */
    Value is_touched;
} Weight;

Filter filter_open(const Ir *ir, unsigned channel);
void filter_add(const Texture *texture, Filter filter, const Value *raw, const Weight *weights, Value is_first);
Value filter_result(const Texture *texture, Filter filter);

/* ---- References ---- */

static inline bool is_texture_reference(const Symbol *symbol)
{
    return symbol->kind == SYMBOL_VARIABLE && type_info[symbol->variable->type].kind == CLASS_OPAQUE;
}

/* A reference is a descriptor in global memory. These give the variable that stands for it, and its exported name. */
Variable texture_reference_variable(Lowering *lowering, const Symbol *symbol);
const char *texture_reference_name(Lowering *lowering, const Symbol *symbol);

/* ---- Short forms ---- */

static inline Value variable_get(const Ir *ir, Value variable)
{
    return LLVMBuildLoad2(ir->builder, LLVMGetAllocatedType(variable), variable, "");
}

static inline void variable_set(const Ir *ir, Value variable, Value value)
{
    LLVMBuildStore(ir->builder, value, variable);
}

static inline Value variable_from(const Ir *ir, Value value)
{
    Value variable = ir_variable(ir, LLVMTypeOf(value));
    variable_set(ir, variable, value);
    return variable;
}

/* Takes what ir_if gave. What is built until ir_continue_in(ir, the result) runs only if the condition failed. */
static inline LLVMBasicBlockRef otherwise(const Ir *ir, LLVMBasicBlockRef skipped)
{
    LLVMBasicBlockRef after = ir_block(ir);
    LLVMMoveBasicBlockAfter(after, skipped);
    LLVMBuildBr(ir->builder, after);
    LLVMPositionBuilderAtEnd(ir->builder, skipped);
    return after;
}

static inline Value equals(const Ir *ir, Value value, int64_t number)
{
    return ir_compare_with(ir, LLVMIntEQ, value, number);
}

/* To the indices from 0 to size - 1. */
static inline Value clamp_index(const Ir *ir, Value index, Value size)
{
    return bits_max(ir, bits_min(ir, index, ir_sub_by(ir, size, 1), true), ir_i32(ir, 0), true);
}

static inline Value real_from_integer(const Ir *ir, Value integer, LLVMTypeRef type)
{
    return LLVMBuildSIToFP(ir->builder, integer, type, "");
}

/* Toward zero. The value must fit. */
static inline Value real_to_i32(const Ir *ir, Value real)
{
    return LLVMBuildFPToSI(ir->builder, real, ir->i32, "");
}

static inline Value real_floor(const Ir *ir, Value x)
{
    return ir_intrinsic(ir, "llvm.floor", VALUES(x));
}

/* The float 2^exponent, which must be a normal number. */
static inline Value real_power_of_two(const Ir *ir, Value exponent)
{
    return ir_bitcast(ir, ir_shl_by(ir, ir_add_by(ir, exponent, 127), 23), ir->f32);
}

/* Clamps a float's magnitude. A NaN or a subnormal gives 0. */
static inline Value real_tame(const Ir *ir, Value x, double bound)
{
    Value magnitude = real_abs(ir, x);
    Value bounded = ir_select(ir, real_compare_with(ir, LLVMRealOLT, magnitude, bound), x,
                              real_with_sign(ir, real_like(x, bound), x));
    return ir_select(ir, real_compare_with(ir, LLVMRealOGE, magnitude, 0x1p-126), bounded, real_like(x, 0));
}

#endif
