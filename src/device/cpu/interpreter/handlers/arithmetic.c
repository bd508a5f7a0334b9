/* The operations that compute a row from other rows. Each is one expression in a, b and c, for one lane. */
#include "device/cpu/interpreter/handlers/chaining.h"

#include <math.h>

#define COMPUTE(into, a_row, b_row, c_row, Result, A, B, C, expression)                                                \
    __attribute__((unused)) uint32_t number = op->b;                                                                   \
    ALL_LANES (lane) {                                                                                                 \
        __attribute__((unused)) A a = ((const A *)(a_row))[lane];                                                      \
        __attribute__((unused)) B b = ((const B *)(b_row))[lane];                                                      \
        __attribute__((unused)) C c = ((const C *)(c_row))[lane];                                                      \
        ((Result *)(into))[lane] = (Result)(expression);                                                               \
    }

// clang-format off
#define IN_MEMORY(name, Result, ...)                                                                                   \
    static HANDLER(name)                                                                                               \
    {                                                                                                                  \
        COMPUTE(RESULT(Words), ROW(Words, op->a), ROW(Words, op->b), ROW(Words, op->c), Result, __VA_ARGS__)           \
        return sizeof(Result) > sizeof(uint32_t) ? GO_TO(op + 1) : pass_row(op, frame, warp, next, read_row(result));  \
    }

/* Only for a loop that becomes vector code. Any other would leave its variable on the stack, and the call at its end
 * might then be no jump. */
#define IN_REGISTERS(Kind, name, chained_row, manner, a_row, b_row, c_row, Result, ...)                                 \
    static __attribute__((unused)) Kind(name)                                                                          \
    {                                                                                                                  \
        __attribute__((unused)) LooseRow chained = chained_row;                                                        \
        _Alignas(Words) Result fresh[CPU_WARP_LANES];                                                                  \
        COMPUTE(fresh, a_row, b_row, c_row, Result, __VA_ARGS__)                                                       \
        return GIVE_ROW(read_row(fresh), manner);                                                                       \
    }

#define IN_FRAME(operand) ROW(Words, op->operand)
#define VARIANTS(name, manner, ...)                                                                                     \
    IN_REGISTERS(HANDLER, name, {0}, manner, IN_FRAME(a), IN_FRAME(b), IN_FRAME(c), __VA_ARGS__)                        \
    IN_REGISTERS(CHAINED_HANDLER, name##_chaining_a, CHAINED_ROW(op->a), manner, &chained, IN_FRAME(b), IN_FRAME(c), __VA_ARGS__) \
    IN_REGISTERS(CHAINED_HANDLER, name##_chaining_b, CHAINED_ROW(op->b), manner, IN_FRAME(a), &chained, IN_FRAME(c), __VA_ARGS__) \
    IN_REGISTERS(CHAINED_HANDLER, name##_chaining_c, CHAINED_ROW(op->c), manner, IN_FRAME(a), IN_FRAME(b), &chained, __VA_ARGS__)

/* The variants serve only the common operations. */
#define DEFINE(name, ...)                                                                                              \
    IN_MEMORY(do_##name, __VA_ARGS__)                                                                                  \
    VARIANTS(write_##name, 0, __VA_ARGS__)                                                                             \
    VARIANTS(keep_##name, KEEPS_WORDS, __VA_ARGS__)                                                                    \
    VARIANTS(pass_##name, ONLY_CHAINS, __VA_ARGS__)
// clang-format on

#define PLAIN(name, Type, expression) DEFINE(name, Type, Type, Type, Type, expression)
#define CONVERSION(name, Result, Type, expression) DEFINE(name, Result, Type, Type, Type, expression)
#define TEST(name, Type, expression) CONVERSION(name, int32_t, Type, (expression) ? -1 : 0)

#define UNSIGNED(Form, name, expression) Form(name##_32, uint32_t, expression) Form(name##_64, uint64_t, expression)
#define SIGNED(Form, name, expression) Form(name##_32, int32_t, expression) Form(name##_64, int64_t, expression)
#define REAL(Form, name, expression) Form(name##_32, float, expression) Form(name##_64, double, expression)
#define LIBRARY(name, function) PLAIN(name##_32, float, function##f(a)) PLAIN(name##_64, double, function(a))
#define FROM(name, Type) CONVERSION(name##_32, float, Type, a) CONVERSION(name##_64, double, Type, a)
#define TO(name, Type) CONVERSION(name##_32, Type, float, a) CONVERSION(name##_64, Type, double, a)

#define BITS (8 * sizeof a)

static inline uint64_t reverse_bits_of_bytes(uint64_t x)
{
    x = (x >> 1 & 0x5555555555555555) | (x & 0x5555555555555555) << 1;
    x = (x >> 2 & 0x3333333333333333) | (x & 0x3333333333333333) << 2;
    return (x >> 4 & 0x0f0f0f0f0f0f0f0f) | (x & 0x0f0f0f0f0f0f0f0f) << 4;
}

/* The extremes give the bits that wide code does: b for any NaN, except that `decider` being one gives a. */
#define EXTREME(name, Word, Real, comparison, tie, decider)                                                            \
    static inline Word name(Word a_bits, Word b_bits)                                                                  \
    {                                                                                                                  \
        Real a, b;                                                                                                     \
        memcpy(&a, &a_bits, sizeof a);                                                                                 \
        memcpy(&b, &b_bits, sizeof b);                                                                                 \
        Word extreme = (a comparison b) | isnan(decider) ? a_bits : b_bits;                                            \
        return a == b ? a_bits tie b_bits : extreme;                                                                   \
    }
#define EXTREMES(name, comparison, tie, decider)                                                                       \
    EXTREME(name##_of_floats, uint32_t, float, comparison, tie, decider)                                               \
    EXTREME(name##_of_doubles, uint64_t, double, comparison, tie, decider)                                             \
    PLAIN(name##_32, uint32_t, name##_of_floats(a, b)) PLAIN(name##_64, uint64_t, name##_of_doubles(a, b))

static inline uint16_t half_of_double(double value)
{
    _Float16 half = (_Float16)value;
    uint16_t bits;
    memcpy(&bits, &half, sizeof bits);
    return bits;
}

static inline uint64_t stack_of_lane(const InterpretedWarp *warp, unsigned lane)
{
    return (uintptr_t)warp->local + (uint64_t)lane * warp->local_bytes;
}

// clang-format off
UNSIGNED(PLAIN, MOVE, a)
DEFINE(SELECT_32, uint32_t, uint32_t, uint32_t, int32_t, c < 0 ? a : b)
DEFINE(SELECT_64, uint64_t, uint64_t, uint64_t, int32_t, (int64_t)c < 0 ? a : b)
UNSIGNED(PLAIN, ADD, a + b)
UNSIGNED(PLAIN, SUB, a - b)
UNSIGNED(PLAIN, MUL, a * b)
UNSIGNED(PLAIN, AND, a & b)
UNSIGNED(PLAIN, OR, a | b)
UNSIGNED(PLAIN, XOR, a ^ b)
UNSIGNED(PLAIN, SHL, a << (b & (BITS - 1)))
UNSIGNED(PLAIN, LSHR, a >> (b & (BITS - 1)))
SIGNED(PLAIN, ASHR, a >> (b & (int)(BITS - 1)))
UNSIGNED(PLAIN, UDIV, b ? a / b : 0)
UNSIGNED(PLAIN, UREM, b ? a % b : 0)
SIGNED(PLAIN, SDIV, b == 0 || b == -1 ? a * b : a / b)
SIGNED(PLAIN, SREM, b == 0 || b == -1 ? 0 : a % b)
UNSIGNED(PLAIN, UMIN, MIN(a, b))
UNSIGNED(PLAIN, UMAX, MAX(a, b))
SIGNED(PLAIN, SMIN, MIN(a, b))
SIGNED(PLAIN, SMAX, MAX(a, b))
UNSIGNED(PLAIN, POPCOUNT, __builtin_popcountll(a))
UNSIGNED(PLAIN, LEADING_ZEROS, a ? __builtin_clzll(a) - (64 - BITS) : BITS)
UNSIGNED(PLAIN, TRAILING_ZEROS, a ? (size_t)__builtin_ctzll(a) : BITS)
UNSIGNED(PLAIN, REVERSE_BITS, __builtin_bswap64(reverse_bits_of_bytes(a)) >> (64 - BITS))
UNSIGNED(PLAIN, REVERSE_BYTES, __builtin_bswap64(a) >> (64 - BITS))
UNSIGNED(TEST, EQ, a == b)
UNSIGNED(TEST, NE, a != b)
UNSIGNED(TEST, ULT, a < b)
UNSIGNED(TEST, ULE, a <= b)
SIGNED(TEST, SLT, a < b)
SIGNED(TEST, SLE, a <= b)

REAL(PLAIN, FADD, a + b)
REAL(PLAIN, FSUB, a - b)
REAL(PLAIN, FMUL, a * b)
REAL(PLAIN, FDIV, a / b)
PLAIN(FMA_32, float, fmaf(a, b, c))
PLAIN(FMA_64, double, fma(a, b, c))
LIBRARY(SQRT, sqrt)
LIBRARY(FLOOR, floor)
LIBRARY(CEIL, ceil)
LIBRARY(FTRUNC, trunc)
LIBRARY(ROUND_EVEN, nearbyint)
LIBRARY(ROUND_AWAY, round)
EXTREMES(MINIMUM, <, |, a)
EXTREMES(MAXIMUM, >, &, a)
EXTREMES(MINIMUM_NUMBER, <, |, b)
EXTREMES(MAXIMUM_NUMBER, >, &, b)
REAL(TEST, FOEQ, a == b)
REAL(TEST, FUNE, a != b)
REAL(TEST, FOLT, a < b)
REAL(TEST, FOLE, a <= b)
REAL(TEST, FULT, !(a >= b))
REAL(TEST, FULE, !(a > b))
REAL(TEST, FONE, (a < b) | (a > b))
REAL(TEST, FUEQ, !((a < b) | (a > b)))
REAL(TEST, FORD, !isunordered(a, b))
REAL(TEST, FUNO, isunordered(a, b))

FROM(FROM_S32, int32_t)
FROM(FROM_U32, uint32_t)
FROM(FROM_S64, int64_t)
FROM(FROM_U64, uint64_t)
TO(TO_S32, int32_t)
TO(TO_U32, uint32_t)
TO(TO_S64, int64_t)
TO(TO_U64, uint64_t)
CONVERSION(TO_HALF_64, uint32_t, double, half_of_double(a))
CONVERSION(TRUNCATE, uint32_t, uint64_t, a)
CONVERSION(ZERO_EXTEND, uint64_t, uint32_t, a)
CONVERSION(SIGN_EXTEND, int64_t, int32_t, a)
CONVERSION(FLOAT_TO_DOUBLE, double, float, a)
CONVERSION(DOUBLE_TO_FLOAT, float, double, a)

PLAIN(MUL_HIGH_64, uint64_t, (unsigned __int128)a * b >> 64)
PLAIN(MULTIPLY_ADD_32, uint32_t, a * b + c)
PLAIN(SHL_BY_32, uint32_t, a << number)
PLAIN(LSHR_BY_32, uint32_t, a >> number)
PLAIN(ASHR_BY_32, int32_t, a >> number)
CONVERSION(SHARED_TO_GENERIC, uint64_t, int32_t, (uintptr_t)warp->block->shared + (uint64_t)a)
CONVERSION(GENERIC_TO_SHARED, uint32_t, uint64_t, a - (uintptr_t)warp->block->shared)
CONVERSION(LOCAL_TO_GENERIC, uint64_t, int32_t, stack_of_lane(warp, lane) + (uint64_t)a)
CONVERSION(GENERIC_TO_LOCAL, uint32_t, uint64_t, a - stack_of_lane(warp, lane))
TEST(IS_SHARED, uint64_t, a - (uintptr_t)warp->block->shared < CPU_WINDOW_STRIDE)
TEST(IS_LOCAL, uint64_t, a - stack_of_lane(warp, lane) < warp->local_bytes)
// clang-format on

#define INDEX(name, Index)                                                                                             \
    static HANDLER(do_##name)                                                                                          \
    {                                                                                                                  \
        const uint64_t *bases = ROW(uint64_t, op->a);                                                                  \
        const Index *indices = ROW(Index, op->b);                                                                      \
        unsigned shift = op->c;                                                                                        \
        ALL_LANES (lane)                                                                                               \
            RESULT(uint64_t)[lane] = bases[lane] + ((uint64_t)indices[lane] << shift);                                 \
        return GO_TO(op + 1);                                                                                          \
    }
INDEX(INDEX_SIGNED, int32_t)
INDEX(INDEX_UNSIGNED, uint32_t)

ALWAYS_INLINE LooseRow convert_eights(const EightWords *given, void (*convert)(EightWords *, const EightWords *))
{
    LooseRow row;
    EightWords parts[EIGHTS];
    EACH_VECTOR (i, EIGHTS)
        convert(parts + i, given + i);
    EACH_VECTOR (i, VECTORS)
#if CLONE == 512
        row.vectors[i] = __builtin_shufflevector(parts[2 * i], parts[2 * i + 1], 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11,
                                                 12, 13, 14, 15);
#else
        row.vectors[i] = parts[i];
#endif
    return row;
}

static HANDLER(do_TO_HALF_32)
{
    return GIVE_ROW(convert_eights(ROW(EightWords, op->a), floats_to_halves), 0);
}

static HANDLER(do_HALF_TO_FLOAT)
{
    return GIVE_ROW(convert_eights(ROW(EightWords, op->a), halves_to_floats), 0);
}

static HANDLER(do_BLOCK_WORD)
{
    LooseRow words;
    EACH_VECTOR (i, VECTORS)
        words.vectors[i] = (Words){0} + *(const uint32_t *)((const uint8_t *)warp->block + op->c);
    return GIVE_ROW(words, 0);
}

static HANDLER(do_THREAD_WORD)
{
    return GIVE_ROW(read_row(warp->thread_words[op->c]), 0);
}

static HANDLER(do_GRID_INDEX)
{
    uint32_t first = *(const uint32_t *)((const uint8_t *)warp->block + op->c) * *ROW(uint32_t, op->b);
    LooseRow indices = read_row(warp->thread_words[op->detail]);
    EACH_VECTOR (i, VECTORS)
        indices.vectors[i] += first;
    return GIVE_ROW(indices, 0);
}

static HANDLER(do_LOCAL_ACCESS)
{
    uint32_t outside = 0, size = warp->local_bytes;
    EACH_LANE (lane)
        outside |= has_lane(warp->mask, lane) & (ROW(uint32_t, op->a)[lane] >= size);
    EACH_BIT (lane, outside ? warp->mask : 0)
        if (ROW(uint32_t, op->a)[lane] >= size)
            LANE_FAULT(warp, op, lane, GPULINK_FAULT_ADDRESS, "illegal access to the local address 0x%x",
                       ROW(uint32_t, op->a)[lane]);
    return do_LOCAL_TO_GENERIC(op, frame, result, warp, next);
}

void CLONED(install_arithmetic)(HandlerTable *table)
{
    // clang-format off
#define INSTALL(name) table->handlers[DO_##name] = do_##name;
#define X(name) INSTALL(name##_32) INSTALL(name##_64)
    SIZED_OPERATIONS(X)
#undef X
    INSTALL(TRUNCATE) INSTALL(ZERO_EXTEND) INSTALL(SIGN_EXTEND) INSTALL(HALF_TO_FLOAT) INSTALL(FLOAT_TO_DOUBLE)
    INSTALL(DOUBLE_TO_FLOAT) INSTALL(MUL_HIGH_64) INSTALL(MULTIPLY_ADD_32) INSTALL(INDEX_SIGNED) INSTALL(INDEX_UNSIGNED)
    INSTALL(SHL_BY_32) INSTALL(LSHR_BY_32) INSTALL(ASHR_BY_32) INSTALL(BLOCK_WORD) INSTALL(THREAD_WORD)
    INSTALL(GRID_INDEX) INSTALL(SHARED_TO_GENERIC) INSTALL(GENERIC_TO_SHARED) INSTALL(LOCAL_TO_GENERIC)
    INSTALL(GENERIC_TO_LOCAL) INSTALL(IS_SHARED) INSTALL(IS_LOCAL) INSTALL(LOCAL_ACCESS)

#define VARIANT(name, chain, suffix)                                                                                   \
    table->variants[chain][DO_##name] = AS(Handler, write_##name##suffix);                                             \
    table->variants[KEEPS_WORDS + (chain)][DO_##name] = AS(Handler, keep_##name##suffix);                              \
    table->variants[ONLY_CHAINS + (chain)][DO_##name] = AS(Handler, pass_##name##suffix);
#define WITH_1(name) VARIANT(name, 0, ) VARIANT(name, CHAINS_A, _chaining_a)
#define WITH_2(name) WITH_1(name) VARIANT(name, CHAINS_B, _chaining_b)
#define WITH_3(name) WITH_2(name) VARIANT(name, CHAINS_C, _chaining_c)
#define X(name, operands) WITH_##operands(name##_32)
    COMMON_OPERATIONS(X)
    // clang-format on
}
