/* Small questions about the syntax tree. */
#include "ptx/ptx.h"

#include "ptx/forms.h"

#include <stdlib.h>

static const char *const opcode_names[OP_COUNT] = {
    "",
#define LOWERED(id, spelling, function) spelling,
#define NVIDIA_ONLY(id, spelling) spelling,
#include "ptx/opcodes.def"
#undef LOWERED
#undef NVIDIA_ONLY
};

const char *ptx_opcode_name(Opcode opcode)
{
    return opcode_names[opcode];
}

const char *ptx_space_name(Space space)
{
    static const char *const names[] = {"", ".reg", ".global", ".const", ".shared", ".local", ".param", ".tex"};
    return names[space];
}

const char *ptx_linkage_name(Linkage linkage)
{
    static const char *const names[] = {"", ".extern", ".visible", ".weak", ".common"};
    return names[linkage];
}

static int compare_with_name(const void *name, const void *entry)
{
    return strcmp(name, *(const char *const *)entry);
}

/* ptxas lets some modifiers stand twice. */
static bool is_harmless_repeat(const char *const *modifiers, uint32_t index)
{
    for (uint32_t i = 0; i < index; i++) {
        if (string_equal(modifiers[i], modifiers[index]))
            return choices_hold("approx|cc|NaN|relu|sat|satfinite|shiftamt|sync|uni", modifiers[index]);
    }
    return false;
}

Mnemonic *ptx_new_mnemonic(Arena *arena, const char *text, size_t length)
{
    const char *modifiers[MAX_MODIFIERS];
    uint32_t count = 0;
    char *rest = arena_copy(arena, text, length);
    const char *name = strsep(&rest, ".");
    while (rest) {
        if (count == MAX_MODIFIERS)
            return NULL;
        modifiers[count] = strsep(&rest, ".");
        count += !is_harmless_repeat(modifiers, count);
    }
    Type *types = ARENA_ARRAY(arena, Type, count);
    for (uint32_t i = 0; i < count; i++)
        types[i] = type_named(modifiers[i], strlen(modifiers[i]));
    const char *const *found = bsearch(name, opcode_names, OP_COUNT, sizeof *opcode_names, compare_with_name);

    Mnemonic *mnemonic = ARENA_NEW(arena, Mnemonic);
    mnemonic->text = arena_copy(arena, text, length);
    mnemonic->opcode = found ? (Opcode)(found - opcode_names) : OP_UNKNOWN;
    mnemonic->modifier_count = count;
    mnemonic->modifiers = arena_copy(arena, modifiers, count * sizeof *modifiers);
    mnemonic->modifier_types = types;
    return mnemonic;
}

const Tuning *ptx_find_tuning(const Function *function, const char *name)
{
    VECTOR_EACH (tuning, function->tunings) {
        if (string_equal(tuning->name, name))
            return tuning;
    }
    return NULL;
}

/* Sets all three extents, or none, and returns their product. */
static uint32_t read_extents(const Function *function, const char *name, uint32_t extents[3])
{
    const Tuning *tuning = ptx_find_tuning(function, name);
    uint64_t product = tuning ? 1 : 0;
    for (uint32_t i = 0; tuning && i < 3; i++) {
        extents[i] = i < tuning->value_count ? tuning->values[i] : 1;
        product = MIN(product * extents[i], UINT32_MAX);
    }
    return (uint32_t)product;
}

gpulink_kernel_info ptx_describe_kernel(Arena *arena, const Symbol *kernel)
{
    const Function *function = kernel->function;
    gpulink_parameter *parameters = ARENA_ARRAY(arena, gpulink_parameter, function->parameters.count);
    uint64_t end = 0;
    for (size_t i = 0; i < function->parameters.count; i++) {
        const Variable *variable = function->parameters.items[i]->variable;
        uint64_t offset = align_up(end, variable->alignment);
        parameters[i] = (gpulink_parameter){(uint32_t)offset, (uint32_t)variable->size};
        end = offset + variable->size;
    }
    gpulink_kernel_info info = {.name = kernel->name,
                                .parameters = parameters,
                                .parameter_count = (uint32_t)function->parameters.count,
                                .parameter_bytes = (uint32_t)MIN(end, UINT32_MAX),
                                .ptx_target = kernel->module->header.written_sm};
    uint32_t largest_block[3];
    uint32_t required = read_extents(function, "reqntid", info.required_block);
    info.max_threads = required ? required : read_extents(function, "maxntid", largest_block);
    read_extents(function, "reqnctapercluster", info.required_cluster);
    return info;
}
