/* Loads a code object as ROCm does: checks its target, maps its segments, applies its dynamic relocations
   and finds each kernel's descriptor through the metadata. */
#include "code_object.h"

#include "memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    OS_ABI_HSA = 64,
    NOTE_METADATA = 32,
    RELOCATION_LOW_32 = 1,
    RELOCATION_HIGH_32 = 2,
    RELOCATION_64 = 3,
    RELOCATION_32 = 6,
    RELOCATION_RELATIVE_64 = 13,
    PROPERTY_WAVE32 = 1 << 10,
};

static const char bundle_magic[] = "__CLANG_OFFLOAD_BUNDLE__";

static LoadStatus refuse(LoadStatus status, const char *why, const char *detail)
{
    fprintf(stderr, "amdsim: cannot load the code object: %s%s\n", why, detail);
    return status;
}

/* The magic and a count; then for each entry its offset, size, and the length and text of its target. */
static const uint8_t *find_in_bundle(const Gpu *gpu, const uint8_t *bundle)
{
    const uint8_t *at = bundle + strlen(bundle_magic);
    uint64_t count, entry[3];
    memcpy(&count, at, sizeof count);
    for (at += sizeof count; count > 0; count--, at += entry[2]) {
        memcpy(entry, at, sizeof entry);
        at += sizeof entry;
        if (entry[1] && memmem(at, entry[2], gpu->name, strlen(gpu->name)))
            return bundle + entry[0];
    }
    return NULL;
}

/* Two bits for each of xnack and sramecc: 0 unsupported, 1 any, 2 off, 3 on. */
static bool features_fit(const Gpu *gpu, uint32_t flags)
{
    unsigned xnack = flags >> 8 & 3, sramecc = flags >> 10 & 3;
    return (xnack < 2 || strstr(gpu->target_id, xnack == 3 ? "xnack+" : "xnack-")) &&
           (sramecc < 2 || strstr(gpu->target_id, sramecc == 3 ? "sramecc+" : "sramecc-"));
}

static bool map_segments(CodeObject *object, const uint8_t *file, const Elf64_Ehdr *header)
{
    object->segments = allocate(header->e_phnum, sizeof(Elf64_Phdr));
    for (size_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr *segment = &object->segments[object->segment_count];
        memcpy(segment, file + header->e_phoff + i * sizeof *segment, sizeof *segment);
        if (segment->p_type != PT_LOAD || segment->p_memsz == 0)
            continue;
        object->segment_count++;
        if (segment->p_vaddr + segment->p_memsz > object->image_size)
            object->image_size = segment->p_vaddr + segment->p_memsz;
    }
    void *image = mmap(NULL, object->image_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (image == MAP_FAILED)
        return false;
    object->image = image;
    for (const Elf64_Phdr *segment = object->segments; segment < object->segments + object->segment_count; segment++) {
        uint8_t *start = memcpy(object->image + segment->p_vaddr, file + segment->p_offset, segment->p_filesz);
        memory_add_region(start, segment->p_memsz, segment->p_flags & PF_W ? REGION_VARIABLES : REGION_READ_ONLY);
        if (segment->p_flags & PF_X) {
            object->code = start;
            object->code_size = segment->p_filesz;
        }
    }
    object->decoded = (Instruction **)allocate(object->code_size / 4 + 1, sizeof(Instruction *));
    return true;
}

static Elf64_Shdr read_section(const uint8_t *file, const Elf64_Ehdr *header, size_t index)
{
    Elf64_Shdr section;
    memcpy(&section, file + header->e_shoff + index * sizeof section, sizeof section);
    return section;
}

static LoadStatus relocate(CodeObject *object, const Elf64_Rela *relocation)
{
    const Elf64_Sym *symbol = &object->symbols[ELF64_R_SYM(relocation->r_info)];
    const char *name = object->symbol_names + symbol->st_name;
    unsigned type = ELF64_R_TYPE(relocation->r_info);
    uint64_t value = (uintptr_t)object->image + symbol->st_value + (uint64_t)relocation->r_addend;
    if (type != RELOCATION_RELATIVE_64 && symbol->st_shndx == SHN_UNDEF)
        return refuse(LOAD_INVALID, "undefined symbol ", name);
    bool is_wide = type == RELOCATION_64 || type == RELOCATION_RELATIVE_64;
    if (!is_wide && type != RELOCATION_LOW_32 && type != RELOCATION_HIGH_32 && type != RELOCATION_32)
        return refuse(LOAD_INVALID, "unknown relocation against ", name);
    value >>= type == RELOCATION_HIGH_32 ? 32 : 0;
    memcpy(object->image + relocation->r_offset, &value, is_wide ? 8 : 4);
    return LOAD_DONE;
}

static LoadStatus read_notes(CodeObject *object, const uint8_t *at, size_t size)
{
    for (const uint8_t *end = at + size; at < end;) {
        Elf64_Nhdr note;
        memcpy(&note, at, sizeof note);
        const uint8_t *contents = at + sizeof note + ((note.n_namesz + 3) & ~3U);
        if (note.n_type == NOTE_METADATA && !metadata_parse(&object->metadata, contents, note.n_descsz))
            return refuse(LOAD_INVALID, "its metadata is malformed", "");
        at = contents + ((note.n_descsz + 3) & ~3U);
    }
    return LOAD_DONE;
}

static LoadStatus read_sections(CodeObject *object, const uint8_t *file, const Elf64_Ehdr *header)
{
    LoadStatus status = LOAD_DONE;
    for (size_t i = 0; i < header->e_shnum; i++) {
        Elf64_Shdr section = read_section(file, header, i);
        if (section.sh_type == SHT_DYNSYM) {
            object->symbols = (const Elf64_Sym *)(object->image + section.sh_addr);
            object->symbol_count = section.sh_size / sizeof(Elf64_Sym);
            object->symbol_names = (const char *)object->image + read_section(file, header, section.sh_link).sh_addr;
        }
    }
    if (!object->symbols)
        return refuse(LOAD_INVALID, "it has no dynamic symbols", "");
    for (size_t i = 0; i < header->e_shnum && status == LOAD_DONE; i++) {
        Elf64_Shdr section = read_section(file, header, i);
        if (section.sh_type == SHT_NOTE)
            status = read_notes(object, file + section.sh_offset, section.sh_size);
        if (section.sh_type == SHT_RELA && (section.sh_flags & SHF_ALLOC))
            for (size_t at = 0; at < section.sh_size && status == LOAD_DONE; at += sizeof(Elf64_Rela))
                status = relocate(object, (const Elf64_Rela *)(object->image + section.sh_addr + at));
    }
    return status;
}

void *code_object_variable(const CodeObject *object, const char *name, size_t *size)
{
    for (const Elf64_Sym *symbol = object->symbols; symbol < object->symbols + object->symbol_count; symbol++)
        if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT && symbol->st_shndx != SHN_UNDEF &&
            strcmp(object->symbol_names + symbol->st_name, name) == 0) {
            *size = symbol->st_size;
            return object->image + symbol->st_value;
        }
    return NULL;
}

static LoadStatus find_kernels(const Gpu *gpu, CodeObject *object)
{
    object->kernels = allocate(object->metadata.kernel_count, sizeof(Kernel));
    for (size_t i = 0; i < object->metadata.kernel_count; i++) {
        const KernelMetadata *metadata = &object->metadata.kernels[i];
        size_t size;
        const KernelDescriptor *descriptor = code_object_variable(object, metadata->symbol, &size);
        if (!descriptor || size != sizeof *descriptor)
            return refuse(LOAD_INVALID, "no kernel descriptor ", metadata->symbol);
        if (descriptor->group_segment_size > LDS_SIZE)
            return refuse(LOAD_INVALID, "too much LDS in ", metadata->name);
        if ((descriptor->properties & PROPERTY_WAVE32 ? 32 : 64) != gpu->lanes)
            return refuse(LOAD_INVALID, "a wave size that is not modelled in ", metadata->name);
        object->kernels[i] = (Kernel){metadata->name, object, metadata, descriptor};
    }
    return LOAD_DONE;
}

LoadStatus code_object_load(const Gpu *gpu, const void *file, CodeObject **result)
{
    if (strncmp(file, bundle_magic, strlen(bundle_magic)) == 0 && !(file = find_in_bundle(gpu, file)))
        return refuse(LOAD_WRONG_GPU, "the bundle has nothing for ", gpu->name);
    if (strncmp(file, ELFMAG, SELFMAG) != 0)
        return refuse(LOAD_INVALID, "it is not an ELF file", "");
    Elf64_Ehdr header;
    memcpy(&header, file, sizeof header);
    if (header.e_machine != EM_AMDGPU || header.e_type != ET_DYN || header.e_ident[EI_OSABI] != OS_ABI_HSA)
        return refuse(LOAD_INVALID, "it is not a linked HSA code object", "");
    if ((header.e_flags & 0xff) != gpu->elf_machine || !features_fit(gpu, header.e_flags))
        return refuse(LOAD_WRONG_GPU, "it was not built for ", gpu->target_id);
    CodeObject *object = allocate(1, sizeof *object);
    LoadStatus status = map_segments(object, file, &header) ? read_sections(object, file, &header)
                                                            : refuse(LOAD_INVALID, "its segments cannot be mapped", "");
    if (status == LOAD_DONE)
        status = find_kernels(gpu, object);
    if (status == LOAD_DONE)
        *result = object;
    else
        code_object_free(object);
    return status;
}

void code_object_free(CodeObject *object)
{
    if (!object)
        return;
    if (object->image) {
        for (size_t i = 0; i < object->code_size / 4; i++)
            instruction_free(object->decoded[i]);
        for (size_t i = 0; i < object->segment_count; i++)
            memory_remove_region(object->image + object->segments[i].p_vaddr);
        munmap(object->image, object->image_size);
    }
    metadata_free(&object->metadata);
    free((void *)object->decoded);
    free(object->kernels);
    free(object->segments);
    free(object);
}

Kernel *code_object_kernel(const CodeObject *object, const char *name)
{
    for (size_t i = 0; i < object->metadata.kernel_count; i++)
        if (strcmp(object->kernels[i].name, name) == 0)
            return &object->kernels[i];
    return NULL;
}
