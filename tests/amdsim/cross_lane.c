/* Moves between lanes and between registers: DPP, readlane, permlane, swizzles and permutes. */
#include "wave.h"

#include <stdlib.h>

enum { ROW = 16 };

/* Where a lane reads under one DPP control with the argument n; -1 if out of range. */
static int dpp_source(const char *control, int n, int lane)
{
    int row = lane & -ROW, column = lane % ROW;
    if (strcmp(control, "row_shl") == 0)
        return column + n < ROW ? lane + n : -1;
    if (strcmp(control, "row_shr") == 0)
        return column >= n ? lane - n : -1;
    if (strcmp(control, "row_ror") == 0)
        return row + (column + ROW - n) % ROW;
    if (strcmp(control, "row_mirror") == 0)
        return lane ^ (ROW - 1);
    if (strcmp(control, "row_half_mirror") == 0)
        return lane ^ (ROW / 2 - 1);
    if (strcmp(control, "row_xmask") == 0)
        return lane ^ n;
    if (word_in_list(control, "row_share row_newbcast"))
        return row + n;
    if (strcmp(control, "row_bcast") == 0)
        return lane <= n ? -1 : n == ROW - 1 ? row - 1 : n;
    if (strcmp(control, "wave_shl") == 0)
        return lane + 1 < MAX_LANES ? lane + 1 : -1;
    if (strcmp(control, "wave_shr") == 0)
        return lane - 1;
    return (lane + (strcmp(control, "wave_rol") == 0 ? 1 : MAX_LANES - 1)) % MAX_LANES;
}

LaneMap *lane_map_parse(const Syntax *syntax)
{
    static const char *const controls[] = {"dpp8",       "quad_perm",       "row_shl",   "row_shr",   "row_ror",
                                           "row_mirror", "row_half_mirror", "row_xmask", "row_share", "row_newbcast",
                                           "row_bcast",  "wave_shl",        "wave_shr",  "wave_rol",  "wave_ror"};
    const char *argument = NULL;
    size_t control = 0;
    while (control < COUNT_OF(controls) && !(argument = syntax_modifier(syntax, controls[control])))
        control++;
    if (!argument)
        return NULL;
    LaneMap *map = allocate(1, sizeof *map);
    long rows = syntax_number(syntax, "row_mask", 15), banks = syntax_number(syntax, "bank_mask", 15);
    int listed = control == 0 ? 8 : control == 1 ? 4 : 0, n = (int)strtol(argument, NULL, 0);
    map->zero_if_invalid = listed == 8 || syntax_modifier(syntax, "bound_ctrl");
    map->fetch_inactive = syntax_number(syntax, "fi", 0);
    for (int lane = 0; lane < MAX_LANES; lane++) {
        map->source[lane] = (int8_t)(listed ? (lane & -listed) + argument[1 + 2 * (lane % listed)] - '0'
                                            : dpp_source(controls[control], n, lane));
        map->written |= (uint64_t)(rows >> (lane / ROW) & banks >> (lane / 4 % 4) & 1) << lane;
    }
    return map;
}

static unsigned selected_lane(const Wave *wave, const Instruction *instruction)
{
    return wave_read_scalar(wave, &instruction->operands[2]) & (wave->lanes - 1);
}

static void execute_read_lane(Wave *wave, const Instruction *instruction)
{
    const Operand *operands = instruction->operands;
    wave_write_scalar(wave, &operands[0], wave_vector(wave, &operands[1], 0)[selected_lane(wave, instruction)]);
}

static void execute_read_first_lane(Wave *wave, const Instruction *instruction)
{
    const Operand *operands = instruction->operands;
    uint64_t exec = wave_exec(wave);
    wave_write_scalar(wave, &operands[0], wave_vector(wave, &operands[1], 0)[exec ? __builtin_ctzll(exec) : 0]);
}

static void execute_write_lane(Wave *wave, const Instruction *instruction)
{
    const Operand *operands = instruction->operands;
    wave_vector(wave, &operands[0], 0)[selected_lane(wave, instruction)] =
        (uint32_t)wave_read_scalar(wave, &operands[1]);
}

static void execute_swap(Wave *wave, const Instruction *instruction)
{
    const Operand *a = &instruction->operands[0], *b = &instruction->operands[1];
    uint32_t *first = wave_vector(wave, a, 0), *second = wave_vector(wave, b, 0);
    FOR_EACH_LANE_IN (lane, wave_exec(wave)) {
        uint32_t difference =
            (first[lane] >> a->shift ^ second[lane] >> b->shift) & (uint32_t)low_bits(type_bits(a->type));
        first[lane] ^= difference << a->shift;
        second[lane] ^= difference << b->shift;
    }
}

/* Each active lane takes the lane of `data` that the map names. */
static void gather(Wave *wave, const Operand *result, const Operand *data, const LaneMap *map)
{
    uint32_t before[MAX_LANES], *target = wave_vector(wave, result, 0);
    uint64_t exec = wave_exec(wave);
    memcpy(before, wave_vector(wave, data, 0), wave->lanes * sizeof *before);
    FOR_EACH_LANE_IN (lane, exec) {
        if (map->fetch_inactive || (exec >> map->source[lane] & 1))
            target[lane] = before[map->source[lane]];
        else if (map->zero_if_invalid)
            target[lane] = 0;
    }
}

/* The variant is 0 within a row, or ROW across two. The two op_sel bits are FI and BOUND_CTRL. */
static void execute_permute_rows(Wave *wave, const Instruction *instruction)
{
    const Operand *operands = instruction->operands;
    uint64_t selectors = (uint32_t)wave_read_scalar(wave, &operands[2]) | wave_read_scalar(wave, &operands[3]) << 32;
    LaneMap map = {.fetch_inactive = instruction->words[0] >> 11 & 1,
                   .zero_if_invalid = instruction->words[0] >> 12 & 1};
    for (unsigned lane = 0; lane < wave->lanes; lane++)
        map.source[lane] =
            (int8_t)(((lane / ROW * ROW) ^ instruction->variant) + (selectors >> (4 * (lane % ROW)) & 15));
    gather(wave, &operands[0], &operands[1], &map);
}

static void execute_swizzle(Wave *wave, const Instruction *instruction)
{
    unsigned pattern = instruction->words[0] & 0xffff, low = pattern & 31, middle = pattern >> 5 & 31;
    LaneMap map = {.zero_if_invalid = true};
    if (pattern >= 0xe000)
        wave_fail(wave, FAULT_INSTRUCTION, "unknown swizzle");
    for (unsigned lane = 0; lane < wave->lanes; lane++) {
        unsigned source = ((lane & low) | middle) ^ (pattern >> 10 & 31);
        if (pattern >= 0xc000) /* rotate */
            source = (lane & low) | ((pattern & 0x400 ? lane - middle : lane + middle) & ~low);
        else if (pattern >= 0x8000) /* within groups of four */
            source = (lane & ~3U) | (pattern >> (2 * (lane % 4)) & 3);
        map.source[lane] = (int8_t)((lane & 32) | (source & 31));
    }
    gather(wave, &instruction->operands[0], &instruction->operands[1], &map);
}

static unsigned addressed_lane(const Wave *wave, const Instruction *instruction, uint64_t lane)
{
    return (wave_vector(wave, &instruction->operands[1], 0)[lane] + (instruction->words[0] & 0xffff)) / 4 % wave->lanes;
}

static void execute_backward_permute(Wave *wave, const Instruction *instruction)
{
    LaneMap map = {.zero_if_invalid = true};
    for (unsigned lane = 0; lane < wave->lanes; lane++)
        map.source[lane] = (int8_t)addressed_lane(wave, instruction, lane);
    gather(wave, &instruction->operands[0], &instruction->operands[2], &map);
}

static void execute_forward_permute(Wave *wave, const Instruction *instruction)
{
    uint32_t sent[MAX_LANES] = {0};
    FOR_EACH_LANE_IN (lane, wave_exec(wave))
        sent[addressed_lane(wave, instruction, lane)] = wave_vector(wave, &instruction->operands[2], 0)[lane];
    FOR_EACH_LANE_IN (lane, wave_exec(wave))
        wave_vector(wave, &instruction->operands[0], 0)[lane] = sent[lane];
}

static const struct {
    const char *names, *signature;
    Execute *execute;
    unsigned variant;
} operations[] = {
    {"v_readlane", "u:uu", execute_read_lane, 0},
    {"v_readfirstlane", "u:u", execute_read_first_lane, 0},
    {"v_writelane", "u:uu", execute_write_lane, 0},
    {"v_swap", "d:s", execute_swap, 0},
    {"v_nop", ":", wave_do_nothing, 0},
    {"v_permlane64", "u:u", wave_do_nothing, 0}, /* as the manual says of wave32 */
    {"v_permlane16", "u:uuu", execute_permute_rows, 0},
    {"v_permlanex16", "u:uuu", execute_permute_rows, ROW},
    {"ds_swizzle", "u:u", execute_swizzle, 0},
    {"ds_bpermute", "u:uu", execute_backward_permute, 0},
    {"ds_permute", "u:uu", execute_forward_permute, 0},
};

bool cross_lane_bind(Instruction *instruction, const Syntax *syntax)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        if (syntax_matches(syntax, operations[i].names)) {
            instruction->execute = operations[i].execute;
            instruction->variant = operations[i].variant;
            instruction->counters = syntax->name[0] == 'd' ? 1U << COUNTER_LDS : 0;
            return instruction_apply_signature(instruction, syntax, operations[i].signature);
        }
    return false;
}
