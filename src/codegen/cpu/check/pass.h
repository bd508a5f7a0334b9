/* What the files of the checker's pass share while they work on one function. */
#ifndef GPULINK_CODEGEN_CPU_CHECK_PASS_H
#define GPULINK_CODEGEN_CPU_CHECK_PASS_H

#include "base/map.h"
#include "codegen/cpu/cpu.h"
#include "codegen/lower/marks.h"
#include "target/abi/cpu_check.h"

#include <llvm-c/Target.h>

/* What the marks say of the accesses that follow them. */
typedef struct Mode {
    bool is_internal, is_mbarrier;
    AsyncWork work;
    Value mbarrier; /* an i64, or NULL */
} Mode;

/* An instruction of the IR, and the PTX instruction that it belongs to. */
typedef struct Located {
    Value value;
    Value line_mark; /* NULL before the first */
    uint32_t line;
    Mode mode;
    bool is_own_shuffle; /* the program's shfl */
    size_t loop_start;   /* the index at which its innermost loop starts; 0 outside loops */
} Located;

/* An operand of a hook that is to get the taint of a value. */
typedef struct TaintSink {
    Value hook;
    unsigned operand;
    Value value;
    Value shuffle;    /* if not NULL, the taint moves between lanes as this call moves the value */
    bool is_optional; /* the hook goes if the value cannot be tainted */
    bool is_write;    /* the hook's manner says whether the value was computed */
} TaintSink;

typedef VECTOR(Value) ValueList;

/* One of the local variables that a compiler has put into one array. */
typedef struct FrameVariable {
    Value alloca, address;
    uint32_t start, end;
    bool is_indexed, escapes; /* the code takes its local address; and its generic one */
} FrameVariable;

enum { LINE_OF_CALLER = 0 }; /* in a line mark */

typedef struct CheckPass {
    const CpuModule *cpu;
    const Ir *ir;
    Arena *arena;
    LLVMTypeRef taint_type;
    bool has_locals, has_acquiring_fence; /* anywhere in the module */
    Map variables;                        /* from a Symbol to its CheckedVariable */

    VECTOR(Located) code; /* in the order of the lowering */
    Map located;          /* from a value */
    Map deciding;         /* the values on which a branch may depend */
    ValueList polled;     /* what split_address gives for the words that loops wait on */
    VECTOR(FrameVariable *) frame;
    Map frame_variables; /* from each value that is the address of one */
    ValueList sources;   /* values that a hook gives a taint */
    Map source_taints;
    VECTOR(TaintSink) sinks;
    ValueList part_hooks, part_stores; /* of the vector that is being stored */
} CheckPass;

/* Calls a hook where the builder is. A hook that gives no result is called with ir->none. */
Value call_hook(const CheckPass *pass, HookNumber hook, LLVMTypeRef result, Value *arguments, unsigned count);

/* The Mark that a value is a call of, or -1. */
int mark_called_by(Value value);

static inline void position_after(const Ir *ir, Value instruction)
{
    LLVMPositionBuilderBefore(ir->builder, LLVMGetNextInstruction(instruction));
}

static inline uint64_t constant_operand(Value call, unsigned index)
{
    return LLVMConstIntGetZExtValue(LLVMGetOperand(call, index));
}

static inline bool is_aggregate(LLVMTypeRef type)
{
    return LLVMGetTypeKind(type) == LLVMArrayTypeKind || LLVMGetTypeKind(type) == LLVMStructTypeKind;
}

bool is_users_code(const CpuModule *cpu, Value function);
void ask_for_inlining(Value function);
Value first_after_allocas(Value function);

/* ---- variables.c ---- */

/* What the pointer is reached from by adding offsets: an alloca, the address of a FrameVariable, or the mark of a
 * shared variable. Otherwise NULL. */
Value find_base(const CheckPass *pass, Value pointer);

/* The address of a CheckedVariable, or 0. */
Value describe_variable(CheckPass *pass, Value base);

/* The address without its casts, and without the constants that were added to it, whose sum is the offset. */
Value split_address(Value address, int64_t *offset);

/* ---- locals.c ---- */

void find_frame_variables(CheckPass *pass);
void hook_lifetimes(const CheckPass *pass, Value function, bool is_kernel);
bool is_local_base(const CheckPass *pass, Value base);
void check_local_access(CheckPass *pass, Value access, AccessSite site, AccessManner manner, Value base);
void check_print(CheckPass *pass, size_t index);

/* ---- calls.c ---- */

void inline_wrappers(const CpuModule *cpu);
void carry_taints_through_calls(CheckPass *pass, Value function, bool is_kernel);

/* ---- accesses.c ---- */

Value cast_to_space(const Ir *ir, Value pointer, AddressSpace space);

void find_deciding_values(CheckPass *pass);
void check_memory_access(CheckPass *pass, size_t index);
void check_matrix_row(CheckPass *pass, const Located *mark, bool writes);
void check_fence(CheckPass *pass, Value fence);

/* ---- taint.c ---- */

void taint_add_source(CheckPass *pass, Value value, Value taint);

/* Reports the use, where the builder is, if the value is tainted. */
void taint_check_use(CheckPass *pass, uint32_t line, TaintUse use, Value value);

/* Builds the taints that the sinks need. */
void taint_propagate(CheckPass *pass);

/* ---- accumulators.c ---- */

void check_accumulators(CheckPass *pass);

#endif
