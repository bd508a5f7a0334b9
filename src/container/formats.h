/* What the readers of the container formats share. */
#ifndef GPULINK_CONTAINER_FORMATS_H
#define GPULINK_CONTAINER_FORMATS_H

#include "base/buffer.h"
#include "container/container.h"

#define FATBIN_MAGIC "\x50\xed\x55\xba"
#define OFFLOAD_BINARY_MAGIC "\x10\xff\x10\xad"
#define HIP_BUNDLE_MAGIC "__CLANG_OFFLOAD_BUNDLE__"
#define COMPRESSED_BUNDLE_MAGIC "CCOB"
#define ARCHIVE_MAGIC "!<arch>\n"
#define THIN_ARCHIVE_MAGIC "!<thin>\n"

static inline bool bytes_start_with(Bytes bytes, const char *prefix)
{
    return bytes.size >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

/* The word after the first ".version" or ".target" outside comments, or "". */
const char *container_ptx_directive(Arena *arena, Bytes text, const char *directive);

/* A search for pieces through nested containers. */
typedef struct Walk {
    Arena *arena;
    gpulink_log *log;
    Pieces *pieces;
    const char *name;     /* of the file or member that is being read */
    unsigned depth;       /* of containers */
    unsigned image_depth; /* of those that hold images of one program: all that is inside them shares a group */
    size_t group;
    uint64_t expanded_bytes;
} Walk;

__attribute__((noreturn)) void walk_fail(Walk *walk, gpulink_status status, const char *format, ...) PRINTF_LIKE(3);
void walk_start_group(Walk *walk);

/* Adds a piece as it is, to the present group. */
void walk_add(Walk *walk, Piece piece);

/* Adds an image whose content is not yet known, or what it holds if it is a container. `label` has its bytes and what
 * the enclosing container says of it. */
void walk_add_image(Walk *walk, Piece label);

/* Expands what must be read before the walk can go on. All that one walk expands counts towards one limit. */
Bytes walk_expand(Walk *walk, Piece compressed);

/* Each reads one container from the front of `bytes`, and returns its size. */
size_t fatbin_walk(Walk *walk, Bytes bytes);
size_t offload_binary_walk(Walk *walk, Bytes bytes);
size_t hip_bundle_walk(Walk *walk, Bytes bytes);

/* The id of a bundle's entry, such as "hipv4-amdgcn-amd-amdhsa--gfx90a", and its bytes. */
void hip_bundle_add_entry(Walk *walk, const char *id, Bytes bytes);

/* The size that the container at this address claims. */
size_t fatbin_measure(const uint8_t *container);
size_t offload_binary_measure(const uint8_t *container);
size_t hip_bundle_measure(const uint8_t *container);

/* Bytes of which only the start is known, for a Reader. */
static inline Bytes bytes_without_end(const void *start)
{
    return (Bytes){start, PTRDIFF_MAX};
}

#endif
