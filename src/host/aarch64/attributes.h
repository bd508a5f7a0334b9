#ifndef GPULINK_HOST_AARCH64_ATTRIBUTES_H
#define GPULINK_HOST_AARCH64_ATTRIBUTES_H

/* Every processor has NEON, so there is nothing to choose. */
#define CPU_VECTOR_CLONES

/* The largest page that the system may have. Linux is built for pages of 4, 16 or 64 KiB, and on Grace for the last. */
#define CPU_PAGE_BYTES 65536

/* Every level converts halves by itself, so the C compiler has no routines for that, which the loader would offer. */
__attribute__((weak)) void __extendhfsf2(void), __truncsfhf2(void), __truncdfhf2(void);

#endif
