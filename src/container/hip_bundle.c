/* clang's offload bundle, in which HIP ships its code, plain or compressed (clang's "Clang Offload Bundler" page). */
#include "container/bundle.h"
#include "container/formats.h"

#include <zstd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { CODE_ALIGNMENT = 4096 };

typedef struct BundleEntry {
    uint64_t offset, size;
    Bytes id;
} BundleEntry;

static BundleEntry read_entry(Reader *reader)
{
    BundleEntry entry;
    entry.offset = reader_u64(reader);
    entry.size = reader_u64(reader);
    entry.id = reader_bytes(reader, reader_u64(reader));
    return entry;
}

void hip_bundle_add_entry(Walk *walk, const char *id, Bytes bytes)
{
    if (string_starts_with(id, "host-") || !bytes.size)
        return;
    const char *triple = strchrnul(id, '-'), *target = strstr(triple, "-gfx");
    target = target ? target : strstr(triple, "-sm_");
    const char *end = target ? target : strchr(triple, 0);
    while (end > triple && end[-1] == '-')
        end--;
    Piece label = {.target = target ? target + 1 : "", .bytes = bytes};
    label.triple = end > triple ? arena_copy(walk->arena, triple + 1, (size_t)(end - triple) - 1) : NULL;
    label.runtime = string_starts_with(id, "openmp-") ? "openmp" : "hip";
    walk_add_image(walk, label);
}

static size_t walk_plain(Walk *walk, Bytes bytes)
{
    Reader reader = reader_at(bytes, strlen(HIP_BUNDLE_MAGIC));
    size_t end = 0, total = 0;
    for (uint64_t count = reader_u64(&reader); count > 0 && !reader.failed; count--) {
        BundleEntry entry = read_entry(&reader);
        Reader contents = reader_at(bytes, entry.offset);
        Bytes code = reader_bytes(&contents, entry.size);
        /* Entries that overlap could multiply the work at each level of nesting. */
        reader.failed |= contents.failed || (total += code.size) > bytes.size;
        if (reader.failed)
            break;
        hip_bundle_add_entry(walk, arena_copy(walk->arena, entry.id.data, entry.id.size), code);
        end = MAX(end, entry.offset + entry.size);
    }
    if (reader.failed)
        walk_fail(walk, GPULINK_ERROR_FORMAT, "the HIP bundle is damaged or cut short");
    return MAX(end, bytes.size - reader.rest.size);
}

typedef struct CompressedHeader {
    uint16_t version, method;
    uint64_t size, expanded_size; /* version 1 gives no size */
} CompressedHeader;

enum { NEWEST_COMPRESSED_VERSION = 3, METHOD_ZLIB = 0, METHOD_ZSTD = 1 };

static CompressedHeader read_compressed_header(Reader *reader)
{
    CompressedHeader header = {0};
    reader_bytes(reader, strlen(COMPRESSED_BUNDLE_MAGIC));
    reader_copy(reader, &header.version, sizeof header.version);
    reader_copy(reader, &header.method, sizeof header.method);
    if (header.version > 1)
        header.size = header.version == 2 ? reader_u32(reader) : reader_u64(reader);
    header.expanded_size = header.version <= 2 ? reader_u32(reader) : reader_u64(reader);
    reader_u64(reader); /* part of an MD5 sum */
    if (header.version == 1 && header.method == METHOD_ZSTD && !reader->failed) {
        size_t frame_size = ZSTD_findFrameCompressedSize(reader->rest.data, reader->rest.size);
        header.size = ZSTD_isError(frame_size) ? 0 : frame_size + strlen(COMPRESSED_BUNDLE_MAGIC) + 16;
    }
    return header;
}

static size_t walk_compressed(Walk *walk, Bytes bytes)
{
    Reader reader = reader_at(bytes, 0);
    CompressedHeader header = read_compressed_header(&reader);
    if (!reader.failed && (header.version > NEWEST_COMPRESSED_VERSION || header.method > METHOD_ZSTD))
        walk_fail(walk, GPULINK_ERROR_FORMAT, "gpulink cannot read a compressed bundle of version %u and method %u",
                  header.version, header.method);
    size_t size = header.size ? header.size : bytes.size;
    Piece whole = {.expanded_size = header.expanded_size};
    whole.compression = header.method == METHOD_ZSTD ? COMPRESSION_ZSTD : COMPRESSION_ZLIB;
    whole.bytes = reader_bytes(&reader, size - (bytes.size - reader.rest.size));
    if (reader.failed)
        walk_fail(walk, GPULINK_ERROR_FORMAT, "the compressed bundle is damaged or cut short");
    whole.bytes = walk_expand(walk, whole);
    if (!bytes_start_with(whole.bytes, HIP_BUNDLE_MAGIC))
        walk_fail(walk, GPULINK_ERROR_FORMAT, "the compressed bundle holds something other than a bundle");
    walk_plain(walk, whole.bytes);
    return size;
}

size_t hip_bundle_walk(Walk *walk, Bytes bytes)
{
    return bytes_start_with(bytes, HIP_BUNDLE_MAGIC) ? walk_plain(walk, bytes) : walk_compressed(walk, bytes);
}

size_t hip_bundle_measure(const uint8_t *container)
{
    Reader reader = reader_at(bytes_without_end(container), 0);
    if (bytes_start_with(reader.rest, COMPRESSED_BUNDLE_MAGIC))
        return read_compressed_header(&reader).size;
    size_t end = 0;
    reader_bytes(&reader, strlen(HIP_BUNDLE_MAGIC));
    for (uint64_t count = reader_u64(&reader); count > 0 && !reader.failed; count--) {
        BundleEntry entry = read_entry(&reader);
        end = MAX(end, entry.offset + entry.size);
    }
    return MAX(end, (size_t)(reader.rest.data - container));
}

static void write_entry(Buffer *bundle, uint64_t offset, uint64_t size, const char *id)
{
    buffer_append_u64(bundle, offset);
    buffer_append_u64(bundle, size);
    buffer_append_u64(bundle, strlen(id));
    buffer_append_string(bundle, id);
}

/* Version 2 is read from ROCm 6.2 on, and holds sizes of 32 bits. The hash only tells bundles apart in caches: clang
 * takes part of an MD5 sum for it, but no reader holds the contents against that. */
void hip_bundle_compress(Arena *arena, Bytes plain, Buffer *bundle)
{
    Bytes packed = bundle_compress(arena, COMPRESSION_ZSTD, plain);
    bool is_large = MAX(plain.size, packed.size) > INT32_MAX;
    size_t size_bytes = is_large ? sizeof(uint64_t) : sizeof(uint32_t);
    buffer_append_string(bundle, COMPRESSED_BUNDLE_MAGIC);
    buffer_append(bundle, (uint16_t[]){is_large ? 3 : 2, METHOD_ZSTD}, 2 * sizeof(uint16_t));
    uint64_t sizes[] = {bundle->size + 2 * size_bytes + sizeof(uint64_t) + packed.size, plain.size};
    buffer_append(bundle, &sizes[0], size_bytes);
    buffer_append(bundle, &sizes[1], size_bytes);
    buffer_append_u64(bundle, XXH3_64bits(plain.data, plain.size));
    buffer_append(bundle, packed.data, packed.size);
}

void hip_bundle_write(Arena *arena, const Pieces *pieces, Buffer *bundle)
{
    /* The format asks for an entry for the host, even an empty one. */
    const char *host_id = arena_printf(arena, "host-%s-", bundle_triple("cpu"));
    const char **ids = ARENA_ARRAY(arena, const char *, pieces->count);
    const size_t entry_bytes = 3 * sizeof(uint64_t);
    uint64_t offset = strlen(HIP_BUNDLE_MAGIC) + sizeof(uint64_t) + entry_bytes + strlen(host_id);
    for (size_t i = 0; i < pieces->count; i++) {
        const Piece *piece = &pieces->items[i];
        ids[i] = arena_printf(arena, "%s-%s--%s", piece->content == CONTENT_HSACO ? "hipv4" : "hip",
                              bundle_triple(piece->target), piece->target);
        offset += entry_bytes + strlen(ids[i]);
    }
    offset = align_up(offset, CODE_ALIGNMENT);
    buffer_append_string(bundle, HIP_BUNDLE_MAGIC);
    buffer_append_u64(bundle, pieces->count + 1);
    write_entry(bundle, offset, 0, host_id);
    for (size_t i = 0; i < pieces->count; i++) {
        write_entry(bundle, offset, pieces->items[i].bytes.size, ids[i]);
        offset = align_up(offset + pieces->items[i].bytes.size, CODE_ALIGNMENT);
    }
    VECTOR_EACH (piece, *pieces) {
        buffer_align(bundle, CODE_ALIGNMENT);
        buffer_append(bundle, piece->bytes.data, piece->bytes.size);
    }
}
