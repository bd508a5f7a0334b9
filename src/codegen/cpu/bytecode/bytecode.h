/* Translates the lowered scalar functions into the interpreter's bytecode, which target/abi/cpu_bytecode.h describes.
 */
#ifndef GPULINK_CODEGEN_CPU_BYTECODE_BYTECODE_H
#define GPULINK_CODEGEN_CPU_BYTECODE_BYTECODE_H

#include "base/map.h"
#include "codegen/cpu/cpu.h"

/* The passes that must come last before translation. Each loop gets one latch, at which its lanes meet again. */
#define BYTECODE_SHAPING_PASSES "lower-switch,unreachableblockelim,loop-simplify"

typedef struct Translation {
    Bytes code;              /* a Bytecode */
    VECTOR(Value) variables; /* the globals whose addresses it needs, in order */
    Map functions;           /* for bytecode_function_number */
    bool polls;              /* some of it may wait for another block */
} Translation;

/* For a module that has just been lowered with marks_lines: keeps its lines in a form that does not hinder passes. */
void bytecode_fold_line_marks(const Ir *ir);

/* Takes every scalar function of the module. It ends the job if it meets IR that it does not know. */
Translation bytecode_translate(const CpuModule *cpu);

uint32_t bytecode_function_number(const Translation *translation, Value function);

/* What a pointer to a scalar function holds. It follows from the name alone, so all tiers and slices agree on it. */
uint64_t bytecode_function_address(Value function);

#endif
