/* Describes a cubin from its symbols and its .nv.info sections, which are runs of attributes. */
#include "container/description_formats.h"

enum { SHT_CUDA_INFO = SHT_LOPROC, STT_CUDA_OBJECT = STT_LOPROC, STO_CUDA_MANAGED = 4, STO_CUDA_KERNEL = 0x10 };

/* From sm_90 on, a finished cubin counts the shared memory that the driver reserves. */
enum { RESERVED_SHARED_BYTES = 1024, FIRST_SM_WITH_RESERVE = 90 };

typedef enum AttributeKind {
    ATTRIBUTE_MAX_THREADS = 0x05,
    ATTRIBUTE_ARCH_SPECIFIC = 0x09, /* in .nv.compat */
    ATTRIBUTE_REQUIRED_BLOCK = 0x10,
    ATTRIBUTE_FRAME_SIZE = 0x11,
    ATTRIBUTE_STACK_SIZE = 0x12,
    ATTRIBUTE_PARAMETER = 0x17,
    ATTRIBUTE_PARAMETER_BYTES = 0x19,
    ATTRIBUTE_REGISTERS = 0x2f,
    ATTRIBUTE_REQUIRED_CLUSTER = 0x3d,
    ATTRIBUTE_LARGE_PARAMETER = 0x45
} AttributeKind;

typedef struct Attribute {
    AttributeKind kind;
    uint32_t value; /* of one without words */
    uint32_t words[3];
} Attribute;

static bool next_attribute(Reader *reader, Attribute *attribute)
{
    enum { FORMAT_SIZED = 4 };
    if (!reader->rest.size)
        return false;
    uint32_t head = reader_u32(reader);
    *attribute = (Attribute){(AttributeKind)(head >> 8 & 0xff), head >> 16};
    if ((head & 0xff) == FORMAT_SIZED) {
        Bytes words = reader_bytes(reader, attribute->value);
        memcpy(attribute->words, words.data, MIN(words.size, sizeof attribute->words));
    }
    return !reader->failed;
}

static bool has_old_flags(const ElfFile *elf)
{
    return elf->header.e_ident[EI_ABIVERSION] < 8;
}

static unsigned sm_number(const ElfFile *elf)
{
    return (has_old_flags(elf) ? elf->header.e_flags : elf->header.e_flags >> 8) & 0xff;
}

const char *cubin_target(Arena *arena, const ElfFile *elf)
{
    bool is_arch_specific = elf->header.e_flags & (has_old_flags(elf) ? 0x800 : 0x8);
    ElfSection section;
    elf_find_section(elf, ".nv.compat", &section);
    Attribute attribute;
    for (Reader reader = reader_at(section.bytes, 0); next_attribute(&reader, &attribute);)
        is_arch_specific |= attribute.kind == ATTRIBUTE_ARCH_SPECIFIC && (attribute.value & 0xff);
    return arena_printf(arena, "sm_%u%s", sm_number(elf), is_arch_specific ? "a" : "");
}

static bool is_parameter(const Attribute *attribute)
{
    return attribute->kind == ATTRIBUTE_PARAMETER || attribute->kind == ATTRIBUTE_LARGE_PARAMETER;
}

static bool read_kernel_attributes(Arena *arena, Bytes section, gpulink_kernel_info *kernel)
{
    Attribute attribute;
    uint32_t count = 0;
    for (Reader reader = reader_at(section, 0); next_attribute(&reader, &attribute);)
        count += is_parameter(&attribute);
    gpulink_parameter *parameters = ARENA_ARRAY(arena, gpulink_parameter, count);
    kernel->parameters = parameters;
    kernel->parameter_count = count;
    Reader reader = reader_at(section, 0);
    while (next_attribute(&reader, &attribute)) {
        const uint32_t *words = attribute.words;
        if (is_parameter(&attribute)) {
            uint32_t ordinal = words[1] & 0xffff;
            if (ordinal >= count)
                return false;
            parameters[ordinal].offset = words[1] >> 16;
            parameters[ordinal].size = attribute.kind == ATTRIBUTE_PARAMETER ? words[2] >> 18 : words[2] & 0xffff;
        } else if (attribute.kind == ATTRIBUTE_PARAMETER_BYTES) {
            kernel->parameter_bytes = attribute.value;
        } else if (attribute.kind == ATTRIBUTE_MAX_THREADS) {
            kernel->max_threads = words[0] * words[1] * words[2];
        } else if (attribute.kind == ATTRIBUTE_REQUIRED_BLOCK) {
            memcpy(kernel->required_block, words, sizeof kernel->required_block);
        } else if (attribute.kind == ATTRIBUTE_REQUIRED_CLUSTER) {
            memcpy(kernel->required_cluster, words, sizeof kernel->required_cluster);
        }
    }
    return !reader.failed;
}

/* Where a kernel is found from the index of its symbol, and of its code's section. */
typedef struct KernelIndex {
    gpulink_kernel_info **by_symbol, **by_section;
    size_t symbol_count;
} KernelIndex;

static bool read_module_attributes(Bytes section, const KernelIndex *index)
{
    Attribute attribute;
    Reader reader = reader_at(section, 0);
    while (next_attribute(&reader, &attribute)) {
        uint32_t symbol = attribute.words[0], value = attribute.words[1];
        gpulink_kernel_info *kernel = symbol < index->symbol_count ? index->by_symbol[symbol] : NULL;
        bool is_stack = attribute.kind == ATTRIBUTE_FRAME_SIZE || attribute.kind == ATTRIBUTE_STACK_SIZE;
        if (kernel && attribute.kind == ATTRIBUTE_REGISTERS)
            kernel->registers = value;
        else if (kernel && is_stack && value != UINT32_MAX) /* which stands for recursion */
            kernel->local_bytes = MAX(kernel->local_bytes, value);
    }
    return !reader.failed;
}

static bool is_variable(const ElfFile *elf, const ElfSymbol *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->entry.st_info);
    const char *section = elf_section(elf, symbol->entry.st_shndx).name;
    return (type == STT_OBJECT || type == STT_CUDA_OBJECT) &&
           (string_starts_with(section, ".nv.global") || string_equal(section, ".nv.constant3"));
}

static KernelIndex add_symbols(Arena *arena, const ElfFile *elf, Description *description)
{
    ElfSymbols symbols = elf_symbols(elf, SHT_SYMTAB);
    KernelIndex index = {ARENA_ARRAY(arena, gpulink_kernel_info *, symbols.count),
                         ARENA_ARRAY(arena, gpulink_kernel_info *, elf->section_count), symbols.count};
    /* Room for all, so that the index stays valid. */
    description->kernels.items = ARENA_ARRAY(arena, gpulink_kernel_info, symbols.count);
    description->kernels.capacity = symbols.count;
    for (size_t i = 0; i < symbols.count; i++) {
        ElfSymbol symbol = elf_symbol(&symbols, i);
        size_t section = symbol.entry.st_shndx;
        if (section == SHN_UNDEF || section >= elf->section_count)
            continue;
        if (ELF64_ST_TYPE(symbol.entry.st_info) == STT_FUNC && (symbol.entry.st_other & STO_CUDA_KERNEL)) {
            gpulink_kernel_info *kernel = &description->kernels.items[description->kernels.count++];
            kernel->name = arena_string(arena, symbol.name);
            index.by_symbol[i] = index.by_section[section] = kernel;
        } else if (is_variable(elf, &symbol)) {
            VECTOR_PUSH(arena, description->variables,
                        (VariableInfo){arena_string(arena, symbol.name), symbol.entry.st_size,
                                       symbol.entry.st_other & STO_CUDA_MANAGED});
        }
    }
    return index;
}

bool cubin_describe(Arena *arena, const ElfFile *elf, Description *description)
{
    description->target = cubin_target(arena, elf);
    KernelIndex index = add_symbols(arena, elf, description);
    bool has_reserve = elf->header.e_type != ET_REL && sm_number(elf) >= FIRST_SM_WITH_RESERVE, is_whole = true;
    for (size_t i = 0; i < elf->section_count && is_whole; i++) {
        ElfSection section = elf_section(elf, i);
        uint64_t size = section.header.sh_size;
        gpulink_kernel_info *kernel =
            section.header.sh_info < elf->section_count ? index.by_section[section.header.sh_info] : NULL;
        if (string_equal(section.name, ".nv.info"))
            is_whole = read_module_attributes(section.bytes, &index);
        else if (kernel && section.header.sh_type == SHT_CUDA_INFO)
            is_whole = read_kernel_attributes(arena, section.bytes, kernel);
        else if (kernel && string_starts_with(section.name, ".nv.shared."))
            kernel->shared_bytes =
                (uint32_t)(has_reserve && size >= RESERVED_SHARED_BYTES ? size - RESERVED_SHARED_BYTES : size);
    }
    return is_whole;
}
