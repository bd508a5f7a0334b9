/* AArch64: its levels, and what the loader and the pool must know of it. */
#include "host/host.h"

#include <elf.h>
#include <fenv.h>
#include <stdio.h>
#include <sys/auxv.h>

#define TRIPLE "aarch64-unknown-linux-gnu"

/* The second level has an instruction for each atomic operation, where the first needs a loop. */
static const CpuLevel levels[] = {
    {"cpu:armv8-a", TRIPLE, "generic", "+neon,-outline-atomics", 128, true},
    {"cpu:armv8.1-a", TRIPLE, "generic", "+neon,+lse", 128, true},
};

const char cpu_architecture[] = "AArch64";

bool cpu_is_host_triple(const char *triple)
{
    return string_starts_with(triple, "aarch64-") && strstr(triple, "-linux");
}

const CpuLevel *cpu_level_at(size_t index)
{
    return index < COUNT_OF(levels) ? &levels[index] : NULL;
}

const CpuLevel *cpu_level_host(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ATOMICS ? &levels[1] : &levels[0];
}

uint16_t cpu_elf_machine(void)
{
    return EM_AARCH64;
}

CpuRelocation cpu_relocation(uint32_t elf_type)
{
    switch (elf_type) {
    case R_AARCH64_NONE: return CPU_RELOCATION_NONE;
    case R_AARCH64_RELATIVE: return CPU_RELOCATION_BASE;
    case R_AARCH64_ABS64:
    case R_AARCH64_GLOB_DAT:
    case R_AARCH64_JUMP_SLOT: return CPU_RELOCATION_SYMBOL;
    default: return CPU_RELOCATION_UNKNOWN;
    }
}

/* The processor knows itself only by numbers. */
void cpu_host_name(char name[CPU_NAME_BYTES])
{
    snprintf(name, CPU_NAME_BYTES, "%s processor", cpu_architecture);
}

/* One register holds the rounding mode, for kernels and for printf, and the flags lie in another. */
CpuFloatMode cpu_reset_float_mode(bool flushes)
{
    (void)flushes; /* no level can: the mode decides before rounding, and PTX after */
    fenv_t environment;
    fegetenv(&environment);
    fesetenv(FE_DFL_ENV);
    return (CpuFloatMode){environment.__fpcr, (int)environment.__fpsr};
}

void cpu_restore_float_mode(CpuFloatMode mode)
{
    fesetenv(&(fenv_t){.__fpcr = mode.control, .__fpsr = (unsigned)mode.rest});
}

/* The instruction yield does nothing on most processors, while this one pauses for a moment. */
void cpu_relax(void)
{
    __asm__ volatile("isb" ::: "memory");
}
