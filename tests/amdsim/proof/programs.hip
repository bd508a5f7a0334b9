/* Whole kernels that use what single expressions cannot: memory, calls, other lanes and other waves. */
#include "common.h"

#define NOINLINE __attribute__((noinline)) DEVICE
#define LANES __builtin_amdgcn_wavefrontsize()

KERNEL geometry(u32 *out, int marker)
{
    extern SHARED u32 dynamic[];
    u32 x = THREAD, y = __builtin_amdgcn_workitem_id_y(), z = __builtin_amdgcn_workitem_id_z();
    u32 thread = x + __builtin_amdgcn_workgroup_size_x() * (y + __builtin_amdgcn_workgroup_size_y() * z);
    u32 group = GROUP + 2 * (__builtin_amdgcn_workgroup_id_y() + 3 * __builtin_amdgcn_workgroup_id_z());
    dynamic[thread] = x | y << 4 | z << 8;
    BARRIER();
    out[105 * group + thread] = dynamic[104 - thread] | __builtin_amdgcn_grid_size_z() << 12 | marker << 20;
}

NOINLINE u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
NOINLINE u32 square(u32 n) { return n * n; }
DEVICE u32 counter = 40;
DEVICE u32 *counter_address = &counter;
DEVICE u32 (*functions[])(u32) = {fibonacci, square};

KERNEL calls(u32 *out)
{
    out[THREAD] = functions[THREAD % 2](THREAD % 11) + *counter_address;
}

NOINLINE void bump(u32 *word, u8 *byte) { *word += 5, *byte += 1; }

KERNEL flat_pointers(u32 *out)
{
    SHARED u32 shared[96];
    u32 own[8];
    for (u32 i = 0; i < 8; i++)
        own[i] = shared[THREAD] = out[THREAD] = THREAD;
    u32 *choice = THREAD % 3 == 0 ? &shared[THREAD] : THREAD % 3 == 1 ? &own[THREAD % 8] : &out[THREAD];
    bump(choice, (u8 *)choice + 1);
    out[THREAD] = shared[THREAD] + 2 * own[THREAD % 8] + 4 * out[THREAD];
}

KERNEL indexed_registers(u32 *out, int index)
{
    Vector<u32, 32> values;
    for (int i = 0; i < 32; i++)
        values[i] = THREAD * i;
    values[index] = 7;
    out[THREAD] = values[index + 1] + values[THREAD % 32];
}

template <typename T> DEVICE void reverse_through_lds(const T *in, T *out)
{
    SHARED T tile[128];
    tile[THREAD] = in[THREAD], tile[THREAD + 64] = in[THREAD + 64];
    BARRIER();
    out[THREAD] = tile[127 - THREAD], out[THREAD + 64] = tile[63 - THREAD];
}

struct Triple { u32 words[3]; };
KERNEL reverse_1(const u8 *in, u8 *out) { reverse_through_lds(in, out); }
KERNEL reverse_2(const u16 *in, u16 *out) { reverse_through_lds(in, out); }
KERNEL reverse_4(const u32 *in, u32 *out) { reverse_through_lds(in, out); }
KERNEL reverse_8(const u64 *in, u64 *out) { reverse_through_lds(in, out); }
KERNEL reverse_12(const Triple *in, Triple *out) { reverse_through_lds(in, out); }
KERNEL reverse_16(const Vector<u32, 4> *in, Vector<u32, 4> *out) { reverse_through_lds(in, out); }

KERNEL half_registers(const i8 *bytes, const i16 *halves, Vector<i16, 2> *pairs, i16 *high)
{
    Vector<i16, 2> pair = {halves[2 * THREAD], bytes[THREAD]};
    pairs[THREAD] = pair += pair;
    high[THREAD] = pair.y;
}

#define RELAXED __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT

template <typename T, typename Signed> DEVICE void integer_atomics(T *cells)
{
    T value = (T)THREAD * 1000003 - 5000000;
    __hip_atomic_fetch_add(&cells[0], value, RELAXED);
    __hip_atomic_fetch_sub(&cells[1], value, RELAXED);
    __hip_atomic_fetch_min(&cells[2], value, RELAXED);
    __hip_atomic_fetch_max(&cells[3], value, RELAXED);
    __hip_atomic_fetch_min((Signed *)&cells[4], value, RELAXED);
    __hip_atomic_fetch_max((Signed *)&cells[5], value, RELAXED);
    __hip_atomic_fetch_and(&cells[6], ~(T)(THREAD & 3), RELAXED);
    __hip_atomic_fetch_or(&cells[7], value & 0x10101, RELAXED);
    __hip_atomic_fetch_xor(&cells[8], value, RELAXED);
    T seen = 0;
    while (!__hip_atomic_compare_exchange_strong(&cells[9], &seen, seen * 3, __ATOMIC_RELAXED, RELAXED))
        ;
    T swapped = __hip_atomic_exchange(&cells[10], (T)9, RELAXED);
    __hip_atomic_fetch_add(&cells[11], swapped, RELAXED);
    if constexpr (sizeof(T) == 4) {
        __builtin_amdgcn_atomic_inc32(&cells[12], 9, __ATOMIC_RELAXED, "agent");
        __builtin_amdgcn_atomic_dec32(&cells[13], 9, __ATOMIC_RELAXED, "agent");
    } else {
        __builtin_amdgcn_atomic_inc64(&cells[12], 9, __ATOMIC_RELAXED, "agent");
        __builtin_amdgcn_atomic_dec64(&cells[13], 9, __ATOMIC_RELAXED, "agent");
    }
}

template <typename T, typename> DEVICE void float_atomics(T *cells)
{
    __hip_atomic_fetch_add(&cells[0], (T)THREAD, RELAXED);
    __hip_atomic_fetch_min(&cells[1], (T)THREAD - 9, RELAXED);
    __hip_atomic_fetch_max(&cells[2], (T)THREAD - 9, RELAXED);
}

/* The first 16 cells are updated in global memory, the next in LDS, the last through a flat pointer. */
#define ATOMICS(T, Signed, update) \
    KERNEL atomics_##T(T *cells, int use_lds) \
    { \
        SHARED T shared[32]; \
        if (THREAD < 32) \
            shared[THREAD] = cells[16 + THREAD]; \
        BARRIER(); \
        update<T, Signed>(cells); \
        update<T, Signed>(shared); \
        update<T, Signed>(use_lds ? shared + 16 : cells); \
        BARRIER(); \
        if (THREAD < 32) \
            cells[16 + THREAD] = shared[THREAD]; \
    }
ATOMICS(u32, i32, integer_atomics)
ATOMICS(u64, i64, integer_atomics)
ATOMICS(f32, f32, float_atomics)
ATOMICS(f64, f64, float_atomics)

/* Waves take their turns in the reverse of the order in which they are started. */
KERNEL relay(u32 *turn, u32 *order, int waves)
{
    u32 wave = (GROUP * 128 + THREAD) / LANES;
    while (__hip_atomic_load(turn, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) != waves - 1 - wave)
        __builtin_amdgcn_s_sleep(1);
    if (THREAD % LANES == 0)
        order[__hip_atomic_fetch_add(turn, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT)] = wave;
}

KERNEL clocks(u32 *out)
{
    u32 cycles = __builtin_readcyclecounter(), ticks = __builtin_readsteadycounter();
    __builtin_amdgcn_s_sleep(100);
    out[0] = ((u32)__builtin_readcyclecounter() - cycles) & 0xfffff;
    out[1] = (u32)__builtin_readsteadycounter() - ticks;
}

/* The compiler's own scans, for which it uses DPP, readlane and permlane, show what it takes those to do. */
KERNEL scan_by_compiler(u32 *total, u32 *out)
{
    if (THREAD % 5)
        out[THREAD] = __hip_atomic_fetch_add(total, THREAD * THREAD, RELAXED);
}

KERNEL cross_lane(u32 *out)
{
    u32 lane = __builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0)), value = lane + 100;
    out += 12 * THREAD;
    out[0] = __builtin_amdgcn_ds_bpermute(4 * (lane * 7), value);
    out[1] = __builtin_amdgcn_ds_permute(4 * (lane + 3), value);
    out[2] = __builtin_amdgcn_ds_swizzle(value, 0x1f | 5 << 10);
    out[3] = __builtin_amdgcn_ds_swizzle(value, 0x801b);
    out[4] = __builtin_amdgcn_update_dpp(1U, value, 0x102 /* row_shl:2 */, 15, 15, false);
    out[5] = __builtin_amdgcn_update_dpp(1U, value, 0x113 /* row_shr:3 */, 15, 7, true);
    out[6] = __builtin_amdgcn_update_dpp(0U, value, 0x121 /* row_ror:1 */, 15, 15, true) + lane;
    out[7] = __builtin_amdgcn_update_dpp(1U, value, 0x140 /* row_mirror */, 2, 15, false);
    out[8] = __builtin_amdgcn_update_dpp(1U, value, 0x39 /* quad_perm:[1,2,3,0] */, 15, 15, false);
    out[9] = __builtin_amdgcn_readlane(value, 9);
    out[10] = __builtin_popcountl(__builtin_amdgcn_ballot_w64(lane % 3 == 0));
    out[11] = lane > 4 ? __builtin_amdgcn_readfirstlane(value) : 0;
}

/* Arguments and uniform addresses are read by the scalar unit, in RDNA 4 even the narrow ones. */
KERNEL narrow_scalars(const i8 *__restrict bytes, const i16 *__restrict halves, i32 *__restrict out)
{
    out[0] = bytes[1], out[1] = (u8)bytes[6], out[2] = halves[1], out[3] = (u16)halves[5];
}

#ifdef __GFX12__
/* The first wave gets past its signal, and the second past its wait, only if a signal does not wait. */
KERNEL split_barrier(u32 *out)
{
    SHARED volatile u32 early, late;
    early = late = 0;
    BARRIER();
    if (__builtin_amdgcn_readfirstlane(THREAD) == 0) {
        __builtin_amdgcn_s_barrier_signal(-1);
        early = 5;
    } else {
        while (!early)
            __builtin_amdgcn_s_sleep(1);
        late = early + 1;
        __builtin_amdgcn_s_barrier_signal(-1);
    }
    __builtin_amdgcn_s_barrier_wait(-1);
    out[THREAD] = late;
}
#endif

/* d = a * b + d for 16 x 16 matrices in rows, with the fragments laid out as AMD's programming guides show: for each
   family, how many factors and sums a lane has, and the k of a factor and the row of a sum. */
#if defined __GFX11__
enum { FACTORS = 16, SUMS = 8 };
#define DEPTH(i) (i)
#define ROW(i) (2 * (i) + part)
#elif defined __GFX12__
enum { FACTORS = 8, SUMS = 8 };
#define DEPTH(i) (8 * part + (i))
#define ROW(i) (8 * part + (i))
#else
enum { FACTORS = 4, SUMS = 4 };
#define DEPTH(i) (4 * part + (i))
#define ROW(i) (4 * part + (i))
#endif

#define MATRIX(name, Factor, Sum, ...) \
    KERNEL name(const f32 *a, const f32 *b, f32 *d) \
    { \
        u32 line = THREAD % 16, part = THREAD / 16; \
        Vector<Factor, FACTORS> left, right; \
        Vector<Sum, SUMS> sum; \
        for (int i = 0; i < FACTORS; i++) \
            left[i] = a[16 * line + DEPTH(i)], right[i] = b[16 * DEPTH(i) + line]; \
        for (int i = 0; i < SUMS; i++) \
            sum[i] = d[16 * ROW(i) + line]; \
        __VA_ARGS__; \
        for (int i = 0; i < SUMS; i++) \
            d[16 * ROW(i) + line] = sum[i]; \
    }
#define WORDS(bytes) __builtin_bit_cast(Vector<i32, FACTORS / 4>, bytes)

#if defined __GFX11__
MATRIX(matrix_f16, f16, f32, sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(left, right, sum))
MATRIX(matrix_i8, i8, i32, sum = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, WORDS(left), true, WORDS(right), sum, false))
#elif defined __GFX12__
MATRIX(matrix_f16, f16, f32, sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(left, right, sum))
MATRIX(matrix_i8, i8, i32, sum = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, WORDS(left), true, WORDS(right), sum, false))
#elif defined __GFX9__
MATRIX(matrix_f16, f16, f32, sum = __builtin_amdgcn_mfma_f32_16x16x16f16(left, right, sum, 0, 0, 0))
MATRIX(matrix_f32, f32, f32, for (int i = 0; i < 4; i++) sum = __builtin_amdgcn_mfma_f32_16x16x4f32(left[i], right[i], sum, 0, 0, 0))
#ifdef __gfx90a__
MATRIX(matrix_i8, i8, i32, sum = __builtin_amdgcn_mfma_i32_16x16x16i8(WORDS(left)[0], WORDS(right)[0], sum, 0, 0, 0))
#else
MATRIX(matrix_i8, i8, i32, sum = __builtin_amdgcn_mfma_i32_16x16x32_i8((u32)WORDS(left)[0], (u32)WORDS(right)[0], sum, 0, 0, 0))
#endif
#endif

KERNEL modes(f32 *values)
{
    volatile f32 *v = values;
    v[2] = v[0] * v[1];
    __builtin_amdgcn_s_setreg(1 | 4 << 6 | 1 << 11 /* MODE[5:4] */, 0);
    v[3] = v[0] * v[1];
    __builtin_amdgcn_s_setreg(1 | 1 << 11 /* MODE[1:0] */, 1);
    v[4] = v[4] + v[0];
}
