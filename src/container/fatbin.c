/* NVIDIA's fatbin: a header, then entries that each have a header of their own. NVIDIA does not publish the layout;
 * this is what nvcc writes and the driver accepts. */
#include "container/bundle.h"
#include "container/elf.h"
#include "container/formats.h"

#include <stdlib.h>

typedef struct FatbinHeader {
    char magic[4];
    uint16_t version, header_size;
    uint64_t entries_size;
} FatbinHeader;

typedef struct EntryHeader {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t payload_size; /* with padding */
    uint32_t compressed_size;
    uint32_t options_offset; /* of an EntryOptions, or 0 */
    uint16_t code_minor, code_major;
    uint32_t sm;
    uint32_t name_offset, name_size;
    uint64_t flags;
    uint64_t scrambling_key;
    uint64_t expanded_size;
} EntryHeader;

typedef struct EntryOptions {
    uint32_t offset, size;
} EntryOptions;

enum {
    KIND_PTX = 1,
    KIND_CUBIN = 2,
    KIND_LTO_IR = 8,
    KIND_CONCATENATION = 0x100,
    ENTRY_VERSION = 0x101,
    FIRST_BLACKWELL_SM = 100
};

enum {
    FLAG_64_BIT = 0x1,
    FLAG_LINUX = 0x10,
    FLAG_LZ4 = 0x2000,
    FLAG_ZSTD = 0x8000,
    FLAG_ARCH_SPECIFIC = 0x100000,
    FLAG_FAMILY_SPECIFIC = 0x200000,
    FLAG_BLACKWELL_CUBIN = 0x1000000
};

static FatbinHeader make_header(uint64_t entries_size)
{
    FatbinHeader header = {.version = 1, .header_size = sizeof header, .entries_size = entries_size};
    memcpy(header.magic, FATBIN_MAGIC, sizeof header.magic);
    return header;
}

/* LTO-IR is scrambled, so it stays inside a fatbin for nvJitLink to read. */
static Bytes fatbin_around(Arena *arena, Bytes entry)
{
    FatbinHeader header = make_header(entry.size);
    uint8_t *fatbin = arena_alloc(arena, sizeof header + entry.size, 1);
    memcpy(fatbin, &header, sizeof header);
    memcpy(fatbin + sizeof header, entry.data, entry.size);
    return (Bytes){fatbin, sizeof header + entry.size};
}

static void add_concatenation(Walk *walk, const EntryHeader *header, Bytes entry, Piece joined);

static void add_entry(Walk *walk, const EntryHeader *header, Bytes entry, Bytes payload)
{
    const char *suffix = header->flags & FLAG_ARCH_SPECIFIC ? "a" : header->flags & FLAG_FAMILY_SPECIFIC ? "f" : "";
    Piece piece = {.target = arena_printf(walk->arena, "sm_%u%s", header->sm, suffix), .bytes = payload};
    if (header->kind == KIND_LTO_IR) {
        piece.content = CONTENT_LTO_IR;
        piece.bytes = fatbin_around(walk->arena, entry);
    } else if (header->kind == KIND_PTX || header->kind == KIND_CUBIN || header->kind == KIND_CONCATENATION) {
        piece.content = header->kind == KIND_PTX ? CONTENT_PTX : CONTENT_CUBIN;
        if (header->flags & (FLAG_LZ4 | FLAG_ZSTD)) {
            piece.compression = header->flags & FLAG_ZSTD ? COMPRESSION_ZSTD : COMPRESSION_LZ4;
            piece.bytes.size = MIN(header->compressed_size, payload.size);
            piece.expanded_size = header->expanded_size;
        }
    }
    if (header->kind == KIND_CONCATENATION)
        add_concatenation(walk, header, entry, piece);
    else
        walk_add(walk, piece);
}

/* A header within a concatenation does not state its size. It ends after its name and its options. */
static uint64_t inner_header_size(const EntryHeader *header, Bytes bytes)
{
    uint64_t end = sizeof *header;
    if (header->name_size)
        end = MAX(end, (uint64_t)header->name_offset + header->name_size + 1);
    if (header->options_offset) {
        EntryOptions options;
        Reader reader = reader_at(bytes, header->options_offset);
        reader_copy(&reader, &options, sizeof options);
        end = MAX(end, (uint64_t)header->options_offset + sizeof options);
        end = MAX(end, (uint64_t)options.offset + options.size + 1);
    }
    return align_up(end, 8);
}

/* `fatbinary --concat` compresses several entries as one stream. After the entry's own header come their number, the
 * size of their headers, and those headers, each with an offset into the stream where its own size would be. */
static void add_concatenation(Walk *walk, const EntryHeader *header, Bytes entry, Piece joined)
{
    joined.content = CONTENT_UNKNOWN;
    Bytes stream = walk_expand(walk, joined);
    Reader headers = reader_at((Bytes){entry.data, header->header_size}, sizeof *header);
    uint32_t count = reader_u32(&headers);
    reader_u32(&headers);
    for (uint32_t number = 1; number <= count; number++) {
        EntryHeader inner;
        Reader peek = headers;
        reader_copy(&peek, &inner, sizeof inner);
        reader_bytes(&headers, inner_header_size(&inner, headers.rest));
        Reader at = reader_at(stream, inner.header_size);
        Bytes payload = reader_bytes(&at, inner.payload_size);
        if (headers.failed || at.failed || (inner.kind != KIND_PTX && inner.kind != KIND_CUBIN))
            walk_fail(walk, GPULINK_ERROR_FORMAT, "entry %u of the fatbin's concatenated entries is damaged", number);
        add_entry(walk, &inner, (Bytes){0}, payload);
    }
}

size_t fatbin_walk(Walk *walk, Bytes bytes)
{
    FatbinHeader header;
    Reader reader = reader_at(bytes, 0);
    reader_copy(&reader, &header, sizeof header);
    reader = reader_at(bytes, header.header_size);
    Reader entries = {reader_bytes(&reader, header.entries_size)};
    if (reader.failed || header.header_size < sizeof header)
        walk_fail(walk, GPULINK_ERROR_FORMAT, "the fatbin is damaged or cut short");
    walk_start_group(walk);
    for (size_t number = 1; entries.rest.size; number++) {
        Bytes start = entries.rest;
        EntryHeader entry;
        reader_copy(&entries, &entry, sizeof entry);
        reader_bytes(&entries, (uint64_t)entry.header_size - sizeof entry);
        Bytes payload = reader_bytes(&entries, entry.payload_size);
        if (entries.failed)
            walk_fail(walk, GPULINK_ERROR_FORMAT, "entry %zu of the fatbin is damaged or cut short", number);
        add_entry(walk, &entry, (Bytes){start.data, start.size - entries.rest.size}, payload);
    }
    return bytes.size - reader.rest.size;
}

size_t fatbin_measure(const uint8_t *container)
{
    FatbinHeader header;
    memcpy(&header, container, sizeof header);
    return header.header_size + header.entries_size;
}

static void write_entry(Arena *arena, const Piece *piece, Buffer *fatbin)
{
    char *suffix;
    bool is_ptx = piece->content == CONTENT_PTX;
    EntryHeader header = {is_ptx ? KIND_PTX : KIND_CUBIN, ENTRY_VERSION, sizeof header,
                          align_up(piece->bytes.size + is_ptx, 8)};
    header.sm = (uint32_t)strtoul(piece->target + strlen("sm_"), &suffix, 10);
    header.flags = FLAG_64_BIT | FLAG_LINUX |
                   (*suffix == 'a'   ? FLAG_ARCH_SPECIFIC
                    : *suffix == 'f' ? FLAG_FAMILY_SPECIFIC
                                     : 0);
    Bytes payload = piece->bytes;
    if (piece->compression != COMPRESSION_NONE) {
        Bytes ended = {arena_copy(arena, payload.data, payload.size), payload.size + is_ptx};
        payload = bundle_compress(arena, piece->compression, ended);
        header.flags |= piece->compression == COMPRESSION_ZSTD ? FLAG_ZSTD : FLAG_LZ4;
        header.expanded_size = ended.size;
        header.compressed_size = (uint32_t)payload.size;
        header.payload_size = align_up(payload.size, 8);
    }
    ElfFile elf;
    ElfSection options = {0};
    if (is_ptx) {
        header.code_major = (uint16_t)strtoul(container_ptx_directive(arena, piece->bytes, ".version"), &suffix, 10);
        header.code_minor = *suffix ? (uint16_t)strtoul(suffix + 1, NULL, 10) : 0;
    } else if (elf_open(piece->bytes, &elf)) {
        header.code_major = 1;
        header.code_minor = elf.header.e_ident[EI_ABIVERSION];
        if (header.sm >= FIRST_BLACKWELL_SM && elf_find_section(&elf, ".nv.compat", &options))
            header.flags |= FLAG_BLACKWELL_CUBIN;
    }
    EntryOptions place = {sizeof header + sizeof place, (uint32_t)options.bytes.size};
    if (is_ptx || place.size) {
        header.options_offset = sizeof header;
        header.header_size = (uint32_t)align_up(place.offset + 1 + place.size, 8);
    }
    size_t start = fatbin->size;
    buffer_append(fatbin, &header, sizeof header);
    if (header.options_offset) {
        buffer_append(fatbin, &place, sizeof place);
        buffer_append(fatbin, "", 1); /* ptxas's options, as a string */
    }
    buffer_append(fatbin, options.bytes.data, options.bytes.size);
    buffer_pad_to(fatbin, start + header.header_size);
    buffer_append(fatbin, payload.data, payload.size);
    buffer_pad_to(fatbin, start + header.header_size + header.payload_size);
}

void fatbin_write(Arena *arena, const Pieces *pieces, Buffer *fatbin)
{
    buffer_pad_to(fatbin, sizeof(FatbinHeader));
    VECTOR_EACH (piece, *pieces)
        write_entry(arena, piece, fatbin);
    FatbinHeader header = make_header(fatbin->size - sizeof header);
    if (!fatbin->failed)
        memcpy(fatbin->data, &header, sizeof header);
}
