#ifndef GPULINK_HOST_X86_64_ATTRIBUTES_H
#define GPULINK_HOST_X86_64_ATTRIBUTES_H

/* Compiles a function for wide vectors as well, and lets the loader choose. */
#define CPU_VECTOR_CLONES __attribute__((target_clones("avx2", "default")))

/* The largest page that the system may have. */
#define CPU_PAGE_BYTES 4096

#endif
