#include "device/cpu/loader.h"

#include "base/log.h"
#include "device/cpu/debuggers.h"
#include "host/host.h"
#include "target/abi/cpu.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MAX_IMAGE_BYTES (1ull << 40)

typedef void Routine(void);

/* The C compiler's support routines. Only their addresses are taken, so their true types do not matter. */
Routine __extendhfsf2, __truncsfhf2, __truncdfhf2, __udivti3, __umodti3, __divti3, __modti3;

/* What LLVM calls for operations that a level has no instruction for. */
#define IMPORT(name) {#name, (Routine *)name}
#define IMPORT_MATH(name) IMPORT(name), IMPORT(name##f)
static const struct {
    const char *name;
    Routine *routine;
} imports[] = {
    IMPORT(memcpy),         IMPORT(memmove),        IMPORT(memset),     IMPORT_MATH(fma),   IMPORT_MATH(floor),
    IMPORT_MATH(ceil),      IMPORT_MATH(trunc),     IMPORT_MATH(rint),  IMPORT_MATH(round), IMPORT_MATH(fmin),
    IMPORT_MATH(fmax),      IMPORT_MATH(ldexp),     IMPORT_MATH(frexp), IMPORT(__udivti3),  IMPORT(__umodti3),
    IMPORT_MATH(nearbyint), IMPORT_MATH(roundeven), IMPORT(__divti3),   IMPORT(__modti3),   IMPORT(__extendhfsf2),
    IMPORT(__truncsfhf2),   IMPORT(__truncdfhf2),
};

static gpulink_status damaged(gpulink_log *log, const char *what)
{
    return log_error(log, GPULINK_ERROR_FORMAT, "the CPU image is damaged: %s", what);
}

static bool inside(uint64_t offset, uint64_t size, uint64_t limit)
{
    return offset <= limit && size <= limit - offset;
}

void *loader_address(const LoadedImage *image, const ElfSymbol *symbol)
{
    const Elf64_Sym *entry = &symbol->entry;
    bool is_defined = entry->st_shndx != SHN_UNDEF && inside(entry->st_value, entry->st_size, image->pages.size);
    return is_defined ? image->pages.data + entry->st_value : NULL;
}

void *loader_export(const LoadedImage *image, const char *prefix, const char *name, size_t size)
{
    for (size_t i = 0; i < image->symbols.count; i++) {
        ElfSymbol symbol = elf_symbol(&image->symbols, i);
        if (string_starts_with(symbol.name, prefix) && string_equal(symbol.name + strlen(prefix), name))
            return symbol.entry.st_size >= size ? loader_address(image, &symbol) : NULL;
    }
    return NULL;
}

static gpulink_status copy_segments(const ElfFile *elf, gpulink_log *log, LoadedImage *image)
{
    uint64_t size = 0, alignment = 1;
    for (size_t i = 0; i < elf->segment_count; i++) {
        Elf64_Phdr header = elf_segment(elf, i).header;
        if (header.p_type != PT_LOAD)
            continue;
        if (header.p_filesz > header.p_memsz || !inside(header.p_vaddr, header.p_memsz, MAX_IMAGE_BYTES))
            return damaged(log, "a segment has an impossible size");
        size = MAX(size, header.p_vaddr + header.p_memsz);
        alignment = MAX(alignment, header.p_align);
    }
    if (size == 0)
        return damaged(log, "it has no segments");
    HeapMemory pages;
    if (!heap_take_image_pages(image->heap, size, alignment, &pages))
        return log_out_of_memory(log);
    image->pages = pages;
    for (size_t i = 0; i < elf->segment_count; i++) {
        ElfSegment segment = elf_segment(elf, i);
        if (segment.header.p_type == PT_LOAD && segment.bytes.size)
            memcpy(image->pages.data + segment.header.p_vaddr, segment.bytes.data, segment.bytes.size);
    }
    return GPULINK_OK;
}

static uintptr_t resolve(const LoadedImage *image, const ElfSymbol *symbol)
{
    if (symbol->entry.st_shndx != SHN_UNDEF)
        return (uintptr_t)loader_address(image, symbol);
    if (image->lender && string_starts_with(symbol->name, CPU_BORROWED_PREFIX)) {
        size_t index = strtoul(symbol->name + strlen(CPU_BORROWED_PREFIX), NULL, 10);
        const uint64_t *table = loader_export(image->lender, "", CPU_VARIABLE_TABLE, (index + 1) * sizeof *table);
        return table ? table[index] : 0;
    }
    for (size_t i = 0; i < COUNT_OF(imports); i++)
        if (string_equal(symbol->name, imports[i].name))
            return (uintptr_t)imports[i].routine;
    return 0;
}

static gpulink_status relocate(const LoadedImage *image, const Elf64_Rela *relocation, gpulink_log *log)
{
    CpuRelocation kind = cpu_relocation(ELF64_R_TYPE(relocation->r_info));
    if (kind == CPU_RELOCATION_NONE)
        return GPULINK_OK;
    uintptr_t value = (uintptr_t)image->pages.data;
    if (kind == CPU_RELOCATION_UNKNOWN || !inside(relocation->r_offset, sizeof value, image->pages.size))
        return damaged(log, "a relocation is of an unknown kind, or out of range");
    if (kind == CPU_RELOCATION_SYMBOL) {
        ElfSymbol symbol = elf_symbol(&image->symbols, ELF64_R_SYM(relocation->r_info));
        if (!(value = resolve(image, &symbol)))
            return log_error(log, GPULINK_ERROR_LINK, "the CPU image needs '%s', which the device does not supply",
                             symbol.name);
    }
    value += (uintptr_t)relocation->r_addend;
    memcpy(image->pages.data + relocation->r_offset, &value, sizeof value);
    return GPULINK_OK;
}

static gpulink_status relocate_all(const ElfFile *elf, gpulink_log *log, const LoadedImage *image)
{
    gpulink_status status = GPULINK_OK;
    for (size_t i = 0; i < elf->section_count; i++) {
        ElfSection section = elf_section(elf, i);
        if (section.header.sh_type != SHT_RELA || !(section.header.sh_flags & SHF_ALLOC))
            continue;
        Elf64_Rela relocation;
        for (size_t at = 0; !status && at + sizeof relocation <= section.bytes.size; at += sizeof relocation) {
            memcpy(&relocation, section.bytes.data + at, sizeof relocation);
            status = relocate(image, &relocation, log);
        }
    }
    return status;
}

/* Whether the code may write to some part of the image. What only relocation writes to does not count. */
static bool has_writable_data(const ElfFile *elf)
{
    Elf64_Phdr fixed = {0};
    for (size_t i = 0; i < elf->segment_count; i++) {
        if (elf_segment(elf, i).header.p_type == PT_GNU_RELRO)
            fixed = elf_segment(elf, i).header;
    }
    for (size_t i = 0; i < elf->segment_count; i++) {
        Elf64_Phdr header = elf_segment(elf, i).header;
        if (header.p_type == PT_LOAD && (header.p_flags & PF_W) &&
            !inside(header.p_vaddr - fixed.p_vaddr, header.p_memsz, fixed.p_memsz))
            return true;
    }
    return false;
}

void loader_let_run(const LoadedImage *image, bool may_run)
{
    if (image->code_end)
        mprotect(image->pages.data + image->code_start, image->code_end - image->code_start,
                 PROT_READ | (may_run ? PROT_EXEC : 0));
}

static gpulink_status make_executable(LoadedImage *image, uint64_t start, uint64_t end, gpulink_log *log)
{
    image->code_start = start;
    image->code_end = end;
    char *base = (char *)image->pages.data;
    __builtin___clear_cache(base + start, base + end);
    if (mprotect(base + start, end - start, PROT_READ | PROT_EXEC) == 0)
        return GPULINK_OK;
    return log_error(log, errno == ENOMEM ? GPULINK_ERROR_OUT_OF_MEMORY : GPULINK_ERROR_DEVICE,
                     "cannot make the CPU image's code executable: %s", strerror(errno));
}

/* An image that nothing writes to is protected as a whole, so that it and its neighbours count as one mapping. In any
 * other, only code loses the right to be written: the host may write a .const variable among read-only data. */
static gpulink_status protect_code(const ElfFile *elf, bool has_variables, gpulink_log *log, LoadedImage *image)
{
    if (!has_variables && !has_writable_data(elf))
        return make_executable(image, 0, image->pages.size, log);
    gpulink_status status = GPULINK_OK;
    for (size_t i = 0; i < elf->segment_count && !status; i++) {
        Elf64_Phdr header = elf_segment(elf, i).header;
        if (header.p_type == PT_LOAD && (header.p_flags & PF_X))
            status =
                make_executable(image, header.p_vaddr / PAGE_BYTES * PAGE_BYTES, header.p_vaddr + header.p_memsz, log);
    }
    return status;
}

/* The image's heap and lender are set. */
static gpulink_status load(Bytes bytes, bool has_variables, gpulink_log *log, LoadedImage *image)
{
    ElfFile elf;
    if (!elf_open(bytes, &elf))
        return damaged(log, "its ELF headers cannot be read");
    if (elf.header.e_type != ET_DYN || elf.header.e_machine != cpu_elf_machine())
        return log_error(log, GPULINK_ERROR_NO_CODE, "the image is no shared object for this machine's processor");
    ElfSection constructors;
    if (elf_find_section(&elf, ".init_array", &constructors))
        return log_error(log, GPULINK_ERROR_UNSUPPORTED,
                         "the CPU image has constructors, which the device does not run");
    image->symbols = elf_symbols(&elf, SHT_DYNSYM);
    gpulink_status status = copy_segments(&elf, log, image);
    if (!status)
        status = relocate_all(&elf, log, image);
    if (!status)
        status = protect_code(&elf, has_variables, log, image);
    if (status)
        loader_unload(image);
    else if (image->code_end)
        image->debugger_entry = debuggers_announce(&elf, (uintptr_t)image->pages.data);
    return status;
}

gpulink_status loader_load(Heap *heap, Bytes bytes, bool has_variables, gpulink_log *log, LoadedImage *image)
{
    *image = (LoadedImage){heap};
    return load(bytes, has_variables, log, image);
}

gpulink_status loader_load_beside(const LoadedImage *lender, Bytes bytes, LoadedImage *image)
{
    *image = (LoadedImage){lender->heap, .lender = lender};
    return load(bytes, false, NULL, image);
}

void loader_unload(LoadedImage *image)
{
    debuggers_withdraw(image->debugger_entry);
    heap_give_back_image_pages(image->heap, &image->pages);
}
