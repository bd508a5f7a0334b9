/* What the instruction families share. Each lower_NAME builds IR for the current instruction: it takes the modifiers
 * that it understands, reads sources, and writes results last. The caller deals with the guard predicate, and refuses
 * an instruction with a modifier that nothing took. The checker has vouched for the number and kinds of operands. */
#ifndef GPULINK_CODEGEN_LOWER_LOWER_H
#define GPULINK_CODEGEN_LOWER_LOWER_H

#include "codegen/lower/lowered.h"

typedef struct Lowering {
    const Ir *ir;
    Arena *arena;
    Reporter *reporter;
    const Machine *machine;
    const Module *module;
    struct Globals *globals; /* see symbols.h */
    struct Frame *frame;
    struct Flow *flow; /* see flow.h */

    const Instruction *instruction;
    Place place;
    uint32_t line;
    uint32_t taken; /* a bit for each modifier */
} Lowering;

#define LOWERED(id, spelling, function) void lower_##function(Lowering *lowering);
#define NVIDIA_ONLY(id, spelling)
#include "ptx/opcodes.def"
#undef LOWERED
#undef NVIDIA_ONLY

/* Reports GPULINK_ERROR_UNSUPPORTED as "MNEMONIC cannot run on TARGET: why", and goes on with the next instruction. */
__attribute__((noreturn)) void refuse(Lowering *lowering, const char *why, ...) PRINTF_LIKE(2);

static inline Opcode current_opcode(const Lowering *lowering)
{
    return lowering->instruction->mnemonic->opcode;
}

/* ---- Modifiers. Each call takes the first match that is not yet taken. ---- */

bool take(Lowering *lowering, const char *modifier);

/* The position in the list of the modifier that was found, or -1. */
#define TAKE_ONE_OF(lowering, ...) take_one_of(lowering, (const char *const[]){__VA_ARGS__, NULL})
int take_one_of(Lowering *lowering, const char *const *modifiers);

/* The whole modifier that starts so, or NULL. */
const char *take_prefixed(Lowering *lowering, const char *prefix);

/* TYPE_NONE when none is left. */
Type take_type(Lowering *lowering);
Type peek_type(const Lowering *lowering);

/* 2, 4 or 8; or 1. */
unsigned take_vector(Lowering *lowering);

/* ---- Operands ---- */

/* half, float and double for .f16, .f32 and .f64; i1 for .pred; for all others, packed ones too, an integer. */
LLVMTypeRef llvm_type(const Lowering *lowering, Type type);

static inline unsigned operand_count(const Lowering *lowering)
{
    return lowering->instruction->operand_count;
}

/* Past the end, an operand of the kind OPERAND_NONE. */
const Operand *operand_at(const Lowering *lowering, unsigned index);

/* A part of a vector, pair, list or vector register. Any other operand is its own part 0, and has OPERAND_NONE after.
 */
Operand operand_part(const Operand *operand, unsigned index);
unsigned operand_part_count(const Operand *operand);

/* The value as llvm_type(type). A wider register is cut, a literal is converted, and ! is applied. `negated` and the
 * selectors of video instructions are the caller's to apply. */
Value read_operand(Lowering *lowering, const Operand *operand, Type type);

/* The value may have any LLVM type with the bits of `type`, which says how to extend it into a wider register.
 * A sink or OPERAND_NONE takes nothing. */
void write_operand(Lowering *lowering, const Operand *operand, Value value, Type type);

static inline Value read_source(Lowering *lowering, unsigned index, Type type)
{
    return read_operand(lowering, operand_at(lowering, index), type);
}

/* Writes operand 0. */
static inline void write_result(Lowering *lowering, Value value, Type type)
{
    write_operand(lowering, operand_at(lowering, 0), value, type);
}

Value read_part(Lowering *lowering, unsigned index, unsigned part, Type type);
void write_part(Lowering *lowering, unsigned index, unsigned part, Value value, Type type);

/* The condition code of add.cc and its kin: an alloca of i1. */
Value carry_flag(Lowering *lowering);

/* ---- Addresses ---- */

typedef struct Window {
    Space space;
    bool in_cluster; /* .shared::cluster */
    bool of_kernel;  /* .param::entry */
} Window;

/* SPACE_GENERIC when no space is named. */
Window take_window(Lowering *lowering);

/* The pointer for an operand in brackets. */
Value address_pointer(Lowering *lowering, const Operand *address, Window window);

/* The pointer for an integer that is an address in that window. */
Value window_pointer(Lowering *lowering, Value address, Window window);

Value pointer_plus(const Ir *ir, Value pointer, int64_t bytes);

/* ---- Warps ---- */

/* `value` is an i32. */
Value warp_shuffle(Lowering *lowering, Value mask, Value value, Value lane);

#endif
