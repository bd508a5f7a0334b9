/* Binds vector ALU instructions: finds the operation, and turns what each encoding adds (op_sel, SDWA, DPP,
   packed math, mixed precision) into plain properties of the operands. */
#include "vector.h"

#include <stdio.h>

/* The fields of the VOP3P encoding, a bit for each source. */
typedef struct PackedFields {
    unsigned select[2], negate[2]; /* for the low half of the result, and the high */
} PackedFields;

static PackedFields packed_fields(const Instruction *instruction)
{
    uint32_t first = instruction->words[0], second = instruction->words[1];
    return (PackedFields){{first >> 11 & 7, (second >> 27 & 3) | (first >> 14 & 1) << 2},
                          {second >> 29, first >> 8 & 7}};
}

static bool has_packed_encoding(const Instruction *instruction, const Syntax *syntax)
{
    return gpu_is_rdna(syntax->gpu) ? instruction->words[0] >> 24 == 0xcc : instruction->words[0] >> 23 == 0x1a7;
}

static void select_half(Operand *operand, bool high)
{
    operand->shift = high ? 16 : 0;
    operand->width = 16;
}

/* op_sel has a bit for each source, and then one for the result. */
static void apply_op_sel(Instruction *instruction, const Syntax *syntax)
{
    const char *list = syntax_modifier(syntax, "op_sel");
    unsigned sources = instruction->operand_count - instruction->result_count;
    for (unsigned i = 0; list && *list != ']'; i++, list += 2) {
        bool is_result =
            i >= sources || (list[2] == ']' && instruction->operands[instruction->result_count + i].type == TYPE_MASK);
        Operand *operand = &instruction->operands[is_result ? 0 : instruction->result_count + i];
        if (list[1] == '1' && type_bits(operand->type) == 16)
            select_half(operand, true);
    }
}

static void apply_sdwa_selector(Operand *operand, const char *selector)
{
    if (!selector)
        return;
    operand->width = selector[0] == 'B' ? 8 : selector[0] == 'W' ? 16 : 32;
    operand->shift = operand->width == 32 ? 0 : (uint8_t)(operand->width * (selector[strlen("BYTE_")] - '0'));
}

static void apply_sdwa(Instruction *instruction, const Syntax *syntax)
{
    Operand *result = &instruction->operands[0], *sources = &instruction->operands[instruction->result_count];
    const char *unused = syntax_modifier(syntax, "dst_unused");
    apply_sdwa_selector(&sources[0], syntax_modifier(syntax, "src0_sel"));
    apply_sdwa_selector(&sources[1], syntax_modifier(syntax, "src1_sel"));
    apply_sdwa_selector(result, syntax_modifier(syntax, "dst_sel"));
    if (unused) {
        unused += strlen("UNUSED_");
        result->unused = unused[0] == 'S' ? UNUSED_SIGN : unused[1] == 'R' ? UNUSED_KEEP : UNUSED_ZERO;
    }
}

/* A 16-bit result leaves the other half of its register alone, except in the instructions that CDNA has
   inherited from before op_sel. */
static void place_narrow_result(Instruction *instruction, const Syntax *syntax)
{
    Operand *result = &instruction->operands[0];
    if (type_bits(result->type) != 16)
        return;
    bool has_op_sel = (instruction->operand_count == 4 && !strstr(syntax->name, "legacy")) ||
                      syntax_matches(syntax, "v_add_i16 v_sub_i16");
    result->width = 16;
    result->unused = gpu_is_rdna(syntax->gpu) || has_op_sel ? UNUSED_KEEP : UNUSED_ZERO;
}

static void apply_output_modifiers(Instruction *instruction, const Syntax *syntax)
{
    instruction->execute = vector_execute;
    instruction->is_vector_alu = true;
    instruction->vector.clamp = syntax_modifier(syntax, "clamp") != NULL;
    instruction->vector.scale = syntax_modifier(syntax, "div") ? 0.5 : (double)syntax_number(syntax, "mul", 0);
    instruction->vector.lane_map = lane_map_parse(syntax);
}

static const VectorOperation *find_operation(const VectorOperation *row, const Syntax *syntax)
{
    while (row->names && !syntax_matches(syntax, row->names))
        row++;
    return row->names ? row : NULL;
}

static bool bind_operation(Instruction *instruction, const Syntax *syntax)
{
    bool is_float = type_is_float(syntax->first) || type_is_float(syntax->last);
    const VectorOperation *row = find_operation(extreme_operations, syntax);
    if (!row && !(row = find_operation(is_float ? float_operations : integer_operations, syntax)))
        return false;
    bool is_float_dot = is_float && syntax_matches(syntax, "v_dot2 v_dot2c v_dot2acc");
    if (is_float_dot && syntax->gpu->family == CDNA2) /* it flushes denormals, which is not modelled */
        return false;
    instruction->vector.compute = row->compute;
    instruction->vector.always_flush = row->variant == VECTOR_NO_DENORMALS;
    instruction->variant = row->variant;
    /* Sources that the operation takes as bits still have float constants. */
    for (unsigned i = 1; i < 3 && (is_float_dot || syntax_matches(syntax, "v_pack")); i++)
        operand_set_type(&instruction->operands[i], syntax->last);
    return instruction_apply_signature(instruction, syntax, row->signature);
}

static bool bind_compare(Instruction *instruction, const Syntax *syntax)
{
    const char *word = strrchr(syntax->stem, '_') + 1;
    instruction->vector.writes_exec = syntax->stem[strlen("v_cmp")] == 'x';
    /* These write only SCC, or only EXEC, and name no result. */
    if (instruction->vector.is_scalar || (instruction->vector.writes_exec && gpu_is_rdna(syntax->gpu))) {
        memmove(&instruction->operands[1], &instruction->operands[0], 2 * sizeof(Operand));
        instruction->operands[0] = (Operand){.kind = OPERAND_OFF};
        instruction->operand_count++;
    }
    if (strcmp(word, "class") == 0) {
        instruction->vector.compute = vector_classify;
        instruction->variant = syntax->last;
        operand_set_type(&instruction->operands[1], syntax->last);
        return instruction_apply_signature(instruction, syntax, syntax->last == TYPE_F16 ? "m:rh" : "m:ru");
    }
    int condition = condition_from_word(word);
    instruction->vector.compute = vector_compare;
    instruction->variant = (unsigned)condition;
    return condition >= 0 && instruction_apply_signature(instruction, syntax, "m:ss");
}

/* Narrows an operand of packed math to one of its two elements. */
static void select_element(Operand *operand, bool high)
{
    if (type_bits(operand->type) == 16) {
        select_half(operand, high);
        operand->unused = UNUSED_KEEP;
    } else if (operand->count) {
        operand->first += high;
        operand->count = 1;
    } else if (high) {
        operand->bits >>= 32;
    }
}

/* The vector instruction whose name is this one's, with "v_" in place of the prefix. */
static Syntax without_prefix(const Syntax *syntax, const char *prefix)
{
    Syntax plain = *syntax;
    snprintf(plain.name, sizeof plain.name, "v_%s", syntax->name + strlen(prefix));
    snprintf(plain.stem, sizeof plain.stem, "v_%s", syntax->stem + strlen(prefix));
    return plain;
}

/* Packed math becomes two plain instructions, one for each half of the result. */
static bool bind_packed(Instruction *instruction, const Syntax *syntax)
{
    const Syntax plain = without_prefix(syntax, "v_pk_");
    PackedFields fields =
        has_packed_encoding(instruction, syntax) ? packed_fields(instruction) : (PackedFields){{0, 7}, {0, 0}};
    bool is_move = syntax_matches(&plain, "v_mov");
    Operand second_source = instruction->operands[2];
    instruction->operand_count -= is_move;
    if (!bind_operation(instruction, &plain))
        return false;
    Instruction *high = allocate(1, sizeof *high);
    *high = *instruction;
    instruction->partner = high;
    if (is_move) { /* the high half comes from the second source, as op_sel says */
        operand_set_type(&second_source, TYPE_U32);
        high->operands[1] = second_source;
        fields.select[1] = fields.select[0] >> 1;
    }
    for (unsigned half = 0; half < 2; half++) {
        Operand *operands = half ? high->operands : instruction->operands;
        select_element(&operands[0], half);
        for (unsigned i = 1; i < instruction->operand_count; i++) {
            select_element(&operands[i], fields.select[half] >> (i - 1) & 1);
            operands[i].negate = fields.negate[half] >> (i - 1) & 1;
        }
    }
    return true;
}

/* v_fma_mix: op_sel_hi says which sources are f16, and op_sel which half they lie in. */
static bool bind_mixed(Instruction *instruction, const Syntax *syntax)
{
    PackedFields fields = packed_fields(instruction);
    instruction->vector.compute = vector_fma_f32;
    instruction->result_count = 1;
    instruction->operands[0].type = syntax->last;
    if (syntax->last == TYPE_F16)
        select_element(&instruction->operands[0], syntax_matches(syntax, "v_fma_mixhi"));
    for (unsigned i = 0; i < 3; i++) {
        Operand *source = &instruction->operands[1 + i];
        operand_set_type(source, fields.select[1] >> i & 1 ? TYPE_F16 : TYPE_F32);
        if (source->type == TYPE_F16)
            select_half(source, fields.select[0] >> i & 1);
    }
    return true;
}

/* In the integer dot products whose name says "iu", the neg bits say which sources are signed. */
static bool apply_dot_fields(Instruction *instruction, const Syntax *syntax)
{
    PackedFields fields = packed_fields(instruction);
    if (strstr(syntax->name, "_iu")) {
        for (unsigned i = 0; i < 2; i++)
            instruction->operands[1 + i].type = fields.negate[0] >> i & 1 ? TYPE_I32 : TYPE_U32;
        return true;
    }
    instruction->operands[3].negate = fields.negate[0] >> 2;
    return fields.select[0] == 0 && (fields.select[1] & 3) == 3 && ((fields.negate[0] | fields.negate[1]) & 3) == 0;
}

/* The variant has a bit for each operand that M0 moves. */
static void execute_relative_move(Wave *wave, const Instruction *instruction)
{
    wave_execute_indexed(wave, instruction, vector_execute, instruction->variant, wave->scalars[REGISTER_M0]);
}

static bool bind_relative_move(Instruction *instruction, const Syntax *syntax)
{
    const Syntax plain = {syntax->gpu, "v_mov_b32", "v_mov", TYPE_U32, TYPE_U32, ""};
    bool bound = bind_operation(instruction, &plain);
    instruction->execute = execute_relative_move;
    instruction->variant = syntax_matches(syntax, "v_movreld") ? 1 : syntax_matches(syntax, "v_movrels") ? 2 : 3;
    return bound;
}

bool vector_bind(Instruction *instruction, const Syntax *syntax)
{
    apply_output_modifiers(instruction, syntax);
    if (strncmp(syntax->name, "v_pk_", strlen("v_pk_")) == 0)
        return bind_packed(instruction, syntax);
    if (syntax_matches(syntax, "v_fma_mix v_fma_mixlo v_fma_mixhi"))
        return bind_mixed(instruction, syntax);
    if (syntax_matches(syntax, "v_movreld v_movrels v_movrelsd"))
        return bind_relative_move(instruction, syntax);
    bool is_compare = strncmp(syntax->name, "v_cmp", strlen("v_cmp")) == 0;
    if (!(is_compare ? bind_compare(instruction, syntax) : bind_operation(instruction, syntax)))
        return false;
    if (has_packed_encoding(instruction, syntax) && strstr(syntax->name, "v_dot"))
        return apply_dot_fields(instruction, syntax);
    place_narrow_result(instruction, syntax);
    apply_op_sel(instruction, syntax);
    apply_sdwa(instruction, syntax);
    /* Clamping a 64-bit integer is not modelled. */
    return !instruction->vector.clamp || type_is_float(instruction->operands[0].type) ||
           type_bits(instruction->operands[0].type) < 64;
}

/* RDNA 4's scalar floats give what their vector namesakes give. A half has zeros above it. */
bool scalar_float_bind(Instruction *instruction, const Syntax *syntax)
{
    Syntax plain = without_prefix(syntax, syntax->name[0] == 'v' ? "v_s_" : "s_");
    if (syntax_matches(syntax, "s_cvt_hi")) {
        plain = (Syntax){syntax->gpu, "v_cvt_f32_f16", "v_cvt", TYPE_F32, TYPE_F16, ""};
        select_half(&instruction->operands[1], true);
    }
    instruction->vector.is_scalar = true;
    return vector_bind(instruction, &plain);
}
