/* mov: copies, packs and unpacks. */
#include "codegen/lower/memory.h"

static Type part_type(Type whole, unsigned count)
{
    unsigned bits = type_bits(whole) / count;
    return count == 1 ? whole : bits == 8 ? TYPE_B8 : bits == 16 ? TYPE_B16 : bits == 32 ? TYPE_B32 : TYPE_B64;
}

static Value read_source_part(Lowering *lowering, unsigned part, Type type)
{
    Operand source = *operand_at(lowering, 1);
    if (source.kind != OPERAND_SPECIAL || source.selector[0])
        return read_part(lowering, 1, part, type);
    source.selector[0] = "xyzw"[part % 4];
    return read_operand(lowering, &source, type);
}

void lower_mov(Lowering *lowering)
{
    unsigned vector = take_vector(lowering);
    Type type = take_type(lowering);
    unsigned sources = vector > 1 ? vector : operand_part_count(operand_at(lowering, 1));
    unsigned results = operand_part_count(operand_at(lowering, 0));
    if (sources == 0 || sources > MAX_VECTOR)
        refuse(lowering, "its source has %u parts", sources);
    Type source_type = vector > 1 ? type : part_type(type, sources);
    Value parts[MAX_VECTOR];
    for (unsigned i = 0; i < sources; i++)
        parts[i] = read_source_part(lowering, i, source_type);

    if (sources == results) {
        for (unsigned i = 0; i < results; i++)
            write_part(lowering, 0, i, parts[i], source_type);
        return;
    }
    Value whole = bits_join(lowering->ir, parts, sources);
    Type result_type = part_type(type, results);
    for (unsigned i = 0; i < results; i++)
        write_part(lowering, 0, i, bits_part(lowering->ir, whole, i, type_bits(result_type)), result_type);
}
