/* Walks through nested containers, and expands what is compressed. */
#include "base/bounds.h"
#include "base/log.h"
#include "container/elf.h"
#include "container/formats.h"

#include <lz4.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

enum { DEEPEST_NESTING = 8, LARGEST_GROUP = 256 };

static void walk_container(Walk *walk, Bytes bytes);

void walk_fail(Walk *walk, gpulink_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_vadd(walk->log, GPULINK_ERROR, (Position){.file = walk->name}, format, arguments);
    va_end(arguments);
    arena_fail(walk->arena, status);
}

void walk_start_group(Walk *walk)
{
    if (!walk->image_depth)
        walk->group = walk->pieces->count;
}

void walk_add(Walk *walk, Piece piece)
{
    piece.name = walk->name;
    piece.group = (uint32_t)walk->group;
    if (!piece.compression)
        piece.expanded_size = piece.bytes.size;
    VECTOR_PUSH(walk->arena, *walk->pieces, piece);
}

/* Among bundles nothing marks where the images of one source file end, except that a target comes again. */
static void start_group_on_repeat(Walk *walk, const Piece *label)
{
    bool repeats = walk->pieces->count - walk->group >= LARGEST_GROUP;
    for (size_t i = walk->group; i < walk->pieces->count && !repeats; i++) {
        const Piece *earlier = &walk->pieces->items[i];
        bool same_triple = !earlier->triple || !label->triple || string_equal(earlier->triple, label->triple);
        repeats = (earlier->content == label->content || content_is_container(label->content)) &&
                  string_equal(earlier->target, label->target) && (*label->target || same_triple);
    }
    if (repeats)
        walk_start_group(walk);
}

void walk_add_image(Walk *walk, Piece label)
{
    label.content = container_identify(label.bytes);
    if (label.content == CONTENT_HOST_FILE) { /* another compiler's code for the CPU */
        ElfFile elf;
        elf_open(label.bytes, &elf);
        label.content = elf.header.e_type == ET_REL ? CONTENT_CPU_OBJECT : CONTENT_CPU_IMAGE;
    }
    const char *own_target = container_code_target(walk->arena, label.content, label.bytes);
    if (*own_target)
        label.target = own_target;
    start_group_on_repeat(walk, &label);
    if (!content_is_container(label.content)) {
        walk_add(walk, label);
        return;
    }
    walk->image_depth++;
    walk_container(walk, label.bytes);
    walk->image_depth--;
}

Bytes walk_expand(Walk *walk, Piece compressed)
{
    walk->expanded_bytes += MIN(compressed.expanded_size, LIMIT_DECOMPRESSED_BYTES + 1);
    if (walk->expanded_bytes > LIMIT_DECOMPRESSED_BYTES)
        walk_fail(walk, GPULINK_ERROR_LIMIT, "the compressed code would expand to more than the limit of %llu bytes",
                  LIMIT_DECOMPRESSED_BYTES);
    compressed.name = walk->name;
    gpulink_status status = container_expand(walk->arena, &compressed, walk->log);
    if (status)
        arena_fail(walk->arena, status);
    return compressed.bytes;
}

/* Linkers join the containers of their inputs, with zeros between them. */
static void walk_run_of_containers(Walk *walk, Bytes bytes)
{
    walk_start_group(walk);
    for (size_t offset = 0; offset < bytes.size;) {
        Bytes rest = {bytes.data + offset, bytes.size - offset};
        if (!rest.data[0])
            offset++;
        else if (bytes_start_with(rest, FATBIN_MAGIC))
            offset += fatbin_walk(walk, rest);
        else if (bytes_start_with(rest, OFFLOAD_BINARY_MAGIC))
            offset += offload_binary_walk(walk, rest);
        else if (bytes_start_with(rest, HIP_BUNDLE_MAGIC) || bytes_start_with(rest, COMPRESSED_BUNDLE_MAGIC))
            offset += hip_bundle_walk(walk, rest);
        else
            walk_fail(walk, GPULINK_ERROR_FORMAT, "the bytes at offset %zu begin no fatbin or bundle", offset);
    }
}

static bool holds_containers(const ElfSection *section)
{
    return string_equal(section->name, ".nv_fatbin") || string_equal(section->name, "__nv_relfatbin") ||
           string_equal(section->name, ".hip_fatbin") || string_starts_with(section->name, OFFLOADING_SECTION) ||
           section->header.sh_type == OFFLOADING_SECTION_TYPE;
}

static void walk_host_file(Walk *walk, Bytes bytes)
{
    ElfFile elf;
    if (!elf_open(bytes, &elf))
        walk_fail(walk, GPULINK_ERROR_FORMAT, "this ELF file is damaged, cut short, or not 64-bit little-endian");
    for (size_t i = 0; i < elf.section_count; i++) {
        ElfSection section = elf_section(&elf, i);
        if (holds_containers(&section))
            walk_run_of_containers(walk, section.bytes);
    }
    /* clang's -fgpu-rdc makes the object itself a bundle, with a section for each entry. */
    walk_start_group(walk);
    for (size_t i = 0; i < elf.section_count; i++) {
        ElfSection section = elf_section(&elf, i);
        if (string_starts_with(section.name, HIP_BUNDLE_MAGIC))
            hip_bundle_add_entry(walk, section.name + strlen(HIP_BUNDLE_MAGIC), section.bytes);
    }
}

static void walk_file(Walk *walk, Bytes bytes, Content content)
{
    walk_start_group(walk);
    if (content_is_container(content))
        walk_container(walk, bytes);
    else
        walk_add(walk, (Piece){content, .target = container_code_target(walk->arena, content, bytes), .bytes = bytes});
}

static void walk_archive(Walk *walk, Bytes bytes)
{
    const char *name = walk->name;
    Members members = {0};
    gpulink_status status = archive_members(walk->arena, name, bytes, walk->log, &members);
    if (status)
        arena_fail(walk->arena, status);
    VECTOR_EACH (member, members) {
        Content content = container_identify(member->bytes);
        bool is_other_text = content == CONTENT_PTX && !*container_code_target(walk->arena, content, member->bytes);
        walk->name = member->name;
        if (content != CONTENT_UNKNOWN && !is_other_text)
            walk_file(walk, member->bytes, content);
    }
    walk->name = name;
}

static void walk_container(Walk *walk, Bytes bytes)
{
    if (++walk->depth > DEEPEST_NESTING)
        walk_fail(walk, GPULINK_ERROR_LIMIT, "containers are nested more than %d deep", DEEPEST_NESTING);
    switch (container_identify(bytes)) {
    case CONTENT_HOST_FILE: walk_host_file(walk, bytes); break;
    case CONTENT_ARCHIVE: walk_archive(walk, bytes); break;
    default: walk_run_of_containers(walk, bytes);
    }
    walk->depth--;
}

typedef struct Listing {
    Walk walk;
    Bytes bytes;
} Listing;

/* Such text starts with a byte order mark, or has a NUL beside each of its first letters. */
static bool is_utf16(Bytes bytes)
{
    if (bytes_start_with(bytes, "\xff\xfe") || bytes_start_with(bytes, "\xfe\xff"))
        return true;
    const uint8_t *at = bytes.data;
    return bytes.size >= 4 && ((at[0] && !at[1] && at[2] && !at[3]) || (!at[0] && at[1] && !at[2] && at[3]));
}

static gpulink_status list(void *context)
{
    Listing *listing = context;
    Content content = container_identify(listing->bytes);
    if (content == CONTENT_UNKNOWN && is_utf16(listing->bytes))
        walk_fail(&listing->walk, GPULINK_ERROR_FORMAT, "this text is in UTF-16; save it as UTF-8");
    if (content == CONTENT_UNKNOWN)
        walk_fail(&listing->walk, GPULINK_ERROR_FORMAT,
                  "this is none of PTX, LLVM IR, an ELF file, an archive, a fatbin and a bundle");
    walk_file(&listing->walk, listing->bytes, content);
    return GPULINK_OK;
}

gpulink_status container_list(Arena *arena, const char *name, Bytes bytes, gpulink_log *log, Pieces *pieces)
{
    Listing listing = {{arena, log, pieces, name}, bytes};
    return arena_guard(arena, log, list, &listing);
}

/* Returns NULL, or what is wrong. */
static const char *decompress(Arena *arena, Compression compression, Bytes source, uint8_t *target, size_t size)
{
    const char *wrong_size = "its size is not as stated";
    if (compression == COMPRESSION_LZ4) {
        int count =
            LZ4_decompress_safe((const char *)source.data, (char *)target, (int)MIN(source.size, INT_MAX), (int)size);
        return count < 0 ? "LZ4 cannot read it" : (size_t)count == size ? NULL : wrong_size;
    }
    if (compression == COMPRESSION_ZLIB) {
        uLongf count = size;
        int error = uncompress(target, &count, source.data, source.size);
        if (error == Z_MEM_ERROR)
            arena_fail(arena, GPULINK_ERROR_OUT_OF_MEMORY);
        return error != Z_OK ? zError(error) : count == size ? NULL : wrong_size;
    }
    size_t count = ZSTD_decompress(target, size, source.data, source.size);
    if (ZSTD_getErrorCode(count) == ZSTD_error_memory_allocation)
        arena_fail(arena, GPULINK_ERROR_OUT_OF_MEMORY);
    return ZSTD_isError(count) ? ZSTD_getErrorName(count) : count == size ? NULL : wrong_size;
}

gpulink_status container_expand(Arena *arena, Piece *piece, gpulink_log *log)
{
    if (piece->compression) {
        if (piece->expanded_size > LIMIT_DECOMPRESSED_BYTES)
            return log_file_error(log, GPULINK_ERROR_LIMIT, piece->name,
                                  "a compressed image would expand to %llu bytes; the limit is %llu",
                                  (unsigned long long)piece->expanded_size, LIMIT_DECOMPRESSED_BYTES);
        uint8_t *expanded = arena_alloc(arena, piece->expanded_size + 1, 1);
        const char *problem = decompress(arena, piece->compression, piece->bytes, expanded, piece->expanded_size);
        if (problem)
            return log_file_error(log, GPULINK_ERROR_FORMAT, piece->name, "a compressed image is damaged: %s", problem);
        piece->bytes = (Bytes){expanded, piece->expanded_size};
        piece->compression = COMPRESSION_NONE;
    }
    /* A fatbin pads its PTX, and does not say which of its cubins are relocatable. */
    while (piece->content == CONTENT_PTX && piece->bytes.size && !piece->bytes.data[piece->bytes.size - 1])
        piece->bytes.size--;
    if (piece->content == CONTENT_CUBIN && container_identify(piece->bytes) == CONTENT_RELOCATABLE_CUBIN)
        piece->content = CONTENT_RELOCATABLE_CUBIN;
    piece->expanded_size = piece->bytes.size;
    return GPULINK_OK;
}
