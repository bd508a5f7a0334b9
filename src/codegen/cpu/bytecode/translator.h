/* What the parts of the translator share. A function is first turned into steps, which work on any number of registers.
 * Each scalar of up to 64 bits gets one register, an i128 two, and an aggregate those of its members, so that casts and
 * the like which move no bits need no step. Then registers.c gives each register a row of the frame. */
#ifndef GPULINK_CODEGEN_CPU_BYTECODE_TRANSLATOR_H
#define GPULINK_CODEGEN_CPU_BYTECODE_TRANSLATOR_H

#include "codegen/cpu/bytecode/bytecode.h"
#include "target/abi/cpu_bytecode.h"

typedef struct Register {
    bool is_wide;
    bool is_preset;
    Preset preset;
    const struct Step *definition; /* NULL unless exactly one step writes it */
    const struct CodeBlock *phi_of;

    /* For registers.c. Places are indices of steps. */
    uint32_t uses, first, last;
    bool is_placed, is_kept;
    struct Register *stands_for, *next_to_end;
    uint32_t row;
} Register;

typedef Register *Reg;

typedef struct Regs {
    Reg *items;
    size_t count, capacity;
} Regs;

typedef struct Step {
    Operation code;
    uint8_t detail;
    Reg d, a, b, c;
    uint32_t number_b, number_c; /* stand in the operation where b or c is NULL */
    Reg base;                    /* of an indexed access */
    bool has_list;
    Regs operands, results;
    struct CodeBlock *targets[2]; /* of a branch */
    bool closes_loop;             /* it moves a value into a phi, on the only edge back to the phi's block */
    bool is_dropped;
    uint32_t line, place;
    const struct CodeBlock *block;
} Step;

typedef struct CodeBlock {
    LLVMBasicBlockRef source;
    VECTOR(struct CodeBlock *) successors;
    VECTOR(struct CodeBlock *) predecessors;
    size_t order;
    unsigned mark;
    unsigned back_edges; /* that lead here */
    size_t loop_end;     /* the order of the last block that has one */
    bool polls;          /* it heads a loop that may be waiting for another thread, or watches memory in one */
    uint32_t first_step, last_step;
} CodeBlock;

typedef VECTOR(CodeBlock *) CodeBlocks;

typedef struct Translator {
    const CpuModule *cpu;
    Arena *arena;
    LLVMTargetDataRef layout;
    Translation *translation;
    unsigned line_kind;
    Map variable_numbers, callees;
    uint64_t local_bytes;
    bool stack_grows;

    /* Of the function at hand. */
    struct {
        Value source;
        bool is_kernel;
        CodeBlocks blocks; /* in order */
        CodeBlock *block;
        Map values, presets;
        VECTOR(Step *) steps;
        Regs registers, parameters;
        Reg stack_at_entry;
        uint32_t line;
        bool has_lines;
    } function;
} Translator;

/* ---- steps.c ---- */

/* Ends the job, and names the instruction, constant or callee. */
__attribute__((noreturn)) void refuse_value(const Translator *translator, Value value);

Reg new_register(Translator *translator, bool is_wide);
Reg preset(Translator *translator, bool is_wide, PresetKind kind, uint64_t value);
Reg constant(Translator *translator, bool is_wide, uint64_t value);

static inline bool is_constant(Reg reg)
{
    return reg->is_preset && reg->preset.kind == PRESET_CONSTANT;
}

/* The step that computes the register, if it has this code. */
static inline const Step *defined_by(Reg reg, Operation code)
{
    return reg->definition && reg->definition->code == code ? reg->definition : NULL;
}

Step *add_step(Translator *translator, Step step);

/* Adds the step with a new register for d, and returns that. */
Reg compute(Translator *translator, bool is_wide, Step step);

/* These take the 32-bit form of a sized operation, and choose by the size of a. */
Reg unary(Translator *translator, Operation code, Reg a);
Reg binary(Translator *translator, Operation code, Reg a, Reg b);
Reg binary_by(Translator *translator, Operation code, Reg a, uint64_t b);
Reg compare(Translator *translator, Operation code, Reg a, Reg b);
Reg choose(Translator *translator, Reg condition, Reg a, Reg b);

/* ---- values.c ---- */

/* Of a scalar type; a pointer's depend on its space. */
unsigned scalar_bits(LLVMTypeRef type);
Regs new_registers(Translator *translator, LLVMTypeRef type);
Regs regs_from(Translator *translator, Reg first, Reg second); /* the second may be NULL */
Regs regs_of(Translator *translator, Value value);
Reg operand_of(Translator *translator, Value user, unsigned index);
void define_value(Translator *translator, Value value, Regs regs);

/* An instruction or a constant expression that neither calls nor branches. */
Regs translate_expression(Translator *translator, Value value, LLVMOpcode opcode);

/* ---- integers.c ---- */

typedef struct Integer {
    Reg low, high; /* the second only above 64 bits */
    unsigned bits;
} Integer;

Integer integer_of(Translator *translator, Value value);
Integer integer_resize(Translator *translator, Integer value, unsigned bits, bool is_signed);
Integer integer_binary(Translator *translator, Value origin, LLVMOpcode opcode, Integer a, Integer b);
Reg integer_compare(Translator *translator, LLVMIntPredicate predicate, Integer a, Integer b);

/* These two return no registers for an intrinsic that is not theirs. The name lacks "llvm." and the types. */
Regs integer_intrinsic(Translator *translator, Value call, const char *name);

/* ---- floats.c ---- */

Regs float_intrinsic(Translator *translator, Value call, const char *name);
Regs translate_float(Translator *translator, Value value, LLVMOpcode opcode);

/* ---- memory.c ---- */

Reg translate_address(Translator *translator, Value value);
Reg translate_space_cast(Translator *translator, Value value);
Regs translate_access(Translator *translator, Value instruction);

/* ---- calls.c ---- */

Regs translate_call(Translator *translator, Value call);

/* ---- lines.c ---- */

unsigned line_metadata_kind(const Ir *ir);

/* Gives the instruction's line to the steps that follow. */
void note_line(Translator *translator, Value instruction);

/* ---- order.c ---- */

/* Lists the function's blocks in the order in which a warp prefers them, and finds its loops. */
void order_blocks(Translator *translator);

/* ---- function.c ---- */

void translate_function(Translator *translator, Value function);

/* ---- registers.c ---- */

/* Drops needless steps, gives a row to each register that is still used, and returns the size of the frame. */
uint32_t assign_rows(Translator *translator);

static inline Reg true_register(Reg reg)
{
    return reg && reg->stands_for ? reg->stands_for : reg;
}

#endif
