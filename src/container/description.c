/* gpulink's own records, whose layout docs/formats.md gives, and the choice of a reader for an image. */
#include "base/log.h"
#include "container/description_formats.h"

#define RECORD_MAGIC "GPUL"

enum { RECORD_VERSION = 1, RECORD_ALIGNMENT = 8, FLAG_CHECKED = 1, BYTECODE_VERSION_SHIFT = 8 };

typedef struct RecordHeader {
    char magic[4];
    uint32_t version;
    uint64_t size; /* with this header */
} RecordHeader;

/* The 32-bit figures of a kernel, in the order in which they are stored. */
#define FIGURE(field) offsetof(gpulink_kernel_info, field)
static const size_t figures[] = {FIGURE(parameter_count),     FIGURE(parameter_bytes),     FIGURE(shared_bytes),
                                 FIGURE(local_bytes),         FIGURE(registers),           FIGURE(max_threads),
                                 FIGURE(required_block[0]),   FIGURE(required_block[1]),   FIGURE(required_block[2]),
                                 FIGURE(required_cluster[0]), FIGURE(required_cluster[1]), FIGURE(required_cluster[2])};

/* A record may end without this part, and a reader that does not know it passes over it. */
static void write_extension(const Description *description, Buffer *section)
{
    buffer_append_u64(section, (description->is_checked ? FLAG_CHECKED : 0) | description->bytecode_version
                                                                                  << BYTECODE_VERSION_SHIFT);
    VECTOR_EACH (kernel, description->kernels)
        buffer_append_u32(section, kernel->ptx_target);
    VECTOR_EACH (variable, description->variables)
        buffer_append_u32(section, variable->is_managed);
}

void description_write(const Description *description, Buffer *section)
{
    size_t start = section->size;
    buffer_pad_to(section, start + sizeof(RecordHeader));
    buffer_append_field(section, bytes_of_string(description->target));
    buffer_append_u64(section, description->kernels.count);
    VECTOR_EACH (kernel, description->kernels) {
        buffer_append_field(section, bytes_of_string(kernel->name));
        for (size_t i = 0; i < COUNT_OF(figures); i++)
            buffer_append(section, (const char *)kernel + figures[i], sizeof(uint32_t));
        buffer_append(section, kernel->parameters, kernel->parameter_count * sizeof *kernel->parameters);
    }
    buffer_append_u64(section, description->variables.count);
    VECTOR_EACH (variable, description->variables) {
        buffer_append_field(section, bytes_of_string(variable->name));
        buffer_append_u64(section, variable->size);
    }
    write_extension(description, section);
    buffer_align(section, RECORD_ALIGNMENT);
    RecordHeader header = {RECORD_MAGIC, RECORD_VERSION, section->size - start};
    if (!section->failed)
        memcpy(section->data + start, &header, sizeof header);
}

static const char *read_name(Arena *arena, Reader *reader)
{
    return arena_string(arena, (const char *)reader_field(reader).data);
}

static uint8_t common_bytecode_version(uint8_t a, uint8_t b)
{
    return a == DESCRIPTION_NO_BYTECODE ? b : b == DESCRIPTION_NO_BYTECODE || a == b ? a : 0;
}

static void read_record(Arena *arena, Reader *record, Description *description)
{
    size_t first_kernel = description->kernels.count, first_variable = description->variables.count;
    bool is_first = !description->target || !*description->target,
         are_others_checked = is_first || description->is_checked;
    uint8_t others_version = is_first ? DESCRIPTION_NO_BYTECODE : description->bytecode_version;
    description->target = read_name(arena, record);
    for (uint64_t count = reader_u64(record); count > 0 && !record->failed; count--) {
        gpulink_kernel_info kernel = {.name = read_name(arena, record)};
        for (size_t i = 0; i < COUNT_OF(figures); i++)
            reader_copy(record, (char *)&kernel + figures[i], sizeof(uint32_t));
        Bytes parameters = reader_bytes(record, kernel.parameter_count * sizeof *kernel.parameters);
        kernel.parameters = arena_copy(arena, parameters.data, parameters.size);
        VECTOR_PUSH(arena, description->kernels, kernel);
    }
    for (uint64_t count = reader_u64(record); count > 0 && !record->failed; count--) {
        VariableInfo variable = {.name = read_name(arena, record)};
        variable.size = reader_u64(record);
        VECTOR_PUSH(arena, description->variables, variable);
    }
    description->is_checked = false;
    description->bytecode_version = 0;
    if (record->rest.size < RECORD_ALIGNMENT)
        return; /* only padding follows */
    uint64_t flags = reader_u64(record);
    description->is_checked = flags & FLAG_CHECKED && are_others_checked;
    description->bytecode_version = common_bytecode_version(others_version, (uint8_t)(flags >> BYTECODE_VERSION_SHIFT));
    for (size_t i = first_kernel; i < description->kernels.count; i++)
        description->kernels.items[i].ptx_target = reader_u32(record);
    for (size_t i = first_variable; i < description->variables.count; i++)
        description->variables.items[i].is_managed = reader_u32(record);
}

const char *description_read_records(Arena *arena, Bytes section, Description *description)
{
    for (Reader reader = reader_at(section, 0); reader.rest.size;) {
        if (!reader.rest.data[0]) { /* the linker's padding */
            reader_bytes(&reader, 1);
            continue;
        }
        RecordHeader header;
        reader_copy(&reader, &header, sizeof header);
        Reader record = {reader_bytes(&reader, header.size - sizeof header)};
        record.failed = reader.failed || memcmp(header.magic, RECORD_MAGIC, sizeof header.magic) != 0;
        if (!record.failed && header.version != RECORD_VERSION)
            return arena_printf(arena, "the image is in format %u, and gpulink " GPULINK_VERSION " reads format %d",
                                header.version, RECORD_VERSION);
        read_record(arena, &record, description);
        if (record.failed)
            return "the image's description is damaged";
    }
    return NULL;
}

/* For an image from another compiler. */
static void add_exported_variables(Arena *arena, const ElfFile *elf, Description *description)
{
    ElfSymbols symbols = elf_symbols(elf, elf->header.e_type == ET_REL ? SHT_SYMTAB : SHT_DYNSYM);
    for (size_t i = 0; i < symbols.count; i++) {
        ElfSymbol symbol = elf_symbol(&symbols, i);
        const char *extension = strrchr(symbol.name, '.');
        if (ELF64_ST_TYPE(symbol.entry.st_info) == STT_OBJECT && ELF64_ST_BIND(symbol.entry.st_info) != STB_LOCAL &&
            symbol.entry.st_shndx != SHN_UNDEF && !(extension && string_equal(extension, ".kd")))
            VECTOR_PUSH(arena, description->variables,
                        (VariableInfo){arena_string(arena, symbol.name), symbol.entry.st_size});
    }
}

static const char *describe(Arena *arena, const ElfFile *elf, Description *description)
{
    *description = (Description){.target = ""};
    if (elf->header.e_machine == EM_CUDA)
        return cubin_describe(arena, elf, description) ? NULL : "the cubin's .nv.info is damaged";
    ElfSection section;
    elf_find_section(elf, DESCRIPTION_SECTION, &section);
    const char *problem = description_read_records(arena, section.bytes, description);
    if (problem)
        return problem;
    if (!*description->target)
        add_exported_variables(arena, elf, description);
    if (elf->header.e_machine == EM_AMDGPU && !amd_metadata_describe(arena, elf, description))
        return "the code object's metadata is damaged";
    return NULL;
}

/* Launches copy arguments by these figures. */
static const gpulink_kernel_info *find_kernel_with_stray_parameter(const Description *description)
{
    VECTOR_EACH (kernel, description->kernels) {
        for (size_t i = 0; i < kernel->parameter_count; i++) {
            if ((uint64_t)kernel->parameters[i].offset + kernel->parameters[i].size > kernel->parameter_bytes)
                return kernel;
        }
    }
    return NULL;
}

gpulink_status description_read(Arena *arena, Bytes image, gpulink_log *log, Description *description)
{
    return description_read_named(arena, NULL, image, log, description);
}

gpulink_status description_read_named(Arena *arena, const char *name, Bytes image, gpulink_log *log,
                                      Description *description)
{
    ElfFile elf;
    if (!elf_open(image, &elf))
        return log_file_error(log, GPULINK_ERROR_FORMAT, name,
                              "the image is damaged or cut short: it is no whole ELF file");
    const char *problem = describe(arena, &elf, description);
    if (problem)
        return log_file_error(log, GPULINK_ERROR_FORMAT, name, "%s", problem);
    const gpulink_kernel_info *damaged = find_kernel_with_stray_parameter(description);
    if (damaged)
        return log_file_error(log, GPULINK_ERROR_FORMAT, name,
                              "the image is damaged: a parameter of '%s' lies outside its buffer", damaged->name);
    return GPULINK_OK;
}

const char *description_target(Arena *arena, const ElfFile *elf)
{
    if (elf->header.e_machine == EM_CUDA)
        return cubin_target(arena, elf);
    Description description;
    describe(arena, elf, &description);
    return description.target;
}
