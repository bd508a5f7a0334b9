/* The routines, as clang compiles them to bitcode. */
#define ROUTINES_AS_BITCODE
#include "target/routines/tensor_copy.h"
#include "target/routines/tensor_product.h"

#define X(id, function, Arguments)                                                                                     \
    int32_t routine_##function(uint64_t arguments) __asm__(ROUTINE_PREFIX #function);                                  \
    __attribute__((noinline)) int32_t routine_##function(uint64_t arguments)                                           \
    {                                                                                                                  \
        return function(0, (const Arguments *)arguments);                                                              \
    }
ROUTINES(X)
