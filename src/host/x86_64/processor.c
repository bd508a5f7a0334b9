/* x86-64: the levels of its psABI, and what the loader and the pool must know of it. */
#include "host/host.h"

#include <cpuid.h>
#include <elf.h>
#include <fenv.h>
#include <pmmintrin.h>
#include <stdio.h>

#define TRIPLE "x86_64-unknown-linux-gnu"

/* The first level adds cmpxchg16b, which 128-bit atomics need and only processors from before 2006 lack. */
static const CpuLevel levels[] = {
    {"cpu:x86-64", TRIPLE, "x86-64", "+cx16", 128, false},
    {"cpu:x86-64-v2", TRIPLE, "x86-64-v2", "", 128, false},
    {"cpu:x86-64-v3", TRIPLE, "x86-64-v3", "", 256, true, true},
    {"cpu:x86-64-v4", TRIPLE, "x86-64-v4", "", 512, true, true},
};

const char cpu_architecture[] = "x86-64";

bool cpu_is_host_triple(const char *triple)
{
    return string_starts_with(triple, "x86_64") && strstr(triple, "-linux");
}

const CpuLevel *cpu_level_at(size_t index)
{
    return index < COUNT_OF(levels) ? &levels[index] : NULL;
}

const CpuLevel *cpu_level_host(void)
{
    __builtin_cpu_init();
    if (__builtin_cpu_supports("x86-64-v4"))
        return &levels[3];
    if (__builtin_cpu_supports("x86-64-v3"))
        return &levels[2];
    return __builtin_cpu_supports("x86-64-v2") ? &levels[1] : &levels[0];
}

uint16_t cpu_elf_machine(void)
{
    return EM_X86_64;
}

CpuRelocation cpu_relocation(uint32_t elf_type)
{
    switch (elf_type) {
    case R_X86_64_NONE: return CPU_RELOCATION_NONE;
    case R_X86_64_RELATIVE: return CPU_RELOCATION_BASE;
    case R_X86_64_64:
    case R_X86_64_GLOB_DAT:
    case R_X86_64_JUMP_SLOT: return CPU_RELOCATION_SYMBOL;
    default: return CPU_RELOCATION_UNKNOWN;
    }
}

void cpu_host_name(char name[CPU_NAME_BYTES])
{
    const unsigned first_brand_leaf = 0x80000002;
    unsigned words[4][4] = {{0}};
    for (unsigned i = 0; i < 3; i++)
        __get_cpuid(first_brand_leaf + i, &words[i][0], &words[i][1], &words[i][2], &words[i][3]);
    const char *brand = (const char *)words + strspn((const char *)words, " ");
    int length = (int)strlen(brand);
    while (length > 0 && brand[length - 1] == ' ')
        length--;
    snprintf(name, CPU_NAME_BYTES, "%.*s", length, brand);
}

/* Kernels use only MXCSR, but printf rounds as the x87 does. */
CpuFloatMode cpu_reset_float_mode(bool flushes)
{
    CpuFloatMode mode = {_mm_getcsr(), fegetround()};
    if (mode.rest != FE_TONEAREST)
        fesetround(FE_TONEAREST);
    _mm_setcsr(_MM_MASK_MASK | (flushes ? _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON : 0));
    return mode;
}

void cpu_restore_float_mode(CpuFloatMode mode)
{
    if (mode.rest != FE_TONEAREST)
        fesetround(mode.rest);
    _mm_setcsr(mode.control);
}

void cpu_relax(void)
{
    __builtin_ia32_pause();
}
