/* Expressions that clang compiles three ways: with a value for each lane, with one value for the wave (which
   reaches the scalar ALU), and for the host. All three must give the same bits. */
#include "common.h"

typedef Vector<u8, 4> u8x4;
typedef Vector<i8, 4> i8x4;
typedef Vector<u16, 2> u16x2;
typedef Vector<i16, 2> i16x2;
typedef Vector<f16, 2> f16x2;
typedef Vector<f32, 2> f32x2;
typedef Vector<i32, 2> i32x2;

template <typename T> DEVICE T from_bits(u64 bits)
{
    T value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

template <typename T> DEVICE u64 to_bits(T value)
{
    u64 bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    return bits;
}

template <typename T> DEVICE T least(T a, T b) { return a < b ? a : b; }
template <typename T> DEVICE T most(T a, T b) { return a > b ? a : b; }

template <typename T> DEVICE u32 comparisons(T a, T b)
{
    return (a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 | (a > b) << 4 | (a >= b) << 5;
}

template <typename T> DEVICE u32 classes(T a, T b)
{
    return __builtin_isfpclass(a, 0x155) | __builtin_isfpclass(a, 0x233) << 1 | __builtin_isfpclass(a, 0x0f1) << 2 |
           __builtin_isunordered(a, b) << 3 | __builtin_islessgreater(a, b) << 4 | !(a > b) << 5;
}

template <typename T> DEVICE u32 overflows(T a, T b)
{
    T result;
    return __builtin_add_overflow(a, b, &result) | __builtin_sub_overflow(a, b, &result) << 1 |
           __builtin_mul_overflow(a, b, &result) << 2;
}

template <typename Result, typename T> DEVICE Result truncated(T a)
{
    constexpr bool is_signed = (Result)-1 < 0;
    constexpr f64 limit = (f64)(1UL << (8 * sizeof(Result) - 1)) * (is_signed ? 1 : 2);
    return (f64)a > (is_signed ? -limit : -1) && (f64)a < limit ? (Result)a : 0;
}

template <typename T, int N> DEVICE i64 dot(Vector<T, N> a, Vector<T, N> b, i64 sum)
{
    for (int i = 0; i < N; i++)
        sum += (i64)a[i] * b[i];
    return sum;
}

DEVICE u32 permuted(u32 a, u32 b, u32 selectors)
{
    u8 bytes[16] = {};
    for (int i = 0; i < 8; i++)
        bytes[i] = ((u64)a << 32 | b) >> 8 * i;
    for (int i = 0; i < 4; i++)
        bytes[8 + i] = bytes[2 * i + 1] & 128 ? 255 : 0;
    bytes[13] = bytes[14] = bytes[15] = 255;
    u8x4 s = from_bits<u8x4>(selectors);
    return to_bits(u8x4{bytes[s.x & 15], bytes[s.y & 15], bytes[s.z & 15], bytes[s.w & 15]});
}

template <typename T> DEVICE T mantissa_and_exponent(T a)
{
    int exponent;
    T mantissa = sizeof(T) == 4 ? __builtin_frexpf(a, &exponent) : __builtin_frexp(a, &exponent);
    return __builtin_isfinite(a) ? mantissa + exponent : 0;
}

#ifdef __HIP__
#define EITHER(device, host) device
#define ENTRIES(name) \
    KERNEL lanes_##name(const u64 *in, u64 *out) \
    { \
        u32 i = GROUP * 96 + THREAD; \
        out[i] = name(in[3 * i], in[3 * i + 1], in[3 * i + 2]); \
    } \
    KERNEL wave_##name(const u64 *__restrict in, u64 *__restrict out) \
    { \
        out[GROUP] = name(in[3 * GROUP], in[3 * GROUP + 1], in[3 * GROUP + 2]); \
    }
#else
#define EITHER(device, host) host
#define ENTRIES(name) \
    extern "C" void host_##name(const u64 *in, u64 *out, int count) \
    { \
        for (int i = 0; i < count; i++) \
            out[i] = name(in[3 * i], in[3 * i + 1], in[3 * i + 2]); \
    }
#endif

/* The test reads both types from the name, to choose inputs and to tell NaNs. */
#define OPERATION(Result, T, name, ...) \
    DEVICE static inline u64 name##__##Result##__##T(u64 x, u64 y, u64 z) \
    { \
        [[maybe_unused]] T a = from_bits<T>(x), b = from_bits<T>(y), c = from_bits<T>(z); \
        return to_bits<Result>(__VA_ARGS__); \
    } \
    ENTRIES(name##__##Result##__##T)
#define SAME(T, name, ...) OPERATION(T, T, name, __VA_ARGS__)
#define BITS(T) (8 * (int)sizeof(T))
#define EACH(function) __builtin_elementwise_##function

#define INTEGERS(T) \
    SAME(T, arithmetic, (T)(a * b + c) ^ (T)(a - b) ^ (T)(a + b + c) ^ (T)(77 - a)) \
    SAME(T, logic, ((a & b) | (~a & c)) + (a ^ b ^ c) + ~(a ^ c) + (a | ~b) + ~(b & c) + (a | b | c) + ((a & c) | b)) \
    SAME(T, shifts, (T)(a << (b & (BITS(T) - 1))) ^ (T)(c >> (b & (BITS(T) - 1))) ^ (T)((a << 2) + c) ^ (T)((a + b) << 3)) \
    SAME(T, extremes, least(least(a, b), c) + 3 * most(most(a, b), c) + 5 * most(least(a, b), least(most(a, b), c))) \
    SAME(T, clamps, least(most(a, b), c) + 3 * most(least(a, c), b) + least<T>(most<T>(a, 5), 99)) \
    SAME(T, divide, b == 0 || b == (T)-1 ? 0 : a / b + 3 * (a % b) + c / 7) \
    SAME(T, saturate, EACH(add_sat)(a, b) ^ EACH(sub_sat)(a, c)) \
    OPERATION(u32, T, compare, comparisons(a, b) | comparisons<T>(c, 100) << 8 | overflows(a, b) << 16) \
    OPERATION(f32, T, convert, a) \
    OPERATION(f64, T, convert, a)
INTEGERS(u8) INTEGERS(i16) INTEGERS(u16) INTEGERS(i32) INTEGERS(u32) INTEGERS(i64) INTEGERS(u64)

#define BIT_SEARCHES(T) \
    SAME(T, search, __builtin_clzg(a, 99) | __builtin_ctzg(b, 99) << 8 | __builtin_popcountg(c) << 16) \
    SAME(T, reverse, EACH(bitreverse)(a)) \
    SAME(T, funnel, EACH(fshl)(a, b, c) ^ EACH(fshr)(b, a, c)) \
    SAME(T, fields, (a >> 5 & 0x7ff) + (b >> (c & 15) & (((T)1 << (c >> 4 & 15)) - 1)) + (a | (T)1 << (b & 31)))
BIT_SEARCHES(u32) BIT_SEARCHES(u64)

SAME(u32, swap_bytes, __builtin_bswap32(a) + __builtin_bswap16(b))
SAME(i32, signed_fields, (a << 7 >> 20) + (i8)b + (i16)c + __builtin_abs(a) + (i8)(b >> 8) * (i16)(c >> 16))
SAME(i64, signed_fields, (a << 7 >> 20) + (i8)b + (i16)c)
SAME(i32, multiply_24, (a << 8 >> 8) * (b << 8 >> 8) + c + (i32)((i64)(a << 8 >> 8) * (c << 8 >> 8) >> 32))
SAME(u32, multiply_24, (a & 0xffffff) * (b & 0xffffff) + c + (u32)((u64)(a & 0xffffff) * (c & 0xffffff) >> 32))
SAME(u32, difference, most(a, b) - least(a, b) + c)
SAME(u32, pack, ((a & 0xffff) | b << 16) + (a >> 16 | (c & 0xffff0000)) + (b >> 16 | c << 16))
SAME(u32, permute, EITHER(__builtin_amdgcn_perm(a, b, c & 0x0f0f0f0f), permuted(a, b, c)))
SAME(u32, align_bytes, EITHER(__builtin_amdgcn_alignbyte(a, b, c), ((u64)a << 32 | b) >> 8 * (c & 3)))
OPERATION(i64, i32, multiply_wide, (i64)a * b + c + ((i64)a * c >> 32))
OPERATION(u64, u32, multiply_wide, (u64)a * b + c + ((u64)a * c >> 32))
SAME(u64, multiply_high, (unsigned __int128)a * b >> 64)
SAME(i64, add_128, (((__int128)a << 64 | (u64)b) - ((__int128)c << 37)) >> 60)
OPERATION(f32, u8x4, byte_to_float, (f32)a.x + 3 * (f32)a.y + 9 * (f32)a.z + 27 * (f32)a.w)
OPERATION(u32, u8x4, dot, EITHER(__builtin_amdgcn_udot4(x, y, z, true), least<i64>(dot(a, b, (u32)z), ~0U)))
#if defined __GFX11__ || defined __GFX12__
OPERATION(i32, i8x4, dot, __builtin_amdgcn_sudot4(true, x, true, y, z, false))
#else
OPERATION(i32, i8x4, dot, EITHER(__builtin_amdgcn_sdot4(x, y, z, false), dot(a, b, z)))
#endif

#define PACKED_INTEGERS(T) \
    SAME(T, arithmetic, (a * b + c) ^ (a.yx - b) ^ (c + 3) ^ (a * T{5, 9}[0])) \
    SAME(T, shifts, (a << (b & 7)) ^ (c >> (b & 7))) \
    SAME(T, extremes, EACH(min)(a, b) - EACH(max)(a.yx.yx, c)) \
    SAME(T, saturate, EACH(add_sat)(a, b) ^ EACH(sub_sat)(a, c))
PACKED_INTEGERS(u16x2) PACKED_INTEGERS(i16x2)
SAME(u8x4, arithmetic, (a * b + c.wzyx) ^ (a >> (b & 7)) ^ EACH(max)(a, c))
SAME(i8x4, arithmetic, (a - b.yxwz) ^ (a >> (b & 7)) ^ EACH(min)(a, c))

/* The host's fma of halves goes through float, and would round twice. */
#define FMA(T, a, b, c) EITHER(EACH(fma)(a, b, c), sizeof(T) == 2 ? (T)((f64)(a) * (f64)(b) + (f64)(c)) : EACH(fma)(a, b, c))
#define FLOATS(T) \
    SAME(T, add, a + b) \
    SAME(T, subtract, (T)2 - EACH(abs)(a)) \
    SAME(T, multiply, (T)(a * -b) * (T)3.25) \
    SAME(T, fma, FMA(T, a, b, c)) \
    SAME(T, fma_constant, FMA(T, -a, (T)10.5, FMA(T, b, c, (T)0.3))) \
    SAME(T, divide, a / b) \
    SAME(T, root, EACH(sqrt)(a)) \
    SAME(T, extremes, EACH(minimumnum)(EACH(maximumnum)(a, b), c)) \
    SAME(T, strict_extremes, EACH(minimum)(EACH(minimum)(a, b), c)) \
    SAME(T, strict_clamps, EACH(maximum)(EACH(minimum)(a, b), c) - EACH(minimum)(EACH(maximum)(a, c), b)) \
    SAME(T, median, EACH(minimumnum)(EACH(maximumnum)((T)(a + b), (T)-3), (T)5)) \
    SAME(T, clamp, EACH(minimumnum)(EACH(maximumnum)((T)(a + b), (T)0), (T)1)) \
    SAME(T, floor, EACH(floor)(a)) \
    SAME(T, ceil, EACH(ceil)(a)) \
    SAME(T, trunc, EACH(trunc)(a)) \
    SAME(T, rint, EACH(rint)(a)) \
    SAME(T, select, a < b ? -c : EACH(copysign)(a, c)) \
    OPERATION(u32, T, compare, comparisons(a, b) | classes(a, c) << 8) \
    OPERATION(u64, T, truncate, truncated<i32>(a) + 3 * (u64)truncated<u32>(a) + truncated<i16>(a) + truncated<u16>(b)) \
    OPERATION(u64, T, truncate_wide, truncated<i64>(a) + 3 * truncated<u64>(a))
FLOATS(f16) FLOATS(f32) FLOATS(f64)

OPERATION(f16, f32, convert, a)
OPERATION(f16, f64, convert, a)
OPERATION(f16, i16, convert, a)
OPERATION(f16, u16, convert, a)
OPERATION(f32, f16, convert, a)
OPERATION(f32, f16x2, convert, a.y)
OPERATION(f32, f64, convert, a)
OPERATION(f64, f32, convert, a)
OPERATION(f32, f16x2, mixed_fma, __builtin_fmaf(a.x, -(f32)b.y, from_bits<f32>(z)))
OPERATION(f16x2, f16x2, mixed_fma, f16x2{(f16)__builtin_fmaf(a.x, b.y, 2.0f), (f16)__builtin_fmaf(a.y, c.x, b.x)})
SAME(f32, ldexp, __builtin_ldexpf(a, (i32)y >> 23))
SAME(f64, ldexp, __builtin_ldexp(a, (i32)y >> 20))
SAME(f32, frexp, mantissa_and_exponent(a))
SAME(f64, frexp, mantissa_and_exponent(a))
SAME(f32, multiply_pair, a * b + c * a - (b + c) * (a - c))
SAME(f16x2, arithmetic, (f16x2)(a + b.yx) * -c)
SAME(f16x2, constants, (f16x2)(a * (f16)2) + f16x2{(f16)1, (f16)0.3})
SAME(f16x2, fma, EITHER(EACH(fma)(a, -b, c.yy), (f16x2{FMA(f16, a.x, -b.x, c.y), FMA(f16, a.y, -b.y, c.y)})))
SAME(f16x2, extremes, EACH(minimumnum)(EACH(maximumnum)(a, b), c))
SAME(f16x2, halves, f16x2{EACH(floor)(a.y), (f16)(b.x * c.y)})
SAME(f32x2, arithmetic, (a + b.yx) * -c * 2.0f + f32x2{1, 0})
SAME(f32x2, fma, EACH(fma)(a.yy, b, -c))
SAME(i32x2, shuffle, i32x2{a.y, b.x})
