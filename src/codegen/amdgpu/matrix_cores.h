/* The hooks of NativeForms for tiles, and the families of processors that have such instructions. */
#ifndef GPULINK_CODEGEN_AMDGPU_MATRIX_CORES_H
#define GPULINK_CODEGEN_AMDGPU_MATRIX_CORES_H

#include "codegen/lower/tile.h"

static inline bool amdgpu_is_rdna4(const Machine *machine)
{
    return string_starts_with(machine->name, "gfx120");
}

static inline bool amdgpu_is_rdna3_or_later(const Machine *machine)
{
    return string_starts_with(machine->name, "gfx11") || amdgpu_is_rdna4(machine);
}

static inline bool amdgpu_is_cdna3_or_later(const Machine *machine)
{
    return string_starts_with(machine->name, "gfx94") || string_starts_with(machine->name, "gfx95");
}

static inline bool amdgpu_is_cdna2_or_later(const Machine *machine)
{
    return string_starts_with(machine->name, "gfx90a") || amdgpu_is_cdna3_or_later(machine);
}

Value amdgpu_can_multiply_tile(const Ir *ir, const Machine *machine, const Tile *tile);
void amdgpu_multiply_tile(const Ir *ir, const Machine *machine, const Tile *tile, const TileOperands *operands,
                          Value *sums);

#endif
