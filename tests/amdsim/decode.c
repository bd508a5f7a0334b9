/* Turns machine code into Instructions by reading the text that LLVM's disassembler prints for it. */
#include "memory.h"
#include "wave.h"

#include <ctype.h>
#include <llvm-c/Disassembler.h>
#include <llvm-c/Target.h>
#include <stdio.h>
#include <stdlib.h>

static LLVMDisasmContextRef disassembler;

__attribute__((destructor)) static void dispose_disassembler(void)
{
    if (disassembler)
        LLVMDisasmDispose(disassembler);
}

/* A process plays one GPU, so it needs one disassembler. */
static size_t disassemble(const Gpu *gpu, const uint8_t *code, size_t available, char *text, size_t capacity)
{
    if (!disassembler) {
        LLVMInitializeAMDGPUTargetInfo();
        LLVMInitializeAMDGPUTargetMC();
        LLVMInitializeAMDGPUDisassembler();
        disassembler = LLVMCreateDisasmCPU("amdgcn-amd-amdhsa", gpu->name, NULL, 0, NULL, NULL);
    }
    return LLVMDisasmInstruction(disassembler, (uint8_t *)code, available, 0, text, capacity);
}

static const char *find_word(const char *word, const char *list, const char *ends)
{
    size_t length = strlen(word);
    for (const char *at = list; length && (at = strstr(at, word)); at += length)
        if ((at == list || at[-1] == ' ') && strchr(ends, at[length]))
            return at + length;
    return NULL;
}

bool word_in_list(const char *word, const char *list)
{
    return find_word(word, list, " ") != NULL;
}

const char *syntax_modifier(const Syntax *syntax, const char *name)
{
    const char *end = find_word(name, syntax->modifiers, " :");
    return end && *end == ':' ? end + 1 : end;
}

long syntax_number(const Syntax *syntax, const char *name, long fallback)
{
    const char *value = syntax_modifier(syntax, name);
    return value ? strtol(value, NULL, 0) : fallback;
}

bool syntax_matches(const Syntax *syntax, const char *names)
{
    return word_in_list(syntax->name, names) || word_in_list(syntax->stem, names);
}

static bool skip(const char **text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (strncmp(*text, prefix, length) != 0)
        return false;
    *text += length;
    return true;
}

static bool parse_named_operand(const char *text, Operand *operand)
{
    static const struct {
        const char *name;
        OperandKind kind;
        unsigned first, count;
        uint64_t bits;
    } names[] = {
        {"off", OPERAND_OFF, 0, 0, 0},
        {"null", OPERAND_OFF, 0, 0, 0},
        {"vcc", OPERAND_SCALAR, REGISTER_VCC, 2, 0},
        {"vcc_lo", OPERAND_SCALAR, REGISTER_VCC, 1, 0},
        {"vcc_hi", OPERAND_SCALAR, REGISTER_VCC + 1, 1, 0},
        {"exec", OPERAND_SCALAR, REGISTER_EXEC, 2, 0},
        {"exec_lo", OPERAND_SCALAR, REGISTER_EXEC, 1, 0},
        {"exec_hi", OPERAND_SCALAR, REGISTER_EXEC + 1, 1, 0},
        {"flat_scratch", OPERAND_SCALAR, REGISTER_FLAT_SCRATCH, 2, 0},
        {"flat_scratch_lo", OPERAND_SCALAR, REGISTER_FLAT_SCRATCH, 1, 0},
        {"flat_scratch_hi", OPERAND_SCALAR, REGISTER_FLAT_SCRATCH + 1, 1, 0},
        {"m0", OPERAND_SCALAR, REGISTER_M0, 1, 0},
        {"src_scc", OPERAND_SCC, 0, 0, 0},
        {"src_shared_base", OPERAND_INTEGER, 0, 0, SHARED_APERTURE},
        {"src_shared_limit", OPERAND_INTEGER, 0, 0, SHARED_APERTURE + UINT32_MAX},
        {"src_private_base", OPERAND_INTEGER, 0, 0, PRIVATE_APERTURE},
        {"src_private_limit", OPERAND_INTEGER, 0, 0, PRIVATE_APERTURE + UINT32_MAX},
    };
    size_t length = strcspn(text, " ,|)");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strlen(names[i].name) == length && memcmp(text, names[i].name, length) == 0) {
            operand->kind = names[i].kind;
            operand->first = names[i].first;
            operand->count = names[i].count;
            operand->bits = names[i].bits;
            return true;
        }
    return false;
}

/* v7, v7.h, s[4:5], a3, ttmp2 */
static bool parse_register(const char *text, Operand *operand)
{
    unsigned file = 0;
    if (skip(&text, "v"))
        file = FIRST_VGPR;
    else if (skip(&text, "a"))
        file = FIRST_AGPR;
    else if (skip(&text, "ttmp"))
        file = REGISTER_TTMP;
    else if (!skip(&text, "s"))
        return false;
    bool is_range = skip(&text, "[");
    if (!isdigit((unsigned char)*text))
        return false;
    char *end;
    unsigned first = (unsigned)strtoul(text, &end, 10);
    operand->kind = file >= FIRST_VGPR ? OPERAND_VECTOR : OPERAND_SCALAR;
    operand->first = file + first;
    operand->count = is_range ? (unsigned)strtoul(end + 1, &end, 10) - first + 1 : 1;
    if (*end == '.') {
        operand->shift = end[1] == 'h' ? 16 : 0;
        operand->width = 16;
    }
    return true;
}

static bool parse_constant(const char *text, Operand *operand)
{
    char *end;
    operand->bits = strtoull(text, &end, 0);
    if (end == text)
        return false;
    operand->kind = text[1] == 'x' ? OPERAND_LITERAL : OPERAND_INTEGER;
    if (*end == '.') {
        /* Not strtod, which would follow the host program's locale. */
        double value = text[*text == '-'] != '0' ? text[*text == '-'] - '0' : end[1] == '5' ? 0.5 : 0.15915494309189532;
        operand->kind = OPERAND_REAL;
        operand->bits = double_bits(*text == '-' ? -value : value);
    }
    return true;
}

static bool parse_operand(const char *text, Operand *operand)
{
    *operand = (Operand){0};
    operand->negate = skip(&text, "neg(") || (!isdigit((unsigned char)text[1]) && skip(&text, "-"));
    operand->absolute = skip(&text, "|");
    operand->sign_extend = skip(&text, "sext(");
    skip(&text, "lit(");
    return parse_named_operand(text, operand) || parse_register(text, operand) || parse_constant(text, operand);
}

/* Returns the text that follows the operands. Fields such as hwreg(...) are left there; their
   instructions read them from the encoding. */
static const char *parse_operands(const char *text, Instruction *instruction)
{
    while (skip(&text, " ") && instruction->operand_count < MAX_OPERANDS) {
        if (skip(&text, "hwreg(")) {
            text += strcspn(text, ")") + 1;
        } else {
            if (!parse_operand(text, &instruction->operands[instruction->operand_count]))
                break;
            instruction->operand_count++;
            text += strcspn(text, " ,");
        }
        if (!skip(&text, ","))
            break;
    }
    return text;
}

static void parse_name(const char *text, size_t length, Syntax *syntax)
{
    const char *rest = text;
    if (skip(&rest, "v_dual_"))
        snprintf(syntax->name, sizeof syntax->name, "v_%.*s", (int)(text + length - rest), rest);
    else
        snprintf(syntax->name, sizeof syntax->name, "%.*s", (int)length, text);
    char *last;
    while ((last = strrchr(syntax->name, '_')) && word_in_list(last + 1, "e32 e64 dpp sdwa"))
        *last = '\0';
    memcpy(syntax->stem, syntax->name, sizeof syntax->stem);
    while ((last = strrchr(syntax->stem, '_')) && type_from_word(last + 1) != TYPE_NONE) {
        syntax->first = type_from_word(last + 1);
        if (syntax->last == TYPE_NONE)
            syntax->last = syntax->first;
        *last = '\0';
    }
}

void operand_set_type(Operand *operand, Type type)
{
    operand->type = type;
    if (operand->kind == OPERAND_REAL) {
        Type format = type_is_float(type) ? type : type_bits(type) == 64 ? TYPE_F64 : TYPE_F32;
        operand->bits = format_encode(double_from_bits(operand->bits), format, ROUND_NEAREST);
    } else if (operand->kind == OPERAND_LITERAL) {
        if (type == TYPE_F64 && operand->bits <= UINT32_MAX)
            operand->bits <<= 32;
        else if (type == TYPE_I64)
            operand->bits = extend_as(operand->bits, TYPE_I32);
    } else {
        return;
    }
    operand->kind = OPERAND_INTEGER;
}

static Type type_from_letter(char letter, const Syntax *syntax)
{
    static const char letters[] = "mhkuiqf";
    static const Type types[] = {TYPE_MASK, TYPE_U16, TYPE_I16, TYPE_U32, TYPE_I32, TYPE_U64, TYPE_F32};
    if (letter == 'd' || letter == 's')
        return letter == 'd' ? syntax->first : syntax->last;
    if (letter == 'r')
        return syntax->last == TYPE_F16 ? TYPE_U16 : syntax->last == TYPE_F32 ? TYPE_U32 : TYPE_U64;
    return types[strchr(letters, letter) - letters];
}

bool instruction_apply_signature(Instruction *instruction, const Syntax *syntax, const char *signature)
{
    unsigned count = 0;
    for (const char *letter = signature; *letter; letter++) {
        if (*letter == ':') {
            instruction->result_count = count;
            continue;
        }
        Operand *operand = &instruction->operands[count++];
        if (count > instruction->operand_count) {
            if (*letter == '+')
                *operand = instruction->operands[0];
            else if (*letter == 'm')
                *operand = (Operand){.kind = OPERAND_SCALAR, .first = REGISTER_VCC, .count = syntax->gpu->lanes / 32};
            else
                return false;
            instruction->operand_count++;
        }
        if (*letter != '+')
            operand_set_type(operand, type_from_letter(*letter, syntax));
    }
    return count == instruction->operand_count;
}

void instruction_count_registers(Instruction *instruction)
{
    for (const Instruction *part = instruction; part; part = part->partner)
        for (unsigned i = 0; i < part->operand_count; i++) {
            const Operand *operand = &part->operands[i];
            unsigned end = operand->first + operand->count, *needed = &instruction->sgprs;
            if (operand->first >= FIRST_AGPR) {
                end -= FIRST_AGPR;
                needed = &instruction->agprs;
            } else if (operand->first >= FIRST_VGPR) {
                end -= FIRST_VGPR;
                needed = &instruction->vgprs;
            } else if (operand->first >= REGISTER_VCC) {
                continue;
            }
            if (end > *needed)
                *needed = end;
        }
}

static void execute_unknown(Wave *wave, const Instruction *instruction)
{
    (void)instruction;
    wave_fail(wave, FAULT_INSTRUCTION, "unknown instruction");
}

/* The disassembler takes a K from 128 to 248 for the code of an inline constant. A pair of instructions is too long
 * for `words`, and stays as it was printed. */
static void restore_constant_k(const char *name, Instruction *instruction)
{
    bool is_factor = strstr(name, "fmamk") || strstr(name, "madmk");
    if (instruction->size == sizeof instruction->words && (is_factor || strstr(name, "fmaak") || strstr(name, "madak")))
        instruction->operands[is_factor ? 2 : 3].bits = instruction->words[1];
}

static bool bind(const Gpu *gpu, Instruction *instruction, const char *text)
{
    Syntax syntax = {.gpu = gpu};
    size_t length = strcspn(text, " ");
    parse_name(text, length, &syntax);
    syntax.modifiers = parse_operands(text + length, instruction);
    restore_constant_k(syntax.name, instruction);
    /* The disassembler marks what it can print but hardware rejects with a comment. */
    if (strstr(text, "/*"))
        return false;
    bool is_scalar = syntax.name[0] == 's' && syntax.name[1] == '_';
    if ((is_scalar && (type_is_float(syntax.first) || type_is_float(syntax.last))) ||
        strncmp(syntax.name, "v_s_", strlen("v_s_")) == 0)
        return scalar_float_bind(instruction, &syntax);
    if (is_scalar)
        return scalar_bind(instruction, &syntax) || control_bind(instruction, &syntax) ||
               access_bind(instruction, &syntax);
    return cross_lane_bind(instruction, &syntax) || matrix_bind(instruction, &syntax) ||
           (syntax.name[0] == 'v' ? vector_bind(instruction, &syntax) : access_bind(instruction, &syntax));
}

static bool bind_pair(const Gpu *gpu, Instruction *instruction, char *text)
{
    char *second = strstr(text, " :: ");
    if (!second)
        return bind(gpu, instruction, text);
    *second = '\0';
    instruction->partner = allocate(1, sizeof *instruction);
    return bind(gpu, instruction, text) && bind(gpu, instruction->partner, second + strlen(" :: "));
}

Instruction *instruction_decode(const Gpu *gpu, const uint8_t *code, size_t available)
{
    char buffer[320];
    Instruction *instruction = allocate(1, sizeof *instruction);
    memcpy(instruction->words, code, available < sizeof instruction->words ? available : sizeof instruction->words);
    instruction->size = (unsigned)disassemble(gpu, code, available, buffer, sizeof buffer);
    if (instruction->size == 0)
        snprintf(buffer, sizeof buffer, ".long 0x%08x", instruction->words[0]);
    char *text = buffer + strspn(buffer, "\t ");
    instruction->text = memcpy(allocate(strlen(text) + 1, 1), text, strlen(text) + 1);
    if (instruction->size && bind_pair(gpu, instruction, text))
        instruction_count_registers(instruction);
    else
        instruction->execute = execute_unknown;
    return instruction;
}

void instruction_free(Instruction *instruction)
{
    if (!instruction)
        return;
    if (instruction->is_vector_alu)
        free(instruction->vector.lane_map);
    free(instruction->partner);
    free(instruction->text);
    free(instruction);
}
