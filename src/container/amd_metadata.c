/* Describes an AMDGPU code object from its metadata notes, which are MessagePack (LLVM's "AMDGPUUsage" page). */
#include "base/map.h"
#include "container/description_formats.h"

enum { NT_AMDGPU_METADATA = 32, UNBOUNDED_THREADS = 1024 };

typedef enum TokenKind { TOKEN_OTHER, TOKEN_NUMBER, TOKEN_STRING, TOKEN_ARRAY, TOKEN_MAP } TokenKind;

typedef struct Token {
    TokenKind kind;
    uint64_t value; /* a number, or how many items or pairs follow */
    Bytes text;
} Token;

static uint64_t read_big_endian(Reader *reader, size_t size)
{
    Bytes bytes = reader_bytes(reader, size);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | bytes.data[i];
    return value;
}

static Token read_token(Reader *reader)
{
    unsigned tag = (unsigned)read_big_endian(reader, 1);
    switch (tag) {
    case 0x00 ... 0x7f: return (Token){TOKEN_NUMBER, tag};
    case 0x80 ... 0x8f: return (Token){TOKEN_MAP, tag - 0x80};
    case 0x90 ... 0x9f: return (Token){TOKEN_ARRAY, tag - 0x90};
    case 0xa0 ... 0xbf: return (Token){TOKEN_STRING, 0, reader_bytes(reader, tag - 0xa0)};
    case 0xc4 ... 0xc6:
        return (Token){TOKEN_OTHER, 0, reader_bytes(reader, read_big_endian(reader, 1u << (tag - 0xc4)))};
    case 0xca ... 0xcb: return (Token){TOKEN_OTHER, read_big_endian(reader, 4u << (tag - 0xca))};
    case 0xcc ... 0xd3: return (Token){TOKEN_NUMBER, read_big_endian(reader, 1u << (tag & 3))};
    case 0xd9 ... 0xdb:
        return (Token){TOKEN_STRING, 0, reader_bytes(reader, read_big_endian(reader, 1u << (tag - 0xd9)))};
    case 0xdc ... 0xdd: return (Token){TOKEN_ARRAY, read_big_endian(reader, 2u << (tag - 0xdc))};
    case 0xde ... 0xdf: return (Token){TOKEN_MAP, read_big_endian(reader, 2u << (tag - 0xde))};
    case 0xc0:
    case 0xc2 ... 0xc3:
    case 0xe0 ... 0xff: return (Token){TOKEN_OTHER};
    default: reader->failed = true; return (Token){TOKEN_OTHER};
    }
}

static void skip_value(Reader *reader)
{
    for (uint64_t left = 1; left > 0 && !reader->failed; left--) {
        Token token = read_token(reader);
        left += token.kind == TOKEN_ARRAY ? token.value : token.kind == TOKEN_MAP ? 2 * token.value : 0;
    }
}

static Token expect(Reader *reader, TokenKind kind)
{
    Token token = read_token(reader);
    reader->failed |= token.kind != kind;
    return reader->failed ? (Token){.text = bytes_of_string("")} : token;
}

static uint32_t read_number(Reader *reader)
{
    return (uint32_t)expect(reader, TOKEN_NUMBER).value;
}

static char *read_string(Arena *arena, Reader *reader)
{
    Bytes text = expect(reader, TOKEN_STRING).text;
    return arena_copy(arena, text.data, text.size);
}

/* Runs its body once for each item of an array, or each pair of a map. */
#define FOR_EACH_IN(reader, kind, left)                                                                                \
    for (uint64_t left = expect(reader, kind).value; left > 0 && !(reader)->failed; left--)

static bool is(Bytes key, const char *name)
{
    return key.size == strlen(name) && memcmp(key.data, name, key.size) == 0;
}

/* The runtime fills in the hidden arguments, which come last. */
static void read_arguments(Arena *arena, Reader *reader, gpulink_kernel_info *kernel)
{
    VECTOR(gpulink_parameter) parameters = {0};
    FOR_EACH_IN (reader, TOKEN_ARRAY, arguments) {
        gpulink_parameter parameter = {0};
        bool is_hidden = false;
        FOR_EACH_IN (reader, TOKEN_MAP, pairs) {
            Bytes key = expect(reader, TOKEN_STRING).text;
            if (is(key, ".offset"))
                parameter.offset = read_number(reader);
            else if (is(key, ".size"))
                parameter.size = read_number(reader);
            else if (is(key, ".value_kind"))
                is_hidden = string_starts_with(read_string(arena, reader), "hidden_");
            else
                skip_value(reader);
        }
        if (!is_hidden) {
            VECTOR_PUSH(arena, parameters, parameter);
            kernel->parameter_bytes = MAX(kernel->parameter_bytes, parameter.offset + parameter.size);
        }
    }
    kernel->parameters = parameters.items;
    kernel->parameter_count = (uint32_t)parameters.count;
}

static void read_shape(Reader *reader, uint32_t shape[3])
{
    reader->failed |= expect(reader, TOKEN_ARRAY).value != 3;
    for (size_t i = 0; i < 3; i++)
        shape[i] = read_number(reader);
}

static gpulink_kernel_info read_kernel(Arena *arena, Reader *reader)
{
    gpulink_kernel_info kernel = {.name = ""};
    FOR_EACH_IN (reader, TOKEN_MAP, pairs) {
        Bytes key = expect(reader, TOKEN_STRING).text;
        if (is(key, ".name"))
            kernel.name = read_string(arena, reader);
        else if (is(key, ".args"))
            read_arguments(arena, reader, &kernel);
        else if (is(key, ".group_segment_fixed_size"))
            kernel.shared_bytes = read_number(reader);
        else if (is(key, ".private_segment_fixed_size"))
            kernel.local_bytes = read_number(reader);
        else if (is(key, ".vgpr_count"))
            kernel.registers = read_number(reader);
        else if (is(key, ".max_flat_workgroup_size"))
            kernel.max_threads = read_number(reader);
        else if (is(key, ".reqd_workgroup_size"))
            read_shape(reader, kernel.required_block);
        else
            skip_value(reader);
    }
    if (kernel.max_threads == UNBOUNDED_THREADS)
        kernel.max_threads = 0;
    return kernel;
}

/* `recorded` maps the names of the kernels that the description had at first to their index plus one. */
static void read_kernels(Arena *arena, Reader *reader, const Map *recorded, Description *description)
{
    FOR_EACH_IN (reader, TOKEN_ARRAY, kernels) {
        gpulink_kernel_info kernel = read_kernel(arena, reader);
        uintptr_t number = (uintptr_t)map_get_string(recorded, kernel.name);
        if (number) {
            description->kernels.items[number - 1].registers = kernel.registers;
            description->kernels.items[number - 1].local_bytes = kernel.local_bytes;
        } else {
            VECTOR_PUSH(arena, description->kernels, kernel);
        }
    }
}

static bool read_metadata(Arena *arena, Bytes note, const Map *recorded, Description *description)
{
    Reader reader = reader_at(note, 0);
    FOR_EACH_IN (&reader, TOKEN_MAP, pairs) {
        Bytes key = expect(&reader, TOKEN_STRING).text;
        if (is(key, "amdhsa.kernels")) {
            read_kernels(arena, &reader, recorded, description);
        } else if (is(key, "amdhsa.target")) {
            const char *processor = strstr(read_string(arena, &reader), "gfx");
            description->target = processor ? processor : description->target;
        } else {
            skip_value(&reader);
        }
    }
    return !reader.failed;
}

bool amd_metadata_describe(Arena *arena, const ElfFile *elf, Description *description)
{
    Map recorded = {0};
    for (size_t i = 0; i < description->kernels.count; i++)
        map_put_string(&recorded, arena, description->kernels.items[i].name, (void *)(i + 1));
    for (size_t i = 0; i < elf->section_count; i++) {
        ElfSection section = elf_section(elf, i);
        Bytes note;
        while (section.header.sh_type == SHT_NOTE &&
               elf_next_note(&section.bytes, "AMDGPU", NT_AMDGPU_METADATA, &note)) {
            if (!read_metadata(arena, note, &recorded, description))
                return false;
        }
    }
    return true;
}
