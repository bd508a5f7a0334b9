/* Finds which pointers each address may have been made from. Whatever is scaled or extended is an index, so only the
 * other terms of a sum can be the pointer. Origins are passed forward until none grows, which takes a round for each
 * level of loops. */
#include "codegen/cpu/simd/inner.h"
#include "codegen/llvm/block_graph.h"
#include "container/address_cells.h"

PointerOrigin simd_origin_of(const Map *origins, Value value)
{
    const PointerOrigin *known = map_get_pointer(origins, value);
    return known ? *known : (PointerOrigin){.is_in_image = LLVMIsAGlobalValue(value)};
}

static bool is_address_cell(Value pointer)
{
    size_t length;
    return LLVMIsAGlobalVariable(pointer) && is_address_cell_name(LLVMGetValueName2(pointer, &length));
}

static PointerOrigin origin_of_load(const Ir *ir, Value load, uint32_t parameter_bytes)
{
    enum { WORD_BYTES = sizeof(uint64_t), WORDS = 8 * sizeof(ParameterSet) };
    int64_t offset = simd_parameter_loaded_by(ir, load, parameter_bytes);
    if (offset >= 0 && offset % WORD_BYTES == 0 && offset / WORD_BYTES < WORDS)
        return (PointerOrigin){1ull << offset / WORD_BYTES};
    bool is_cell = is_address_cell(cpu_accessed_pointer(load));
    return (PointerOrigin){.is_in_image = is_cell, .is_lost = !is_cell};
}

/* How many of its operands, from `first` on, may be the pointer. */
static unsigned terms_of(Value instruction, unsigned *first)
{
    *first = LLVMIsASelectInst(instruction) != NULL;
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMSub:
    case LLVMAnd:
    case LLVMIntToPtr:
    case LLVMPtrToInt:
    case LLVMFreeze: return 1;
    case LLVMAdd:
    case LLVMOr:
    case LLVMXor:
    case LLVMPHI:
    case LLVMSelect: return simd_operand_count(instruction) - *first;
    default: return 0;
    }
}

static PointerOrigin work_out(const Ir *ir, const Map *origins, Value instruction, uint32_t parameter_bytes)
{
    if (LLVMIsALoadInst(instruction))
        return origin_of_load(ir, instruction, parameter_bytes);
    PointerOrigin origin = {.is_in_image = placeholder_called_by(instruction) == PLACEHOLDER_PARAMETERS};
    unsigned first, count = terms_of(instruction, &first);
    for (unsigned i = first; i < first + count; i++) {
        PointerOrigin term = simd_origin_of(origins, LLVMGetOperand(instruction, i));
        origin.parameters |= term.parameters;
        origin.is_in_image |= term.is_in_image;
        origin.is_lost |= term.is_lost;
    }
    return origin;
}

Map simd_find_origins(Arena *arena, const Ir *ir, Value function, uint32_t parameter_bytes)
{
    Map origins = {0};
    BlockGraph graph = block_graph_of(arena, function);
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (size_t block = 0; block < graph.count; block++)
            for (Value at = LLVMGetFirstInstruction(graph.blocks[block]); at; at = LLVMGetNextInstruction(at)) {
                PointerOrigin old = simd_origin_of(&origins, at), now = work_out(ir, &origins, at, parameter_bytes);
                if (old.parameters == now.parameters && old.is_in_image == now.is_in_image &&
                    old.is_lost == now.is_lost)
                    continue;
                map_put_pointer(&origins, arena, at, arena_copy(arena, &now, sizeof now));
                has_grown = true;
            }
    }
    return origins;
}
