/* What the parts of the translator share. A function is first turned into steps, which work on any number of registers.
 * Each scalar of up to 64 bits gets one register, an i128 two, and an aggregate those of its members, so that casts and
 * the like which move no bits need no step. Then registers.c gives each register a row of the frame. */
#ifndef GPULINK_CODEGEN_CPU_BYTECODE_TRANSLATOR_H
#define GPULINK_CODEGEN_CPU_BYTECODE_TRANSLATOR_H

#include "codegen/cpu/bytecode/bytecode.h"
#include "target/abi/cpu_bytecode.h"
#include "target/abi/cpu_check.h"

typedef struct Register {
    bool is_wide;
    bool is_preset;
    Preset preset;
    const struct Step *definition; /* NULL unless exactly one step writes it */
    struct CodeBlock *phi_of;
    bool is_surveyed; /* accesses take their addresses from it */
    bool is_offset;   /* in shared memory, for one of those */
    bool is_taint;    /* or serves only to compute one */

    /* For registers.c. Places are indices of steps. */
    uint32_t uses, first, last;
    bool is_placed, is_kept;
    bool stays_in_loop; /* a phi that only the running lanes need, while they are in its block */
    struct Register *stands_for, *next_to_end;
    uint32_t row;
} Register;

typedef Register *Reg;

typedef struct Regs {
    Reg *items;
    size_t count, capacity;
} Regs;

/* Where the lanes of an access go, as AddressForm has it. */
typedef struct Address {
    AddressForm form;
    Reg row, base;
    uint16_t detail;
    int32_t offset;
} Address;

/* What becomes a HookedAccesses. The taints of reads are the step's results. */
typedef struct AccessBatch {
    Address address;
    Reg variable, mbarrier;
    Regs values, taints; /* of writes */
    VECTOR(HookedAccess) items;
} AccessBatch;

typedef struct Step {
    Operation code;
    uint16_t detail;
    Reg d, a, b, c;
    uint32_t number_b, number_c; /* stand in the operation where b or c is NULL */
    Reg base;                    /* of an indexed access */
    bool has_list;
    Regs operands, results;
    VECTOR(uint32_t) fixed_arguments; /* of a hook */
    AccessBatch *batch;
    const struct Step *last_skipped;
    bool is_plain;                /* an access that is neither volatile nor atomic */
    bool is_follower;             /* of an earlier access, right after which it is to be placed */
    struct Step *follower;        /* the next such */
    struct CodeBlock *targets[2]; /* of a branch */
    bool enters_phi;              /* it moves a value into a phi further on */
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
    Regs phis;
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
        VECTOR(Step *) prologue;
        Regs registers, parameters;
        VECTOR(Step *) open_reads; /* hooks that later reads may still join */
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

/* Adds the step with a new register for d, and returns that. What depends on presets alone becomes one itself. */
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

/* For a shared offset or a generic address. It asks for a survey of the row. */
Address address_from(Reg pointer, int32_t offset, unsigned alignment);

/* ---- calls.c ---- */

Regs translate_call(Translator *translator, Value call);

/* Adds a step whose list holds the call's arguments from the `first` on, and its results. */
Step *call_with_list(Translator *translator, Value call, unsigned first, Step step);

/* ---- hooks.c ---- */

Regs translate_hook(Translator *translator, Value call, HookNumber hook);

/* Whether the value is a taint, or a test that serves only to compute one. */
bool serves_taints(const Translator *translator, Value value);

/* Whether a read may be checked before this step rather than after it. */
bool lets_reads_pass(const Step *step);

/* Appends the hook's arguments, and returns their place. */
uint32_t append_hook_arguments(Buffer *code, const Step *step);

/* ---- lines.c ---- */

unsigned line_metadata_kind(const Ir *ir);

/* Gives the instruction's line to the steps that follow. */
void note_line(Translator *translator, Value instruction);

/* ---- order.c ---- */

/* Lists the function's blocks in the order in which a warp prefers them, and finds its loops. */
void order_blocks(Translator *translator);

/* ---- function.c ---- */

void translate_function(Translator *translator, Value function);

/* ---- schedule.c ---- */

/* Adds the surveys, and gathers the steps on taints into runs that can be skipped. */
void schedule_steps(Translator *translator);

/* ---- registers.c ---- */

/* Drops needless steps, gives a row to each register that is still used, and returns the size of the frame. */
uint32_t assign_rows(Translator *translator);

static inline Reg true_register(Reg reg)
{
    return reg && reg->stands_for ? reg->stands_for : reg;
}

static inline uint32_t row_of(Reg reg)
{
    return reg ? true_register(reg)->row : 0;
}

#endif
