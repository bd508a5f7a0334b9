/* Tells inputs apart by content, and gets device code out of whatever holds it: fatbins, LLVM offload binaries, HIP
 * bundles, host objects, executables and archives. Call the functions that take an arena under its guard. Results point
 * into the given bytes or into the arena. */
#ifndef GPULINK_CONTAINER_CONTAINER_H
#define GPULINK_CONTAINER_CONTAINER_H

#include "base/arena.h"

/* Where a host file or module keeps LLVM offload binaries. */
#define OFFLOADING_SECTION ".llvm.offloading"
enum { OFFLOADING_SECTION_TYPE = 0x6fff4c0b };

typedef enum Content {
    CONTENT_UNKNOWN,
    /* Code. */
    CONTENT_PTX, /* any text that is not LLVM IR: the parser says best what is wrong with it */
    CONTENT_LLVM_TEXT,
    CONTENT_LLVM_BITCODE,
    CONTENT_LTO_IR, /* NVIDIA's; what comes from a fatbin is still a fatbin, of that one entry */
    CONTENT_CUBIN,
    CONTENT_RELOCATABLE_CUBIN,
    CONTENT_HSACO,
    CONTENT_AMD_OBJECT,
    CONTENT_AMD_ASSEMBLY,
    CONTENT_CPU_IMAGE,  /* a shared object that gpulink linked */
    CONTENT_CPU_OBJECT, /* a relocatable object that gpulink compiled */
    CONTENT_LISTING,    /* what IR became under emit=asm or emit=llvm; no input is identified as this */
    /* Containers. */
    CONTENT_HOST_FILE, /* any other ELF file: an object, a shared library or an executable */
    CONTENT_FATBIN,
    CONTENT_OFFLOAD_BINARY,
    CONTENT_HIP_BUNDLE,
    CONTENT_ARCHIVE
} Content;

Content container_identify(Bytes bytes);

/* "ptx", "cubin", "hsaco", "fatbin" and so on. */
const char *content_name(Content content);

static inline bool content_is_llvm(Content content)
{
    return content == CONTENT_LLVM_TEXT || content == CONTENT_LLVM_BITCODE;
}

static inline bool content_is_container(Content content)
{
    return content >= CONTENT_HOST_FILE;
}

/* The target that bare code names; "" if it names none, is damaged or is IR. */
const char *container_code_target(Arena *arena, Content content, Bytes code);

/* Whether machine code for "sm_80" or "gfx11-generic" runs on "sm_86" or "gfx1100:xnack-". */
bool container_code_runs_on(const char *code_target, const char *target);

/* Linked already: a device loads it as it is. */
static inline bool content_is_finished(Content content)
{
    return content == CONTENT_CUBIN || content == CONTENT_HSACO || content == CONTENT_CPU_IMAGE;
}

typedef enum Compression { COMPRESSION_NONE, COMPRESSION_LZ4, COMPRESSION_ZSTD, COMPRESSION_ZLIB } Compression;

/* One image, found alone or in a container. */
typedef struct Piece {
    Content content;
    const char *name;   /* for diagnostics: "app.o", "libk.a(k.o)" */
    const char *target; /* "sm_90a", "gfx90a:xnack-", "cpu:x86-64-v3", "cpu"; "" where only compiling would tell */
    Bytes bytes;
    Compression compression; /* of `bytes`, until container_expand */
    uint64_t expanded_size;
    uint32_t group; /* pieces of one group are the same code in other forms or for other targets */
    /* From an offload binary, else NULL: */
    const char *triple;
    const char *runtime; /* "openmp", "cuda" or "hip" */
} Piece;

typedef VECTOR(Piece) Pieces;

/* Appends every image, through any nesting. Bare code gives one piece; a host file without device code gives none. */
gpulink_status container_list(Arena *arena, const char *name, Bytes bytes, gpulink_log *log, Pieces *pieces);

gpulink_status container_expand(Arena *arena, Piece *piece, gpulink_log *log);

typedef enum Purpose {
    PURPOSE_LINK, /* more inputs may join it: finished images come last */
    PURPOSE_LOAD  /* it is the whole program: finished images come first */
} Purpose;

typedef struct Wish {
    const char *target; /* "sm_90", "gfx1100", "cpu:x86-64-v3" and so on; NULL takes PTX of any target first */
    Purpose purpose;
    unsigned capability; /* 80 where AMD or the CPU stands in for an sm_80, which then gets that GPU's PTX; or 0 */
} Wish;

/* Appends, expanded, the piece of each group that suits the target best: machine code that it runs, else the newest PTX
 * that it can run, else IR. GPULINK_ERROR_NO_CODE lists what a group holds when nothing suits. Bare code is passed
 * through whatever its target, and a host file without device code gives none.
 */
gpulink_status container_select(Arena *arena, const char *name, Bytes bytes, Wish wish, gpulink_log *log,
                                Pieces *pieces);

typedef struct Member {
    const char *name; /* "libk.a(k.o)" */
    Bytes bytes;
} Member;

typedef VECTOR(Member) Members;

/* Appends an archive's members, for a linker to take when it needs them. */
gpulink_status archive_members(Arena *arena, const char *name, Bytes archive, gpulink_log *log, Members *members);

/* The extent of an image that is known only by its address, as in cuModuleLoadData: from its headers, or up to the NUL
 * of text. It follows nvcc's fatbin wrapper struct, so `data` may differ from `image`. */
Bytes container_measure(const void *image);

#endif
