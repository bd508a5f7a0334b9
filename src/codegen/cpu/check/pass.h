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

typedef struct CheckPass {
    const Ir *ir;
    Arena *arena;
    LLVMTypeRef taint_type;
    bool has_locals, has_acquiring_fence; /* anywhere in the module */
    Map variables;                        /* from a Symbol to its CheckedVariable */

    VECTOR(Located) code; /* in the order of the lowering */
    Map located;          /* from a value */
    Map deciding;         /* the values on which a branch may depend */
    ValueList sources;    /* values that a hook gives a taint */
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

/* ---- accesses.c ---- */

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
