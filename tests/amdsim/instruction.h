/* A decoded instruction. decode.c fills in what the disassembler's text says; one family of instructions
   then binds it, by giving it the function that executes it. */
#ifndef AMDSIM_INSTRUCTION_H
#define AMDSIM_INSTRUCTION_H

#include "formats.h"
#include "gpu.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum {
    MAX_LANES = 64,
    MAX_OPERANDS = 6,
    /* All registers have one numbering: scalar ones, then VGPRs, then AGPRs. */
    REGISTER_VCC = 106,
    REGISTER_TTMP = 108,
    REGISTER_M0 = 124,
    REGISTER_EXEC = 126,
    REGISTER_FLAT_SCRATCH = 128,
    FIRST_VGPR = 130,
    FIRST_AGPR = FIRST_VGPR + 256,
    REGISTER_COUNT = FIRST_AGPR + 256,
};

typedef enum OperandKind {
    OPERAND_OFF, /* "off" and "null": reads as zero, ignores writes */
    OPERAND_SCALAR,
    OPERAND_VECTOR,
    OPERAND_INTEGER,
    OPERAND_LITERAL, /* 32 bits, whose place in a 64-bit operand depends on its type */
    OPERAND_REAL,    /* an inline constant, whose bits depend on its type */
    OPERAND_SCC,
} OperandKind;

/* What becomes of the bits of a register that a narrow result does not cover. */
typedef enum Unused { UNUSED_ZERO, UNUSED_SIGN, UNUSED_KEEP } Unused;

typedef struct Operand {
    OperandKind kind;
    Type type;
    unsigned first, count; /* registers */
    uint64_t bits;         /* constants; a double's for OPERAND_REAL */
    uint8_t shift, width;  /* the part of a register that is meant; width 0 is all of it */
    bool negate, absolute, sign_extend;
    Unused unused;
} Operand;

/* The counters that waits watch. Before RDNA 4 the last two add up to lgkmcnt. Only the first two finish in
   order. */
typedef enum Counter { COUNTER_VECTOR_MEMORY, COUNTER_LDS, COUNTER_SCALAR_MEMORY, COUNTER_COUNT } Counter;

/* Data-parallel primitives: the first source comes from another lane. */
typedef struct LaneMap {
    int8_t source[MAX_LANES]; /* -1: out of range */
    uint64_t written;
    bool zero_if_invalid, fetch_inactive;
} LaneMap;

typedef struct Wave Wave;
typedef struct Lanes Lanes;
typedef struct Instruction Instruction;
typedef void Execute(Wave *wave, const Instruction *instruction);
typedef void ComputeLanes(Lanes *lanes);
typedef uint64_t ComputeScalar(Wave *wave, uint64_t a, uint64_t b, Type type);

struct Instruction {
    Execute *execute;
    Operand operands[MAX_OPERANDS]; /* results first */
    unsigned operand_count, result_count;
    unsigned size;
    uint32_t words[2];
    unsigned sgprs, vgprs, agprs; /* how many of each the wave must have */
    unsigned counters;            /* a bit for each Counter that it increments */
    bool is_vector_alu;
    unsigned variant; /* its meaning is the family's */
    union {
        struct {
            ComputeLanes *compute;
            LaneMap *lane_map;
            double scale; /* the output modifier, or 0 */
            bool clamp, always_flush, writes_exec;
            bool is_scalar; /* it runs once, on scalar registers, whatever EXEC is */
        } vector;
        struct {
            ComputeScalar *compute;
        } scalar;
        struct {
            int32_t offsets[2];
            unsigned bytes, address_count, space;
            Type type;
        } memory;
        struct {
            unsigned rows, depth, blocks;
            bool clamp;
        } matrix;
    };
    Instruction *partner; /* reads its sources before this one writes: VOPD, or the high half of packed math */
    char *text;
};

/* What binding needs beyond the operands. */
typedef struct Syntax {
    const Gpu *gpu;
    char name[48];         /* without the encoding's suffix: v_cvt_f32_i32 */
    char stem[48];         /* without the types: v_cvt */
    Type first, last;      /* the types in the name; the same if it has only one */
    const char *modifiers; /* the text after the operands */
} Syntax;

/* decode.c */
/* Never fails: an instruction that is unknown stops the wave that executes it. */
Instruction *instruction_decode(const Gpu *gpu, const uint8_t *code, size_t available);
void instruction_free(Instruction *instruction);
void instruction_count_registers(Instruction *instruction);
bool word_in_list(const char *word, const char *list);
/* The text after "name:", or after a bare "name"; NULL if the modifier is absent. */
const char *syntax_modifier(const Syntax *syntax, const char *name);
long syntax_number(const Syntax *syntax, const char *name, long fallback);
/* Whether a row that lists these names or stems describes the instruction. */
bool syntax_matches(const Syntax *syntax, const char *names);
/* Gives a constant its bits for this type, and any operand the type. */
void operand_set_type(Operand *operand, Type type);
/* Types the operands by a signature, "results:sources", a letter each: d and s are the first and last
   types in the name, r is an integer as wide as s, m a lane mask (VCC if the text has none), + the first
   result read again; h, k, u, i, q, f are u16, i16, u32, i32, u64, f32. */
bool instruction_apply_signature(Instruction *instruction, const Syntax *syntax, const char *signature);

/* The families. Each returns false if the instruction is not one of its own. */
bool control_bind(Instruction *instruction, const Syntax *syntax);
bool scalar_bind(Instruction *instruction, const Syntax *syntax);
bool access_bind(Instruction *instruction, const Syntax *syntax);
bool cross_lane_bind(Instruction *instruction, const Syntax *syntax);
bool matrix_bind(Instruction *instruction, const Syntax *syntax);
bool vector_bind(Instruction *instruction, const Syntax *syntax);
bool scalar_float_bind(Instruction *instruction, const Syntax *syntax);

/* cross_lane.c: the map that DPP modifiers describe, or NULL without them. */
LaneMap *lane_map_parse(const Syntax *syntax);

/* The outcomes of a comparison; a condition is a set of them. */
enum { RELATION_LESS = 1, RELATION_EQUAL = 2, RELATION_GREATER = 4, RELATION_UNORDERED = 8 };

/* scalar.c: the condition that a word such as "lt" or "nge" names, or -1. */
int condition_from_word(const char *word);

static inline unsigned integer_relation(uint64_t a, uint64_t b, Type type)
{
    bool less = type_is_signed(type) ? (int64_t)a < (int64_t)b : a < b;
    return less ? RELATION_LESS : a == b ? RELATION_EQUAL : RELATION_GREATER;
}

#endif
