/* Turns a list of parameter types in a table of calls into a function's parameters and arguments. */
#ifndef GPULINK_CUDA_COMMON_PARAMETERS_H
#define GPULINK_CUDA_COMMON_PARAMETERS_H

/* EACH(F, types...) is F(type, name) for each parameter. */
#define EACH(F, ...)                                                                                                   \
    PICK(__VA_ARGS__, E16, E15, E14, E13, E12, E11, E10, E9, E8, E7, E6, E5, E4, E3, E2, E1, )(F, __VA_ARGS__)
#define PICK(_1, _2, _3, _4, _5, _6, _7, _8, _9, _10, _11, _12, _13, _14, _15, _16, chosen, ...) chosen
#define E1(F, type) F(type, a1)
#define E2(F, type, ...) F(type, a2), E1(F, __VA_ARGS__)
#define E3(F, type, ...) F(type, a3), E2(F, __VA_ARGS__)
#define E4(F, type, ...) F(type, a4), E3(F, __VA_ARGS__)
#define E5(F, type, ...) F(type, a5), E4(F, __VA_ARGS__)
#define E6(F, type, ...) F(type, a6), E5(F, __VA_ARGS__)
#define E7(F, type, ...) F(type, a7), E6(F, __VA_ARGS__)
#define E8(F, type, ...) F(type, a8), E7(F, __VA_ARGS__)
#define E9(F, type, ...) F(type, a9), E8(F, __VA_ARGS__)
#define E10(F, type, ...) F(type, a10), E9(F, __VA_ARGS__)
#define E11(F, type, ...) F(type, a11), E10(F, __VA_ARGS__)
#define E12(F, type, ...) F(type, a12), E11(F, __VA_ARGS__)
#define E13(F, type, ...) F(type, a13), E12(F, __VA_ARGS__)
#define E14(F, type, ...) F(type, a14), E13(F, __VA_ARGS__)
#define E15(F, type, ...) F(type, a15), E14(F, __VA_ARGS__)
#define E16(F, type, ...) F(type, a16), E15(F, __VA_ARGS__)

#define AS_PARAMETER(type, name) type name
#define AS_ARGUMENT(type, name) name

#endif
