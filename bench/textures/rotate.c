/* Rotates an image with a bilinear filter: through a texture on gpulink's CPU device, and in plain C that knows the
 * format and the modes. The C does the texture unit's arithmetic, and must give the same bits. */
#include <gpulink/texture.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SIDE = 1024, PIXELS = SIDE * SIDE, BLOCK = 16, ROUNDS = 15 };
static const float cosine = 0.8775826F, sine = 0.4794255F;

static gpulink_log *messages;
static gpulink_device *device;

static void require(bool succeeded, const char *what)
{
    if (succeeded)
        return;
    fprintf(stderr, "%s failed\n%s", what, gpulink_log_text(messages));
    exit(1);
}

/* ---- Plain C ---- */

typedef union Word {
    float real;
    uint32_t bits;
} Word;

typedef struct Footprint {
    int index[4], weight[4];
} Footprint;

static inline int larger(int a, int b)
{
    return a > b ? a : b;
}

static inline int clamp(int value, int most)
{
    return larger(value < most ? value : most, 0);
}

/* In 1/256 of a texel. */
static inline int position(float coordinate)
{
    return clamp(((int)floorf(coordinate * 512) - 255) >> 1, (SIDE - 1) * 256);
}

static inline Footprint footprint(int x, int y)
{
    float half = SIDE / 2.0F, u = (float)x - half, v = (float)y - half;
    int p = position(fmaf(u, cosine, fmaf(v, -sine, half))), q = position(fmaf(u, sine, fmaf(v, cosine, half)));
    int left = p >> 8, right = clamp(left + 1, SIDE - 1), top = (q >> 8) * SIDE;
    int bottom = clamp((q >> 8) + 1, SIDE - 1) * SIDE, a = p & 255, b = q & 255, both = (a * b + 128) >> 8;
    return (Footprint){{top + left, top + right, bottom + left, bottom + right},
                       {256 - a - b + both, a - both, b - both, both}};
}

/* The images hold no subnormal number, infinity or NaN. */
static void floats_in_c(const uint32_t *restrict image, uint32_t *restrict out, int y)
{
    for (int x = 0; x < SIDE; x++) {
        Footprint at = footprint(x, y);
        uint32_t bits[4];
        int top = 0;
        for (int i = 0; i < 4; i++) {
            bits[i] = image[at.index[i]] & -(uint32_t)(at.weight[i] != 0);
            top = larger(top, (int)(bits[i] >> 23 & 255));
        }
        double sum = 0;
        for (int i = 0; i < 4; i++) {
            int dropped = larger(top - 4 - (int)(bits[i] >> 23 & 255), 0);
            sum += (double)(Word){.bits = bits[i] & ~0U << (dropped > 23 ? 31 : dropped)}.real * at.weight[i];
        }
        out[x] = (Word){(float)(sum * ((1 + 0x1p-48) / 256))}.bits;
    }
}

static void colors_in_c(const uint32_t *restrict image, uint32_t *restrict out, int y)
{
    for (int x = 0; x < SIDE; x++) {
        Footprint at = footprint(x, y);
        uint32_t color = 0;
        for (int shift = 0; shift < 32; shift += 8) {
            int sum = 0;
            for (int i = 0; i < 4; i++)
                sum += (int)(image[at.index[i]] >> shift & 255) * at.weight[i];
            color |= (uint32_t)(int)((float)((sum * 257 + 128) >> 8) / 65535 * 255) << shift;
        }
        out[x] = color;
    }
}

/* ---- Timing ---- */

typedef struct Row {
    const char *name, *kernel;
    gpulink_texel_format format;
    void (*in_c)(const uint32_t *restrict image, uint32_t *restrict out, int y);
} Row;

static const Row rows[] = {{"float", "rotate_floats", {GPULINK_TEXEL_FLOAT, 32, 1}, floats_in_c},
                           {"4 normalized bytes", "rotate_colors", {GPULINK_TEXEL_UNORM, 8, 4}, colors_in_c}};

static void *allocate(size_t size)
{
    void *address;
    require(!gpulink_memory_allocate(device, GPULINK_MEMORY_MANAGED, size, messages, &address), "allocating");
    return address;
}

static double processor_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void measure(gpulink_module *module, const Row *row, uint32_t *image)
{
    uint32_t *ours = allocate(sizeof *ours * PIXELS), *theirs = allocate(sizeof *theirs * PIXELS);
    gpulink_texture_descriptor *descriptor = allocate(sizeof *descriptor);
    gpulink_texture texture = {GPULINK_TEXTURE_2D,
                               row->format,
                               SIDE,
                               SIDE,
                               1,
                               1,
                               {{image, sizeof *image * SIDE}},
                               GPULINK_TEXTURE_LINEAR,
                               {GPULINK_ADDRESS_CLAMP, GPULINK_ADDRESS_CLAMP}};
    gpulink_kernel *kernel;
    require(!gpulink_texture_encode(&texture, messages, descriptor) &&
                !gpulink_module_kernel(module, row->kernel, messages, &kernel),
            "preparing");
    void *arguments[] = {(void *)&descriptor, (void *)&ours, &(int){SIDE}, &(float){cosine}, &(float){sine}};
    gpulink_launch launch = {{SIDE / BLOCK, SIDE / BLOCK}, {BLOCK, BLOCK}, .arguments = arguments};

    double our_best = INFINITY, their_best = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double start = processor_seconds();
        require(!gpulink_kernel_launch(kernel, &launch, messages) && !gpulink_device_wait(device, messages),
                "a launch");
        double middle = processor_seconds();
        for (int y = 0; y < SIDE; y++)
            row->in_c(image, theirs + (size_t)y * SIDE, y);
        our_best = fmin(our_best, middle - start);
        their_best = fmin(their_best, processor_seconds() - middle);
    }
    require(memcmp(ours, theirs, sizeof *ours * PIXELS) == 0, "comparing the images");
    printf("%-20s %10.2f %10.2f %8.2f\n", row->name, 1e9 * our_best / PIXELS, 1e9 * their_best / PIXELS,
           our_best / their_best);
}

int main(int count, char **words)
{
    gpulink_module *module;
    messages = gpulink_log_create();
    require(count == 2 && !gpulink_device_open("cpu", NULL, messages, &device) &&
                !gpulink_module_load(device, &(gpulink_input){.name = words[1]}, 1,
                                     (const char *[]){"cpu_path=simd", NULL}, messages, &module),
            "loading the kernels");
    uint32_t *image = allocate(sizeof *image * PIXELS), state = 1;
    for (int i = 0; i < PIXELS; i++) {
        state = state * 1664525 + 1013904223;
        image[i] = (Word){(float)(state >> 8) * 0x1p-24F}.bits;
    }
    printf("A bilinear rotation of %d by %d texels on one thread, in ns for each; the best of %d\n", SIDE, SIDE,
           ROUNDS);
    printf("%-20s %10s %10s %8s\n", "texels", "gpulink", "plain C", "ratio");
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        measure(module, &rows[i], image);
    gpulink_device_free(device);
    gpulink_log_free(messages);
    return 0;
}
