/* Calls the routines of target/routines/routines.h. */
#ifndef GPULINK_CODEGEN_LOWER_ROUTINE_H
#define GPULINK_CODEGEN_LOWER_ROUTINE_H

#include "codegen/lower/lower.h"
#include "target/routines/routines.h"

/* A struct of arguments, as i32s. What is NULL is passed as zero. */
typedef struct RoutineArguments {
    Value words[sizeof(ColumnProduct) / 4];
} RoutineArguments;

/* `value` is an integer or a shared pointer, and is extended with zeros. */
#define SET_ARGUMENT(ir, arguments, Struct, member, value)                                                             \
    set_argument(ir, arguments, offsetof(Struct, member), sizeof((Struct){0}.member), value)
void set_argument(const Ir *ir, RoutineArguments *arguments, size_t offset, size_t size, Value value);

/* Adds the line. A fault ends the launch, so the result is never below zero. */
Value call_routine(Lowering *lowering, Routine routine, const RoutineArguments *arguments);

/* Links in the bitcode of those that the module calls as functions. */
void define_routines(Lowering *lowering);

#endif
