/* The exported symbols, made from calls.def, and cuGetProcAddress over them. */
#include "cuda/common/parameters.h"
#include "cuda/driver/driver.h"

#define AS_TRACED(type, name) {KIND_OF(name), &name, sizeof(type)}
#define KIND_OF(name)                                                                                                  \
    _Generic(name,                                                                                                     \
        int: ARGUMENT_SIGNED,                                                                                          \
        unsigned char: ARGUMENT_UNSIGNED,                                                                              \
        unsigned short: ARGUMENT_UNSIGNED,                                                                             \
        unsigned: ARGUMENT_UNSIGNED,                                                                                   \
        size_t: ARGUMENT_UNSIGNED,                                                                                     \
        const char *: ARGUMENT_STRING,                                                                                 \
        default: ARGUMENT_ADDRESS)

#define ENTRY(symbol, parameters, is_per_thread, needs, work, ...)                                                     \
    GPULINK_API CUresult symbol parameters                                                                             \
    {                                                                                                                  \
        Call call = {#symbol, __builtin_return_address(0), is_per_thread};                                             \
        CUresult result = call_begin(&call, NEEDS_##needs);                                                            \
        return call_end(&call, result ? result : work, (const Argument[]){__VA_ARGS__, {0}});                          \
    }
#define TYPED_ENTRY(symbol, is_per_thread, needs, function, ...)                                                       \
    ENTRY(symbol, (EACH(AS_PARAMETER, __VA_ARGS__)), is_per_thread, needs, function(EACH(AS_ARGUMENT, __VA_ARGS__)),   \
          EACH(AS_TRACED, __VA_ARGS__))

#define CALL(name, suffix, version, needs, function, ...) TYPED_ENTRY(name##suffix, false, needs, function, __VA_ARGS__)
#define BARE(name, suffix, version, needs, function) ENTRY(name##suffix, (void), false, needs, function(), {0})
#define ORDERED(name, suffix, version, twin, needs, function, ...)                                                     \
    TYPED_ENTRY(name##suffix, false, needs, function, __VA_ARGS__)                                                     \
    TYPED_ENTRY(name##suffix##twin, true, needs, function, __VA_ARGS__)
__attribute__((noinline)) static CUresult refuse(const char *name)
{
    Call call = {name};
    call_begin(&call, NEEDS_NOTHING);
    call_explain("gpulink does not implement this call");
    return call_end(&call, CUDA_ERROR_NOT_SUPPORTED, &(const Argument){0});
}

#define MISSING(name, suffix, version)                                                                                 \
    GPULINK_API CUresult name##suffix(void)                                                                            \
    {                                                                                                                  \
        return refuse(#name #suffix);                                                                                  \
    }
#define MISSING_ORDERED(name, suffix, version, twin) MISSING(name, suffix, version) MISSING(name, suffix##twin, version)
#include "cuda/driver/calls.def"
#undef CALL
#undef BARE
#undef ORDERED
#undef MISSING
#undef MISSING_ORDERED

typedef struct Entry {
    const char *name;
    int version;
    void *address, *per_thread_address;
} Entry;

#define MISSING(name, suffix, version) {#name, version, name##suffix, name##suffix},
#define MISSING_ORDERED(name, suffix, version, twin) {#name, version, name##suffix, name##suffix##twin},
#define CALL(name, suffix, version, ...) MISSING(name, suffix, version)
#define BARE CALL
#define ORDERED(name, suffix, version, twin, ...) MISSING_ORDERED(name, suffix, version, twin)
static const Entry entries[] = {
#include "cuda/driver/calls.def"
};

/* As with NVIDIA's driver, a name that is not found is no failure: the address is NULL. */
CUresult entry_address(const char *name, void **address, int version, cuuint64_t flags,
                       CUdriverProcAddressQueryResult *outcome)
{
    REQUIRE(name && address && flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    REQUIRE(version <= DRIVER_VERSION); /* programs probe for newer calls, so this needs no message */
    const Entry *best = NULL;
    bool is_known = false;
    for (const Entry *entry = entries; entry < entries + COUNT_OF(entries); entry++) {
        if (!string_equal(entry->name, name))
            continue;
        is_known = true;
        if (entry->version <= version && (!best || entry->version > best->version))
            best = entry;
    }
    bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    *address = !best ? NULL : per_thread ? best->per_thread_address : best->address;
    if (outcome)
        *outcome = best       ? CU_GET_PROC_ADDRESS_SUCCESS
                   : is_known ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
                              : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

CUresult entry_address_v1(const char *name, void **address, int version, cuuint64_t flags)
{
    TRY(entry_address(name, address, version, flags, NULL));
    return *address ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
