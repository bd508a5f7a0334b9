/* PTX's types: those that variables have, and those that only instructions name. */
#ifndef GPULINK_PTX_TYPES_H
#define GPULINK_PTX_TYPES_H

#include "base/common.h"

typedef enum TypeClass {
    CLASS_NONE,
    CLASS_PREDICATE,
    CLASS_BITS,
    CLASS_UNSIGNED,
    CLASS_SIGNED,
    CLASS_FLOAT,
    CLASS_OPAQUE
} TypeClass;

/* X(ID, spelling, class, bits in all, lanes, the type of a lane) */
#define PTX_TYPES(X)                                                                                                   \
    X(NONE, "", NONE, 0, 0, NONE)                                                                                      \
    X(PRED, "pred", PREDICATE, 1, 1, PRED)                                                                             \
    X(B1, "b1", BITS, 1, 1, B1)                                                                                        \
    X(B8, "b8", BITS, 8, 1, B8)                                                                                        \
    X(B16, "b16", BITS, 16, 1, B16)                                                                                    \
    X(B32, "b32", BITS, 32, 1, B32)                                                                                    \
    X(B64, "b64", BITS, 64, 1, B64)                                                                                    \
    X(B128, "b128", BITS, 128, 1, B128)                                                                                \
    X(U2, "u2", UNSIGNED, 2, 1, U2)                                                                                    \
    X(U4, "u4", UNSIGNED, 4, 1, U4)                                                                                    \
    X(U8, "u8", UNSIGNED, 8, 1, U8)                                                                                    \
    X(U16, "u16", UNSIGNED, 16, 1, U16)                                                                                \
    X(U32, "u32", UNSIGNED, 32, 1, U32)                                                                                \
    X(U64, "u64", UNSIGNED, 64, 1, U64)                                                                                \
    X(U16X2, "u16x2", UNSIGNED, 32, 2, U16)                                                                            \
    X(S2, "s2", SIGNED, 2, 1, S2)                                                                                      \
    X(S4, "s4", SIGNED, 4, 1, S4)                                                                                      \
    X(S8, "s8", SIGNED, 8, 1, S8)                                                                                      \
    X(S16, "s16", SIGNED, 16, 1, S16)                                                                                  \
    X(S32, "s32", SIGNED, 32, 1, S32)                                                                                  \
    X(S64, "s64", SIGNED, 64, 1, S64)                                                                                  \
    X(S16X2, "s16x2", SIGNED, 32, 2, S16)                                                                              \
    X(F16, "f16", FLOAT, 16, 1, F16)                                                                                   \
    X(F16X2, "f16x2", FLOAT, 32, 2, F16)                                                                               \
    X(BF16, "bf16", FLOAT, 16, 1, BF16)                                                                                \
    X(BF16X2, "bf16x2", FLOAT, 32, 2, BF16)                                                                            \
    X(TF32, "tf32", FLOAT, 32, 1, TF32)                                                                                \
    X(F32, "f32", FLOAT, 32, 1, F32)                                                                                   \
    X(F32X2, "f32x2", FLOAT, 64, 2, F32)                                                                               \
    X(F64, "f64", FLOAT, 64, 1, F64)                                                                                   \
    X(E4M3, "e4m3", FLOAT, 8, 1, E4M3)                                                                                 \
    X(E4M3X2, "e4m3x2", FLOAT, 16, 2, E4M3)                                                                            \
    X(E5M2, "e5m2", FLOAT, 8, 1, E5M2)                                                                                 \
    X(E5M2X2, "e5m2x2", FLOAT, 16, 2, E5M2)                                                                            \
    X(TEXREF, "texref", OPAQUE, 64, 1, TEXREF)                                                                         \
    X(SAMPLERREF, "samplerref", OPAQUE, 64, 1, SAMPLERREF)                                                             \
    X(SURFREF, "surfref", OPAQUE, 64, 1, SURFREF)

#define X(id, ...) TYPE_##id,
typedef enum Type { PTX_TYPES(X) TYPE_COUNT } Type;
#undef X

typedef struct TypeInfo {
    const char *name;
    TypeClass kind;
    uint8_t bits, lanes;
    Type lane;
} TypeInfo;

extern const TypeInfo type_info[TYPE_COUNT];

/* The name has no dot. TYPE_NONE for a word that is no type. */
Type type_named(const char *name, size_t length);

static inline unsigned type_bits(Type type)
{
    return type_info[type].bits;
}

static inline bool type_is_signed(Type type)
{
    return type_info[type].kind == CLASS_SIGNED;
}

static inline bool type_is_float(Type type)
{
    return type_info[type].kind == CLASS_FLOAT;
}

#endif
