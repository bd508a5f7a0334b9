/* An image for the interpreter holds only data, and setting up LLVM's code generator and LLD for it would take longer
 * than all else together. So it is written here, with just what the device's loader reads: one segment, whose addresses
 * are its offsets in the file, the exported symbols, and relocations by the image's base. */
#include "codegen/cpu/data_image.h"

#include "base/map.h"

#include <elf.h>
#include <llvm-c/Target.h>

enum { NO_SECTION, DATA, ZEROS, SYMBOLS, NAMES, RELOCATIONS, DESCRIPTION, SECTION_COUNT };

typedef struct DataImage {
    const CpuModule *cpu;
    LLVMTargetDataRef layout;
    Map places; /* of the variables */
    uint64_t end, alignment;
    uint32_t base_relocation;
    Buffer *file, *symbols, *names, *relocations;
    Elf64_Shdr sections[SECTION_COUNT];
} DataImage;

#define EACH_VARIABLE(variable, image)                                                                                 \
    for (Value variable = LLVMGetFirstGlobal((image)->cpu->ir.module); variable; variable = LLVMGetNextGlobal(variable))

static uint64_t size_of(const DataImage *image, Value global)
{
    return LLVMABISizeOfType(image->layout, LLVMGlobalGetValueType(global));
}

static void place_variables(DataImage *image, bool zeros)
{
    EACH_VARIABLE(variable, image)
    {
        if (LLVMIsDeclaration(variable) || LLVMIsNull(LLVMGetInitializer(variable)) != zeros)
            continue;
        uint64_t alignment = MAX(LLVMGetAlignment(variable), LLVMPreferredAlignmentOfGlobal(image->layout, variable));
        uint64_t place = align_up(image->end, alignment);
        map_put_pointer(&image->places, image->cpu->codegen->arena, variable, (void *)place);
        image->end = place + MAX(size_of(image, variable), 1);
        image->alignment = MAX(image->alignment, alignment);
    }
}

/* ---- Constants ---- */

/* A number, which `is_address` says to count from the image's base. */
static uint64_t evaluate(const DataImage *image, Value value, bool *is_address)
{
    if (LLVMIsNull(value))
        return 0;
    if (LLVMIsAConstantInt(value) || LLVMIsAConstantFP(value))
        return (uint64_t)LLVMConstIntGetSExtValue(ir_bits(&image->cpu->ir, value));
    if (LLVMIsAGlobalAlias(value))
        return evaluate(image, LLVMAliasGetAliasee(value), is_address);
    if (map_get_pointer(&image->places, value)) {
        *is_address = true;
        return (uintptr_t)map_get_pointer(&image->places, value);
    }
    LLVMOpcode opcode = LLVMIsAConstantExpr(value) ? LLVMGetConstOpcode(value) : LLVMUnreachable;
    if (opcode == LLVMPtrToInt || opcode == LLVMIntToPtr || opcode == LLVMAddrSpaceCast)
        return evaluate(image, LLVMGetOperand(value, 0), is_address);
    if (opcode == LLVMAdd || (opcode == LLVMGetElementPtr && LLVMGetGEPSourceElementType(value) == image->cpu->ir.i8))
        return evaluate(image, LLVMGetOperand(value, 0), is_address) +
               evaluate(image, LLVMGetOperand(value, 1), is_address);
    Codegen *codegen = image->cpu->codegen;
    codegen_fail(codegen, GPULINK_ERROR_COMPILER, "an image cannot hold the constant '%.200s'",
                 codegen_keep_message(codegen, LLVMPrintValueToString(value)));
}

static void write_constant(const DataImage *image, Value value, uint64_t place)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    if (LLVMIsNull(value) || LLVMIsUndef(value))
        return;
    if (LLVMIsAConstantDataArray(value) && LLVMIsConstantString(value)) {
        size_t size;
        const char *bytes = LLVMGetAsString(value, &size);
        memcpy(image->file->data + place, bytes, size);
    } else if (LLVMGetTypeKind(type) == LLVMStructTypeKind) {
        for (unsigned i = 0; i < LLVMCountStructElementTypes(type); i++)
            write_constant(image, LLVMGetAggregateElement(value, i),
                           place + LLVMOffsetOfElement(image->layout, type, i));
    } else if (LLVMGetTypeKind(type) == LLVMArrayTypeKind) {
        uint64_t step = LLVMABISizeOfType(image->layout, LLVMGetElementType(type));
        for (unsigned i = 0; i < LLVMGetArrayLength2(type); i++)
            write_constant(image, LLVMGetAggregateElement(value, i), place + i * step);
    } else {
        bool is_address = false;
        uint64_t number = evaluate(image, value, &is_address);
        Elf64_Rela relocation = {place, ELF64_R_INFO(0, image->base_relocation), (int64_t)number};
        if (is_address)
            buffer_append(image->relocations, &relocation, sizeof relocation);
        else
            memcpy(image->file->data + place, &number, MIN(LLVMStoreSizeOfType(image->layout, type), sizeof number));
    }
}

/* ---- The file ---- */

static uint32_t add_name(const DataImage *image, const char *name)
{
    uint32_t place = (uint32_t)image->names->size;
    buffer_append(image->names, name, strlen(name) + 1);
    return place;
}

static void export_symbol(const DataImage *image, Value global)
{
    LLVMLinkage linkage = LLVMGetLinkage(global);
    if (LLVMIsDeclaration(global) || linkage == LLVMPrivateLinkage || linkage == LLVMInternalLinkage)
        return;
    size_t length;
    bool is_address;
    uint64_t place = evaluate(image, global, &is_address);
    Elf64_Sym symbol = {add_name(image, LLVMGetValueName2(global, &length)), ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
                        .st_shndx = place < image->sections[ZEROS].sh_addr ? DATA : ZEROS, .st_value = place,
                        .st_size = size_of(image, global)};
    buffer_append(image->symbols, &symbol, sizeof symbol);
}

static void append_section(DataImage *image, unsigned index, Bytes bytes)
{
    buffer_align(image->file, sizeof(uint64_t));
    image->sections[index].sh_offset = image->file->size;
    image->sections[index].sh_size = bytes.size;
    buffer_append(image->file, bytes.data, bytes.size);
}

static void append_tables(DataImage *image, Bytes description)
{
    static const char *const names[] = {"", ".data", ".bss", ".dynsym", ".dynstr", ".rela.dyn", DESCRIPTION_SECTION};
    Codegen *codegen = image->cpu->codegen;
    for (unsigned i = 0; i < SECTION_COUNT; i++)
        image->sections[i].sh_name = add_name(image, names[i]);
    buffer_pad_to(image->symbols, sizeof(Elf64_Sym));
    EACH_VARIABLE(variable, image)
    export_symbol(image, variable);
    for (Value alias = LLVMGetFirstGlobalAlias(image->cpu->ir.module); alias; alias = LLVMGetNextGlobalAlias(alias))
        export_symbol(image, alias);
    append_section(image, SYMBOLS, codegen_buffer_bytes(codegen, image->symbols));
    append_section(image, NAMES, codegen_buffer_bytes(codegen, image->names));
    append_section(image, RELOCATIONS, codegen_buffer_bytes(codegen, image->relocations));
    append_section(image, DESCRIPTION, description);
    buffer_align(image->file, sizeof(uint64_t));
}

Bytes cpu_write_data_image(const CpuModule *cpu, Bytes description)
{
    Codegen *codegen = cpu->codegen;
    bool is_arm = string_starts_with(cpu->level->triple, "aarch64");
    const uint64_t start = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr);
    DataImage image = {cpu,
                       LLVMGetModuleDataLayout(cpu->ir.module),
                       .end = start,
                       .alignment = 1,
                       .base_relocation = is_arm ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE,
                       codegen_buffer(codegen),
                       codegen_buffer(codegen),
                       codegen_buffer(codegen),
                       codegen_buffer(codegen)};
    place_variables(&image, false);
    uint64_t filled = image.end;
    place_variables(&image, true);
    buffer_pad_to(image.file, filled);
    codegen_buffer_bytes(codegen, image.file);
    EACH_VARIABLE(variable, &image)
    if (!LLVMIsDeclaration(variable))
        write_constant(&image, LLVMGetInitializer(variable), (uintptr_t)map_get_pointer(&image.places, variable));

    image.sections[DATA] = (Elf64_Shdr){0, SHT_PROGBITS, SHF_ALLOC | SHF_WRITE, start, start, filled - start};
    image.sections[ZEROS] = (Elf64_Shdr){0, SHT_NOBITS, SHF_ALLOC | SHF_WRITE, filled, filled, image.end - filled};
    image.sections[SYMBOLS] =
        (Elf64_Shdr){0, SHT_DYNSYM, .sh_link = NAMES, .sh_info = 1, .sh_entsize = sizeof(Elf64_Sym)};
    image.sections[NAMES] = (Elf64_Shdr){0, SHT_STRTAB};
    image.sections[RELOCATIONS] =
        (Elf64_Shdr){0, SHT_RELA, SHF_ALLOC, .sh_link = SYMBOLS, .sh_entsize = sizeof(Elf64_Rela)};
    image.sections[DESCRIPTION] = (Elf64_Shdr){0, SHT_PROGBITS};
    append_tables(&image, description);

    Elf64_Ehdr header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                         ET_DYN,
                         is_arm ? EM_AARCH64 : EM_X86_64,
                         EV_CURRENT,
                         .e_phoff = sizeof header,
                         .e_shoff = image.file->size,
                         .e_ehsize = sizeof header,
                         .e_phentsize = sizeof(Elf64_Phdr),
                         .e_phnum = 1,
                         .e_shentsize = sizeof(Elf64_Shdr),
                         .e_shnum = SECTION_COUNT,
                         .e_shstrndx = NAMES};
    Elf64_Phdr segment = {PT_LOAD, PF_R | PF_W, .p_filesz = filled, .p_memsz = image.end, .p_align = image.alignment};
    buffer_append(image.file, image.sections, sizeof image.sections);
    Bytes bytes = codegen_buffer_bytes(codegen, image.file);
    memcpy(image.file->data, &header, sizeof header);
    memcpy(image.file->data + sizeof header, &segment, sizeof segment);
    return bytes;
}
