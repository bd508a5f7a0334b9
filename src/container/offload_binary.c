/* LLVM's offload binary (llvm/Object/OffloadBinary.h). In version 1, which gpulink writes, each holds one image and a
 * bundle is a run of them. Version 2, from LLVM 23, holds any number, and gives a size with each string. */
#include "container/bundle.h"
#include "container/formats.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct BinaryHeader {
    char magic[4];
    uint32_t version;
    uint64_t size, entry_offset;
    uint64_t entry_size; /* in version 2, the number of entries */
} BinaryHeader;

typedef struct BinaryEntry {
    uint16_t image_kind, runtime;
    uint32_t flags;
    uint64_t strings_offset, string_count; /* of StringPair */
    uint64_t image_offset, image_size;
} BinaryEntry;

typedef struct StringPair {
    uint64_t key_offset, value_offset;
} StringPair;

enum { VERSION = 1, NEWEST_VERSION = 2, IMAGE_ALIGNMENT = 8 };
enum { IMAGE_NONE, IMAGE_OBJECT, IMAGE_BITCODE, IMAGE_CUBIN, IMAGE_FATBIN, IMAGE_PTX };

/* Before LLVM 21, HIP was 3. */
static const char *const runtimes[] = {[1] = "openmp", [2] = "cuda", [3] = "hip", [4] = "hip", [8] = "sycl"};

/* A binary gives no size for the run that it is in, so gpulink says in each how many bytes of its run follow. */
#define KEY_BYTES_AFTER "gpulink-bytes-after"
enum { BYTES_AFTER_DIGITS = 16 };

static const char *string_at(Bytes binary, uint64_t offset)
{
    bool ends = offset < binary.size &&
                strnlen((const char *)binary.data + offset, binary.size - offset) < binary.size - offset;
    return ends ? (const char *)binary.data + offset : "";
}

/* `version` says how long an entry of the table of strings is. */
static const char *find_string(Bytes binary, uint32_t version, const BinaryEntry *entry, const char *key)
{
    Reader reader = reader_at(binary, entry->strings_offset);
    for (uint64_t i = 0; i < entry->string_count && !reader.failed; i++) {
        StringPair pair;
        reader_copy(&reader, &pair, sizeof pair);
        reader_bytes(&reader, version == VERSION ? 0 : sizeof(uint64_t));
        Reader at_key = reader_at(binary, pair.key_offset);
        Bytes found = reader_bytes(&at_key, strlen(key) + 1);
        if (!reader.failed && !at_key.failed && memcmp(found.data, key, found.size) == 0)
            return string_at(binary, pair.value_offset);
    }
    return NULL;
}

/* False if the binary is damaged. `binary` is cut to its own size. */
static bool read_headers(Bytes *binary, BinaryHeader *header, BinaryEntry *entry)
{
    Reader reader = reader_at(*binary, 0);
    reader_copy(&reader, header, sizeof *header);
    if (header->size < sizeof *header || header->size > binary->size)
        return false;
    binary->size = header->size;
    reader = reader_at(*binary, header->entry_offset);
    reader_copy(&reader, entry, sizeof *entry);
    return !reader.failed;
}

#ifdef __aarch64__
#define HOST_ARCHITECTURE "aarch64"
#else
#define HOST_ARCHITECTURE "x86_64"
#endif

static const char *target_of(Arena *arena, const char *triple, const char *arch)
{
    bool is_named = arch && *arch && !string_equal(arch, "generic") && !string_equal(arch, "native");
    bool is_arm = triple && string_starts_with(triple, "aarch64");
    if (!is_arm && (!triple || !string_starts_with(triple, "x86_64")))
        return is_named ? arch : "";
    if (is_named && is_arm == string_starts_with(arch, "arm"))
        return arena_printf(arena, "cpu:%s", arch);
    return string_starts_with(triple, HOST_ARCHITECTURE) ? "cpu" : is_arm ? "cpu:armv8-a" : "cpu:x86-64";
}

static void add_image(Walk *walk, Bytes binary, uint32_t version, const BinaryEntry *entry)
{
    Reader reader = reader_at(binary, entry->image_offset);
    Piece label = {.bytes = reader_bytes(&reader, entry->image_size)};
    if (reader.failed)
        walk_fail(walk, GPULINK_ERROR_FORMAT, "the offload binary is damaged or cut short");
    label.triple = find_string(binary, version, entry, "triple");
    label.target = target_of(walk->arena, label.triple, find_string(binary, version, entry, "arch"));
    label.runtime = entry->runtime < COUNT_OF(runtimes) ? runtimes[entry->runtime] : NULL;
    walk_add_image(walk, label);
}

size_t offload_binary_walk(Walk *walk, Bytes bytes)
{
    BinaryHeader header;
    BinaryEntry entry;
    bool is_whole = read_headers(&bytes, &header, &entry);
    if (is_whole && (header.version < VERSION || header.version > NEWEST_VERSION))
        walk_fail(walk, GPULINK_ERROR_FORMAT, "the offload binary has version %u, and gpulink reads up to version %d",
                  header.version, NEWEST_VERSION);
    Reader entries = reader_at(bytes, header.entry_offset);
    for (uint64_t left = header.version == VERSION ? 1 : MAX(header.entry_size, 1); left > 0; left--) {
        reader_copy(&entries, &entry, sizeof entry);
        if (!is_whole || entries.failed)
            walk_fail(walk, GPULINK_ERROR_FORMAT, "the offload binary is damaged or cut short");
        add_image(walk, bytes, header.version, &entry);
    }
    return bytes.size;
}

size_t offload_binary_measure(const uint8_t *container)
{
    Bytes binary = bytes_without_end(container);
    BinaryHeader header;
    BinaryEntry entry;
    if (!read_headers(&binary, &header, &entry))
        return sizeof header;
    const char *after = find_string(binary, header.version, &entry, KEY_BYTES_AFTER);
    return binary.size + (after ? strtoull(after, NULL, 16) : 0);
}

const char *bundle_triple(const char *target)
{
    if (string_starts_with(target, "sm_"))
        return "nvptx64-nvidia-cuda";
    if (string_starts_with(target, "cpu:"))
        return string_starts_with(target, "cpu:arm") ? "aarch64-unknown-linux-gnu" : "x86_64-unknown-linux-gnu";
    return string_starts_with(target, "gfx") ? "amdgcn-amd-amdhsa" : HOST_ARCHITECTURE "-unknown-linux-gnu";
}

bool bundle_triple_suits(const char *triple, const char *target)
{
    const char *usual = bundle_triple(target);
    return strncmp(triple, usual, strcspn(usual, "-")) == 0;
}

static uint16_t image_kind(const Piece *piece)
{
    switch (piece->content) {
    case CONTENT_PTX: return IMAGE_PTX;
    case CONTENT_LLVM_BITCODE: return IMAGE_BITCODE;
    case CONTENT_CUBIN:
    case CONTENT_RELOCATABLE_CUBIN: return IMAGE_CUBIN;
    case CONTENT_LTO_IR: return bytes_start_with(piece->bytes, FATBIN_MAGIC) ? IMAGE_FATBIN : IMAGE_NONE;
    case CONTENT_UNKNOWN:
    case CONTENT_AMD_ASSEMBLY:
    case CONTENT_LLVM_TEXT: return IMAGE_NONE;
    default: return IMAGE_OBJECT;
    }
}

static uint16_t runtime_number(const char *runtime)
{
    for (uint16_t i = COUNT_OF(runtimes); runtime && i-- > 0;) {
        if (runtimes[i] && string_equal(runtimes[i], runtime))
            return i;
    }
    return 1;
}

/* Returns the binary's size, and writes it unless `bundle` is NULL. */
static size_t write_binary(const Piece *piece, uint64_t bytes_after, Buffer *bundle)
{
    char after[BYTES_AFTER_DIGITS + 1];
    snprintf(after, sizeof after, "%0*llx", BYTES_AFTER_DIGITS, (unsigned long long)bytes_after);
    const char *arch = piece->target;
    if (string_starts_with(arch, "cpu"))
        arch = arch[strlen("cpu")] ? arch + strlen("cpu:") : "";
    const char *strings[] = {
        "triple", piece->triple ? piece->triple : bundle_triple(piece->target), "arch", arch, KEY_BYTES_AFTER, after};
    uint64_t offsets[COUNT_OF(strings)], next = sizeof(BinaryHeader) + sizeof(BinaryEntry) + sizeof offsets;
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        offsets[i] = next;
        next += strlen(strings[i]) + 1;
    }
    BinaryEntry entry = {image_kind(piece),
                         runtime_number(piece->runtime),
                         0,
                         sizeof(BinaryHeader) + sizeof entry,
                         COUNT_OF(strings) / 2,
                         align_up(next, IMAGE_ALIGNMENT),
                         piece->bytes.size};
    /* Drivers read PTX up to a NUL. */
    BinaryHeader header = {"", VERSION, align_up(entry.image_offset + entry.image_size + 1, IMAGE_ALIGNMENT),
                           sizeof header, sizeof entry};
    memcpy(header.magic, OFFLOAD_BINARY_MAGIC, sizeof header.magic);
    if (bundle) {
        size_t start = bundle->size;
        buffer_append(bundle, &header, sizeof header);
        buffer_append(bundle, &entry, sizeof entry);
        buffer_append(bundle, offsets, sizeof offsets);
        for (size_t i = 0; i < COUNT_OF(strings); i++)
            buffer_append(bundle, strings[i], strlen(strings[i]) + 1);
        buffer_pad_to(bundle, start + entry.image_offset);
        buffer_append(bundle, piece->bytes.data, piece->bytes.size);
        buffer_pad_to(bundle, start + header.size);
    }
    return header.size;
}

void offload_binary_write(const Pieces *pieces, Buffer *bundle)
{
    uint64_t remaining = 0;
    VECTOR_EACH (piece, *pieces)
        remaining += write_binary(piece, 0, NULL);
    VECTOR_EACH (piece, *pieces) {
        remaining -= write_binary(piece, 0, NULL);
        write_binary(piece, remaining, bundle);
    }
}
