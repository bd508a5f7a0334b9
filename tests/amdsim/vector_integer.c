/* Integer operations of the vector ALU. Results are exact in 64 bits, so that clamping can saturate them. */
#include "vector.h"

#define INTEGER(name, expression) LANE_OPERATION(name, uint64_t, bits, bits, expression)

static uint64_t with_carry(Lanes *lanes, unsigned lane, uint64_t exact)
{
    lanes->results[1][lane].bits = exact >> 32 != 0;
    return exact;
}

/* The second result is bit 64 of the exact sum. */
static uint64_t add_wide(Lanes *lanes, unsigned lane, uint64_t product, uint64_t addend)
{
    uint64_t sum = product + addend, signs = type_is_signed(lanes->type) ? (product ^ addend) >> 63 : 0;
    lanes->results[1][lane].bits = (sum < addend) ^ signs;
    return sum;
}

static uint64_t permute_bytes(uint64_t bytes, uint64_t selectors)
{
    uint64_t result = 0;
    for (unsigned shift = 0; shift < 32; shift += 8) {
        unsigned selector = selectors >> shift & 0xff;
        uint64_t byte = selector < 8    ? bytes >> (8 * selector)
                        : selector < 12 ? -(bytes >> (16 * (selector - 8) + 15) & 1)
                                        : -(uint64_t)(selector > 12);
        result |= (byte & 0xff) << shift;
    }
    return result;
}

static uint64_t sum_differences(uint64_t a, uint64_t b, unsigned width, bool skip_zeros)
{
    uint64_t sum = 0;
    for (unsigned shift = 0; shift < 32; shift += width) {
        uint64_t x = a >> shift & low_bits(width), y = b >> shift & low_bits(width);
        if (y || !skip_zeros)
            sum += x > y ? x - y : y - x;
    }
    return sum;
}

static uint64_t average_bytes(uint64_t a, uint64_t b, uint64_t round_up)
{
    uint64_t result = 0;
    for (unsigned shift = 0; shift < 32; shift += 8)
        result |= ((a >> shift & 0xff) + (b >> shift & 0xff) + (round_up >> shift & 1)) / 2 << shift;
    return result;
}

/* The variant is the width of an element. */
static uint64_t dot_product(const Instruction *instruction, uint64_t a, uint64_t b)
{
    unsigned width = instruction->variant;
    bool a_signed = type_is_signed(instruction->operands[1].type),
         b_signed = type_is_signed(instruction->operands[2].type);
    uint64_t sum = 0;
    for (unsigned shift = 0; shift < 32; shift += width)
        sum += extend(a >> shift, width, a_signed) * extend(b >> shift, width, b_signed);
    return sum;
}

static uint64_t pack_saturated(uint64_t low, uint64_t high, Type type)
{
    return (saturate((int64_t)low, type) & low_bits(type_bits(type))) | saturate((int64_t)high, type)
                                                                            << type_bits(type);
}

/* clang-format off */
INTEGER(move, a)
INTEGER(select_by_mask, c ? b : a)
INTEGER(add, a + b)
INTEGER(subtract, a - b)
INTEGER(subtract_reversed, b - a)
INTEGER(add_out, with_carry(lanes, lane, a + b + (variant ? c : 0)))
INTEGER(subtract_out, with_carry(lanes, lane, a - b - (variant ? c : 0)))
INTEGER(subtract_reversed_out, with_carry(lanes, lane, b - a - (variant ? c : 0)))
INTEGER(add_three, a + b + c)
INTEGER(multiply, a * b)
INTEGER(multiply_high, a * b >> 32)
INTEGER(multiply_add, a * b + c)
INTEGER(multiply_add_wide, add_wide(lanes, lane, a * b, c))
INTEGER(bit_not, ~a)
INTEGER(bit_and, a & b)
INTEGER(bit_or, a | b)
INTEGER(bit_xor, a ^ b)
INTEGER(bit_xnor, ~(a ^ b))
INTEGER(or_three, a | b | c)
INTEGER(xor_three, a ^ b ^ c)
INTEGER(and_or, (a & b) | c)
INTEGER(xor_add, (a ^ b) + c)
INTEGER(shift_left, b << (a & (variant - 1)))
INTEGER(shift_right, b >> (a & (variant - 1)))
INTEGER(shift_right_signed, (uint64_t)((int64_t)b >> (a & (variant - 1))))
INTEGER(shift_add, (a << (b & 31)) + c)
INTEGER(shift_add_wide, (b & 7) <= 4 ? (a << (b & 7)) + c : POISON)
INTEGER(shift_or, a << (b & 31) | c)
INTEGER(add_shift, (a + b) << (c & 31))
INTEGER(field, bit_field(a, b & 31, c & 31, type_is_signed(type)))
INTEGER(field_insert, (a & b) | (~a & c))
INTEGER(field_mask, low_bits(a & 31) << (b & 31))
INTEGER(align_bits, (a << 32 | b) >> (c & 31))
INTEGER(align_bytes, (a << 32 | b) >> (8 * (c & 3)))
INTEGER(permute, permute_bytes(a << 32 | b, c))
INTEGER(reverse, reverse_bits(a, 32))
INTEGER(count_ones, (uint64_t)__builtin_popcountll(a) + b)
INTEGER(count_lower_lanes, (uint64_t)__builtin_popcountll(a & low_bits(lane) >> variant) + b)
INTEGER(lowest_one, first_one_from_bottom(a, 32))
INTEGER(highest_one, first_one_from_top(a, 32))
INTEGER(highest_unlike_sign, first_unlike_sign(a, 32))
INTEGER(differences, sum_differences(a, b, variant, false) + c)
INTEGER(differences_high, (sum_differences(a, b, 8, false) << 16) + c)
INTEGER(differences_masked, sum_differences(a, b, 8, true) + c)
INTEGER(interpolate, average_bytes(a, b, c))
INTEGER(dot, dot_product(lanes->instruction, a, b) + c)
INTEGER(pack_halves, pack_saturated(a, b, type_is_signed(type) ? TYPE_I16 : TYPE_U16))
INTEGER(pack_bytes, pack_saturated(extend_as(a, TYPE_I16), extend_as(a >> 16, TYPE_I16), TYPE_U8))
LANE_OPERATION(byte_to_float, uint64_t, bits, real, (double)(a >> variant & 0xff))
/* clang-format on */

const VectorOperation integer_operations[] = {
    {"v_mov v_accvgpr_read v_accvgpr_write v_accvgpr_mov v_cvt", "d:s", move, 0},
    {"v_cndmask", "d:ssm", select_by_mask, 0},
    {"v_add v_add_nc", "d:ss", add, 0},
    {"v_sub v_sub_nc", "d:ss", subtract, 0},
    {"v_subrev v_subrev_nc", "d:ss", subtract_reversed, 0},
    {"v_add_co", "dm:ss", add_out, false},
    {"v_sub_co", "dm:ss", subtract_out, false},
    {"v_subrev_co", "dm:ss", subtract_reversed_out, false},
    {"v_add_co_ci v_addc_co", "dm:ssm", add_out, true},
    {"v_sub_co_ci v_subb_co", "dm:ssm", subtract_out, true},
    {"v_subrev_co_ci v_subbrev_co", "dm:ssm", subtract_reversed_out, true},
    {"v_add3", "d:sss", add_three, 0},
    {"v_mul v_mul_lo", "d:ss", multiply, 0},
    {"v_mul_hi", "d:ss", multiply_high, 0},
    {"v_mad_u64_u32 v_mad_i64_i32 v_mad_co", "dm:ssd", multiply_add_wide, 0},
    {"v_mad v_mad_legacy", "d:ssd", multiply_add, 0},
    {"v_not", "d:s", bit_not, 0},
    {"v_and", "d:ss", bit_and, 0},
    {"v_or", "d:ss", bit_or, 0},
    {"v_xor", "d:ss", bit_xor, 0},
    {"v_xnor", "d:ss", bit_xnor, 0},
    {"v_or3", "d:sss", or_three, 0},
    {"v_xor3", "d:sss", xor_three, 0},
    {"v_and_or", "d:sss", and_or, 0},
    {"v_xad", "d:sss", xor_add, 0},
    {"v_lshlrev_b16", "d:hs", shift_left, 16},
    {"v_lshlrev_b32", "d:us", shift_left, 32},
    {"v_lshlrev_b64", "d:us", shift_left, 64},
    {"v_lshrrev_b16", "d:hs", shift_right, 16},
    {"v_lshrrev_b32", "d:us", shift_right, 32},
    {"v_lshrrev_b64", "d:us", shift_right, 64},
    {"v_ashrrev_i16", "d:hs", shift_right_signed, 16},
    {"v_ashrrev_i32", "d:us", shift_right_signed, 32},
    {"v_ashrrev_i64", "d:us", shift_right_signed, 64},
    {"v_lshl_add_u32", "d:sus", shift_add, 0},
    {"v_lshl_add_u64", "d:sus", shift_add_wide, 0},
    {"v_lshl_or", "d:sus", shift_or, 0},
    {"v_add_lshl", "d:ssu", add_shift, 0},
    {"v_bfe", "d:suu", field, 0},
    {"v_bfi", "d:sss", field_insert, 0},
    {"v_bfm", "d:ss", field_mask, 0},
    {"v_alignbit", "d:sss", align_bits, 0},
    {"v_alignbyte", "d:sss", align_bytes, 0},
    {"v_perm", "d:sss", permute, 0},
    {"v_bfrev", "d:s", reverse, 0},
    {"v_bcnt", "d:ss", count_ones, 0},
    {"v_mbcnt_lo", "d:ss", count_lower_lanes, 0},
    {"v_mbcnt_hi", "d:ss", count_lower_lanes, 32},
    {"v_ctz v_ffbl", "d:s", lowest_one, 0},
    {"v_clz v_ffbh_u32", "d:s", highest_one, 0},
    {"v_cls v_ffbh_i32", "d:s", highest_unlike_sign, 0},
    {"v_sad_u8", "u:uuu", differences, 8},
    {"v_sad_u16", "u:uuu", differences, 16},
    {"v_sad_u32", "u:uuu", differences, 32},
    {"v_sad_hi_u8", "u:uuu", differences_high, 0},
    {"v_msad_u8", "u:uuu", differences_masked, 0},
    {"v_lerp_u8", "u:uuu", interpolate, 0},
    {"v_dot2", "d:ddd", dot, 16},
    {"v_dot4", "d:ddd", dot, 8},
    {"v_dot8", "d:ddd", dot, 4},
    {"v_dot2c", "d:dd+", dot, 16},
    {"v_dot4c", "d:dd+", dot, 8},
    {"v_dot8c", "d:dd+", dot, 4},
    {"v_cvt_pk", "u:ss", pack_halves, 0},
    {"v_sat_pk_u8_i16", "h:u", pack_bytes, 0},
    {"v_cvt_f32_ubyte0", "f:u", byte_to_float, 0},
    {"v_cvt_f32_ubyte1", "f:u", byte_to_float, 8},
    {"v_cvt_f32_ubyte2", "f:u", byte_to_float, 16},
    {"v_cvt_f32_ubyte3", "f:u", byte_to_float, 24},
    {NULL, NULL, NULL, 0},
};
