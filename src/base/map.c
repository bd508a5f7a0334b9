#include "base/map.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)XXH3_64bits(key, size))
#define uthash_malloc(size) arena_alloc(arena, 1, size)
#define uthash_free(pointer, size) ((void)0)
#define uthash_fatal(message) arena_fail(arena, GPULINK_ERROR_OUT_OF_MEMORY)
#include <uthash.h>

struct MapEntry {
    UT_hash_handle hh;
    void *value;
    char key[];
};

static struct MapEntry *find(const Map *map, const void *key, size_t key_size)
{
    struct MapEntry *entry;
    HASH_FIND(hh, map->entries, key, key_size, entry);
    return entry;
}

void *map_get(const Map *map, const void *key, size_t key_size)
{
    struct MapEntry *entry = find(map, key, key_size);
    return entry ? entry->value : NULL;
}

void **map_slot(Map *map, Arena *arena, const void *key, size_t key_size)
{
    struct MapEntry *entry = find(map, key, key_size);
    if (!entry) {
        entry = arena_alloc(arena, 1, sizeof *entry + key_size);
        memcpy(entry->key, key, key_size);
        HASH_ADD_KEYPTR(hh, map->entries, entry->key, key_size, entry);
    }
    return &entry->value;
}
