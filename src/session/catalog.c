/* The stored form needs no version of its own, since its key holds gpulink's build id. */
#include "session/catalog.h"

/* From about here, wide code takes half a second to compile. */
enum { DRAFT_STATEMENTS = 800 };

static Numbers zeros(Arena *arena, size_t count)
{
    return (Numbers){ARENA_ARRAY(arena, size_t, count), count, count};
}

Catalog catalog_of_slices(Arena *arena, const Link *link, const Slicing *slicing)
{
    Catalog catalog = {0};
    VECTOR_EACH (node, link->nodes) {
        const Symbol *symbol = (*node)->symbol;
        size_t slice = slicing->slice_of[(*node)->index];
        if (symbol->kind == SYMBOL_KERNEL) {
            gpulink_kernel_info kernel = ptx_describe_kernel(arena, symbol);
            kernel.name = arena_string(arena, symbol->name);
            VECTOR_PUSH(arena, catalog.description.kernels, kernel);
            VECTOR_PUSH(arena, catalog.kernel_slices, slice);
        } else if (symbol_is_lasting(symbol)) {
            VariableInfo variable = {arena_string(arena, symbol->name), symbol->variable->size};
            VECTOR_PUSH(arena, catalog.description.variables, variable);
            VECTOR_PUSH(arena, catalog.variable_slices, slice);
        }
    }
    VECTOR_EACH (slice, slicing->slices)
        VECTOR_PUSH(arena, catalog.merged_slices, slice->merged);
    catalog.kernel_drafts = zeros(arena, catalog.kernel_slices.count);
    return catalog;
}

void catalog_add_drafts(Arena *arena, const Slicing *slicing, Catalog *catalog)
{
    Numbers members = zeros(arena, slicing->slices.count);
    VECTOR_EACH (slice, catalog->kernel_slices)
        members.items[*slice]++;
    VECTOR_EACH (slice, catalog->variable_slices)
        members.items[*slice]++;
    for (size_t kernel = 0; kernel < catalog->kernel_slices.count; kernel++) {
        size_t slice = catalog->kernel_slices.items[kernel];
        if (members.items[slice] > 1 || slice_statements(arena, &slicing->slices.items[slice]) < DRAFT_STATEMENTS)
            continue;
        catalog->kernel_drafts.items[kernel] = slicing->slices.count + catalog->drafted_slices.count;
        VECTOR_PUSH(arena, catalog->drafted_slices, slice);
    }
}

gpulink_status catalog_of_image(Arena *arena, Bytes image, gpulink_log *log, Catalog *catalog)
{
    gpulink_status status = description_read(arena, image, log, &catalog->description);
    catalog->kernel_slices = zeros(arena, catalog->description.kernels.count);
    catalog->variable_slices = zeros(arena, catalog->description.variables.count);
    catalog->merged_slices = zeros(arena, 1);
    catalog->kernel_drafts = zeros(arena, catalog->description.kernels.count);
    return status;
}

static void write_numbers(const Numbers *numbers, Buffer *bytes)
{
    buffer_append_field(bytes, (Bytes){(const uint8_t *)numbers->items, numbers->count * sizeof(size_t)});
}

void catalog_write(const Catalog *catalog, Buffer *bytes)
{
    write_numbers(&catalog->merged_slices, bytes);
    write_numbers(&catalog->kernel_slices, bytes);
    write_numbers(&catalog->variable_slices, bytes);
    write_numbers(&catalog->drafted_slices, bytes);
    write_numbers(&catalog->kernel_drafts, bytes);
    VECTOR_EACH (kernel, catalog->description.kernels) {
        gpulink_kernel_info figures = *kernel;
        figures.name = NULL;
        figures.parameters = NULL;
        buffer_append(bytes, &figures, sizeof figures);
        buffer_append_field(bytes, bytes_of_string(kernel->name));
        buffer_append(bytes, kernel->parameters, kernel->parameter_count * sizeof *kernel->parameters);
    }
    VECTOR_EACH (variable, catalog->description.variables) {
        buffer_append_field(bytes, bytes_of_string(variable->name));
        buffer_append_u64(bytes, variable->size);
    }
}

static void *copy_of(Arena *arena, Bytes bytes)
{
    return arena_copy(arena, bytes.data, bytes.size);
}

static Numbers read_numbers(Arena *arena, Reader *reader)
{
    Bytes field = reader_field(reader);
    return (Numbers){copy_of(arena, field), field.size / sizeof(size_t), field.size / sizeof(size_t)};
}

bool catalog_read(Arena *arena, Bytes bytes, Catalog *catalog)
{
    Reader reader = reader_at(bytes, 0);
    *catalog = (Catalog){.merged_slices = read_numbers(arena, &reader)};
    catalog->kernel_slices = read_numbers(arena, &reader);
    catalog->variable_slices = read_numbers(arena, &reader);
    catalog->drafted_slices = read_numbers(arena, &reader);
    catalog->kernel_drafts = read_numbers(arena, &reader);
    for (size_t i = 0; i < catalog->kernel_slices.count; i++) {
        gpulink_kernel_info kernel;
        reader_copy(&reader, &kernel, sizeof kernel);
        kernel.name = copy_of(arena, reader_field(&reader));
        kernel.parameters = copy_of(arena, reader_bytes(&reader, kernel.parameter_count * sizeof *kernel.parameters));
        VECTOR_PUSH(arena, catalog->description.kernels, kernel);
    }
    for (size_t i = 0; i < catalog->variable_slices.count; i++) {
        VariableInfo variable = {.name = copy_of(arena, reader_field(&reader))};
        variable.size = reader_u64(&reader);
        VECTOR_PUSH(arena, catalog->description.variables, variable);
    }
    return !reader.failed;
}
