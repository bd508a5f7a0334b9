/* Tells what bytes are, and which target they are for, from the bytes alone. */
#include "container/description_formats.h"
#include "container/formats.h"
#include "container/lazy_header.h"

#include <ctype.h>

static const struct {
    const char *magic;
    Content content;
} magics[] = {
    {FATBIN_MAGIC, CONTENT_FATBIN},         {OFFLOAD_BINARY_MAGIC, CONTENT_OFFLOAD_BINARY},
    {HIP_BUNDLE_MAGIC, CONTENT_HIP_BUNDLE}, {COMPRESSED_BUNDLE_MAGIC, CONTENT_HIP_BUNDLE},
    {ARCHIVE_MAGIC, CONTENT_ARCHIVE},       {THIN_ARCHIVE_MAGIC, CONTENT_ARCHIVE},
    {"BC\xc0\xde", CONTENT_LLVM_BITCODE},   {"\xde\xc0\x17\x0b", CONTENT_LLVM_BITCODE},
    {"\xed\x43\x4e\x7f", CONTENT_LTO_IR},
};

/* A damaged file is still told by its header, so that its own reader can say what is wrong. */
static Content identify_elf(Bytes bytes)
{
    ElfFile elf;
    ElfSection section;
    bool is_whole = elf_open(bytes, &elf), is_relocatable = elf.header.e_type == ET_REL;
    if (elf.header.e_machine == EM_CUDA)
        return is_relocatable ? CONTENT_RELOCATABLE_CUBIN : CONTENT_CUBIN;
    if (elf.header.e_machine == EM_AMDGPU)
        return is_relocatable ? CONTENT_AMD_OBJECT : CONTENT_HSACO;
    if (is_whole && elf_find_section(&elf, DESCRIPTION_SECTION, &section))
        return is_relocatable ? CONTENT_CPU_OBJECT : CONTENT_CPU_IMAGE;
    return CONTENT_HOST_FILE;
}

static Bytes skip_space(Bytes text)
{
    while (text.size && (text.data[0] == ' ' || (text.data[0] >= '\t' && text.data[0] <= '\r')))
        text = (Bytes){text.data + 1, text.size - 1};
    return text;
}

static Bytes skip_past(Bytes text, const char *end)
{
    const uint8_t *found = memmem(text.data, text.size, end, strlen(end));
    size_t skipped = found ? (size_t)(found - text.data) + strlen(end) : text.size;
    return (Bytes){text.data + skipped, text.size - skipped};
}

static bool opens_like_ir(Bytes text)
{
    static const char *const openings[] = {";", "source_filename", "target ",   "define ", "declare ", "@", "%", "$",
                                           "!", "attributes ",     "module asm"};
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        if (bytes_start_with(text, openings[i]))
            return true;
    }
    return false;
}

/* Assembly has the comments of both PTX and IR. It is known by AMD's directives, in text that opens like neither. */
static bool is_amd_assembly(Bytes text)
{
    while (bytes_start_with(text, ";") || bytes_start_with(text, "//") || bytes_start_with(text, "/*"))
        text = skip_space(skip_past(text, bytes_start_with(text, "/*") ? "*/" : "\n"));
    if (!text.size || bytes_start_with(text, ".version") || opens_like_ir(text))
        return false;
    return skip_past(text, ".amdgcn_target").size || skip_past(text, ".amdhsa_").size;
}

static Content identify_text(Bytes text)
{
    enum { SAMPLE_BYTES = 64 };
    if (bytes_start_with(text, "\xef\xbb\xbf"))
        text = (Bytes){text.data + 3, text.size - 3};
    text = skip_space(text);
    if (bytes_start_with(text, "//") || bytes_start_with(text, "/*") || bytes_start_with(text, ".version"))
        return is_amd_assembly(text) ? CONTENT_AMD_ASSEMBLY : CONTENT_PTX;
    while (text.size && !text.data[text.size - 1])
        text.size--;
    for (size_t i = 0; i < MIN(text.size, SAMPLE_BYTES); i++) {
        if (text.data[i] == 0x7f || (text.data[i] < ' ' && !isspace(text.data[i])))
            return CONTENT_UNKNOWN;
    }
    return is_amd_assembly(text) ? CONTENT_AMD_ASSEMBLY : opens_like_ir(text) ? CONTENT_LLVM_TEXT : CONTENT_PTX;
}

Content container_identify(Bytes bytes)
{
    for (size_t i = 0; i < COUNT_OF(magics); i++) {
        if (bytes_start_with(bytes, magics[i].magic))
            return magics[i].content;
    }
    return bytes_start_with(bytes, ELFMAG) ? identify_elf(bytes) : identify_text(bytes);
}

const char *content_name(Content content)
{
    static const char *const names[] = {
        [CONTENT_UNKNOWN] = "unknown",
        [CONTENT_PTX] = "ptx",
        [CONTENT_LLVM_TEXT] = "llvm-ir",
        [CONTENT_LLVM_BITCODE] = "bitcode",
        [CONTENT_LTO_IR] = "lto-ir",
        [CONTENT_CUBIN] = "cubin",
        [CONTENT_RELOCATABLE_CUBIN] = "relocatable-cubin",
        [CONTENT_HSACO] = "hsaco",
        [CONTENT_AMD_OBJECT] = "amdgpu-object",
        [CONTENT_AMD_ASSEMBLY] = "amdgpu-assembly",
        [CONTENT_CPU_IMAGE] = "cpu-image",
        [CONTENT_CPU_OBJECT] = "cpu-object",
        [CONTENT_LISTING] = "listing",
        [CONTENT_HOST_FILE] = "host-file",
        [CONTENT_FATBIN] = "fatbin",
        [CONTENT_OFFLOAD_BINARY] = "offload-binary",
        [CONTENT_HIP_BUNDLE] = "hip-bundle",
        [CONTENT_ARCHIVE] = "archive",
    };
    return names[content];
}

const char *container_ptx_directive(Arena *arena, Bytes text, const char *directive)
{
    while (text.size && !bytes_start_with(text, directive)) {
        if (bytes_start_with(text, "//"))
            text = skip_past(text, "\n");
        else if (bytes_start_with(text, "/*"))
            text = skip_past(text, "*/");
        else
            text = (Bytes){text.data + 1, text.size - 1};
    }
    text = skip_space(skip_past(text, directive));
    size_t length = 0;
    while (length < text.size && (isalnum(text.data[length]) || text.data[length] == '_' || text.data[length] == '.'))
        length++;
    return arena_copy(arena, text.data, length);
}

/* .amdgcn_target "amdgcn-amd-amdhsa--gfx90a:xnack-" */
static const char *assembly_target(Arena *arena, Bytes text)
{
    Bytes quoted = skip_space(skip_past(text, ".amdgcn_target"));
    char *line = arena_copy(arena, quoted.data, quoted.size - skip_past(quoted, "\n").size);
    char *target = *line == '"' ? strstr(line, "gfx") : NULL;
    return target ? strsep(&target, "\"\n") : "";
}

const char *container_code_target(Arena *arena, Content content, Bytes code)
{
    ElfFile elf;
    if (content == CONTENT_AMD_ASSEMBLY)
        return assembly_target(arena, code);
    if (content == CONTENT_PTX)
        return code.size ? container_ptx_directive(arena, code, ".target") : "";
    return elf_open(code, &elf) ? description_target(arena, &elf) : "";
}

enum { FATBIN_WRAPPER_MAGIC = 0x466243b1 };

Bytes container_measure(const void *image)
{
    /* No magic holds a NUL, so this much can be read even if the image is short text. */
    Bytes start = {image, strnlen(image, sizeof HIP_BUNDLE_MAGIC)};
    Reader reader = reader_at(start, 0);
    if (reader_u32(&reader) == FATBIN_WRAPPER_MAGIC) {
        struct {
            uint32_t magic, version;
            const uint8_t *fatbin;
        } wrapper;
        memcpy(&wrapper, image, sizeof wrapper);
        bool is_fatbin = wrapper.fatbin && string_starts_with((const char *)wrapper.fatbin, FATBIN_MAGIC);
        return is_fatbin ? (Bytes){wrapper.fatbin, fatbin_measure(wrapper.fatbin)} : start;
    }
    if (lazy_image_is(start)) {
        LazyImageHeader header;
        memcpy(&header, image, sizeof header);
        return (Bytes){image, header.size};
    }
    if (bytes_start_with(start, ELFMAG))
        return (Bytes){image, elf_measure(image)};
    switch (container_identify(start)) {
    case CONTENT_FATBIN: return (Bytes){image, fatbin_measure(image)};
    case CONTENT_OFFLOAD_BINARY: return (Bytes){image, offload_binary_measure(image)};
    case CONTENT_HIP_BUNDLE: return (Bytes){image, hip_bundle_measure(image)};
    default: return bytes_of_string(image);
    }
}
