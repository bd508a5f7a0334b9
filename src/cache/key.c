/* Keys are made with XXH3, which hashes at the speed of memory. */
#include "cache/key.h"

#include "base/file.h"
#include "container/elf.h"

#include <link.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

CacheKey key_add(CacheKey key, Bytes bytes)
{
    XXH128_hash_t hash = XXH3_128bits(bytes.data, bytes.size);
    uint64_t both[] = {key.low, key.high, hash.low64, hash.high64};
    hash = XXH3_128bits(both, sizeof both);
    return (CacheKey){hash.low64, hash.high64};
}

typedef struct FileSearch {
    uintptr_t address;
    CacheKey key;
} FileSearch;

static bool holds_address(const struct dl_phdr_info *file, uintptr_t address)
{
    for (const Elf64_Phdr *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD && address - (file->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return true;
    }
    return false;
}

static int identify_file(struct dl_phdr_info *file, size_t size, void *context)
{
    (void)size;
    FileSearch *search = context;
    if (!holds_address(file, search->address))
        return 0;
    Bytes identity = {(const uint8_t *)file->dlpi_phdr, file->dlpi_phnum * sizeof *file->dlpi_phdr};
    for (const Elf64_Phdr *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++) {
        Bytes notes = {(const uint8_t *)(file->dlpi_addr + segment->p_vaddr), segment->p_memsz}, build_id;
        if (segment->p_type == PT_NOTE && elf_next_note(&notes, "GNU", NT_GNU_BUILD_ID, &build_id))
            identity = build_id;
    }
    search->key = key_add(search->key, identity);
    return 1;
}

CacheKey key_add_loaded_file(CacheKey key, const void *address)
{
    FileSearch search = {(uintptr_t)address, key};
    dl_iterate_phdr(identify_file, &search);
    return search.key;
}

CacheKey key_add_library_file(CacheKey key, const char *path)
{
    Bytes file = file_map(path), identity = {0};
    ElfFile elf;
    if (elf_open(file, &elf)) {
        identity = (Bytes){file.data + elf.header.e_phoff, elf.segment_count * sizeof(Elf64_Phdr)};
        for (size_t i = 0; i < elf.segment_count; i++) {
            ElfSegment segment = elf_segment(&elf, i);
            Bytes build_id;
            if (segment.header.p_type == PT_NOTE && elf_next_note(&segment.bytes, "GNU", NT_GNU_BUILD_ID, &build_id))
                identity = build_id;
        }
    }
    key = key_add(key, identity);
    file_unmap(file);
    return key;
}
