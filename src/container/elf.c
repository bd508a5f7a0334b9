#include "container/elf.h"

static bool holds(Bytes bytes, uint64_t offset, uint64_t size)
{
    return offset <= bytes.size && size <= bytes.size - offset;
}

static Bytes part(Bytes bytes, uint64_t offset, uint64_t size)
{
    return holds(bytes, offset, size) ? (Bytes){bytes.data + offset, size} : (Bytes){0};
}

static const char *string_at(Bytes table, uint64_t offset)
{
    bool ends_inside = offset < table.size && memchr(table.data + offset, 0, table.size - offset);
    return ends_inside ? (const char *)table.data + offset : "";
}

static void read_entry(Bytes table, uint64_t offset, size_t index, void *entry, size_t size)
{
    Reader reader = reader_at(table, offset + index * size);
    reader_copy(&reader, entry, size);
}

/* NVIDIA gives the sections of shared memory, which take no room in the file either, types of its own. */
static uint64_t size_in_file(const Elf64_Ehdr *file, const Elf64_Shdr *section)
{
    enum {
        CUDA_GLOBAL = SHT_LOPROC + 7,
        CUDA_LOCAL = SHT_LOPROC + 9,
        CUDA_SHARED,
        CUDA_RESERVED_SHARED = SHT_LOPROC + 21
    };
    uint32_t type = section->sh_type;
    bool is_cuda_memory = file->e_machine == EM_CUDA && (type == CUDA_GLOBAL || type == CUDA_LOCAL ||
                                                         type == CUDA_SHARED || type == CUDA_RESERVED_SHARED);
    return type == SHT_NULL || type == SHT_NOBITS || is_cuda_memory ? 0 : section->sh_size;
}

static Elf64_Shdr section_header(const ElfFile *elf, size_t index)
{
    Elf64_Shdr header = {0};
    if (index < elf->section_count)
        read_entry(elf->bytes, elf->header.e_shoff, index, &header, sizeof header);
    return header;
}

static size_t names_index(const ElfFile *elf)
{
    return elf->header.e_shstrndx == SHN_XINDEX ? section_header(elf, 0).sh_link : elf->header.e_shstrndx;
}

static bool holds_table(Bytes bytes, uint64_t offset, uint64_t count, size_t claimed_size, size_t entry_size)
{
    return !count || (claimed_size == entry_size && count <= bytes.size && holds(bytes, offset, count * entry_size));
}

static bool holds_contents(const ElfFile *elf)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        Elf64_Shdr section = section_header(elf, i);
        uint64_t size = size_in_file(&elf->header, &section);
        if (size && !holds(elf->bytes, section.sh_offset, size))
            return false;
    }
    for (size_t i = 0; i < elf->segment_count; i++) {
        ElfSegment segment = elf_segment(elf, i);
        if (segment.bytes.size != segment.header.p_filesz)
            return false;
    }
    return true;
}

bool elf_open(Bytes bytes, ElfFile *elf)
{
    *elf = (ElfFile){.bytes = bytes};
    Elf64_Ehdr *header = &elf->header;
    read_entry(bytes, 0, 0, header, sizeof *header);
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_ident[EI_DATA] != ELFDATA2LSB)
        return false;
    /* Figures too large for the file's header are kept in the first section's. */
    elf->section_count = header->e_shoff != 0;
    Elf64_Shdr first = section_header(elf, 0);
    elf->section_count = header->e_shnum || !header->e_shoff ? header->e_shnum : first.sh_size;
    elf->segment_count = header->e_phnum;
    if (!holds_table(bytes, header->e_shoff, elf->section_count, header->e_shentsize, sizeof(Elf64_Shdr)) ||
        !holds_table(bytes, header->e_phoff, elf->segment_count, header->e_phentsize, sizeof(Elf64_Phdr)))
        return false;
    elf->section_names = elf_section(elf, names_index(elf)).bytes;
    return holds_contents(elf);
}

ElfSection elf_section(const ElfFile *elf, size_t index)
{
    Elf64_Shdr header = section_header(elf, index);
    return (ElfSection){string_at(elf->section_names, header.sh_name), header,
                        part(elf->bytes, header.sh_offset, size_in_file(&elf->header, &header))};
}

ElfSegment elf_segment(const ElfFile *elf, size_t index)
{
    Elf64_Phdr header = {0};
    if (index < elf->segment_count)
        read_entry(elf->bytes, elf->header.e_phoff, index, &header, sizeof header);
    return (ElfSegment){header, part(elf->bytes, header.p_offset, header.p_filesz)};
}

bool elf_find_section(const ElfFile *elf, const char *name, ElfSection *section)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        *section = elf_section(elf, i);
        if (string_equal(section->name, name))
            return true;
    }
    *section = (ElfSection){.name = ""};
    return false;
}

ElfSymbols elf_symbols(const ElfFile *elf, uint32_t type)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        if (section_header(elf, i).sh_type != type)
            continue;
        ElfSection table = elf_section(elf, i);
        return (ElfSymbols){table.bytes, elf_section(elf, table.header.sh_link).bytes,
                            table.bytes.size / sizeof(Elf64_Sym)};
    }
    return (ElfSymbols){0};
}

ElfSymbol elf_symbol(const ElfSymbols *symbols, size_t index)
{
    Elf64_Sym entry = {0};
    if (index < symbols->count)
        read_entry(symbols->entries, 0, index, &entry, sizeof entry);
    return (ElfSymbol){string_at(symbols->names, entry.st_name), entry};
}

bool elf_next_note(Bytes *notes, const char *owner, uint32_t type, Bytes *descriptor)
{
    Reader reader = reader_at(*notes, 0);
    while (reader.rest.size) {
        Elf64_Nhdr header;
        reader_copy(&reader, &header, sizeof header);
        Bytes name = reader_bytes(&reader, align_up(header.n_namesz, 4));
        *descriptor = reader_bytes(&reader, header.n_descsz);
        reader_bytes(&reader, MIN(-header.n_descsz & 3, reader.rest.size));
        if (reader.failed)
            break;
        *notes = reader.rest;
        if (header.n_type == type && string_equal(string_at(name, 0), owner))
            return true;
    }
    return false;
}

/* Every old byte keeps its offset. New tables of names and of sections follow, and replace the old ones. */
void elf_copy_with_section(const ElfFile *elf, const ElfSection *section, Buffer *copy)
{
    buffer_append(copy, elf->bytes.data, elf->bytes.size);
    buffer_align(copy, section->header.sh_addralign);
    Elf64_Shdr added = section->header;
    added.sh_name = (uint32_t)elf->section_names.size;
    added.sh_offset = copy->size;
    added.sh_size = section->bytes.size;
    buffer_append(copy, section->bytes.data, section->bytes.size);

    size_t names_offset = copy->size;
    buffer_append(copy, elf->section_names.data, elf->section_names.size);
    buffer_append(copy, section->name, strlen(section->name) + 1);
    size_t names_size = copy->size - names_offset, count = elf->section_count + 1;

    buffer_align(copy, _Alignof(Elf64_Shdr));
    Elf64_Ehdr header = elf->header;
    header.e_shoff = copy->size;
    header.e_shnum = count < SHN_LORESERVE ? (uint16_t)count : 0;
    for (size_t i = 0; i < elf->section_count; i++) {
        Elf64_Shdr entry = section_header(elf, i);
        if (i == 0)
            entry.sh_size = header.e_shnum ? 0 : count;
        if (i == names_index(elf)) {
            entry.sh_offset = names_offset;
            entry.sh_size = names_size;
        }
        buffer_append(copy, &entry, sizeof entry);
    }
    buffer_append(copy, &added, sizeof added);
    if (!copy->failed)
        memcpy(copy->data, &header, sizeof header);
}

size_t elf_measure(const void *image)
{
    const uint8_t *bytes = image;
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof header);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || (header.e_shnum && header.e_shentsize != sizeof(Elf64_Shdr)) ||
        (header.e_phnum && header.e_phentsize != sizeof(Elf64_Phdr)))
        return sizeof header;
    Elf64_Shdr section;
    size_t section_count = header.e_shnum;
    if (!section_count && header.e_shoff) {
        memcpy(&section, bytes + header.e_shoff, sizeof section);
        section_count = section.sh_size;
    }
    size_t size = MAX(sizeof header, header.e_shoff + section_count * sizeof section);
    size = MAX(size, header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr));
    for (size_t i = 0; i < section_count; i++) {
        memcpy(&section, bytes + header.e_shoff + i * sizeof section, sizeof section);
        if (size_in_file(&header, &section))
            size = MAX(size, section.sh_offset + section.sh_size);
    }
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        memcpy(&segment, bytes + header.e_phoff + i * sizeof segment, sizeof segment);
        size = MAX(size, segment.p_offset + segment.p_filesz);
    }
    return size;
}
