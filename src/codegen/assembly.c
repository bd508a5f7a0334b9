/* The jobs between machine code and its text. */
#include "codegen/codegen.h"
#include "codegen/llvm/assembler.h"
#include "container/elf.h"

#include <inttypes.h>
#include <llvm-c/Disassembler.h>
#include <stdlib.h>

/* Blanks each line that holds `mark`. */
static void blank_lines(char *text, const char *mark)
{
    for (char *found = text; (found = strstr(found, mark));) {
        while (found > text && found[-1] != '\n')
            found--;
        memset(found, ' ', strcspn(found, "\n"));
    }
}

/* Newer releases of LLVM write two lines that this one cannot read. The first names the target, which the library has
 * read already. The second is only a hint on how much code to prefetch. */
static Bytes without_newer_lines(Arena *arena, Bytes text)
{
    char *copy = arena_copy(arena, text.data, text.size);
    blank_lines(copy, ".amdgcn_target");
    blank_lines(copy, "(instprefsize(");
    return (Bytes){(const uint8_t *)copy, text.size};
}

Bytes job_assemble(Codegen *codegen)
{
    const JobInput *input = codegen_inputs(codegen, 1);
    Bytes text = without_newer_lines(codegen->arena, input->bytes);
    MachineSpec spec = codegen_machine_spec(codegen, codegen_option(codegen, "target", NULL));
    /* The assembler must know the size of a wave before it meets the kernel descriptor that states it. */
    const char *stated = strstr((const char *)text.data, ".amdhsa_wavefront_size32");
    const char *size = stated ? (strtol(stated + strlen(".amdhsa_wavefront_size32"), NULL, 0) ? "32" : "64")
                              : job_option(codegen->job, "wave_size");
    if (size)
        spec.features =
            arena_printf(codegen->arena, "%s%s+wavefrontsize%s", spec.features, *spec.features ? "," : "", size);
    Buffer *object = codegen_buffer(codegen);
    if (!llvm_assemble(codegen_machine(codegen, spec), input->name, text, codegen->log, object))
        arena_fail(codegen->arena, GPULINK_ERROR_INVALID_CODE);
    return codegen_buffer_bytes(codegen, object);
}

/* ---- Disassembling ---- */

typedef struct Listing {
    Codegen *codegen;
    ElfFile elf;
    ElfSymbols symbols;
    LLVMDisasmContextRef disassembler;
    Buffer *text;
} Listing;

/* A kernel's descriptor has a bit for waves of 32 lanes, which decides how registers of conditions are named. */
static bool has_wide_waves(const Listing *listing)
{
    enum { PROPERTIES_OFFSET = 56, WAVE_32 = 1 << 10 };
    for (size_t i = 0; i < listing->symbols.count; i++) {
        ElfSymbol symbol = elf_symbol(&listing->symbols, i);
        const char *suffix = strrchr(symbol.name, '.');
        ElfSection section = elf_section(&listing->elf, symbol.entry.st_shndx);
        Reader reader = reader_at(section.bytes, symbol.entry.st_value - section.header.sh_addr + PROPERTIES_OFFSET);
        if (suffix && string_equal(suffix, ".kd"))
            return !(reader_u32(&reader) & WAVE_32);
    }
    return false;
}

static void release_disassembler(void *disassembler)
{
    LLVMDisasmDispose(disassembler);
}

static void open_disassembler(Listing *listing)
{
    Codegen *codegen = listing->codegen;
    MachineSpec spec = {"x86_64-unknown-linux-gnu", "", ""};
    if (listing->elf.header.e_machine == EM_AARCH64) {
        spec = (MachineSpec){"aarch64-unknown-linux-gnu", "", "+all"};
    } else if (listing->elf.header.e_machine == EM_AMDGPU) {
        spec = codegen_machine_spec(codegen, codegen_option(codegen, "target", NULL));
        codegen_machine(codegen, spec); /* which refuses a processor that LLVM does not know */
        spec.features = has_wide_waves(listing) ? "+wavefrontsize64" : "";
    } else if (listing->elf.header.e_machine != EM_X86_64) {
        codegen_fail(codegen, GPULINK_ERROR_UNSUPPORTED, "gpulink disassembles code for AMD GPUs, x86-64 and AArch64");
    }
    listing->disassembler =
        LLVMCreateDisasmCPUFeatures(spec.triple, spec.processor, spec.features, NULL, 0, NULL, NULL);
    if (!listing->disassembler)
        codegen_fail(codegen, GPULINK_ERROR_UNSUPPORTED, "LLVM has no disassembler for '%s'", spec.processor);
    codegen_defer(codegen, release_disassembler, listing->disassembler);
}

static void list_code(const Listing *listing, Bytes code, uint64_t address)
{
    enum { LONGEST_INSTRUCTION = 512 };
    size_t step = listing->elf.header.e_machine == EM_X86_64 ? 1 : sizeof(uint32_t);
    for (size_t offset = 0; offset < code.size;) {
        char line[LONGEST_INSTRUCTION];
        size_t size = LLVMDisasmInstruction(listing->disassembler, (uint8_t *)code.data + offset, code.size - offset,
                                            address + offset, line, sizeof line);
        for (char *tab = size ? line : ""; (tab = strchr(tab, '\t'));)
            *tab = ' ';
        buffer_printf(listing->text, "%8" PRIx64 ": %s\n", address + offset, size ? line : " (no instruction)");
        offset += size ? size : step;
    }
}

static int compare_addresses(const void *left, const void *right)
{
    const Elf64_Sym *a = &((const ElfSymbol *)left)->entry, *b = &((const ElfSymbol *)right)->entry;
    if (a->st_shndx != b->st_shndx)
        return a->st_shndx - b->st_shndx;
    return (a->st_value > b->st_value) - (a->st_value < b->st_value);
}

static bool is_same_place(const ElfSymbol *a, const ElfSymbol *b)
{
    return compare_addresses(a, b) == 0;
}

/* A function ends at its size, or else where the next one or its section does. */
static void list_function(const Listing *listing, const ElfSymbol *function, const ElfSymbol *next)
{
    ElfSection section = elf_section(&listing->elf, function->entry.st_shndx);
    Bytes code = reader_at(section.bytes, function->entry.st_value - section.header.sh_addr).rest;
    if (function->entry.st_size)
        code.size = MIN(code.size, function->entry.st_size);
    if (next && next->entry.st_shndx == function->entry.st_shndx)
        code.size = MIN(code.size, next->entry.st_value - function->entry.st_value);
    buffer_printf(listing->text, "%s:\n", function->name);
    if (!next || !is_same_place(function, next))
        list_code(listing, code, function->entry.st_value);
}

Bytes job_disassemble(Codegen *codegen)
{
    const JobInput *input = codegen_inputs(codegen, 1);
    Listing listing = {codegen, .text = codegen_buffer(codegen)};
    if (!elf_open(input->bytes, &listing.elf))
        codegen_fail_in(codegen, GPULINK_ERROR_FORMAT, input->name, "the ELF file is damaged");
    listing.symbols = elf_symbols(&listing.elf, SHT_SYMTAB);
    if (!listing.symbols.count)
        listing.symbols = elf_symbols(&listing.elf, SHT_DYNSYM);
    open_disassembler(&listing);
    VECTOR(ElfSymbol) functions = {0};
    for (size_t i = 0; i < listing.symbols.count; i++) {
        ElfSymbol symbol = elf_symbol(&listing.symbols, i);
        if (ELF64_ST_TYPE(symbol.entry.st_info) == STT_FUNC && symbol.entry.st_shndx != SHN_UNDEF)
            VECTOR_PUSH(codegen->arena, functions, symbol);
    }
    if (functions.count)
        qsort(functions.items, functions.count, sizeof *functions.items, compare_addresses);
    for (size_t i = 0; i < functions.count; i++)
        list_function(&listing, &functions.items[i], i + 1 < functions.count ? &functions.items[i + 1] : NULL);
    return codegen_buffer_bytes(codegen, listing.text);
}
