/* The stored form needs no version of its own, since its key holds gpulink's build id. */
#include "pipeline/program_index.h"

static Numbers zeros(Arena *arena, size_t count)
{
    return (Numbers){ARENA_ARRAY(arena, size_t, count), count, count};
}

static void *copy_of(Arena *arena, Bytes bytes)
{
    return arena_copy(arena, bytes.data, bytes.size);
}

static Bytes bytes_of_fixups(const Region *region)
{
    return (Bytes){(const uint8_t *)region->fixups.items, region->fixups.count * sizeof(Fixup)};
}

static void add_detached(Arena *arena, const Detached *detached, ProgramIndex *index)
{
    VECTOR_EACH (region, detached->regions) {
        Region copy = *region;
        copy.cell = arena_string(arena, region->cell);
        copy.initial.data = copy_of(arena, region->initial);
        copy.fixups.items = copy_of(arena, bytes_of_fixups(region));
        VECTOR_PUSH(arena, index->regions, copy);
    }
    VECTOR_EACH (variable, detached->variables) {
        VariableInfo info = {arena_string(arena, variable->name), variable->size,
                             detached->regions.items[variable->region].is_managed};
        VECTOR_PUSH(arena, index->description.variables, info);
        VECTOR_PUSH(arena, index->variable_places, (VariablePlace){variable->region, variable->offset});
    }
}

ProgramIndex program_index_of_slices(Arena *arena, const Link *link, const Detached *detached, const Slicing *slicing)
{
    ProgramIndex index = {.slice_count = slicing->slices.count};
    add_detached(arena, detached, &index);
    VECTOR_EACH (node, link->nodes) {
        const Symbol *symbol = (*node)->symbol;
        size_t slice = slicing->slice_of[(*node)->index];
        if (symbol->kind == SYMBOL_KERNEL) {
            gpulink_kernel_info kernel = ptx_describe_kernel(arena, symbol);
            kernel.name = arena_string(arena, symbol->name);
            VECTOR_PUSH(arena, index.description.kernels, kernel);
            VECTOR_PUSH(arena, index.kernel_slices, slice);
        } else if (symbol_is_lasting(symbol)) {
            VariableInfo variable = {arena_string(arena, symbol->name), symbol->variable->size,
                                     symbol->variable->is_managed};
            VECTOR_PUSH(arena, index.description.variables, variable);
            VECTOR_PUSH(arena, index.variable_places, (VariablePlace){NO_REGION, .slice = slice});
        }
    }
    return index;
}

gpulink_status program_index_of_image(Arena *arena, Bytes image, gpulink_log *log, ProgramIndex *index)
{
    gpulink_status status = description_read(arena, image, log, &index->description);
    index->kernel_slices = zeros(arena, index->description.kernels.count);
    for (size_t i = 0; i < index->description.variables.count; i++)
        VECTOR_PUSH(arena, index->variable_places, (VariablePlace){NO_REGION});
    index->slice_count = 1;
    return status;
}

static void write_numbers(const Numbers *numbers, Buffer *bytes)
{
    buffer_append_field(bytes, (Bytes){(const uint8_t *)numbers->items, numbers->count * sizeof(size_t)});
}

void program_index_write(const ProgramIndex *index, Buffer *bytes)
{
    buffer_append_u64(bytes, index->slice_count);
    write_numbers(&index->kernel_slices, bytes);
    VECTOR_EACH (kernel, index->description.kernels) {
        gpulink_kernel_info figures = *kernel;
        figures.name = NULL;
        figures.parameters = NULL;
        buffer_append(bytes, &figures, sizeof figures);
        buffer_append_field(bytes, bytes_of_string(kernel->name));
        buffer_append(bytes, kernel->parameters, kernel->parameter_count * sizeof *kernel->parameters);
    }
    buffer_append_u64(bytes, index->variable_places.count);
    for (size_t i = 0; i < index->variable_places.count; i++) {
        const VariableInfo *variable = &index->description.variables.items[i];
        buffer_append_field(bytes, bytes_of_string(variable->name));
        buffer_append_u64(bytes, variable->size);
        buffer_append_u32(bytes, variable->is_managed);
        buffer_append(bytes, &index->variable_places.items[i], sizeof(VariablePlace));
    }
    buffer_append_u64(bytes, index->regions.count);
    VECTOR_EACH (region, index->regions) {
        buffer_append_field(bytes, bytes_of_string(region->cell));
        buffer_append_u64(bytes, region->size);
        buffer_append_u32(bytes, region->alignment);
        buffer_append_u32(bytes, region->is_managed);
        buffer_append_field(bytes, region->initial);
        buffer_append_field(bytes, bytes_of_fixups(region));
    }
}

static Region read_region(Arena *arena, Reader *reader)
{
    Region region = {.cell = copy_of(arena, reader_field(reader))};
    region.size = reader_u64(reader);
    region.alignment = reader_u32(reader);
    region.is_managed = reader_u32(reader);
    Bytes initial = reader_field(reader), fixups = reader_field(reader);
    region.initial = (Bytes){copy_of(arena, initial), initial.size};
    region.fixups.items = copy_of(arena, fixups);
    region.fixups.count = fixups.size / sizeof(Fixup);
    return region;
}

static Numbers read_numbers(Arena *arena, Reader *reader)
{
    Bytes field = reader_field(reader);
    return (Numbers){copy_of(arena, field), field.size / sizeof(size_t), field.size / sizeof(size_t)};
}

bool program_index_read(Arena *arena, Bytes bytes, ProgramIndex *index)
{
    Reader reader = reader_at(bytes, 0);
    *index = (ProgramIndex){.slice_count = reader_u64(&reader)};
    index->kernel_slices = read_numbers(arena, &reader);
    for (size_t i = 0; i < index->kernel_slices.count; i++) {
        gpulink_kernel_info kernel;
        reader_copy(&reader, &kernel, sizeof kernel);
        kernel.name = copy_of(arena, reader_field(&reader));
        kernel.parameters = copy_of(arena, reader_bytes(&reader, kernel.parameter_count * sizeof *kernel.parameters));
        VECTOR_PUSH(arena, index->description.kernels, kernel);
    }
    for (uint64_t count = reader_u64(&reader); count > 0 && !reader.failed; count--) {
        VariableInfo variable = {.name = copy_of(arena, reader_field(&reader))};
        VariablePlace place;
        variable.size = reader_u64(&reader);
        variable.is_managed = reader_u32(&reader);
        reader_copy(&reader, &place, sizeof place);
        VECTOR_PUSH(arena, index->description.variables, variable);
        VECTOR_PUSH(arena, index->variable_places, place);
    }
    for (uint64_t count = reader_u64(&reader); count > 0 && !reader.failed; count--) {
        Region region = read_region(arena, &reader);
        VECTOR_PUSH(arena, index->regions, region);
    }
    return !reader.failed;
}
