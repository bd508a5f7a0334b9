/* A hash map from bytes to pointers, in an arena. Zero is an empty map. */
#ifndef GPULINK_BASE_MAP_H
#define GPULINK_BASE_MAP_H

#include "base/arena.h"

typedef struct Map {
    struct MapEntry *entries;
} Map;

/* NULL for a key that is absent. */
void *map_get(const Map *map, const void *key, size_t key_size);

/* Where the key's value is kept; a new key is copied and starts with NULL. */
void **map_slot(Map *map, Arena *arena, const void *key, size_t key_size);

static inline void *map_get_string(const Map *map, const char *key)
{
    return map_get(map, key, strlen(key));
}

static inline void map_put_string(Map *map, Arena *arena, const char *key, void *value)
{
    *map_slot(map, arena, key, strlen(key)) = value;
}

static inline void *map_get_pointer(const Map *map, const void *key)
{
    return map_get(map, &key, sizeof key);
}

static inline void map_put_pointer(Map *map, Arena *arena, const void *key, void *value)
{
    *map_slot(map, arena, &key, sizeof key) = value;
}

#endif
