/* From relocatable objects to an image: what LLD must be told, and what it would get wrong in silence. */
#include "base/map.h"
#include "codegen/amdgpu/runtime/calls.h"
#include "codegen/codegen.h"
#include "codegen/llvm/lld.h"
#include "container/elf.h"

enum { ABI_CODE_OBJECT_5 = 3, ABI_CODE_OBJECT_6 = 4 };

typedef struct Objects {
    Codegen *codegen;
    LldInput *inputs;
    ElfFile *files;
    size_t count;
} Objects;

/* LLD would read anything that is not ELF as a linker script. */
static Objects open_objects(Codegen *codegen, const JobInput *inputs, size_t count)
{
    Arena *arena = codegen->arena;
    Objects objects = {codegen, ARENA_ARRAY(arena, LldInput, count), ARENA_ARRAY(arena, ElfFile, count), count};
    for (size_t i = 0; i < count; i++) {
        const char *name = inputs[i].name ? inputs[i].name : "compiled code";
        objects.inputs[i] = (LldInput){name, inputs[i].bytes};
        if (!elf_open(inputs[i].bytes, &objects.files[i]) || objects.files[i].header.e_type != ET_REL)
            codegen_fail_in(codegen, GPULINK_ERROR_FORMAT, name, "this is not a relocatable object, or is damaged");
    }
    return objects;
}

/* LLD refuses to mix versions, but version 6 of AMD's code objects only adds generic processors to version 5. */
static void align_code_object_versions(const Objects *objects)
{
    bool has_version_6 = false;
    for (size_t i = 0; i < objects->count; i++)
        has_version_6 |= objects->files[i].header.e_ident[EI_ABIVERSION] == ABI_CODE_OBJECT_6;
    for (size_t i = 0; i < objects->count && has_version_6; i++) {
        Bytes *bytes = &objects->inputs[i].bytes;
        if (bytes->data[EI_ABIVERSION] != ABI_CODE_OBJECT_5)
            continue;
        uint8_t *copy = arena_copy(objects->codegen->arena, bytes->data, bytes->size);
        copy[EI_ABIVERSION] = ABI_CODE_OBJECT_6;
        bytes->data = copy;
    }
}

static const uint8_t *find_in_notes(const ElfFile *file, const char *text)
{
    ElfSection notes;
    return elf_find_section(file, ".note", &notes) ? memmem(notes.bytes.data, notes.bytes.size, text, strlen(text))
                                                   : NULL;
}

/* ROCm refuses an image in which two objects list formats for printf. gpulink's lists are all alike and only stand in,
 * so they get another key, of the same length, wherever one list is there already. The texts are MessagePack. */
static void keep_one_printf_list(const Objects *objects)
{
    static const char key[] = "amdhsa.printf", unknown_key[] = "gpulink.print";
    static const char own_list[] = "amdhsa.printf\x91\xad" HIP_PRINTF_PLACEHOLDER;
    bool has_list = false;
    for (size_t i = 0; i < objects->count; i++)
        has_list |= find_in_notes(&objects->files[i], key) && !find_in_notes(&objects->files[i], own_list);
    for (size_t i = 0; i < objects->count; i++) {
        const uint8_t *found = find_in_notes(&objects->files[i], own_list);
        if (found && has_list) {
            Bytes *bytes = &objects->inputs[i].bytes;
            uint8_t *copy = arena_copy(objects->codegen->arena, bytes->data, bytes->size);
            memcpy(copy + (found - objects->files[i].bytes.data), unknown_key, sizeof unknown_key - 1);
            bytes->data = copy;
        }
        has_list |= found != NULL;
    }
}

static void warn_of_calls_between_objects(const Objects *objects)
{
    Map definers = {0};
    for (size_t i = 0; i < objects->count; i++) {
        ElfSymbols symbols = elf_symbols(&objects->files[i], SHT_SYMTAB);
        for (size_t k = 0; k < symbols.count; k++) {
            ElfSymbol symbol = elf_symbol(&symbols, k);
            if (ELF64_ST_TYPE(symbol.entry.st_info) == STT_FUNC && ELF64_ST_BIND(symbol.entry.st_info) != STB_LOCAL &&
                symbol.entry.st_shndx != SHN_UNDEF)
                map_put_string(&definers, objects->codegen->arena, symbol.name, &objects->inputs[i]);
        }
    }
    for (size_t i = 0; i < objects->count; i++) {
        ElfSymbols symbols = elf_symbols(&objects->files[i], SHT_SYMTAB);
        for (size_t k = 0; k < symbols.count; k++) {
            ElfSymbol symbol = elf_symbol(&symbols, k);
            const LldInput *definer =
                symbol.entry.st_shndx == SHN_UNDEF ? map_get_string(&definers, symbol.name) : NULL;
            if (definer)
                log_add(
                    objects->codegen->log, GPULINK_WARNING, (Position){.file = objects->inputs[i].name},
                    "this calls '%s' in %s, but a kernel's registers and LDS were fixed when it was compiled and may "
                    "not suffice; link the two as LLVM IR",
                    symbol.name, definer->name);
        }
    }
}

Bytes codegen_link_objects(Codegen *codegen, const JobInput *inputs, size_t count)
{
    static const char *const amd_flags[] = {"--no-undefined", NULL};
    static const char *const cpu_flags[] = {"-Bsymbolic", "--eh-frame-hdr", "--hash-style=both", NULL};
    Objects objects = open_objects(codegen, inputs, count);
    bool is_amd = count && objects.files[0].header.e_machine == EM_AMDGPU;
    if (is_amd && count > 1) {
        align_code_object_versions(&objects);
        keep_one_printf_list(&objects);
        warn_of_calls_between_objects(&objects);
    }
    Buffer *image = codegen_buffer(codegen), *messages = codegen_buffer(codegen);
    bool is_linked = lld_link(objects.inputs, count, is_amd ? amd_flags : cpu_flags, image, messages);
    Bytes bytes = codegen_buffer_bytes(codegen, image);
    while (messages->size && messages->data[messages->size - 1] == '\n')
        buffer_truncate(messages, messages->size - 1);
    if (!is_linked)
        codegen_fail(codegen, GPULINK_ERROR_LINK, "%s", messages->size ? buffer_text(messages) : "LLD failed");
    if (messages->size)
        report_warning(codegen->reporter, NULL, "%s", buffer_text(messages));
    return bytes;
}

Bytes job_link_objects(Codegen *codegen)
{
    return codegen_link_objects(codegen, codegen_inputs(codegen, 1), codegen->job->input_count);
}
