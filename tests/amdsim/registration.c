/* The calls by which a host object registers its embedded code when it is loaded, and the launch of a kernel
   through its host stub. Constructors and destructors make these calls, one at a time. */
#include "hip.h"
#include "memory.h"

#include <stdio.h>
#include <stdlib.h>

enum { WRAPPER_MAGIC = 0x48495046 /* "HIPF" */ };

typedef struct Wrapper {
    uint32_t magic, version;
    const void *bundle;
} Wrapper;

typedef struct Binary {
    HipModule module;
    HipError error;
} Binary;

/* A kernel's stub or a variable's shadow on the host. */
typedef struct Symbol {
    struct Symbol *next;
    const void *host;
    const char *name;
    const Binary *binary;
} Symbol;

static Symbol *symbols;

void **__hipRegisterFatBinary(const void *wrapper)
{
    const Wrapper *header = wrapper;
    Binary *binary = allocate(1, sizeof *binary);
    bool is_known = header->magic == WRAPPER_MAGIC && header->version == 1;
    binary->error = is_known ? hipModuleLoadData(&binary->module, header->bundle) : HIP_INVALID_IMAGE;
    return (void **)binary;
}

void __hipUnregisterFatBinary(void **binary)
{
    for (Symbol **link = &symbols; *link;) {
        Symbol *symbol = *link;
        if (symbol->binary == (Binary *)binary) {
            *link = symbol->next;
            free(symbol);
        } else {
            link = &symbol->next;
        }
    }
    hipModuleUnload(((Binary *)binary)->module);
    free(binary);
}

static void add_symbol(void **binary, const void *host, const char *name)
{
    Symbol *symbol = allocate(1, sizeof *symbol);
    *symbol = (Symbol){symbols, host, name, (Binary *)binary};
    symbols = symbol;
}

void __hipRegisterFunction(void **binary, const void *stub, char *name, const char *name_again, unsigned thread_limit,
                           void *thread, void *block, Dimensions *block_size, Dimensions *grid_size, int *warp_size)
{
    (void)name, (void)thread_limit, (void)thread, (void)block, (void)block_size, (void)grid_size, (void)warp_size;
    add_symbol(binary, stub, name_again);
}

void __hipRegisterVar(void **binary, void *shadow, char *name, char *name_again, int is_extern, size_t size,
                      int is_constant, int is_global)
{
    (void)name_again, (void)is_extern, (void)size, (void)is_constant, (void)is_global;
    add_symbol(binary, shadow, name);
}

/* LLVM's registration code refers to it even for a program that has none. */
void __hipRegisterManagedVar(void **binary, void **pointer, void *initial, const char *name, size_t size,
                             unsigned alignment)
{
    (void)binary, (void)pointer, (void)initial, (void)size, (void)alignment;
    fprintf(stderr, "amdsim: the managed variable '%s' is not supported\n", name);
    abort();
}

static HipError find_symbol(const void *host, const Symbol **symbol)
{
    for (*symbol = symbols; *symbol; *symbol = (*symbol)->next)
        if ((*symbol)->host == host)
            return (*symbol)->binary->error;
    return HIP_INVALID_FUNCTION;
}

HipError hipLaunchKernel(const void *stub, Dimensions grid, Dimensions block, void **arguments, size_t shared_bytes,
                         HipStream stream)
{
    const Symbol *symbol;
    HipFunction function;
    HipError error = find_symbol(stub, &symbol);
    if (!error)
        error = hipModuleGetFunction(&function, symbol->binary->module, symbol->name);
    return error ? error
                 : hipModuleLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                                         (unsigned)shared_bytes, stream, arguments, NULL);
}

HipError hipGetSymbolAddress(void **address, const void *shadow)
{
    const Symbol *symbol;
    size_t size;
    HipError error = find_symbol(shadow, &symbol);
    return error ? error : hipModuleGetGlobal(address, &size, symbol->binary->module, symbol->name);
}
